#include "ocelot_like/cublas/routines.h"

#include <complex>
#include <cstring>

#include "emulator/narrow_floats.h"
#include "ocelot_like/model/copies.h"
#include "ocelot_like/model/host_findings.h"
#include "ocelot_like/model/process.h"

namespace cudaemu::cublas {

using namespace model;

namespace {

constexpr bool kWritten = Routine::kWritten;

bool nameHas(std::string_view part) {
  return std::string_view(thisThread().call.name).find(part) != std::string_view::npos;
}

/// The BLAS name within the called one: "hemm" in "cublasChemm_v2".
std::string routineName() {
  const std::string_view name = std::string_view(thisThread().call.name).substr(std::string_view("cublasS").size());
  return std::string(name.substr(0, name.find('_')));
}

Argument transposition(const Routine& r, int value) {
  return Routine::option(value, r.element.isComplex() ? "NTC" : "NTT", "an operation");
}
Argument triangle(int value) { return Routine::option(value, "LU", "a fill mode"); }

/// A matrix that is `rows` by `columns` after the operation.
Argument operated(Routine& r, int operation, In pointer, const char* name, int rows, int columns, int leading,
                  Batch batch = {}) {
  return r.matrix(pointer, name, operation == 0 ? rows : columns, operation == 0 ? columns : rows, leading, false,
                  batch);
}

std::complex<double> load(Element type, const void* base, int64_t index) {
  switch (type.letter) {
    case 's': return static_cast<const float*>(base)[index];
    case 'd': return static_cast<const double*>(base)[index];
    case 'c': return static_cast<const std::complex<float>*>(base)[index];
    case 'z': return static_cast<const std::complex<double>*>(base)[index];
    case 'i': return static_cast<const int8_t*>(base)[index];
    default:
      return (type.letter == 'h' ? emulator::kF16 : emulator::kBf16).widen(static_cast<const uint16_t*>(base)[index]);
  }
}

void store(Element type, void* base, int64_t index, std::complex<double> value) {
  const auto single = static_cast<float>(value.real());
  switch (type.letter) {
    case 's': static_cast<float*>(base)[index] = single; break;
    case 'd': static_cast<double*>(base)[index] = value.real(); break;
    case 'c': static_cast<std::complex<float>*>(base)[index] = std::complex<float>(value); break;
    case 'z': static_cast<std::complex<double>*>(base)[index] = value; break;
    default:
      static_cast<uint16_t*>(base)[index] =
          static_cast<uint16_t>((type.letter == 'h' ? emulator::kF16 : emulator::kBf16).narrow(single));
  }
}

/// An element of a matrix after its operation.
std::complex<double> loadOperated(Element type, int operation, const void* base, int64_t leading, int64_t row,
                                  int64_t column) {
  if (operation == 0) return load(type, base, row + column * leading);
  const std::complex<double> value = load(type, base, column + row * leading);
  return operation == 2 ? std::conj(value) : value;
}

Element elementOf(int dataType) {
  const size_t index = std::string_view("\0\1\2\3\4\5\16", 7).find(static_cast<char>(dataType));  // `cudaDataType`
  if (index == std::string_view::npos)
    giveUp("a cuBLAS routine is given data type " + std::to_string(dataType) + ", which is not supported");
  return {"sdhiczb"[index]};
}

struct Factor {
  int operation;
  In pointer;
  int leading;
  int64_t stride = 0;
};

/// `r.element` is the type of A and B.
void multiply(Routine& r, int m, int n, int k, In alpha, Factor a, Factor b, In beta, Factor c, int count,
              Element result, Element scale) {
  const Element input = r.element;
  const Argument left = operated(r, a.operation, a.pointer, "A", m, k, a.leading, {count, a.stride});
  const Argument right = operated(r, b.operation, b.pointer, "B", k, n, b.leading, {count, b.stride});
  const std::array operations{transposition(r, a.operation), transposition(r, b.operation)};
  r.element = result;
  const Argument product = r.matrix(c.pointer, "C", m, n, c.leading, kWritten, {count, c.stride});
  const std::array factors{r.scalar(alpha, "alpha", scale), r.scalar(beta, "beta", scale)};
  if (m == 0 || n == 0) return;
  if (input.bytes() >= 4) {
    require(input.letter == result.letter, cudaErrorNotSupported);
    return r.blas("gemm",
                  {operations[0], operations[1], m, n, k, factors[0], left, a.leading, right, b.leading, factors[1],
                   product, c.leading},
                  count);
  }
  // Narrow inputs are widened, and summed in f32.
  if (result.letter == 'i' || result.bytes() > 4) fail(cudaErrorNotSupported);
  using Sgemm = void (*)(const char*, const char*, const int*, const int*, const int*, const float*, const float*,
                         const int*, const float*, const int*, const float*, float*, const int*);
  r.run([=, sgemm = reinterpret_cast<Sgemm>(findInOpenBlas("sgemm_"))] {
    const auto widened = [](Element type, const Factor& factor, const void* base, int64_t rows, int64_t columns) {
      std::vector<float> values(static_cast<size_t>(rows * columns));
      for (int64_t at = 0; at < rows * columns; ++at)
        values.data()[at] =
            static_cast<float>(loadOperated(type, factor.operation, base, factor.leading, at % rows, at / rows).real());
      return values;
    };
    const auto times = static_cast<float>(load(scale, factors[0].address(), 0).real());
    const auto keep = static_cast<float>(load(scale, factors[1].address(), 0).real());
    const int depth = std::max(k, 1);
    for (int batch = 0; batch < count; ++batch) {
      std::vector<float> sums = widened(result, c, product.address(batch), m, n);
      sgemm("N", "N", &m, &n, &k, &times, widened(input, a, left.address(batch), m, k).data(), &m,
            widened(input, b, right.address(batch), k, n).data(), &depth, &keep, sums.data(), &m);
      for (int64_t at = 0; at < std::ssize(sums); ++at)
        store(result, product.address(batch), at % m + at / m * c.leading, sums.data()[at]);
    }
  });
}

/// For the helpers, whose failed copies are mapping errors.
void copyMatrix(int rows, int columns, int size, In from, int fromLeading, Out to, int toLeading,
                Asynchrony asynchrony) {
  require(rows >= 0 && columns >= 0 && size > 0 && fromLeading > 0 && toLeading > 0);
  const auto bytes = [&](int count) { return static_cast<uint64_t>(count) * static_cast<uint64_t>(size); };
  try {
    perform(
        prepareCopy({to, bytes(toLeading)}, {from, bytes(fromLeading)}, {bytes(rows), static_cast<uint64_t>(columns)},
                    nameHas("Set") ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost),
        asynchrony);
  } catch (const Failure&) {
    fail(cudaErrorMapBufferObjectFailed);
  }
}

int& modeOf(Library& library) {
  return nameHas("Pointer") ? library.pointerMode : nameHas("Math") ? library.mathMode : library.atomicsMode;
}

}  // namespace

Status create(void** handle) {
  return call([&] { at(handle) = std::make_shared<Library>()->publish(&Context::current()); });
}

Status destroy(void* handle) {
  return call([&] {
    libraryOf(handle)->retire();
    Context::current().synchronize();
  });
}

Status getVersion(void* /*handle*/, int* version) {
  return call([&] { at(version) = 130000; });
}

Status setStream(void* handle, cudaStream_t stream) {
  return call([&] { libraryOf(handle)->stream = stream; });
}

Status getStream(void* handle, cudaStream_t* stream) {
  return call([&] { at(stream) = libraryOf(handle)->stream; });
}

Status setMode(void* handle, int mode) {
  return call([&] {
    require(mode >= 0 && (mode <= 1 || nameHas("Math")));
    modeOf(*libraryOf(handle)) = mode;
  });
}

Status getMode(void* handle, int* mode) {
  return call([&] { at(mode) = modeOf(*libraryOf(handle)); });
}

// No routine here needs a workspace.
Status setWorkspace(void* handle, Out workspace, size_t /*size*/) {
  return call([&] {
    libraryOf(handle);
    require(reinterpret_cast<uintptr_t>(workspace) % 256 == 0);
  });
}

Status transferMatrix(Int rows, Int columns, Int size, In from, Int fromLeading, Out to, Int toLeading,
                      cudaStream_t stream) {
  return call([&] {
    copyMatrix(rows, columns, size, from, fromLeading, to, toLeading,
               nameHas("Async") ? Asynchrony(stream) : kSynchronous);
  });
}

Status transferVector(Int n, Int size, In from, Int fromStep, Out to, Int toStep, cudaStream_t stream) {
  return call([&] {
    const Asynchrony asynchrony = nameHas("Async") ? Asynchrony(stream) : kSynchronous;
    if (fromStep == 1 && toStep == 1) return copyMatrix(n, 1, size, from, 1, to, 1, asynchrony);
    copyMatrix(1, n, size, from, fromStep, to, toStep, asynchrony);
  });
}

Status axpy(void* handle, Int n, In alpha, In x, Int incx, Out y, Int incy) {
  return call([&] {
    Routine r(handle);
    r.blas("axpy",
           {n, r.scalar(alpha, "alpha"), r.vector(x, "x", n, incx), incx, r.vector(y, "y", n, incy, kWritten), incy});
  });
}

Status scal(void* handle, Int n, In alpha, Out x, Int incx) {
  return call([&] {
    Routine r(handle);
    const Element type = routineName() == "scal" ? r.element : r.element.real();
    if (incx > 0) r.blas(routineName(), {n, r.scalar(alpha, "alpha", type), r.vector(x, "x", n, incx, kWritten), incx});
  });
}

Status copyOrSwap(void* handle, Int n, Out x, Int incx, Out y, Int incy) {
  return call([&] {
    Routine r(handle);
    r.blas(routineName(),
           {n, r.vector(x, "x", n, incx, nameHas("swap")), incx, r.vector(y, "y", n, incy, kWritten), incy});
  });
}

Status dot(void* handle, Int n, In x, Int incx, In y, Int incy, Out result) {
  return call([&] {
    Routine r(handle);
    void* function = findInOpenBlas(std::string("cblas_") + r.element.letter + routineName() +
                                    (r.element.isComplex() ? "_sub" : ""));
    const std::array vectors{r.vector(x, "x", n, incx), r.vector(y, "y", n, incy)};
    r.produce(result, r.element.bytes(),
              [=, type = r.element, count = int{n}, steps = std::array<int, 2>{incx, incy}](Out to) {
                const auto as = [&]<class Result>(Result /*type*/) {
                  return reinterpret_cast<Result (*)(int, In, int, In, int, Out)>(function)(
                      count, vectors[0].address(), steps[0], vectors[1].address(), steps[1], to);
                };
                if (type.isComplex()) return void(as(0));
                store(type, to, 0, type.letter == 's' ? as(0.0F) : as(0.0));
              });
  });
}

// nrm2, asum, amax and amin.
Status reduce(void* handle, Int n, In x, Int incx, Out result) {
  return call([&] {
    Routine r(handle);
    const bool isIndex = nameHas("cublasI");
    void* function = findInOpenBlas((isIndex ? 'i' : r.element.real().letter) + routineName() + '_');
    const int count = incx > 0 ? int{n} : 0;
    const unsigned bytes = isIndex ? (nameHas("_64") ? 8 : 4) : r.element.real().bytes();
    r.produce(
        result, bytes, [=, values = r.vector(x, "x", count, incx), step = int{incx}, type = r.element.real()](Out to) {
          const auto as = [&]<class Result>(Result /*type*/) {
            return reinterpret_cast<Result (*)(const int*, In, const int*)>(function)(&count, values.address(), &step);
          };
          if (!isIndex) return store(type, to, 0, type.letter == 's' ? as(0.0F) : as(0.0));
          const int64_t index = as(0);
          std::memcpy(to, &index, bytes);
        });
  });
}

Status gemv(void* handle, int trans, Int m, Int n, In alpha, In a, Int lda, In x, Int incx, In beta, Out y, Int incy) {
  return call([&] {
    Routine r(handle);
    require(incx != 0 && incy != 0);
    r.blas("gemv", {transposition(r, trans), m, n, r.scalar(alpha, "alpha"), r.matrix(a, "A", m, n, lda), lda,
                    r.vector(x, "x", trans == 0 ? n : m, incx), incx, r.scalar(beta, "beta"),
                    r.vector(y, "y", trans == 0 ? m : n, incy, kWritten), incy});
  });
}

// Also hemv.
Status symv(void* handle, int uplo, Int n, In alpha, In a, Int lda, In x, Int incx, In beta, Out y, Int incy) {
  return call([&] {
    Routine r(handle);
    require(incx != 0 && incy != 0);
    r.blas(routineName(),
           {triangle(uplo), n, r.scalar(alpha, "alpha"), r.matrix(a, "A", n, n, lda), lda, r.vector(x, "x", n, incx),
            incx, r.scalar(beta, "beta"), r.vector(y, "y", n, incy, kWritten), incy});
  });
}

// Also trsv.
Status trmv(void* handle, int uplo, int trans, int diag, Int n, In a, Int lda, Out x, Int incx) {
  return call([&] {
    Routine r(handle);
    require(incx != 0);
    r.blas(routineName(), {triangle(uplo), transposition(r, trans), Routine::option(diag, "NU", "diag"), n,
                           r.matrix(a, "A", n, n, lda), lda, r.vector(x, "x", n, incx, kWritten), incx});
  });
}

Status ger(void* handle, Int m, Int n, In alpha, In x, Int incx, In y, Int incy, Out a, Int lda) {
  return call([&] {
    Routine r(handle);
    require(incx != 0 && incy != 0);
    r.blas(routineName(), {m, n, r.scalar(alpha, "alpha"), r.vector(x, "x", m, incx), incx, r.vector(y, "y", n, incy),
                           incy, r.matrix(a, "A", m, n, lda, kWritten), lda});
  });
}

// Also hemm.
Status symm(void* handle, int side, int uplo, Int m, Int n, In alpha, In a, Int lda, In b, Int ldb, In beta, Out c,
            Int ldc) {
  return call([&] {
    Routine r(handle);
    const int order = side == 0 ? m : n;
    r.blas(routineName(), {Routine::option(side, "LR", "side"), triangle(uplo), m, n, r.scalar(alpha, "alpha"),
                           r.matrix(a, "A", order, order, lda), lda, r.matrix(b, "B", m, n, ldb), ldb,
                           r.scalar(beta, "beta"), r.matrix(c, "C", m, n, ldc, kWritten), ldc});
  });
}

// Also herk.
Status syrk(void* handle, int uplo, int trans, Int n, Int k, In alpha, In a, Int lda, In beta, Out c, Int ldc) {
  return call([&] {
    Routine r(handle);
    const Element scale = nameHas("herk") ? r.element.real() : r.element;
    r.blas(routineName(), {triangle(uplo), Routine::option(trans, nameHas("herk") ? "NCC" : "NTT", "trans"), n, k,
                           r.scalar(alpha, "alpha", scale), operated(r, trans, a, "A", n, k, lda), lda,
                           r.scalar(beta, "beta", scale), r.matrix(c, "C", n, n, ldc, kWritten), ldc});
  });
}

Status trsm(void* handle, int side, int uplo, int trans, int diag, Int m, Int n, In alpha, In a, Int lda, Out b,
            Int ldb) {
  return call([&] {
    Routine r(handle);
    const int order = side == 0 ? m : n;
    r.blas("trsm", {Routine::option(side, "LR", "side"), triangle(uplo), transposition(r, trans),
                    Routine::option(diag, "NU", "diag"), m, n, r.scalar(alpha, "alpha"),
                    r.matrix(a, "A", order, order, lda), lda, r.matrix(b, "B", m, n, ldb, kWritten), ldb});
  });
}

Status gemmStridedBatched(void* handle, int transa, int transb, Int m, Int n, Int k, In alpha, In a, Int lda,
                          int64_t strideA, In b, Int ldb, int64_t strideB, In beta, Out c, Int ldc, int64_t strideC,
                          Int count) {
  return call([&] {
    Routine r(handle);
    multiply(r, m, n, k, alpha, {transa, a, lda, strideA}, {transb, b, ldb, strideB}, beta, {0, c, ldc, strideC}, count,
             r.element, r.element);
  });
}

Status gemm(void* handle, int transa, int transb, Int m, Int n, Int k, In alpha, In a, Int lda, In b, Int ldb, In beta,
            Out c, Int ldc) {
  return gemmStridedBatched(handle, transa, transb, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, {1});
}

// The lists of pointers are in device memory, so this waits until they can be read.
Status gemmBatched(void* handle, int transa, int transb, Int m, Int n, Int k, In alpha, In as, Int lda, In bs, Int ldb,
                   In beta, In cs, Int ldc, Int count) {
  return call([&] {
    Routine lists(handle);
    if (lists.stream->capture)
      giveUp("a cuBLAS routine with lists of pointers cannot be captured; use the strided form");
    waitQuietlyFor(lists.stream->enqueue(NoWork{}));
    lists.element = {'d'};
    const auto listAt = [&](In list, const char* name) {
      return static_cast<const In*>(lists.vector(list, name, count, 1).address());
    };
    Routine::requireSizes({count});
    for (int at = 0; at < count; ++at) {
      Routine r(handle);
      multiply(r, m, n, k, alpha, {transa, listAt(as, "Aarray")[at], lda}, {transb, listAt(bs, "Barray")[at], ldb},
               beta, {0, listAt(cs, "Carray")[at], ldc}, 1, r.element, r.element);
    }
  });
}

Status gemmStridedBatchedEx(void* handle, int transa, int transb, Int m, Int n, Int k, In alpha, In a, int typeA,
                            Int lda, int64_t strideA, In b, int typeB, Int ldb, int64_t strideB, In beta, Out c,
                            int typeC, Int ldc, int64_t strideC, Int count, int computeType) {
  return call([&] {
    Routine r(handle);
    require(typeA == typeB, cudaErrorNotSupported);
    r.element = elementOf(typeA);
    const bool computesInHalves = computeType == 64 || computeType == 65;  // CUBLAS_COMPUTE_16F, and its pedantic twin.
    const Element scale = r.element.bytes() >= 4 ? r.element : Element{computesInHalves ? 'h' : 's'};
    multiply(r, m, n, k, alpha, {transa, a, lda, strideA}, {transb, b, ldb, strideB}, beta, {0, c, ldc, strideC}, count,
             elementOf(typeC), scale);
  });
}

Status gemmEx(void* handle, int transa, int transb, Int m, Int n, Int k, In alpha, In a, int typeA, Int lda, In b,
              int typeB, Int ldb, In beta, Out c, int typeC, Int ldc, int computeType) {
  return gemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, typeA, lda, 0, b, typeB, ldb, 0, beta, c,
                              typeC, ldc, 0, {1}, computeType);
}

