#include "ocelot_like/runtime/api.h"

namespace {

constexpr const char* kUnrecognised = "unrecognized error code";

}  // namespace

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
#define X(name, text) \
  case name: return #name;
#include "ocelot_like/runtime/errors.def"
#undef X
    default: return kUnrecognised;
  }
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
#define X(name, text) \
  case name: return text;
#include "ocelot_like/runtime/errors.def"
#undef X
    default: return kUnrecognised;
  }
}
