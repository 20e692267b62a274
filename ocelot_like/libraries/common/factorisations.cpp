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

namespace {

/// LU with no pivots, which LAPACK lacks. Halving the columns leaves nearly all of the work to BLAS.
struct Elimination {
  /// Of the columns from `first` to `end`, which all earlier ones have been applied to. Gives the column at which it
  /// has stopped, or else `end`.
  int operator()(Problem& p, int first, int end) const {
    const Problem::Matrix a = p.matrix("A");
    if (end - first == 1) {
      const Number pivot = a(first, first);
      if (pivot == 0.0 && stopsAtZero) return first;
      for (int row = first + 1; row < m; ++row) a.set(row, first, pivot == 0.0 ? 0 : a(row, first) / pivot);
      return end;
    }
    const int middle = std::min((first + end) / 2, m);
    const int reached = (*this)(p, first, middle);
    const auto at = [&](int row, int column) {
      return static_cast<std::byte*>(a.base) + (row + column * a.leading) * a.type.bytes();
    };
    Number one, minusOne;
    a.type.store(&one, 0, 1);
    a.type.store(&minusOne, 0, -1);
    const int done = reached - first;
    const int below = m - reached;
    const int beyond = end - middle;
    const void* lda = p["lda"];
    trsm({"L", "L", "N", "U", &done, &beyond, &one, at(first, first), lda, at(first, middle), lda});
    gemm({"N", "N", &below, &beyond, &done, &minusOne, at(reached, first), lda, at(first, middle), lda, &one,
          at(reached, middle), lda});
    return reached < middle ? reached : middle == m ? end : (*this)(p, middle, end);
  }

  int m;
  bool stopsAtZero;  ///< cuBLAS stops at a pivot of 0. For cuSOLVER that one eliminates nothing.
  Fortran trsm, gemm;
};

}  // namespace

void getrf(Call& c) {
  const int m = c[c.has("m") ? "m" : "n"];
  const int n = c["n"];
  c.matrix("A", m, n, Use::Updated);
  shapePivots(c, std::min(m, n), Use::Written);
  c.queue([m, n, getrf = c.fortran("getrf"),
           eliminate = Elimination{m, c.has("batchCount"), c.fortran("trsm"), c.fortran("gemm")}](Problem& p) {
    int info = 0;
    if (p["pivots"] != nullptr) {
      getrf({&m, &n, p["A"], p["lda"], p["pivots"], &info});
    } else if (p["A"] != nullptr) {
      eliminate(p, 0, n);
    }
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