Status geam(void* handle, int transa, int transb, Int m, Int n, In alpha, In a, Int lda, In beta, In b, Int ldb, Out c,
            Int ldc) {
  return call([&] {
    Routine r(handle);
    struct Term {
      Factor given;
      Argument scale;
      Argument matrix;
    };
    const auto term = [&](Factor given, const char* name, const Argument& scale) {
      transposition(r, given.operation);
      if (given.pointer == c && (given.operation != 0 || given.leading != ldc)) {
        reportMisuse({std::string("would overwrite ") + name + " in place, with another layout"});
        fail(cudaErrorInvalidValue);
      }
      const bool isUnused =
          scale.memory == nullptr ? load(r.element, scale.address(), 0) == 0.0 : given.pointer == nullptr;
      return Term{given, scale,
                  isUnused ? Argument() : operated(r, given.operation, given.pointer, name, m, n, given.leading)};
    };
    const std::array terms{term({transa, a, lda}, "A", r.scalar(alpha, "alpha")),
                           term({transb, b, ldb}, "B", r.scalar(beta, "beta"))};
    const Argument sum = r.matrix(c, "C", m, n, ldc, kWritten);
    r.run([terms, sum, type = r.element, rows = int64_t{int{m}}, columns = int{n}, leading = int{ldc}] {
      for (int64_t at = 0; at < rows * columns; ++at) {
        std::complex<double> value;
        for (const auto& [given, scale, matrix] : terms) {
          const std::complex<double> times = load(type, scale.address(), 0);
          if (matrix.memory != nullptr && times != 0.0)
            value += times * loadOperated(type, given.operation, matrix.memory, given.leading, at % rows, at / rows);
        }
        store(type, sum.memory, at % rows + at / rows * leading, value);
      }
    });
  });
}

}  // namespace cudaemu::cublas
