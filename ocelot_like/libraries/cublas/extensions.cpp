// What cuBLAS has beyond BLAS: sums, scalings and packings of matrices, and factorisations of batches.

#include <fmt/core.h>

#include <numeric>

#include "ocelot_like/libraries/cublas/routines.h"

namespace cudaemu::cublas {

using Matrix = Problem::Matrix;

void geam(Call& c) {
  for (const auto [name, operation, factor] : {std::array{"A", "transa", "alpha"}, std::array{"B", "transb", "beta"}}) {
    const Argument& term = operated(c, name, operation, c["m"], c["n"]).scaledBy(factor);
    if (term.value == c.at("C").value && (c[operation] != CUBLAS_OP_N || term.leading != c["ldc"]))
      c.refuse(name, fmt::format("would overwrite {} in place, with another layout", name));
  }
  c.matrix("C", c["m"], c["n"], Use::Written);
  c.queue([](const Problem& p) {
    const auto termOf = [&](const char* name, const char* operation, const char* factor) {
      return [term = p.matrix(name), how = p.size(operation), times = p.scalar(factor)](int row, int column) {
        const Number value = how == 'N' ? term(row, column) : term(column, row);
        if (!term.type.isComplex()) return Number(times.real() * value.real());
        return times * (how == 'C' ? std::conj(value) : value);
      };
    };
    const auto a = termOf("A", "transa", "alpha");
    const auto b = termOf("B", "transb", "beta");
    const Matrix sum = p.matrix("C");
    for (int column = 0, rows = p.size("m"); column < p.size("n"); ++column) {
      for (int row = 0; row < rows; ++row) sum.set(row, column, a(row, column) + b(row, column));
    }
  });
}

void dgmm(Call& c) {
  const int length = c[c["side"] == CUBLAS_SIDE_LEFT ? "m" : "n"];
  c.matrix("A", c["m"], c["n"]);
  c.vector("x", length);
  c.matrix("C", c["m"], c["n"], Use::Written);
  c.queue([length, isLeft = c["side"] == CUBLAS_SIDE_LEFT, isReversed = c["incx"] < 0](const Problem& p) {
    const Matrix a = p.matrix("A");
    const Matrix x = p.matrix("x");
    const Matrix product = p.matrix("C");
    for (int column = 0, rows = p.size("m"); column < p.size("n"); ++column) {
      for (int row = 0; row < rows; ++row) {
        const int index = isLeft ? row : column;
        product.set(row, column, a(row, column) * x(0, isReversed ? length - 1 - index : index));
      }
    }
  });
}

// tpttr and trttp.
void pack(Call& c) {
  const int64_t n = c["n"];
  const bool packs = c.stem == "trttp";
  c.matrix("A", n, n, packs ? Use::Moved : Use::Written).only(triangleOf(c));
  c.array("AP", n * (n + 1) / 2, 1, 0, packs ? Use::Written : Use::Moved);
  c.queue([routine = c.fortran(c.stem)](const Problem& p) {
    int info = 0;
    routine({p["uplo"], p["n"], p.addresses[2], p.addresses[3], p.addresses[4], &info});
  });
}

/// With no array, no rows are exchanged.
static void shapePivots(Call& c, Use use) { c.integers("pivots", c.at("pivots").value == 0 ? 0 : c["n"], use); }

static std::vector<int> pivotsOf(const Problem& p) {
  std::vector<int> pivots(static_cast<size_t>(p.size("n")));
  std::iota(pivots.begin(), pivots.end(), 1);
  if (const int* given = static_cast<int*>(p["pivots"])) pivots.assign(given, given + pivots.size());
  for (const int row : pivots) {
    if (row < 1 || row > p.size("n")) throw BadInput{fmt::format("is given {} as a pivot, which is no row", row)};
  }
  return pivots;
}

/// The position of the first zero on the diagonal, from 1, or else 0.
static int singularity(const Matrix& factors, int n) {
  for (int k = 0; k < n; ++k) {
    if (factors(k, k) == 0.0) return k + 1;
  }
  return 0;
}

static void eliminate(const Matrix& a, int n) {
  for (int k = 0; k < n && a(k, k) != 0.0; ++k) {
    for (int row = k + 1; row < n; ++row) {
      a.set(row, k, a(row, k) / a(k, k));
      for (int column = k + 1; column < n; ++column) a.set(row, column, a(row, column) - a(row, k) * a(k, column));
    }
  }
}

void getrf(Call& c) {
  c.matrix("A", c["n"], c["n"], Use::Updated);
  shapePivots(c, Use::Written);
  c.integers("info", c["n"] == 0 || c.at("info").value == 0 ? 0 : 1, Use::Written);
  c.queue([getrf = c.fortran("getrf")](const Problem& p) {
    int info = 0;
    if (p["pivots"] != nullptr) {
      getrf({p["n"], p["n"], p["A"], p["lda"], p["pivots"], &info});
    } else {
      eliminate(p.matrix("A"), p.size("n"));
    }
    device::setIfAsked(static_cast<int*>(p["info"]), singularity(p.matrix("A"), p.size("n")));
  });
}

void getrs(Call& c) {
  c.matrix("A", c["n"], c["n"]);
  shapePivots(c, Use::Read);
  c.matrix("B", c["n"], c["nrhs"], Use::Updated);
  if (c["trans"] == CUBLAS_OP_C && !c.element.isComplex()) c.at("trans").fortran = 'T';
  c.queue([getrs = c.fortran("getrs")](const Problem& p) {
    int info = 0;
    getrs({p["trans"], p["n"], p["nrhs"], p["A"], p["lda"], pivotsOf(p).data(), p["B"], p["ldb"], &info});
  });
}

// getri, and matinv, which factorises first.
void invert(Call& c) {
  const bool isFactorised = c.has("pivots");
  if (!isFactorised && c["n"] > 32) c.refuse("n", "is given a matrix of more than 32 rows", "use getrf and getri");
  c.matrix("A", c["n"], c["n"]);
  if (isFactorised) shapePivots(c, Use::Read);
  c.matrix("C", c["n"], c["n"], Use::Written);
  c.integers("info", std::min(c["n"], 1), Use::Written);
  c.queue(
      [isFactorised, copy = c.fortran("lacpy"), getrf = c.fortran("getrf"), getri = c.fortran("getri")](Problem& p) {
        const int n = p.size("n");
        std::vector<int> pivots = isFactorised ? pivotsOf(p) : std::vector<int>(static_cast<size_t>(n));
        copy({"A", &n, &n, p["A"], p["lda"], p["C"], p["ldc"]});
        if (!isFactorised) getrf({&n, &n, p["C"], p["ldc"], pivots.data(), p["info"]});
        getri({&n, p["C"], p["ldc"], pivots.data(), p.scratch(n, 1).base, &n, p["info"]});
      });
}

void geqrf(Call& c) {
  c.matrix("A", c["m"], c["n"], Use::Updated);
  c.array("tau", std::min(c["m"], c["n"]), 1, 0, Use::Written);
  c.queue([geqrf = c.fortran("geqrf")](Problem& p) {
    int info = 0;
    geqrf({p["m"], p["n"], p["A"], p["lda"], p["tau"], p.scratch(p.size("n"), 1).base, p["n"], &info});
  });
}

void gels(Call& c) {
  c.matrix("A", c["m"], c["nrhs"] == 0 ? 0 : c["n"], Use::Updated);
  c.matrix("C", c["m"], c["n"] == 0 ? 0 : c["nrhs"], Use::Updated);
  device::require(c["trans"] == CUBLAS_OP_N && c["m"] >= c["n"], cudaErrorNotSupported);
  c.integers("info", c.at("info").value == 0 || c.at("C").isEmpty() ? 0 : 1, Use::Written);
  c.queue([gels = c.fortran("gels")](Problem& p) {
    int info = 0;
    const int room = 2 * p.size("n") + p.size("nrhs");
    gels({"N", p["m"], p["n"], p["nrhs"], p["A"], p["lda"], p["C"], p["ldc"], p.scratch(room, 1).base, &room, &info});
    device::setIfAsked(static_cast<int*>(p["info"]), info);
  });
}

}  // namespace cudaemu::cublas
