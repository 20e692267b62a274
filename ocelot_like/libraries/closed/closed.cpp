// The libraries that cannot run here. Most fail cleanly when the driver refuses them, so their calls are only noted.
// CUPTI would crash, so its calls are refused. So are those of cuDNN, but for its handles.

#include <algorithm>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/loader/interpose.h"

namespace cudaemu::closed {
namespace {

constexpr int kCuptiErrorNotSupported = 27;
constexpr int kCudnnStatusNotSupported = 3000;

bool holdsAny(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

/// Clients call these as they start, whether or not they will use the library. They need no device.
bool onlyDescribes(std::string_view name) {
  return holdsAny(name, {"Version", "GetProperty", "ErrorString", "ErrorName"});
}

int refuseCupti() {
  api::callFromLibrary("CUPTI", [] {
    device::giveUp(
        "the program calls CUPTI, NVIDIA's profiling library, which cannot run here; turn off the profiler "
        "that uses it (torch.profiler, JAX's), and use --profile");
  });
  return kCuptiErrorNotSupported;
}

template <uint32_t kVersion>
int giveCuptiVersion(uint32_t* version) {
  device::setIfAsked(version, kVersion);
  return 0;
}

int describeCuptiResult(int result, const char** text) {
  device::setIfAsked(text, result == 0 ? "CUPTI_SUCCESS" : "CUPTI_ERROR_NOT_SUPPORTED");
  return 0;
}

int succeed() { return 0; }

// None of its own code can run: even to give its version, it starts by asking the driver for a private table.
void wrapCupti(loader::Export& function) {
  if (function.name == "cuptiGetVersion") {  // Those of toolkits 12.9 and 13.5, since clients check for a least one.
    function.ours =
        reinterpret_cast<void*>(function.file.ends_with(".12") ? &giveCuptiVersion<28> : &giveCuptiVersion<130501>);
  } else if (function.name == "cuptiGetResultString" || function.name == "cuptiGetErrorMessage") {
    function.ours = reinterpret_cast<void*>(describeCuptiResult);
  } else if (holdsAny(function.name, {"cupti", "InitializeInjection"})) {
    const bool onlyEnds = holdsAny(function.name, {"Finalize", "Unsubscribe", "Disable", "Flush"});
    function.ours = reinterpret_cast<void*>(onlyEnds ? succeed : refuseCupti);
  }
}

int refuseCudnn() {
  api::callFromLibrary("cuDNN", [] {
    device::giveUp(
        "the program calls cuDNN, a closed library of NVIDIA's that cannot run here; avoid it in this build");
  });
  return kCudnnStatusNotSupported;
}

int makeCudnnHandle(void** handle) {
  static constinit char only = 0;
  device::setIfAsked(handle, static_cast<void*>(&only));
  return 0;
}

/// XLA compiles nothing without a handle, even if it will never use one.
void wrapCudnn(loader::Export& function) {
  if (!function.name.starts_with("cudnn") || onlyDescribes(function.name)) return;
  const bool doesNoWork = function.name == "cudnnDestroy" || function.name == "cudnnSetStream";
  function.ours = function.name == "cudnnCreate" ? reinterpret_cast<void*>(makeCudnnHandle)
                                                 : reinterpret_cast<void*>(doesNoWork ? succeed : refuseCudnn);
}

void flagCalls(loader::Export& function) {
  // The C functions of libcufft start with "cuf", and so on. A later test may be the one to destroy a handle.
  if (!function.name.starts_with(function.file.substr(3, 3)) || onlyDescribes(function.name) ||
      holdsAny(function.name, {"Destroy"}))
    return;
  function.ours = loader::flaggingEntry(device::state().closedLibraries.callFlagOf(function.file), function.theirs);
}

}  // namespace

void intercept(loader::Export& function) {
  if (function.file.starts_with("libcupti")) return wrapCupti(function);
  if (function.file.starts_with("libcudnn.")) return wrapCudnn(function);
  flagCalls(function);
}

}  // namespace cudaemu::closed
