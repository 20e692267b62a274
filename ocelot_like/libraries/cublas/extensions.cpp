// What cuBLAS has beyond BLAS: sums, scalings and packings of matrices, and factorisations of batches.

#include <fmt/core.h>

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

void batchedGetrf(Call& c) {
  c.integers("info", c["n"] == 0 || c.at("info").value == 0 ? 0 : 1, Use::Written);
  getrf(c);
}

// getri, and matinv, which factorises first.
void invert(Call& c) {
  const bool isFactorised = c.has("pivots");
  if (!isFactorised && c["n"] > 32) c.refuse("n", "is given a matrix of more than 32 rows", "use getrf and getri");
  c.matrix("A", c["n"], c["n"]);
  if (isFactorised) shapePivots(c, c["n"], Use::Read);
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
