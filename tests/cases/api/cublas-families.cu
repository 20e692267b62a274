// Every family of cuBLAS in each type and integer width, against plain loops. Only the elements that a routine may read
// are ever initialised.
// expect: clean
// flags: -lcublas
#include <cmath>
#include <complex>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>
#include <dlfcn.h>
#include <cublas_v2.h>

using Z = std::complex<double>;
using L = long long;
static cublasHandle_t handle;
static char type;  // s, d, c or z
static bool wide;  // the _64 forms
static std::string routine;
static int calls;
static bool isComplex() { return type == 'c' || type == 'z'; }
static char realType() { return type == 'c' ? 's' : type == 'z' ? 'd' : type; }
static int bytesOf(char t) { return t == 's' ? 4 : t == 'z' ? 16 : 8; }

struct Scalar {
  Scalar(Z v, char t = type) {
    if (t == 's' || t == 'c') f[0] = v.real(), f[1] = v.imag(); else d[0] = v.real(), d[1] = v.imag();
  }
  Z get(char t = type) const { return t == 's' ? Z(f[0]) : t == 'c' ? Z(f[0], f[1]) : t == 'd' ? Z(d[0]) : Z(d[0], d[1]); }
  union { alignas(16) float f[2]; double d[2]; };
};

static Z draw() {
  static unsigned state = 1;
  const auto next = [] { return int((state = state * 1103515245 + 12345) >> 16) % 7 - 3; };
  return Z(next(), isComplex() ? next() : 0);
}

struct Matrix {
  int rows, columns;
  std::vector<Z> values;
  Matrix(int m, int n, std::function<Z(int, int)> f = [](int, int) { return draw(); }) : rows(m), columns(n) {
    for (int j = 0; j < n; j++) for (int i = 0; i < m; i++) values.push_back(f(i, j));
  }
  Z operator()(int i, int j = 0) const { return values[i + j * rows]; }
  Matrix op(int how) const { return how == 0 ? *this : Matrix(columns, rows, [&](int i, int j) { return how == 2 ? conj((*this)(j, i)) : (*this)(j, i); }); }
};
static Matrix operator*(const Matrix &a, const Matrix &b) {
  return {a.rows, b.columns, [&](int i, int j) { Z s; for (int k = 0; k < a.columns; k++) s += a(i, k) * b(k, j); return s; }};
}
static Matrix operator*(Z s, const Matrix &a) { return {a.rows, a.columns, [&](int i, int j) { return s * a(i, j); }}; }
static Matrix operator+(const Matrix &a, const Matrix &b) { return {a.rows, a.columns, [&](int i, int j) { return a(i, j) + b(i, j); }}; }

using Layout = std::function<int(int, int)>;  // An element's index, or -1 if it is not stored.
const int kLd = 9, kRoom = 128;
static int full(int i, int j) { return i + j * kLd; }
static Layout strided(int n, int step) { return [=](int i, int) { return step > 0 ? i * step : (n - 1 - i) * -step; }; }

struct Stored {
  Stored(const Matrix &a, Layout where = full, bool fills = true) : at(where) {
    cudaMalloc(&p, kRoom * 16);
    cudaMalloc(&list, 8);
    cudaMemcpy(list, &p, 8, cudaMemcpyHostToDevice);
    for (int j = 0; j < a.columns; j++) for (int i = 0; i < a.rows; i++) {
      const Scalar s(a(i, j));
      if (fills && at(i, j) >= 0) cudaMemcpy(p + at(i, j) * bytesOf(type), &s, bytesOf(type), cudaMemcpyHostToDevice);
    }
  }
  ~Stored() { cudaFree(p), cudaFree(list); }
  Z get(int i, int j) const {
    Scalar s(0);
    cudaMemcpy(&s, p + at(i, j) * bytesOf(type), bytesOf(type), cudaMemcpyDeviceToHost);
    return s.get();
  }
  void expect(const Matrix &a) const {
    for (int j = 0; j < a.columns; j++) for (int i = 0; i < a.rows; i++)
      if (at(i, j) >= 0 && !(abs(get(i, j) - a(i, j)) < 2e-3)) return void(printf("WRONG %s at %d,%d\n", routine.c_str(), i, j));
  }
  char *p;
  void *list;
  Layout at;
};

