// The handle, and the older interface's descriptor.

#include "ocelot_like/libraries/cusparse/handles.h"

#include <fmt/core.h>

#include "ocelot_like/device/context.h"
#include "ocelot_like/device/copies.h"
#include "ocelot_like/device/toolkit.h"
#include "ocelot_like/libraries/common/version.h"

using namespace cudaemu::cusparse;
using namespace cudaemu::device;

namespace cudaemu::cusparse {
namespace {

std::pair<const char*, const char*> describeStatus(cusparseStatus_t status) {
  static constexpr std::pair<const char*, const char*> kWords[] = {
      {"CUSPARSE_STATUS_SUCCESS", "success"},
      {"CUSPARSE_STATUS_NOT_INITIALIZED", "initialization error"},
      {"CUSPARSE_STATUS_ALLOC_FAILED", "out of memory"},
      {"CUSPARSE_STATUS_INVALID_VALUE", "invalid value"},
      {"CUSPARSE_STATUS_ARCH_MISMATCH", "architecture mismatch"},
      {"CUSPARSE_STATUS_MAPPING_ERROR", "texture memory mapping error"},
      {"CUSPARSE_STATUS_EXECUTION_FAILED", "kernel launch failure"},
      {"CUSPARSE_STATUS_INTERNAL_ERROR", "internal error"},
      {"CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED", "matrix type not supported"},
      {"CUSPARSE_STATUS_ZERO_PIVOT", "zero pivot"},
      {"CUSPARSE_STATUS_NOT_SUPPORTED", "operation not supported"},
      {"CUSPARSE_STATUS_INSUFFICIENT_RESOURCES", "insufficient resources"},
      {"unrecognized error code", "unrecognized error code"}};
  return kWords[std::min<size_t>(status, std::size(kWords) - 1)];
}

Version version() { return isBuiltWithCuda12() ? Version{12, 5, 10} : Version{12, 6, 3}; }

bool isOnDevice(const emulator::Strided& side) {
  return side.allocation != nullptr && !isHostVisible(side.allocation->kind);
}

/// For the getters that have no status.
MatrixTraits traitsOrDefault(cusparseMatDescr_t handle, const char* name = __builtin_FUNCTION()) {
  MatrixTraits traits;
  call([&] { traits = held<MatrixTraits>(handle); }, name);
  return traits;
}

}  // namespace

cusparseStatus_t statusOf(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return CUSPARSE_STATUS_SUCCESS;
    case cudaErrorNoDevice:
    case cudaErrorInitializationError: return CUSPARSE_STATUS_NOT_INITIALIZED;
    case cudaErrorMemoryAllocation: return CUSPARSE_STATUS_ALLOC_FAILED;
    case cudaErrorInvalidValue: return CUSPARSE_STATUS_INVALID_VALUE;
    case cudaErrorNotSupported: return CUSPARSE_STATUS_NOT_SUPPORTED;
    case kWrongMatrixType: return CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED;
    default: return CUSPARSE_STATUS_EXECUTION_FAILED;
  }
}

Number Scalar::operator()(Task& task) const {
  return onDevice.address == nullptr ? value : Values(task, name, onDevice, 1, Use::Read)[0];
}

Scalar SparseHandle::scalar(const char* name, Array given) const {
  const std::string role = fmt::format("argument {}", name);
  const bool isOnHost = pointerMode == CUSPARSE_POINTER_MODE_HOST;
  const emulator::Strided side = locate({given.address}, {given.type.bytes()}, role.c_str(), false, isOnHost);
  if (!isOnHost) return {name, given};
  if (isOnDevice(side))
    refuse(fmt::format("is given device memory as its {}", role), "set CUSPARSE_POINTER_MODE_DEVICE");
  return {name, {}, given.type.load(given.address, 0)};
}

void SparseHandle::run(void* workspace, std::function<void(Task&)> body, bool waits) const {
  const auto task = [workspace, body = std::move(body)](Task& self) {
    if (workspace != nullptr)
      self.reach("buffer", {reinterpret_cast<uint64_t>(workspace), kWorkspaceBytes}, Use::Written);
    body(self);
  };
  enqueue(stream, task, waits);
}

void SparseHandle::runFor(Array result, void* workspace, std::function<Number(Task&)> body) const {
  const bool mayBeOnHost = pointerMode == CUSPARSE_POINTER_MODE_HOST;
  if (isOnDevice(locate({result.address}, {result.type.bytes()}, "result", true, mayBeOnHost)) || !mayBeOnHost) {
    return run(workspace, [=](Task& task) {
      const Values to(task, "result", result, 1, Use::Written);
      to.set(0, body(task));
    });
  }
  const auto value = std::make_shared<Number>();
  run(workspace, [=](Task& task) { *value = body(task); }, true);
  result.type.store(result.address, 0, *value);
}

}  // namespace cudaemu::cusparse

cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) {
  return call([&] {
    Context::current();
    create(handle, SparseHandle{});
  });
}

cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) {
  return call([&] { destroy<SparseHandle>(handle); });
}

cusparseStatus_t cusparseGetVersion(cusparseHandle_t /*handle*/, int* number) {
  return call([&] { at(number) = version().number(); });
}

cusparseStatus_t cusparseGetProperty(libraryPropertyType type, int* value) {
  return call([&] { at(value) = version().property(type); });
}

const char* cusparseGetErrorName(cusparseStatus_t status) { return describeStatus(status).first; }
const char* cusparseGetErrorString(cusparseStatus_t status) { return describeStatus(status).second; }

cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
  return call([&] { of(handle).stream = stream; });
}

cusparseStatus_t cusparseGetStream(cusparseHandle_t handle, cudaStream_t* stream) {
  return call([&] { at(stream) = of(handle).stream; });
}

cusparseStatus_t cusparseSetPointerMode(cusparseHandle_t handle, cusparsePointerMode_t mode) {
  return call([&] {
    require(static_cast<unsigned>(mode) <= CUSPARSE_POINTER_MODE_DEVICE);
    of(handle).pointerMode = mode;
  });
}

cusparseStatus_t cusparseGetPointerMode(cusparseHandle_t handle, cusparsePointerMode_t* mode) {
  return call([&] { at(mode) = of(handle).pointerMode; });
}

cusparseStatus_t cusparseCreateMatDescr(cusparseMatDescr_t* traits) {
  return call([&] { create(traits, MatrixTraits{}); });
}

cusparseStatus_t cusparseDestroyMatDescr(cusparseMatDescr_t traits) {
  return call([&] { destroy<MatrixTraits>(traits); });
}

#define TRAIT(Name, field, last)                                                                          \
  cusparseStatus_t cusparseSetMat##Name(cusparseMatDescr_t traits, decltype(MatrixTraits::field) value) { \
    return call([&] {                                                                                     \
      require(static_cast<unsigned>(value) <= (last));                                                    \
      held<MatrixTraits>(traits).field = value;                                                           \
    });                                                                                                   \
  }                                                                                                       \
  decltype(MatrixTraits::field) cusparseGetMat##Name(cusparseMatDescr_t traits) {                         \
    return traitsOrDefault(traits).field;                                                                 \
  }
TRAIT(Type, type, CUSPARSE_MATRIX_TYPE_TRIANGULAR)
TRAIT(FillMode, fillMode, CUSPARSE_FILL_MODE_UPPER)
TRAIT(DiagType, diagonal, CUSPARSE_DIAG_TYPE_UNIT)
TRAIT(IndexBase, base, CUSPARSE_INDEX_BASE_ONE)
#undef TRAIT
