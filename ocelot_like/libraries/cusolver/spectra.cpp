// Eigenvalues and singular values. cuSOLVER's algorithms for each differ only in their speed and the vectors' signs, so
// one routine of LAPACK serves them all.

#include <algorithm>
#include <bit>

#include "ocelot_like/device/copies.h"
#include "ocelot_like/libraries/cusolver/families.h"

namespace cudaemu::cusolver {
namespace {

using Matrix = Problem::Matrix;

bool wantsVectors(const Call& c, std::string_view job) {
  requireWithin(c, job, CUSOLVER_EIG_MODE_NOVECTOR, CUSOLVER_EIG_MODE_VECTOR);
  return c[job] == CUSOLVER_EIG_MODE_VECTOR;
}

/// A batch with no strides has its arrays one after another.
void packBatch(Call& c, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) c.at(name).stride = c.at(name).leading * c.at(name).columns;
}

template <class Source>
void assign(const Problem& p, std::string_view name, Source source) {
  const Argument& shape = p.call.at(name);
  const Matrix to = p.matrix(name);
  for (int64_t column = 0; !shape.isEmpty() && column < shape.columns; ++column) {
    for (int64_t row = 0; row < shape.rows; ++row) to.set(row, column, source(row, column));
  }
}

/// The order of the first leading minor that holds a NaN or an infinity, or else 0.
int firstNonFiniteMinor(const Problem& p, std::string_view name) {
  const Argument& shape = p.call.at(name);
  const Matrix a = p.matrix(name);
  int64_t first = INT64_MAX;
  for (int64_t column = 0; column < shape.columns; ++column) {
    auto [row, end] = shape.part ? shape.part(column) : std::pair(int64_t{0}, shape.rows);
    for (; row < std::min(end, shape.rows); ++row) {
      if (a(row, column) * 0.0 != 0.0) first = std::min(first, std::max(row, column) + 1);
    }
  }
  return first == INT64_MAX ? 0 : static_cast<int>(first);
}

/// LAPACK may print, or never return, for a matrix that is not finite. Such a one has not converged, and gives NaN.
bool divergesAtOnce(const Problem& p, std::initializer_list<std::string_view> results) {
  const auto least = static_cast<int>(std::min(p.call.at("A").rows, p.call.at("A").columns));
  if (const int minor = p.call.has("B") ? firstNonFiniteMinor(p, "B") : 0) {
    p.setInfo(least + minor);  // B is not positive definite.
  } else if (firstNonFiniteMinor(p, "A") != 0) {
    p.setInfo(p.call.stem.ends_with('j') ? least + 1 : p.call.stem == "gesvd" ? least : 1);
  } else {
    return false;
  }
  for (const std::string_view name : results) assign(p, name, [](int64_t, int64_t) { return Number(NAN, NAN); });
  return true;
}

/// Which of the sorted eigenvalues are asked for: those in (low, high], or those with certain numbers.
struct Selection {
  static Selection of(Call& c) {
    requireWithin(c, "range", CUSOLVER_EIG_RANGE_ALL, CUSOLVER_EIG_RANGE_V);
    Argument& found = c.integers("meig", 1, Use::Written);
    found.isOnHost = true;
    if (c.hasWideIntegers) found.stored = {'l'};
    if (c["range"] == CUSOLVER_EIG_RANGE_ALL) return {0, c["n"]};
    if (c["range"] == CUSOLVER_EIG_RANGE_I) {
      requireWithin(c, "il", 1, std::max(c["n"], 1));
      requireWithin(c, "iu", std::min(c["n"], c["il"]), c["n"]);
      return {c["il"] - 1, c["iu"]};
    }
    const auto bound = [&](const char* name) {  // The X form takes it by address.
      if (!c.hasWideIntegers) return std::bit_cast<double>(c.at(name).value);
      const auto* address = reinterpret_cast<const void*>(c.at(name).value);
      return c.element.real()
          .load(device::locate({address}, {c.element.real().bytes()}, name, false, true).bytes, 0)
          .real();
    };
    if (bound("vl") >= bound("vu")) c.refuse("vu", "is given an empty interval");
    return {0, c["n"], bound("vl"), bound("vu")};
  }

  /// Moves them and their vectors to the front.
  void apply(const Problem& p, bool hasVectors) const {
    const Matrix values = p.matrix("W");
    const Matrix vectors = p.matrix("A");
    int count = 0;
    for (int k = first, n = p.size("n"); k < end; ++k) {
      if (values(k).real() <= low || values(k).real() > high) continue;
      for (int row = 0; hasVectors && row < n; ++row) vectors.set(row, count, vectors(row, k));
      values.set(count++, 0, values(k));
    }
    p.matrix("meig").set(0, 0, count);
  }