struct Word {
  Word(L n) : bits(n) {}
  Word(int n) : bits(n) {}
  Word(const void *p) : bits(L(p)) {}
  Word(const Scalar &s) : bits(L(&s)) {}
  Word(const Stored &s) : bits(L(s.p)) {}
  L bits;
};

// Every parameter is an integer or a pointer, so one prototype serves. `?` stands for the type's letter.
static void blas(std::string name, std::vector<Word> w) {
  if (name.find('?') == name.npos) name = char(toupper(type)) + name; else name[name.find('?')] = type;
  void *f = nullptr;
  for (const char *suffix : {wide ? "_v2_64" : "_v2", wide ? "_64" : "_v2", "_v2", ""})
    if (!f) f = dlsym(RTLD_DEFAULT, (routine = "cublas" + name + suffix).c_str());
  w.resize(17, 0);
  const int status = ((int (*)(void *, ...))f)(handle, w[0].bits, w[1].bits, w[2].bits, w[3].bits, w[4].bits, w[5].bits, w[6].bits, w[7].bits, w[8].bits,
                                               w[9].bits, w[10].bits, w[11].bits, w[12].bits, w[13].bits, w[14].bits, w[15].bits, w[16].bits);
  if (status) printf("STATUS %d from %s\n", status, routine.c_str());
  calls++;
}
static void same(Z got, Z wanted) { if (!(abs(got - wanted) < 1e-3)) printf("WRONG result of %s\n", routine.c_str()); }

const int m = 4, n = 5, k = 2;
static Z alpha, beta;

static void level1() {
  const Matrix x(n, 1), y(n, 1);
  const Layout xs = strided(n, 2), ys = strided(n, -3);
  const std::string mixed = isComplex() ? char(toupper(realType())) + std::string("?") : "", real = isComplex() ? std::string{realType()} : "";
  { Stored X(x, xs), Y(y, ys); blas("axpy", {n, Scalar(alpha), X, 2, Y, -3}); Y.expect(alpha * x + y); }
  { Stored X(x, xs); blas("scal", {n, Scalar(alpha), X, 2}); blas(real + "scal", {n, Scalar(3), X, 2}); X.expect(3. * alpha * x); }
  { Stored X(x, xs), Y(y, ys); blas("swap", {n, X, 2, Y, -3}); X.expect(y); blas("copy", {n, Y, -3, X, 2}); X.expect(x); }
  Stored X(x, xs), Y(y, ys);
  Scalar r(0);
  blas(isComplex() ? "dotu" : "dot", {n, X, 2, Y, -3, r}), same(r.get(), (x.op(1) * y)(0));
  if (isComplex()) blas("dotc", {n, X, 2, Y, -3, r}), same(r.get(), (x.op(2) * y)(0));
  blas(mixed + "nrm2", {n, X, 2, r}), same(r.get(realType()), sqrt((x.op(2) * x)(0)));
  const auto size = [&](int i) { return fabs(x(i).real()) + fabs(x(i).imag()); };
  double sum = 0;
  L most = 0, least = 0, index = 0;
  for (int i = 0; i < n; i++) sum += size(i), most = size(i) > size(most) ? i : most, least = size(i) < size(least) ? i : least;
  blas(mixed + "asum", {n, X, 2, r}), same(r.get(realType()), sum);
  blas("I?amax", {n, X, 2, &index}), same(index, most + 1);
  blas("I?amin", {n, X, 2, &index}), same(index, least + 1);
  blas("rot", {n, X, 2, Y, -3, Scalar(2), Scalar(alpha)});
  X.expect(2. * x + alpha * y), Y.expect(2. * y + -conj(alpha) * x);
  { Stored P(x, xs), Q(y, ys); blas(real + "rot", {n, P, 2, Q, -3, Scalar(2), Scalar(3)}); P.expect(2. * x + 3. * y); }
  Scalar a(3), b(4), c(0), s(0);
  blas("rotg", {a, b, c, s}), same(a.get(), 5), same(c.get(realType()), .6), same(s.get(), .8);
  if (isComplex()) return;
  Scalar d1(2), d2(1), x1(4);
  double parameters[5] = {};
  blas("rotmg", {d1, d2, x1, Scalar(1), parameters});  // It must turn (4, 1) into (x1, 0).
  const auto one = [](Z v) { return Matrix(1, 1, [=](int, int) { return v; }); };
  Stored P(one(4)), Q(one(1));
  blas("rotm", {1, P, 1, Q, 1, parameters}), P.expect(one(x1.get())), Q.expect(one(0));
}

