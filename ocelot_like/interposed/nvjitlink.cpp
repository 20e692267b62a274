// nvJitLink turns LTO IR into PTX for us. Our own linker joins that with the other inputs, and its PTX stands for the
// cubin. A program that asks for PTX itself is left alone.

#include <algorithm>
#include <cstring>

#include "ocelot_like/interposed/interpose.h"
#include "ocelot_like/model/linker.h"
#include "ocelot_like/model/process.h"
#include "ocelot_like/runtime/api.h"

namespace cudaemu::interposed {
namespace {

using namespace model;

// Of `nvJitLinkResult` and `nvJitLinkInputType`.
constexpr int kInvalidInput = 3;
constexpr int kInternalError = 6;
constexpr int kLtoInput = 3;

constinit struct {
  int (*create)(void**, uint32_t, const char* const*);
  int (*destroy)(void**);
  int (*addData)(void*, int, const void*, size_t, const char*);
  int (*addFile)(void*, int, const char*);
  int (*complete)(void*);
  int (*cubinSize)(void*, size_t*);
  int (*cubin)(void*, char*);
  int (*ptxSize)(void*, size_t*);
  int (*ptx)(void*, char*);
  int (*errorsSize)(void*, size_t*);
  int (*errors)(void*, char*);
} nvJitLink{};

struct Link {
  std::array<char, 1024> errors{};
  Linker linker{JitLog(errors)};
  bool optimises = false;  ///< `-lto`
  bool hasLtoInput = false;
  std::string_view result;
};

using Links = std::map<void*, Link>;

Link* linkOf(void* handle) {
  const std::scoped_lock lock(modelMutex());
  const auto found = immortal<Links>().find(handle);
  return found == immortal<Links>().end() ? nullptr : &found->second;
}

int create(void** handle, uint32_t count, const char* const* options) {
  std::vector<const char*> all(options, options + (options == nullptr ? 0 : count));
  const auto has = [&](std::string_view wanted) {
    return std::ranges::any_of(all, [&](const char* option) { return option != nullptr && option == wanted; });
  };
  if (all.empty() || has("-ptx")) return nvJitLink.create(handle, count, options);
  if (has("-lto")) all.push_back("-ptx");
  if (!has("-g") && !has("-lineinfo")) all.push_back("-lineinfo");
  const int result = nvJitLink.create(handle, static_cast<uint32_t>(all.size()), all.data());
  const std::scoped_lock lock(modelMutex());
  if (result == 0) immortal<Links>()[*handle].optimises = has("-lto");
  return result;
}

int destroy(void** handle) {
  if (const std::scoped_lock lock(modelMutex()); handle != nullptr) immortal<Links>().erase(*handle);
  return nvJitLink.destroy(handle);
}

int addData(void* handle, int type, const void* data, size_t size, const char* name) {
  Link* link = linkOf(handle);
  if (link == nullptr || data == nullptr) return nvJitLink.addData(handle, type, data, size, name);
  const std::string_view image(static_cast<const char*>(data), size);
  bool isTheirs = type == kLtoInput;
  const cudaError_t error = runtime::callQuietly("nvJitLinkAddData", [&] {
    isTheirs = isTheirs || (link->optimises && !Linker::holdsPtx(image));
    if (!isTheirs) link->linker.add(image);
  });
  if (!isTheirs) return error == cudaSuccess ? 0 : kInvalidInput;
  link->hasLtoInput = true;
  return nvJitLink.addData(handle, type, data, size, name);
}

int addFile(void* handle, int type, const char* path) {
  std::string image;
  if (linkOf(handle) == nullptr ||
      runtime::callQuietly("nvJitLinkAddFile", [&] { image = readImage(path); }) != cudaSuccess)
    return nvJitLink.addFile(handle, type, path);
  return addData(handle, type, image.data(), image.size(), path);
}

int complete(void* handle) {
  Link* link = linkOf(handle);
  if (link == nullptr) return nvJitLink.complete(handle);
  size_t size = 0;
  if (link->hasLtoInput) {
    if (const int result = nvJitLink.complete(handle); result != 0) return result;
    nvJitLink.ptxSize(handle, &size);
  }
  std::string optimised(size, 0);
  if (size != 0) nvJitLink.ptx(handle, optimised.data());
  const cudaError_t error = runtime::callQuietly("nvJitLinkComplete", [&] {
    if (size != 0) link->linker.add(optimised);
    link->result = link->linker.complete();
  });
  return error == cudaSuccess ? 0 : kInternalError;
}

std::string_view resultOf(void* handle) { return linkOf(handle) == nullptr ? "" : linkOf(handle)->result; }
std::string_view errorsOf(void* handle) { return linkOf(handle) == nullptr ? "" : linkOf(handle)->errors.data(); }

int giveSize(std::string_view text, int (*otherwise)(void*, size_t*), void* handle, size_t* size) {
  if (text.empty() || size == nullptr) return otherwise(handle, size);
  *size = text.size() + 1;
  return 0;
}

int giveText(std::string_view text, int (*otherwise)(void*, char*), void* handle, char* to) {
  if (text.empty() || to == nullptr) return otherwise(handle, to);
  *std::ranges::copy(text, to).out = 0;
  return 0;
}

}  // namespace

void wrapJitLink(Export& function) {
  // Each function has a second name for each toolkit that the library serves, such as `__nvJitLinkCreate_13_0`.
  if (function.name.starts_with("__")) function.name = function.name.substr(2, function.name.find('_', 2) - 2);
  function.take("nvJitLinkCreate", nvJitLink.create, create);
  function.take("nvJitLinkDestroy", nvJitLink.destroy, destroy);
  function.take("nvJitLinkAddData", nvJitLink.addData, addData);
  function.take("nvJitLinkAddFile", nvJitLink.addFile, addFile);
  function.take("nvJitLinkComplete", nvJitLink.complete, complete);
  function.take("nvJitLinkGetLinkedPtxSize", nvJitLink.ptxSize);
  function.take("nvJitLinkGetLinkedPtx", nvJitLink.ptx);
  function.take("nvJitLinkGetLinkedCubinSize", nvJitLink.cubinSize,
                [](void* handle, size_t* size) { return giveSize(resultOf(handle), nvJitLink.cubinSize, handle, size); });
  function.take("nvJitLinkGetLinkedCubin", nvJitLink.cubin,
                [](void* handle, char* to) { return giveText(resultOf(handle), nvJitLink.cubin, handle, to); });
  function.take("nvJitLinkGetErrorLogSize", nvJitLink.errorsSize,
                [](void* handle, size_t* size) { return giveSize(errorsOf(handle), nvJitLink.errorsSize, handle, size); });
  function.take("nvJitLinkGetErrorLog", nvJitLink.errors,
                [](void* handle, char* to) { return giveText(errorsOf(handle), nvJitLink.errors, handle, to); });
}

}  // namespace cudaemu::interposed
