// Cholesky, LDL and QR factors, and their uses. LU is shared with cuBLAS.

#include <fmt/core.h>

#include "ocelot_like/libraries/cusolver/families.h"

namespace cudaemu::cusolver {
namespace {

/// Calls a routine whose parameters are the call's own, and which needs no workspace.
int callTwin(const Fortran& routine, const Problem& p) {
  int info = 0;
  std::vector<const void*> passed;
  for (const Argument& argument : p.call.arguments) {
    if (argument.isInBlas() && argument.name != "work" && argument.name != "info") passed.push_back(p[argument.name]);
  }
  passed.push_back(&info);
  routine(passed);
  return info;
}

void queueTwin(Call& c) {
  c.queue([routine = c.fortran(c.stem)](const Problem& p) { p.setInfo(callTwin(routine, p)); });
}

Argument& triangle(Call& c, Use use) { return c.matrix("A", c["n"], c["n"], use).only(triangleOf(c)); }

/// What geqrf left below the diagonal.
Argument& reflectors(Call& c, int rows, int columns, Use use) {
  c.array("tau", c["k"], 1, 0);
  return c.matrix("A", rows, columns, use).only([k = c["k"]](int64_t column) {
    return std::pair(column + 1, column < k ? INT64_MAX : 0);
  });
}

void shapeSymmetricPivots(Call& c, Use use) {
  if (c.at("pivots").value == 0 && c["n"] != 0)
    device::giveUp("cuSOLVER's sytrf and sytrs are not supported without pivoting; give them an array for the pivots");
  shapePivots(c, c["n"], use);
}

}  // namespace

void requireWithin(const Call& c, std::string_view name, int64_t least, int64_t most) {
  if (const int64_t value = c.at(name).value; value < least || value > most)
    c.refuse(name, fmt::format("is given {} as {}, which must be from {} to {}", value, name, least, most));
}

void potrf(Call& c) {
  if (c.has("batchCount")) requireWithin(c, "batchCount", 1, INT32_MAX);
  triangle(c, Use::Updated);
  c.queue([routine = c.fortran("potrf")](const Problem& p) {
    int info = callTwin(routine, p);
    const Problem::Matrix a = p.matrix("A");
    for (int k = 0, n = p.size("n"); info == 0 && k < n; ++k) {  // OpenBLAS goes on past a NaN.
      if (std::isnan(a(k, k).real())) info = k + 1;
    }
    p.setInfo(info);
  });
}

void potrs(Call& c) {
  if (c.has("batchCount")) requireWithin(c, "nrhs", 0, 1);
  c.at("info").stride = 0;  // A batch has only one.
  triangle(c, Use::Read);
  c.matrix("B", c["n"], c["nrhs"], Use::Updated);
  queueTwin(c);
}

// potri and trtri, and lauum, which is the step between them.
void invertTriangle(Call& c) {
  triangle(c, Use::Updated);
  queueTwin(c);
}

void sytrf(Call& c) {
  triangle(c, Use::Updated);
  shapeSymmetricPivots(c, Use::Written);
  c.queue([routine = c.fortran("sytrf")](Problem& p) {
    p.setInfo(p.withWorkspace(routine, {p["uplo"], p["n"], p["A"], p["lda"], p["pivots"]}));
  });
}

void sytrs(Call& c) {
  triangle(c, Use::Read);
  shapeSymmetricPivots(c, Use::Read);
  c.matrix("B", c["n"], c["nrhs"], Use::Updated);
  c.queue([routine = c.fortran("sytrs")](const Problem& p) {
    const auto* pivots = static_cast<const int*>(p["pivots"]);
    for (int k = 0, n = p.size("n"); k < n; k += pivots[k] < 0 ? 2 : 1) {  // A block of two rows has a negative pair.
      if (pivots[k] == 0 || pivots[k] > n || pivots[k] < -n ||
          (pivots[k] < 0 && (k + 1 == n || pivots[k + 1] != pivots[k]))) {
        throw device::HostBug{
            .what = fmt::format("is given {} as pivots[{}], which sytrf cannot have made", pivots[k], k),
            .hint = "sytrf makes 32-bit pivots, and sytrs takes 64-bit ones"};
      }
    }
    p.setInfo(callTwin(routine, p));
  });
}

void orgqr(Call& c) {
  requireWithin(c, "n", 0, c["m"]);
  requireWithin(c, "k", 0, c["n"]);
  reflectors(c, c["m"], c["n"], Use::Updated).isFilled = true;
  c.queue([routine = c.fortran(c.stem)](Problem& p) {
    p.setInfo(p.withWorkspace(routine, {p["m"], p["n"], p["k"], p["A"], p["lda"], p["tau"]}));
  });
}

void ormqr(Call& c) {
  if (c["trans"] == (c.element.isComplex() ? CUBLAS_OP_T : CUBLAS_OP_C))
    c.refuse("trans", "is given the wrong transposition",
             "real matrices take CUBLAS_OP_T, and complex ones CUBLAS_OP_C");
  const int order = c[c["side"] == CUBLAS_SIDE_LEFT ? "m" : "n"];
  requireWithin(c, "k", 0, order);
  reflectors(c, order, c["k"], Use::Read);
  c.matrix("C", c["m"], c["n"], Use::Updated);
  c.queue([order, copy = c.fortran("lacpy"), routine = c.fortran(c.stem)](Problem& p) {
    // LAPACK changes the diagonal for a while, and another stream may be reading it.
    const int leading = std::max(order, 1);
    void* a = p.scratch(leading, p.size("k")).base;
    copy({"L", &order, p["k"], p["A"], p["lda"], a, &leading});
    p.setInfo(p.withWorkspace(
        routine, {p["side"], p["trans"], p["m"], p["n"], p["k"], a, &leading, p["tau"], p["C"], p["ldc"]}));
  });
}

}  // namespace cudaemu::cusolver