static Matrix mirrored(const Matrix &a, bool hermitian, int band = 99) {
  return {a.rows, a.rows, [&](int i, int j) {
    return abs(i - j) > band ? 0 : i < j || !hermitian ? a(std::min(i, j), std::max(i, j)) : i == j ? a(i, i).real() : conj(a(j, i)); }};
}
static Matrix triangular(int size, int upper, int unit, int band = 99) {
  return {size, size, [&](int i, int j) { return i == j ? Z(unit ? 1 : 2) : (i < j) == upper && abs(i - j) <= band ? draw() : 0; }};
}
static Layout triangle(int upper, int unit = 0) { return [=](int i, int j) { return (i == j ? !unit : (i < j) == upper) ? full(i, j) : -1; }; }
static Layout banded(int upper, int unit = 0) { return [=](int i, int j) { return triangle(upper, unit)(i, j) < 0 || abs(i - j) > k ? -1 : full(upper * k + i - j, j); }; }
static Layout packed(int upper) { return [=](int i, int j) { return triangle(upper)(i, j) < 0 ? -1 : upper ? i + j * (j + 1) / 2 : i + (2 * n - j - 1) * j / 2; }; }

static void level2(int upper, int trans, int unit) {
  const std::string sy = isComplex() ? "he" : "sy", s = sy.substr(0, 1);
  const Layout xs = strided(n, 2), ys = strided(n, -1);
  const Scalar A(alpha), B(beta);
  const Matrix x(n, 1), y(n, 1);
  const Stored X(x, xs);
  {
    const Matrix a(m, n, [](int i, int j) { return i - j > 1 || j - i > k ? 0 : draw(); }), p(trans ? m : n, 1), q(trans ? n : m, 1);
    const Stored F(a), G(a, [](int i, int j) { return i - j > 1 || j - i > k ? -1 : full(k + i - j, j); }), P(p);
    const Matrix wanted = alpha * a.op(trans) * p + beta * q;
    { Stored Q(q); blas("gemv", {trans, m, n, A, F, kLd, P, 1, B, Q, 1}); Q.expect(wanted); }
    { Stored Q(q); blas("gbmv", {trans, m, n, 1, k, A, G, kLd, P, 1, B, Q, 1}); Q.expect(wanted); }
    { Stored Q(q); blas("gemvBatched", {trans, m, n, A, F.list, kLd, P.list, 1, B, Q.list, 1, 1}); Q.expect(wanted); }
    { Stored Q(q); blas("gemvStridedBatched", {trans, m, n, A, F, kLd, 0, P, 1, 0, B, Q, 1, 0, 1}); Q.expect(wanted); }
  }
  const Matrix h = mirrored({n, n}, true, k), t = mirrored({n, n}, false), hx = alpha * h * x + beta * y;
  { Stored Y(y, ys); blas(sy + "mv", {upper, n, A, Stored(h, triangle(upper)), kLd, X, 2, B, Y, -1}); Y.expect(hx); }
  { Stored Y(y, ys); blas(s + "bmv", {upper, n, k, A, Stored(h, banded(upper)), kLd, X, 2, B, Y, -1}); Y.expect(hx); }
  { Stored Y(y, ys); blas(s + "pmv", {upper, n, A, Stored(h, packed(upper)), X, 2, B, Y, -1}); Y.expect(hx); }
  { Stored Y(y, ys); blas("symv", {upper, n, A, Stored(t, triangle(upper)), kLd, X, 2, B, Y, -1}); Y.expect(alpha * t * x + beta * y); }
  const Matrix u = triangular(n, upper, unit, k), ux = u.op(trans) * x;
  const Stored U(u, triangle(upper, unit)), UB(u, banded(upper, unit)), UP(u, packed(upper)), Y(y, ys);
  for (std::string stem : {"mv", "sv"}) {
    const Matrix &from = stem == "mv" ? x : ux, &to = stem == "mv" ? ux : x;
    { Stored V(from, xs); blas("tr" + stem, {upper, trans, unit, n, U, kLd, V, 2}); V.expect(to); }
    { Stored V(from, xs); blas("tb" + stem, {upper, trans, unit, n, k, UB, kLd, V, 2}); V.expect(to); }
    { Stored V(from, xs); blas("tp" + stem, {upper, trans, unit, n, UP, V, 2}); V.expect(to); }
  }
  { Stored T(t); blas(isComplex() ? "geru" : "ger", {n, n, A, X, 2, Y, -1, T, kLd}); T.expect(t + alpha * x * y.op(1)); }
  if (isComplex()) { Stored T(t); blas("gerc", {n, n, A, X, 2, Y, -1, T, kLd}); T.expect(t + alpha * x * y.op(2)); }
  const Matrix rank1 = h + 2. * x * x.op(2), rank2 = h + alpha * x * y.op(2) + conj(alpha) * y * x.op(2);
  { Stored H(h, triangle(upper)); blas(sy + "r", {upper, n, Scalar(2), X, 2, H, kLd}); H.expect(rank1); }
  { Stored H(h, packed(upper)); blas(s + "pr", {upper, n, Scalar(2), X, 2, H}); H.expect(rank1); }
  { Stored H(h, triangle(upper)); blas(sy + "r2", {upper, n, A, X, 2, Y, -1, H, kLd}); H.expect(rank2); }
  { Stored H(h, packed(upper)); blas(s + "pr2", {upper, n, A, X, 2, Y, -1, H}); H.expect(rank2); }
  { Stored T(t, triangle(upper)); blas("syr", {upper, n, A, X, 2, T, kLd}); T.expect(t + alpha * x * x.op(1)); }
  { Stored T(t, triangle(upper)); blas("syr2", {upper, n, A, X, 2, Y, -1, T, kLd}); T.expect(t + alpha * (x * y.op(1) + y * x.op(1))); }
  Stored P(t, packed(upper), false), T(t, triangle(upper), false);
  blas("trttp", {upper, n, Stored(t, triangle(upper)), kLd, P}), P.expect(t);
  blas("tpttr", {upper, n, P, T, kLd}), T.expect(t);
}