  int first = 0, end = 0;
  double low = -HUGE_VAL, high = HUGE_VAL;
};

/// Computes the singular values and `left` and `right` vectors, and gives each output those that it has room for.
void queueSvd(Call& c, int left, int right) {
  if (c.has("residual") && c.at("residual").value != 0) {
    Argument& residual = c.array("residual", 1, 1, 1, Use::Written);
    residual.stored = residual.working = {'d'};
    residual.isOnHost = true;
    residual.stride = 1;
  }
  const int m = c["m"];
  const int n = c["n"];
  const int least = std::min(m, n);
  const char* job = std::max(left, right) > least ? "A" : left + right > 0 ? "S" : "N";
  c.queue([=, copy = c.fortran("lacpy"), gesdd = c.fortran("gesdd")](Problem& p) {
    const char* rightName = p.call.has("V") ? "V" : "VT";
    if (divergesAtOnce(p, {"S", "U", rightName})) return;
    const int ldu = std::max(m, 1);
    const int ldvt = *job == 'A' ? n : *job == 'S' ? least : 1;
    const Matrix a = p.scratch(m, n);
    const Matrix u = p.scratch(ldu, *job == 'A' ? m : *job == 'S' ? least : 1);
    const Matrix vt = p.scratch(ldvt, n);
    const Matrix s{a.type.real(), p.scratch(least, 1).base, least};
    std::vector<int> integers(8 * static_cast<size_t>(least));
    std::vector<const void*> more{integers.data()};
    if (a.type.isComplex()) more.insert(more.begin(), p.scratch(least, 3 * int64_t{least} + std::max(m, n) + 4).base);
    copy({"A", &m, &n, p["A"], p["lda"], a.base, &ldu});
    p.setInfo(least == 0
                  ? 0
                  : p.withWorkspace(gesdd, {job, &m, &n, a.base, &ldu, s.base, u.base, &ldu, vt.base, &ldvt}, more));
    if (least == 0) return;

    assign(p, "S", s);
    assign(p, "U", u);
    p.call.has("V") ? assign(p, "V", [&](int64_t i, int64_t j) { return std::conj(vt(j, i)); }) : assign(p, "VT", vt);
    if (p.call.has("jobu") && (p.call["jobu"] == 'O' || p.call["jobvt"] == 'O')) {
      assign(p, "A", [&, isLeft = p.call["jobu"] == 'O'](int64_t i, int64_t j) {
        return isLeft ? u(i, j) : i < n ? vt(i, j) : 0;
      });
    }
    // As on a GPU, it is the error of the whole decomposition, whatever rank is kept.
    if (p.call.has("residual")) assign(p, "residual", [](int64_t, int64_t) { return 0.0; });
  });
}

}  // namespace

// Also the generalised problem, which has a B, and the forms that select.
void syevd(Call& c) {
  const bool isGeneral = c.has("B");
  if (isGeneral) requireWithin(c, "itype", CUSOLVER_EIG_TYPE_1, CUSOLVER_EIG_TYPE_3);
  const bool hasVectors = wantsVectors(c, "jobz");
  const int n = c["n"];
  c.matrix("A", n, n, Use::Updated).only(triangleOf(c)).isFilled = hasVectors;
  if (isGeneral) c.matrix("B", n, n, Use::Updated).only(triangleOf(c));
  c.array("W", n, 1, n, Use::Written);
  packBatch(c, {"A", "W"});
  const Selection selection = c.has("range") ? Selection::of(c) : Selection{};
  const Fortran routine = c.fortran(std::string(c.element.isComplex() ? "he" : "sy") + (isGeneral ? "gvd" : "evd"));
  c.queue([=](Problem& p) {
    const int type = isGeneral ? p.call["itype"] : 0;
    std::vector<const void*> passed{hasVectors ? "V" : "N", p["uplo"], &n, p["A"], p["lda"], p["W"]};
    if (isGeneral) {
      passed.insert(passed.end() - 1, {p["B"], p["ldb"]});
      passed.insert(passed.begin(), &type);
    }
    // The sizes of the other workspaces are those of LAPACK's manual.
    const int reals =
        static_cast<int>(std::min<int64_t>(1 + 5 * int64_t{n} + (hasVectors ? 2 * int64_t{n} * n : 0), INT32_MAX));
    const int count = 3 + 5 * n;
    std::vector<int> integers(static_cast<size_t>(count));
    std::vector<const void*> more{integers.data(), &count};
    if (p.call.element.isComplex()) more.insert(more.begin(), {p.scratch(reals / 2 + 1, 1).base, &reals});
    if (!divergesAtOnce(p, {"W"})) p.setInfo(p.withWorkspace(routine, passed, more));
    if (p.call.has("range")) selection.apply(p, hasVectors);
  });
}

