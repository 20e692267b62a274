// Levels 1 to 3 of BLAS, with their batched and mixed-precision forms.

#include "ocelot_like/libraries/cublas/routines.h"

#include <algorithm>
#include <cmath>

#include "ocelot_like/libraries/cublas/support.h"

namespace cudaemu::cublas {

using device::require;

static bool isUpper(const Call& c) { return c["uplo"] == CUBLAS_FILL_MODE_UPPER; }
static int unitDiagonal(const Call& c) { return c.has("diag") ? c["diag"] : 0; }

void axpy(Call& c) {
  c.vector("x", c["n"]).scaledBy("alpha");
  c.vector("y", c["n"], Use::Updated);
  c.queueBlas();
}

/// The textbook's product, which does not recover an infinity from NaN as `std::complex`'s does.
static Number times(Number a, Number b, bool isComplex) {
  if (!isComplex) return a.real() * b.real();
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

// OpenBLAS leaves out a product with zero, in either part of alpha. A GPU makes it, so NaN stays and infinity turns
// NaN.
void scal(Call& c) {
  c.vector("x", c["incx"] > 0 ? c["n"] : 0, Use::Updated);
  c.queue([routine = c.fortran("scal")](const Problem& p) {
    const Problem::Matrix x = p.matrix("x");
    const Number alpha = p.scalar("alpha");
    if (!x.type.isComplex() && std::isnormal(alpha.real())) return routine({p["n"], p["alpha"], p["x"], p["incx"]});
    for (int i = 0, n = p.size("n"); i < n; ++i) x.set(0, i, times(alpha, x(0, i), x.type.isComplex()));
  });
}

void copy(Call& c) {
  const bool swaps = c.stem == "swap";
  c.vector("x", c["n"], swaps ? Use::Swapped : Use::Moved).source = swaps ? "y" : "";
  c.vector("y", c["n"], Use::Swapped).source = "x";
  c.queueBlas();
}

void dot(Call& c) {
  c.vector("x", c["n"]);
  c.vector("y", c["n"]);
  c.scalar("result", Use::Written);
  const std::string suffix = !c.element.isComplex() ? "" : c.stem == "dotc" ? "c_sub" : "u_sub";
  c.queue([routine = Fortran(std::string("cblas_") + c.element.letter + "dot" + suffix)](const Problem& p) {
    const auto as = [&]<class Result>(Result /*type*/) {
      return reinterpret_cast<Result (*)(int, void*, int, void*, int, void*)>(routine.address)(
          p.size("n"), p["x"], p.size("incx"), p["y"], p.size("incy"), p["result"]);
    };
    if (p.call.element.isComplex()) return void(as(0));
    p.matrix("result").set(0, 0, p.call.element.letter == 's' ? as(0.0F) : as(0.0));
  });
}

static double magnitudeOf(Number value) { return std::abs(value.real()) + std::abs(value.imag()); }

static bool hasInfiniteElement(const Problem& p) {
  const Problem::Matrix x = p.matrix("x");
  for (int i = 0, n = p.size("n"); i < n; ++i) {
    if (std::isinf(magnitudeOf(x(0, i)))) return true;
  }
  return false;
}

// nrm2 and asum.
static void measure(Call& c) {
  c.vector("x", c["incx"] > 0 ? c["n"] : 0);
  c.scalar("result", Use::Written);
  const std::string prefix = c.element.isComplex() ? std::string{c.element.real().letter} : "";
  c.queue([routine = Fortran(prefix + c.element.letter + std::string(c.stem) + '_')](const Problem& p) {
    const auto as = [&]<class Result>(Result /*type*/) -> double {
      return reinterpret_cast<Result (*)(void*, void*, void*)>(routine.address)(p["n"], p["x"], p["incx"]);
    };
    double result = p["x"] == nullptr ? 0 : p.call.element.real().letter == 's' ? as(0.0F) : as(0.0);
    if (std::isnan(result) && p.call.stem == "nrm2" && hasInfiniteElement(p)) result = HUGE_VAL;  // As `hypot` has it.
    p.matrix("result").set(0, 0, result);
  });
}

// amax and amin: the first element that beats 0, or infinity, and all before it. NaN beats nothing.
static void search(Call& c) {
  c.vector("x", c["incx"] > 0 ? c["n"] : 0);
  Argument& result = c.scalar("result", Use::Written);
  result.stored = result.working = {c.hasWideIntegers ? 'l' : 'j'};
  c.queue([isLargest = c.stem == "amax", isSingle = c.element.real().letter == 's'](const Problem& p) {
    const Problem::Matrix x = p.matrix("x");
    const int n = x.base == nullptr ? 0 : p.size("n");
    int found = std::min(n, 1);
    double best = isLargest ? 0 : HUGE_VAL;
    for (int i = 0; i < n; ++i) {
      const double exact = magnitudeOf(x(0, i));
      const double size = isSingle ? static_cast<float>(exact) : exact;
      if (!(isLargest ? size > best : size < best)) continue;
      best = size;
      found = i + 1;
    }
    p.matrix("result").set(0, 0, found);
  });
}

void reduce(Call& c) { c.stem.starts_with("am") ? search(c) : measure(c); }

// Also rotm, whose flag says which of its parameters are read.
void rot(Call& c) {
  for (const char* name : {"x", "y"}) c.vector(name, c["n"], Use::Updated);
  if (c.has("param")) {
    c.scalar("param", Use::Moved, 5);
  } else {
    for (const char* name : {"c", "s"}) c.scalar(name);
  }
  c.queueBlas();
}

void rotg(Call& c) {
  for (const char* name : {"a", "b"}) c.scalar(name, Use::Updated);
  for (const char* name : {"c", "s"}) c.scalar(name, Use::Written);
  c.queueBlas();
}

void rotmg(Call& c) {
  for (const char* name : {"d1", "d2", "x1"}) c.scalar(name, Use::Updated);
  c.scalar("y1");
  c.scalar("param", Use::Written, 5);
  c.queueBlas();
}

/// A band lies with the diagonal in one row of its array.
static Argument& band(Call& c, int64_t rows, int64_t below, int64_t above, int skipsDiagonal) {
  return c.matrix("A", below + above + 1, c["n"]).only([=, upper = c.has("uplo") && isUpper(c)](int64_t column) {
    return std::pair(std::max<int64_t>(above - column, upper ? 0 : skipsDiagonal),
                     std::min(above + rows - column, below + above + 1 - (upper ? skipsDiagonal : 0)));
  });
}

/// The symmetric, Hermitian or triangular matrix of level 2: full, banded or packed.
static Argument& half(Call& c, Use use) {
  const int64_t n = c["n"];
  if (c.has("k")) return band(c, n, isUpper(c) ? 0 : c["k"], isUpper(c) ? c["k"] : 0, unitDiagonal(c));
  if (c.has("A")) return c.matrix("A", n, n, use).only(triangleOf(c));
  return c.array("AP", n * (n + 1) / 2, 1, 0, unitDiagonal(c) != 0 ? Use::Moved : use);
}

// Also gbmv.
void gemv(Call& c) {
  (c.has("kl") ? band(c, c["m"], c["kl"], c["ku"], 0) : c.matrix("A", c["m"], c["n"])).scaledBy("alpha");
  const bool isEmpty = c["m"] == 0 || c["n"] == 0;
  c.vector("x", c[c["trans"] == CUBLAS_OP_N ? "n" : "m"]).scaledBy("alpha");
  c.vector("y", isEmpty ? 0 : c[c["trans"] == CUBLAS_OP_N ? "m" : "n"], Use::Updated).scaledBy("beta");
  c.queueBlas();
}

void symv(Call& c) {
  half(c, Use::Read).scaledBy("alpha");
  c.vector("x", c["n"]).scaledBy("alpha");
  c.vector("y", c["n"], Use::Updated).scaledBy("beta");
  c.queueBlas();
}

// Products with a triangular matrix, and their inverses.
void trmv(Call& c) {
  half(c, Use::Read);
  c.vector("x", c["n"], Use::Updated);
  c.queueBlas();
}

/// A vector's elements in their order, which a negative increment reverses.
static auto elementsOf(const Problem& p, const char* name, const char* step) {
  return [n = p.size("n"), all = p.matrix(name), isReversed = p.size(step) < 0](int64_t i) {
    return all(0, isReversed ? n - 1 - i : i);
  };
}

// syr, her and their packed forms. OpenBLAS skips a column whose factor is 0, where a GPU makes NaN of what is not
// finite.
static void queueRankOneUpdate(Call& c) {
  c.queue([routine = c.fortran(c.stem), part = triangleOf(c), isPacked = c.has("AP")](const Problem& p) {
    const char* name = isPacked ? "AP" : "A";
    routine({p["uplo"], p["n"], p["alpha"], p["x"], p["incx"], p[name], isPacked ? nullptr : p["lda"]});
    const auto x = elementsOf(p, "x", "incx");
    const Problem::Matrix a = p.matrix(name);
    const int n = p.size("n");
    for (int64_t column = 0, packed = 0; column < n; ++column) {
      const int64_t first = part(column).first;
      const int64_t end = std::min<int64_t>(part(column).second, n);
      for (int64_t row = first; row < end && x(column) == 0.0; ++row) {
        if (!std::isfinite(magnitudeOf(x(row)))) a.set(isPacked ? packed + row - first : row, column, {NAN, NAN});
      }
      packed += end - first;
    }
  });
}

// Updates of rank 1 and 2.
void ger(Call& c) {
  c.vector("x", c[c.has("m") ? "m" : "n"]).scaledBy("alpha");
  if (c.has("y")) c.vector("y", c["n"]).scaledBy("alpha");
  c.has("m") ? c.matrix("A", c["m"], c["n"], Use::Updated) : half(c, Use::Updated);
  if (!c.has("y")) return queueRankOneUpdate(c);
  if (c.stem != "syr2" || !c.element.isComplex()) return c.queueBlas();
  // BLAS has no such routine, and OpenBLAS 0.3.21's own gives wrong results.
  c.queue([part = triangleOf(c)](const Problem& p) {
    const int n = p.size("n");
    const auto x = elementsOf(p, "x", "incx");
    const auto y = elementsOf(p, "y", "incy");
    const Problem::Matrix a = p.matrix("A");
    const Number alpha = p.scalar("alpha");
    for (int column = 0; column < n; ++column) {
      for (auto [row, end] = part(column); row < std::min<int64_t>(end, n); ++row)
        a.set(row, column, a(row, column) + alpha * (x(row) * y(column) + y(row) * x(column)));
    }
  });
}

void gemm(Call& c) {
  operated(c, "A", "transa", c["m"], c["k"]).scaledBy("alpha");
  operated(c, "B", "transb", c["k"], c["n"]).scaledBy("alpha");
  c.matrix("C", c["m"], c["n"], Use::Updated).scaledBy("beta");
  if (c.has("type")) requireSupportedGemm(c);
  c.queueBlas();
}

void groupedGemm(Call& c) {
  require(!c.scalarsAreOnDevice, cudaErrorNotSupported);
  if (c.has("computeType")) chooseArithmetic(c);
  int64_t first = 0;
  for (int index = 0; index < c["groupCount"]; ++index) {
    Call one = c.group(index, first);
    first += one["batchCount"];
    gemm(one);
  }
}

static Argument& sided(Call& c) {
  const int order = c[c["side"] == CUBLAS_SIDE_LEFT ? "m" : "n"];
  return c.matrix("A", order, order).only(triangleOf(c)).scaledBy("alpha");
}

void symm(Call& c) {
  sided(c);
  c.matrix("B", c["m"], c["n"]).scaledBy("alpha");
  c.matrix("C", c["m"], c["n"], Use::Updated).scaledBy("beta");
  c.queueBlas();
}

static void shapeRankUpdate(Call& c) {
  // The stem says which transposition the routine has. With real numbers, either name will do.
  const char transposed = c.stem.starts_with("her") ? 'C' : 'T';
  if (c["trans"] != CUBLAS_OP_N) c.at("trans").fortran = transposed;
  for (const char* name : {"A", "B"}) {
    if (c.has(name)) operated(c, name, "trans", c["n"], c["k"]).scaledBy("alpha");
  }
  c.matrix("C", c["n"], c["n"], Use::Updated).only(triangleOf(c)).scaledBy("beta");
}

void syrk(Call& c) {
  shapeRankUpdate(c);
  c.queueBlas();
}

// One triangle of a general product.
void syrkx(Call& c) {
  shapeRankUpdate(c);
  c.queue([gemm = c.fortran("gemm"), isHermitian = c.stem == "herkx", part = triangleOf(c)](Problem& p) {
    const int n = p.size("n");
    const Problem::Matrix product = p.scratch(n, n);
    const Problem::Matrix result = p.matrix("C");
    const Number beta = p.scalar("beta");
    gemm({p["trans"],
          p.size("trans") != 'N' ? "N"
          : isHermitian          ? "C"
                                 : "T",
          &n, &n, p["k"], p["alpha"], p["A"], p["lda"], p["B"], p["ldb"], p.scratch(1, 1).base, product.base, &n});
    for (int column = 0; column < n; ++column) {
      for (auto [row, end] = part(column); row < std::min<int64_t>(end, n); ++row) {
        const Number sum = product(row, column) + (beta == 0.0 ? 0 : beta * result(row, column));
        result.set(row, column, isHermitian && row == column ? sum.real() : sum);
      }
    }
  });
}

void trsm(Call& c) {
  sided(c);
  c.matrix("B", c["m"], c["n"], Use::Updated).scaledBy("alpha");
  c.queueBlas();
}

// Unlike BLAS's, it need not work in place.
void trmm(Call& c) {
  sided(c);
  c.matrix("B", c["m"], c["n"]).scaledBy("alpha");
  c.matrix("C", c["m"], c["n"], Use::Written);
  c.queue([copy = c.fortran("lacpy"), trmm = c.fortran("trmm")](const Problem& p) {
    if (p["B"] != p["C"]) copy({"A", p["m"], p["n"], p["B"], p["ldb"], p["C"], p["ldc"]});
    trmm({p["side"], p["uplo"], p["trans"], p["diag"], p["m"], p["n"], p["alpha"], p["A"], p["lda"], p["C"], p["ldc"]});
  });
}

}  // namespace cudaemu::cublas