static void level3(int upper, int trans, int unit) {
  const Scalar A(alpha), B(beta);
  const int right = unit, other = (trans + upper) % 3, order = right ? n : m;
  const Matrix a(m, k), b(k, n), c(m, n), d(m, n), wanted = alpha * a * b + beta * c;
  const Stored P(a.op(trans)), Q(b.op(other)), D(d);
  { Stored C(c); blas(isComplex() && upper ? "gemm3m" : "gemm", {trans, other, m, n, k, A, P, kLd, Q, kLd, B, C, kLd}); C.expect(wanted); }
  { Stored C(c); blas("gemmBatched", {trans, other, m, n, k, A, P.list, kLd, Q.list, kLd, B, C.list, kLd, 1}); C.expect(wanted); }
  { Stored C(c, full, false);  // The second product is 64 elements on.
    blas("gemmStridedBatched", {trans, other, m, n, k, A, P, kLd, 0, Q, kLd, 0, Scalar(0), C, kLd, 64, 2});
    C.at = [](int i, int j) { return 64 + full(i, j); }, C.expect(alpha * a * b); }
  { Stored C(c, full, false); blas("geam", {trans, 0, m, n, A, Stored(c.op(trans)), kLd, B, D, kLd, C, kLd}); C.expect(alpha * c + beta * d); }
  const auto sided = [&](const Matrix &square) { return right ? d * square : square * d; };
  { const Matrix x(order, 1); Stored C(c, full, false);
    blas("dgmm", {right, m, n, D, kLd, Stored(x, strided(order, upper ? 2 : -2)), upper ? 2 : -2, C, kLd});
    C.expect(sided({order, order, [&](int i, int j) { return i == j ? x(i) : 0; }})); }
  for (int hermitian = 0; hermitian <= isComplex(); hermitian++) {
    const std::string sy = hermitian ? "he" : "sy";
    const int flip = 1 + hermitian, how = trans ? flip : 0;
    const Matrix s = mirrored({order, order}, hermitian), h = mirrored({m, m}, hermitian), e(m, k);
    const Stored F(a.op(how)), G(e.op(how));
    { Stored C(c); blas(sy + "mm", {right, upper, m, n, A, Stored(s, triangle(upper)), kLd, D, kLd, B, C, kLd}); C.expect(alpha * sided(s) + beta * c); }
    { Stored H(h, triangle(upper)); blas(sy + "rk", {upper, how, m, k, Scalar(2), F, kLd, Scalar(3), H, kLd}); H.expect(2. * a * a.op(flip) + 3. * h); }
    { Stored H(h, triangle(upper)); blas(sy + "r2k", {upper, how, m, k, A, F, kLd, G, kLd, Scalar(3), H, kLd});
      H.expect(alpha * a * e.op(flip) + (hermitian ? conj(alpha) : alpha) * e * a.op(flip) + 3. * h); }
    { Stored H(h, triangle(upper)); blas(sy + "rkx", {upper, how, m, k, Scalar(2), F, kLd, Stored(2. * a.op(how)), kLd, Scalar(3), H, kLd}); H.expect(4. * a * a.op(flip) + 3. * h); }
  }
  const Matrix u = triangular(order, upper, unit), product = sided(u.op(trans));
  const Stored U(u, triangle(upper, unit));
  { Stored C(c, full, false); blas("trmm", {right, upper, trans, unit, m, n, A, U, kLd, D, kLd, C, kLd}); C.expect(alpha * product); }
  { Stored C(product); blas("trsm", {right, upper, trans, unit, m, n, A, U, kLd, C, kLd}); C.expect(alpha * d); }
  { Stored C(product); blas("trsmBatched", {right, upper, trans, unit, m, n, A, U.list, kLd, C.list, kLd, 1}); C.expect(alpha * d); }
}

