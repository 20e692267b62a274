// What nvcc's generated constructors call. None of this starts the emulator, but for `__cudaInitModule`.

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/modules.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/toolkit.h"

using namespace cudaemu::device;
using cudaemu::api::call;

namespace {

struct FatbinWrapper {
  uint32_t magic;
  uint32_t version;
  const void* fatbin;
  const void* const* parts;  ///< In version 2: the fatbins that the device link joined, ended by null.
};

/// A forked child may find the model locked for ever, and has no use for it.
std::unique_lock<std::mutex> lockUnlessForked() {
  return state().isForkedChild ? std::unique_lock<std::mutex>() : std::unique_lock(state().mutex);
}

}  // namespace

CUDAEMU_EXPORT Module* __cudaRegisterFatBinary(const FatbinWrapper* wrapper) {
  std::vector<const void*> fatbins;
  for (size_t n = 0; wrapper->version == 2 && wrapper->parts != nullptr && wrapper->parts[n] != nullptr; ++n)
    fatbins.push_back(wrapper->parts[n]);
  if (fatbins.empty()) fatbins.push_back(wrapper->fatbin);
  const auto lock = lockUnlessForked();
  noteToolkitOf(fatbins[0]);
  if (state().emulation == nullptr) std::ranges::copy(fatbins, std::back_inserter(state().earlyFatbins));
  const auto module = std::make_shared<Module>(std::move(fatbins), wrapper->fatbin);
  module->publish();
  return module.get();
}

CUDAEMU_EXPORT void __cudaRegisterFatBinaryEnd(Module* /*module*/) {}

/// The module stays, since other files' static destructors may still launch its kernels.
CUDAEMU_EXPORT void __cudaUnregisterFatBinary(Module* /*module*/) {}

CUDAEMU_EXPORT void __cudaRegisterFunction(Module* module, const void* hostStub, const char* /*deviceFunction*/,
                                           const char* name, ...) {
  const auto lock = lockUnlessForked();
  module->registerKernel(hostStub, name);
}

CUDAEMU_EXPORT void __cudaRegisterVar(Module* module, const void* hostShadow, const char* /*deviceAddress*/,
                                      const char* name, ...) {
  const auto lock = lockUnlessForked();
  module->registerVariable(hostShadow, name);
}

CUDAEMU_EXPORT void __cudaRegisterManagedVar(Module* module, void** hostPointer, const char* /*deviceAddress*/,
                                             const char* name, ...) {
  const auto lock = lockUnlessForked();
  module->registerManagedVariable(hostPointer, name);
}

CUDAEMU_EXPORT char __cudaInitModule(Module* module) {
  return call([&] { module->loadManagedVariables(); }) == cudaSuccess ? 1 : 0;
}
