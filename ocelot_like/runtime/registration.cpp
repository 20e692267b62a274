// What nvcc's generated constructors call.

#include "ocelot_like/model/registry.h"
#include "ocelot_like/runtime/api.h"

using cudaemu::model::FatBinary;
using cudaemu::model::Registry;

namespace {

struct FatbinWrapper {
  uint32_t magic;
  uint32_t version;
  const void* fatbin;
};

}  // namespace

CUDAEMU_EXPORT FatBinary* __cudaRegisterFatBinary(const FatbinWrapper* wrapper) {
  return &Registry::get().addBinary(wrapper->fatbin);
}

CUDAEMU_EXPORT void __cudaRegisterFatBinaryEnd(FatBinary* /*binary*/) {}

CUDAEMU_EXPORT void __cudaUnregisterFatBinary(FatBinary* /*binary*/) {}

CUDAEMU_EXPORT void __cudaRegisterFunction(FatBinary* binary, const void* hostStub, const char* /*deviceFunction*/,
                                           const char* name, ...) {
  Registry::get().addSymbol(hostStub, {binary, name});
}

CUDAEMU_EXPORT void __cudaRegisterVar(FatBinary* binary, const void* hostVariable, const char* /*deviceAddress*/,
                                      const char* name, ...) {
  Registry::get().addSymbol(hostVariable, {binary, name});
}
