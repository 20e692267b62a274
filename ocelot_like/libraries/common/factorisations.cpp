#include "ocelot_like/libraries/common/factorisations.h"

#include <fmt/core.h>

#include <numeric>

namespace cudaemu::libraries {

void shapePivots(Call& c, int count, Use use) {
  Argument& pivots = c.integers("pivots", c.at("pivots").value == 0 ? 0 : count, use);
  if (c.hasWideIntegers) pivots.stored = {'l'};
}

std::vector<int> pivotsOf(const Problem& p) {
  std::vector<int> pivots(static_cast<size_t>(p.size("n")));
  std::iota(pivots.begin(), pivots.end(), 1);
  if (const int* given = static_cast<int*>(p["pivots"])) pivots.assign(given, given + pivots.size());
  for (const int row : pivots) {
    if (row < 1 || row > p.size("n"))
      throw device::HostBug{fmt::format("is given {} as a pivot, which is no row", row)};
  }
  return pivots;
}

/// The position of the first zero on the diagonal, from 1, or else 0.
static int singularity(const Problem::Matrix& factors, int n) {
  for (int k = 0; k < n; ++k) {
    if (factors(k, k) == 0.0) return k + 1;
  }
  return 0;
}

/// LU with no pivots, which LAPACK lacks.
static void eliminate(Problem& p, const Fortran& ger, int m, int n) {
  const Problem::Matrix a = p.matrix("A");
  const Problem::Matrix minusOne = p.scratch(1, 1);
  minusOne.set(0, 0, -1);
  const auto at = [&](int row, int column) {
    return static_cast<std::byte*>(a.base) + (row + column * a.leading) * a.type.bytes();
  };
  for (int k = 0, one = 1; k < std::min(m, n) && a(k, k) != 0.0; ++k) {
    for (int row = k + 1; row < m; ++row) a.set(row, k, a(row, k) / a(k, k));
    const int below = m - k - 1;
    const int beyond = n - k - 1;
    ger({&below, &beyond, minusOne.base, at(k + 1, k), &one, at(k, k + 1), p["lda"], at(k + 1, k + 1), p["lda"]});
  }
}

void getrf(Call& c) {
  const int m = c[c.has("m") ? "m" : "n"];
  const int n = c["n"];
  c.matrix("A", m, n, Use::Updated);
  shapePivots(c, std::min(m, n), Use::Written);
  c.queue([m, n, getrf = c.fortran("getrf"), ger = c.fortran(c.element.isComplex() ? "geru" : "ger")](Problem& p) {
    int info = 0;
    p["pivots"] != nullptr ? getrf({&m, &n, p["A"], p["lda"], p["pivots"], &info}) : eliminate(p, ger, m, n);
    p.setInfo(singularity(p.matrix("A"), std::min(m, n)));
  });
}

void getrs(Call& c) {
  c.matrix("A", c["n"], c["n"]);
  shapePivots(c, c["n"], Use::Read);
  c.matrix("B", c["n"], c["nrhs"], Use::Updated);
  if (c["trans"] == CUBLAS_OP_C && !c.element.isComplex()) c.at("trans").fortran = 'T';
  c.queue([getrs = c.fortran("getrs")](const Problem& p) {
    int info = 0;
    getrs({p["trans"], p["n"], p["nrhs"], p["A"], p["lda"], pivotsOf(p).data(), p["B"], p["ldb"], &info});
    p.setInfo(info);
  });
}

void geqrf(Call& c) {
  c.matrix("A", c["m"], c["n"], Use::Updated);
  c.array("tau", std::min(c["m"], c["n"]), 1, 0, Use::Written);
  c.queue([geqrf = c.fortran("geqrf")](Problem& p) {
    p.setInfo(p["A"] == nullptr ? 0 : p.withWorkspace(geqrf, {p["m"], p["n"], p["A"], p["lda"], p["tau"]}));
  });
}

}  // namespace cudaemu::libraries
