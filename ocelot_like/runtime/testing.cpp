// The functions of cudaemu/testing.h.

#include "ocelot_like/model/failure.h"
#include "ocelot_like/model/tests.h"
#include "ocelot_like/runtime/api.h"

namespace {

struct LastFailure : std::string {};

}  // namespace

CUDAEMU_EXPORT void cudaemu_begin_test(const char* name) noexcept {
  cudaemu::model::beginTest(name == nullptr ? "" : name);
}

CUDAEMU_EXPORT const char* cudaemu_end_test() noexcept {
  try {
    const std::string& text = cudaemu::model::immortal<LastFailure>().assign(cudaemu::model::endTest());
    return text.empty() ? nullptr : text.c_str();
  } catch (const std::exception&) {
    return "cudaemu: incomplete: the test's findings could not be collected\n";
  }
}