static void factorisations(int pivots, int trans) {
  const Matrix a(n, n, [&](int i, int j) { return draw() + ((i + pivots) % n == j ? 20. : 0.); }), x(n, k), identity(n, n, [](int i, int j) { return i == j; });
  int *rows, *info, status = 1;
  cudaMalloc(&rows, 4 * n), cudaMallocManaged(&info, 4);
  const Word p = pivots ? Word(rows) : Word(0);
  const auto inverts = [&](const Stored &C) { Stored(a * Matrix(n, n, [&](int i, int j) { return C.get(i, j); })).expect(identity); };
  Stored LU(a), B(a.op(trans) * x);
  blas("getrfBatched", {n, LU.list, kLd, p, info, 1});
  blas("getrsBatched", {trans, n, k, LU.list, kLd, p, B.list, kLd, &status, 1}), B.expect(x), same(status + *info, 0);
  { Stored C(a, full, false); blas("getriBatched", {n, LU.list, kLd, p, C.list, kLd, info, 1}); inverts(C); }
  { Stored C(a, full, false); blas("matinvBatched", {n, Stored(a).list, kLd, C.list, kLd, info, 1}); inverts(C); }
  { Stored S(Matrix(n, n, [](int i, int j) { return i == j && i != 2; })); blas("getrfBatched", {n, S.list, kLd, p, info, 1}); cudaDeviceSynchronize(), same(*info, 3); }
  { Stored C(a * x); blas("gelsBatched", {0, n, n, k, Stored(a).list, kLd, C.list, kLd, &status, info, 1}); C.expect(x); }
  { Stored R(a), T(x, full, false); blas("geqrfBatched", {n, n, R.list, kLd, T.list, &status, 1}); same(abs(R.get(0, 0)), sqrt((a.op(2) * a)(0, 0))); }
}

int main() {
  cublasCreate(&handle);
  for (char letter : {'s', 'd', 'c', 'z'}) {
    type = letter, alpha = Z(2, isComplex()), beta = Z(-1, 2 * isComplex()), calls = 0;
    for (int variant = 0; variant < 6; variant++) {
      wide = variant == 1 || variant == 4;
      level1(), level2(variant % 2, variant % 3, variant / 3), level3(variant % 2, variant % 3, variant / 3), factorisations(variant % 2, variant % 3);
    }
    printf("%c: %d calls\n", type, calls);
  }
}