void gesvd(Call& c) {
  const int m = c["m"];
  const int n = c["n"];
  for (const char* job : {"jobu", "jobvt"}) {
    if (std::string_view("ASON").find(static_cast<char>(c[job])) == std::string_view::npos)
      c.refuse(job, std::string("is given a ") + job + " that is none of 'A', 'S', 'O' and 'N'");
  }
  if (c["jobu"] == 'O' && c["jobvt"] == 'O') c.refuse("jobvt", "is asked to overwrite A with both U and VT");
  if (m < n) c.refuse("m", "is given a matrix with fewer rows than columns", "decompose its transpose, or use gesvdj");
  const auto isApart = [&](const char* job) { return c[job] == 'A' || c[job] == 'S'; };
  const int left = c["jobu"] == 'A' ? m : c["jobu"] == 'N' ? 0 : n;
  c.matrix("A", m, n, Use::Updated);
  c.array("S", n, 1, n, Use::Written);
  c.matrix("U", isApart("jobu") ? m : 0, left, Use::Written);
  c.matrix("VT", isApart("jobvt") ? n : 0, n, Use::Written);
  queueSvd(c, left, c["jobvt"] == 'N' ? 0 : n);
}

// Also gesvdp.
void gesvdj(Call& c) {
  constexpr int kLargestInBatch = 32;
  const bool hasVectors = wantsVectors(c, "jobz");
  const int least = std::min(c["m"], c["n"]);
  const auto countOf = [&](const char* size) {
    if (c.has("batchCount")) requireWithin(c, size, 0, kLargestInBatch);
    return !hasVectors ? 0 : c.has("econ") && c["econ"] != 0 ? least : c[size];
  };
  const int left = countOf("m");
  const int right = countOf("n");
  c.matrix("A", c["m"], c["n"], Use::Updated);
  c.array("S", least, 1, least, Use::Written);
  c.matrix("U", c["m"], left, Use::Written);
  c.matrix("V", c["n"], right, Use::Written);
  packBatch(c, {"A", "S", "U", "V"});
  queueSvd(c, left, right);
}

void gesvda(Call& c) {
  const int count = wantsVectors(c, "jobz") ? c["rank"] : 0;
  requireWithin(c, "rank", 1, c["n"]);
  requireWithin(c, "n", 0, c["m"]);
  c.matrix("A", c["m"], c["n"]);
  c.array("S", c["rank"], 1, c["rank"], Use::Written);
  if (count != 0) c.matrix("U", c["m"], count, Use::Written), c.matrix("V", c["n"], count, Use::Written);
  queueSvd(c, count, count);
}

void geev(Call& c) {
  device::require(!wantsVectors(c, "jobvl"), cudaErrorNotSupported, "cuSOLVER computes no left eigenvectors");
  const bool hasVectors = wantsVectors(c, "jobvr");
  const int n = c["n"];
  c.matrix("A", n, n, Use::Updated);
  // A real W has the real parts in one column, and the imaginary ones in the next.
  Argument& values = c.array("W", n, c.at("W").stored.isComplex() ? 1 : 2, n, Use::Written);
  values.working = values.stored;
  if (hasVectors) c.matrix("VR", n, n, Use::Written);
  c.queue([=, routine = c.fortran("geev")](Problem& p) {
    if (divergesAtOnce(p, {"W", "VR"})) return;
    const Matrix found = p.scratch(n, 2);
    const int one = 1;
    std::vector<const void*> passed{
        "N",     hasVectors ? "V" : "N",       &n, p["A"], p["lda"], found.base, nullptr, &one,
        p["VR"], hasVectors ? p["ldvr"] : &one};
    const bool isComplex = found.type.isComplex();
    const void* second = static_cast<std::byte*>(found.base) + found.leading * found.type.bytes();
    if (!isComplex) passed.insert(passed.begin() + 6, second);
    p.setInfo(p.withWorkspace(routine, passed, {&second, isComplex ? 1U : 0U}));
    assign(p, "W", [&](int64_t k, int64_t part) {
      const Number value = isComplex ? found(k) : Number(found(k, 0).real(), found(k, 1).real());
      return part == 0 ? value : value.imag();
    });
  });
}

}  // namespace cudaemu::cusolver
