#include "ocelot_like/cublas/handles.h"

#include <utility>

#include "ocelot_like/model/context.h"
#include "ocelot_like/model/copies.h"
#include "ocelot_like/model/toolkit.h"

namespace cudaemu::cublas {

using namespace model;

namespace {

std::string_view calledName() { return thisThread().call.name; }
bool nameHas(std::string_view part) { return calledName().find(part) != std::string_view::npos; }

std::pair<const char*, const char*> describe(int status) {
  thisThread().next = {};
  switch (status) {
    case 0: return {"CUBLAS_STATUS_SUCCESS", "success"};
    case 1: return {"CUBLAS_STATUS_NOT_INITIALIZED", "the library was not initialized"};
    case 3: return {"CUBLAS_STATUS_ALLOC_FAILED", "the resource allocation failed"};
    case 7: return {"CUBLAS_STATUS_INVALID_VALUE", "an argument is not valid"};
    case 8: return {"CUBLAS_STATUS_ARCH_MISMATCH", "the device lacks a feature"};
    case 11: return {"CUBLAS_STATUS_MAPPING_ERROR", "an access to GPU memory failed"};
    case 13: return {"CUBLAS_STATUS_EXECUTION_FAILED", "the function failed to run on the GPU"};
    case 14: return {"CUBLAS_STATUS_INTERNAL_ERROR", "an internal operation failed"};
    case 15: return {"CUBLAS_STATUS_NOT_SUPPORTED", "the request is not supported"};
    default: return {"<unknown>", "<unknown>"};
  }
}

/// For the helpers, whose failed copies are mapping errors.
void copyMatrix(int rows, int columns, int size, const void* from, int fromLeading, void* to, int toLeading,
                cudaStream_t stream) {
  require(rows >= 0 && columns >= 0 && size > 0 && fromLeading > 0 && toLeading > 0);
  const auto bytes = [&](int count) { return static_cast<uint64_t>(count) * static_cast<uint64_t>(size); };
  try {
    perform(
        prepareCopy({to, bytes(toLeading)}, {from, bytes(fromLeading)}, {bytes(rows), static_cast<uint64_t>(columns)},
                    nameHas("Set") ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost),
        nameHas("Async") ? Asynchrony(stream) : kSynchronous);
  } catch (const Failure&) {
    fail(cudaErrorMapBufferObjectFailed);
  }
}

int& modeOf(void* handle) {
  const std::string_view name = calledName().substr(std::string_view("cublasSet").size());
  return Library::of(handle)->modes[name.substr(0, name.find('_'))];
}

}  // namespace

Status statusOf(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return Status::Success;
    case cudaErrorNoDevice:
    case cudaErrorInitializationError: return Status::NotInitialized;
    case cudaErrorMemoryAllocation: return Status::AllocFailed;
    case cudaErrorInvalidValue: return Status::InvalidValue;
    case cudaErrorMapBufferObjectFailed: return Status::MappingError;
    case cudaErrorNotSupported: return Status::NotSupported;
    default: return Status::ExecutionFailed;
  }
}

bool takesWideIntegers() { return calledName().ends_with("_64"); }

Int::operator int() const {
  if (takesWideIntegers() && !std::in_range<int>(bits))
    giveUp(std::string(calledName()) + " is given a size beyond 32 bits, which is not supported");
  return static_cast<int>(bits);
}

std::shared_ptr<Library> Library::of(void* handle) {
  return model::find<Library>(handle, cudaErrorInitializationError);
}

Status create(void** handle) {
  return call([&] {
    require(handle != nullptr);
    *handle = std::make_shared<Library>()->publish(&Context::current());
  });
}

Status destroy(void* handle) {
  return call([&] {
    Library::of(handle)->retire();
    Context::current().synchronize();
  });
}

size_t version() {
  thisThread().next = {};
  return isBuiltWithCuda12() ? 120900 : 130000;
}

size_t runtimeVersion() {
  thisThread().next = {};
  return static_cast<size_t>(model::runtimeVersion());
}

Status getVersion(void* /*handle*/, int* version) {
  return call([&] { at(version) = static_cast<int>(cublas::version()); });
}

Status getProperty(int type, int* value) {
  return call([&] {
    require(type >= 0 && type <= 2);
    at(value) = static_cast<int>(std::array{version() / 10000, version() / 100, version()}.data()[type] % 100);
  });
}

const char* statusName(int status) { return describe(status).first; }
const char* statusString(int status) { return describe(status).second; }

Status setStream(void* handle, cudaStream_t stream) {
  return call([&] { Library::of(handle)->stream = stream; });
}

Status getStream(void* handle, cudaStream_t* stream) {
  return call([&] { at(stream) = Library::of(handle)->stream; });
}

Status setMode(void* handle, int mode) {
  return call([&] {
    int& kept = modeOf(handle);
    const int most = nameHas("SmCount") ? INT32_MAX : nameHas("Math") ? 31 : nameHas("Strategy") ? 2 : 1;
    require(mode >= 0 && mode <= most);
    kept = mode;
  });
}

Status getMode(void* handle, int* mode) {
  return call([&] { at(mode) = modeOf(handle); });
}

// No routine here needs a workspace.
Status setWorkspace(void* handle, void* /*workspace*/, size_t /*size*/) {
  return call([&] { Library::of(handle); });
}

Status transferMatrix(Int rows, Int columns, Int size, const void* from, Int fromLeading, void* to, Int toLeading,
                      cudaStream_t stream) {
  return call([&] { copyMatrix(rows, columns, size, from, fromLeading, to, toLeading, stream); });
}

Status transferVector(Int n, Int size, const void* from, Int fromStep, void* to, Int toStep, cudaStream_t stream) {
  return call([&] {
    if (fromStep == 1 && toStep == 1) return copyMatrix(n, 1, size, from, 1, to, 1, stream);
    copyMatrix(1, n, size, from, fromStep, to, toStep, stream);
  });
}

}  // namespace cudaemu::cublas
