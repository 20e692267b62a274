// nvJitLink turns LTO IR into PTX for us. Our own linker joins that with the other inputs, and its PTX stands for the
// cubin. A program that asks for PTX itself is left alone.

#include <nvJitLink.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/linker.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/loader/interpose.h"
#include "ocelot_like/loader/machine_code.h"

namespace cudaemu::nvjitlink {
namespace {

using namespace device;

constinit struct {
  decltype(&nvJitLinkCreate) create;
  decltype(&nvJitLinkDestroy) destroy;
  decltype(&nvJitLinkAddData) addData;
  decltype(&nvJitLinkAddFile) addFile;
  decltype(&nvJitLinkComplete) complete;
  decltype(&nvJitLinkGetLinkedPtxSize) ptxSize;
  decltype(&nvJitLinkGetLinkedPtx) ptx;
  decltype(&nvJitLinkGetLinkedCubinSize) cubinSize;
  decltype(&nvJitLinkGetLinkedCubin) cubin;
  decltype(&nvJitLinkGetErrorLogSize) errorsSize;
  decltype(&nvJitLinkGetErrorLog) errors;
} theirs{};

struct Link : Object {
  std::vector<std::string> options;                                ///< Without our `-ptx`.
  std::vector<std::pair<nvJitLinkInputType, std::string>> inputs;  ///< Only under `-lto`.
  std::array<char, 1024> errors{};
  Linker linker{JitLog(errors)};
  bool optimises = false;  ///< `-lto`
  bool hasLtoInput = false;
  std::string_view result;
};

/// Null for one that is left alone.
Link* linkOf(nvJitLinkHandle handle) {
  const std::scoped_lock lock(state().mutex);
  return tryFind<Link>(handle).get();
}

nvJitLinkResult create(nvJitLinkHandle* handle, uint32_t count, const char** options) {
  std::vector<const char*> all(options, options + (options == nullptr ? 0 : count));
  const auto has = [&](std::string_view wanted) {
    return std::ranges::any_of(all, [&](const char* option) { return option != nullptr && option == wanted; });
  };
  if (all.empty() || has("-ptx")) return theirs.create(handle, count, options);
  if (!has("-g") && !has("-lineinfo")) all.push_back("-lineinfo");
  if (has("-lto")) all.push_back("-ptx");
  const nvJitLinkResult result = theirs.create(handle, static_cast<uint32_t>(all.size()), all.data());
  if (result != NVJITLINK_SUCCESS) return result;
  const std::scoped_lock lock(state().mutex);
  const auto link = std::make_shared<Link>();
  link->optimises = has("-lto");
  for (const char* option : all) {
    if (option == nullptr || option == std::string_view("-ptx")) continue;
    link->options.emplace_back(option);
    if (int most = 0; std::sscanf(option, "-maxrregcount=%d", &most) == 1 && most > 0) link->linker.capRegisters(most);
  }
  link->publishAs(*handle);
  return result;
}

nvJitLinkResult destroy(nvJitLinkHandle* handle) {
  if (Link* link = handle == nullptr ? nullptr : linkOf(*handle)) {
    const std::scoped_lock lock(state().mutex);
    link->retire();
  }
  return theirs.destroy(handle);
}

nvJitLinkResult addData(nvJitLinkHandle handle, nvJitLinkInputType type, const void* data, size_t size,
                        const char* name) {
  Link* link = linkOf(handle);
  if (link == nullptr || data == nullptr) return theirs.addData(handle, type, data, size, name);
  const std::string_view image(static_cast<const char*>(data), size);
  if (link->optimises)
    link->inputs.emplace_back(loader::MachineCode::behind(image) ? NVJITLINK_INPUT_PTX : type, image);
  bool isTheirs = type == NVJITLINK_INPUT_LTOIR;
  const cudaError_t error = api::callFromLibrary("nvJitLinkAddData", [&] {
    isTheirs = isTheirs || (link->optimises && !Linker::holdsPtx(image));
    if (!isTheirs) link->linker.add(image);
  });
  if (!isTheirs) return error == cudaSuccess ? NVJITLINK_SUCCESS : NVJITLINK_ERROR_INVALID_INPUT;
  link->hasLtoInput = true;
  return theirs.addData(handle, type, data, size, name);
}

nvJitLinkResult addFile(nvJitLinkHandle handle, nvJitLinkInputType type, const char* path) {
  std::string image;
  if (linkOf(handle) == nullptr ||
      api::callFromLibrary("nvJitLinkAddFile", [&] { image = readImage(path); }) != cudaSuccess)
    return theirs.addFile(handle, type, path);
  return addData(handle, type, image.data(), image.size(), path);
}

std::string fetch(nvJitLinkHandle handle, nvJitLinkResult (*sizeOf)(nvJitLinkHandle, size_t*), auto* copy) {
  size_t size = 0;
  std::string bytes(sizeOf(handle, &size) == NVJITLINK_SUCCESS ? size : 0, 0);
  if (!bytes.empty()) copy(handle, bytes.data());
  return bytes;
}

/// Asked for PTX, nvJitLink takes nothing but LTO IR, and drops the functions that only the other inputs call. So for a
/// mixture it makes a real cubin, which keeps the PTX of every part.
nvJitLinkResult linkMixture(Link& link, std::string& cubin) {
  std::vector<const char*> options;
  for (const std::string& option : link.options) options.push_back(option.c_str());
  nvJitLinkHandle handle = nullptr;
  nvJitLinkResult result = theirs.create(&handle, static_cast<uint32_t>(options.size()), options.data());
  if (result != NVJITLINK_SUCCESS) return result;
  for (const auto& [type, image] : link.inputs) {
    if (result == NVJITLINK_SUCCESS) result = theirs.addData(handle, type, image.data(), image.size(), "input");
  }
  if (result == NVJITLINK_SUCCESS) result = theirs.complete(handle);
  if (result == NVJITLINK_SUCCESS) {
    cubin = fetch(handle, theirs.cubinSize, theirs.cubin);
  } else {
    fetch(handle, theirs.errorsSize, theirs.errors).copy(link.errors.data(), link.errors.size() - 1);
  }
  theirs.destroy(&handle);
  return result;
}

nvJitLinkResult complete(nvJitLinkHandle handle) {
  Link* link = linkOf(handle);
  if (link == nullptr) return theirs.complete(handle);
  std::string optimised;
  if (link->hasLtoInput) {
    const bool isMixture = !link->linker.isEmpty();
    const nvJitLinkResult result = isMixture ? linkMixture(*link, optimised) : theirs.complete(handle);
    if (result != NVJITLINK_SUCCESS) return result;
    if (!isMixture) optimised = fetch(handle, theirs.ptxSize, theirs.ptx);
    link->linker.clear();
  }
  const cudaError_t error = api::callFromLibrary("nvJitLinkComplete", [&] {
    if (!optimised.empty()) link->linker.add(optimised);
    link->result = link->linker.complete();
  });
  return error == cudaSuccess ? NVJITLINK_SUCCESS : NVJITLINK_ERROR_INTERNAL;
}

std::string_view resultOf(nvJitLinkHandle handle) { return linkOf(handle) == nullptr ? "" : linkOf(handle)->result; }
std::string_view errorsOf(nvJitLinkHandle handle) {
  return linkOf(handle) == nullptr ? "" : linkOf(handle)->errors.data();
}

nvJitLinkResult giveSize(std::string_view text, nvJitLinkResult (*otherwise)(nvJitLinkHandle, size_t*),
                         nvJitLinkHandle handle, size_t* size) {
  if (text.empty() || size == nullptr) return otherwise(handle, size);
  *size = text.size() + 1;
  return NVJITLINK_SUCCESS;
}

template <class Byte>
nvJitLinkResult giveText(std::string_view text, nvJitLinkResult (*otherwise)(nvJitLinkHandle, Byte*),
                         nvJitLinkHandle handle, Byte* to) {
  if (text.empty() || to == nullptr) return otherwise(handle, to);
  *std::ranges::copy(text, static_cast<char*>(to)).out = 0;
  return NVJITLINK_SUCCESS;
}

}  // namespace

void intercept(loader::Export& function) {
  // Each function has a second name for each toolkit that the library serves, such as `__nvJitLinkCreate_13_0`.
  if (function.name.starts_with("__")) function.name = function.name.substr(2, function.name.find('_', 2) - 2);
  function.take("nvJitLinkCreate", theirs.create, create);
  function.take("nvJitLinkDestroy", theirs.destroy, destroy);
  function.take("nvJitLinkAddData", theirs.addData, addData);
  function.take("nvJitLinkAddFile", theirs.addFile, addFile);
  function.take("nvJitLinkComplete", theirs.complete, complete);
  function.take("nvJitLinkGetLinkedPtxSize", theirs.ptxSize);
  function.take("nvJitLinkGetLinkedPtx", theirs.ptx);
  function.take("nvJitLinkGetLinkedCubinSize", theirs.cubinSize, [](nvJitLinkHandle handle, size_t* size) {
    return giveSize(resultOf(handle), theirs.cubinSize, handle, size);
  });
  function.take("nvJitLinkGetLinkedCubin", theirs.cubin,
                [](nvJitLinkHandle handle, void* to) { return giveText(resultOf(handle), theirs.cubin, handle, to); });
  function.take("nvJitLinkGetErrorLogSize", theirs.errorsSize, [](nvJitLinkHandle handle, size_t* size) {
    return giveSize(errorsOf(handle), theirs.errorsSize, handle, size);
  });
  function.take("nvJitLinkGetErrorLog", theirs.errors,
                [](nvJitLinkHandle handle, char* to) { return giveText(errorsOf(handle), theirs.errors, handle, to); });
}

}  // namespace cudaemu::nvjitlink
