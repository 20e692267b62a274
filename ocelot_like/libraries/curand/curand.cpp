// cuRAND's generators for the host give the sequences of those for the device. So each of the latter is one of the
// former, whose numbers are copied to the device in stream order.

#include <curand.h>
#include <fmt/core.h>

#include <cstring>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/copies.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"
#include "ocelot_like/loader/interpose.h"

namespace cudaemu::curand {
namespace {

using namespace device;

constinit struct {
  decltype(&curandCreateGenerator) create;
  decltype(&curandCreateGeneratorHost) createOnHost;
  decltype(&curandDestroyGenerator) destroy;
  decltype(&curandSetStream) setStream;
  decltype(&curandSetGeneratorOrdering) setOrdering;
} theirs{};

/// A generator for the host that stands for one on the device.
struct Generator : Object {
  explicit Generator(curandRngType_t kind) : type(kind) {}

  const curandRngType_t type;
  cudaStream_t stream = nullptr;
};

/// Null for one that the program made for the host.
Generator* generatorOf(curandGenerator_t handle) {
  const std::scoped_lock lock(state().mutex);
  return tryFind<Generator>(handle).get();
}

curandStatus_t create(curandGenerator_t* handle, curandRngType_t type) {
  const curandStatus_t result = theirs.createOnHost(handle, type);
  const std::scoped_lock lock(state().mutex);
  if (result == CURAND_STATUS_SUCCESS) std::make_shared<Generator>(type)->publishAs(*handle);
  return result;
}

curandStatus_t destroy(curandGenerator_t handle) {
  if (Generator* generator = generatorOf(handle)) {
    const std::scoped_lock lock(state().mutex);
    generator->retire();
  }
  return theirs.destroy(handle);
}

curandStatus_t setStream(curandGenerator_t handle, cudaStream_t stream) {
  Generator* generator = generatorOf(handle);
  if (generator == nullptr) return theirs.setStream(handle, stream);
  generator->stream = stream;
  return CURAND_STATUS_SUCCESS;
}

/// The host lacks the orderings that are tuned to a GPU. They promise no particular sequence, so the default will do.
curandStatus_t setOrdering(curandGenerator_t handle, curandOrdering_t ordering) {
  const Generator* generator = generatorOf(handle);
  const bool isTuned = generator != nullptr &&
                       ordering == (generator->type == CURAND_RNG_PSEUDO_MT19937 ? CURAND_ORDERING_PSEUDO_BEST
                                                                                 : CURAND_ORDERING_PSEUDO_DYNAMIC);
  return theirs.setOrdering(handle, isTuned ? CURAND_ORDERING_PSEUDO_DEFAULT : ordering);
}

/// Has `generate` fill a buffer, and copies that.
curandStatus_t deliver(const char* name, cudaStream_t stream, void* to, size_t bytes,
                       const std::function<curandStatus_t(void*)>& generate) {
  std::vector<std::byte> numbers;
  const auto prepare = [&] {
    if (Stream::of(stream)->capture) giveUp("cuRAND's host API cannot be captured in a graph; call it outside");
    if (bytes != 0) locate({to}, {bytes}, "output", true, false);
    numbers.resize(bytes);
  };
  if (api::callFromLibrary(name, prepare) != cudaSuccess) return CURAND_STATUS_LAUNCH_FAILURE;
  if (const curandStatus_t result = generate(numbers.data()); result != CURAND_STATUS_SUCCESS) {
    // A failing call, so that the error is reported if the program ignores it.
    api::callFromLibrary(
        name, [&] { fail(cudaErrorInvalidValue, fmt::format("its status is {}", static_cast<int>(result))); });
    return result;
  }
  const auto copy = [&] { perform(prepareCopy({to}, {numbers.data()}, {bytes}, cudaMemcpyDefault), stream); };
  return api::callFromLibrary(name, copy) == cudaSuccess ? CURAND_STATUS_SUCCESS : CURAND_STATUS_LAUNCH_FAILURE;
}

/// `id` tells apart the functions that have the same type.
template <int id, class Number, class... Parameters>
void wrapGenerator(loader::Export& function, const char* wanted,
                   curandStatus_t (*declared)(curandGenerator_t, Number*, size_t, Parameters...)) {
  static constinit decltype(declared) original = nullptr;
  static constinit const char* name = nullptr;
  name = wanted;
  function.take(wanted, original, [](curandGenerator_t handle, Number* to, size_t count, Parameters... parameters) {
    const auto generate = [&](void* numbers) {
      return original(handle, static_cast<Number*>(numbers), count, parameters...);
    };
    const Generator* generator = generatorOf(handle);
    const size_t bytes = std::min(count, SIZE_MAX / sizeof(Number)) * sizeof(Number);
    return generator != nullptr ? deliver(name, generator->stream, to, bytes, generate) : generate(to);
  });
}

}  // namespace

void intercept(loader::Export& function) {
  function.take("curandCreateGenerator", theirs.create, create);
  function.take("curandCreateGeneratorHost", theirs.createOnHost);
  function.take("curandDestroyGenerator", theirs.destroy, destroy);
  function.take("curandSetStream", theirs.setStream, setStream);
  function.take("curandSetGeneratorOrdering", theirs.setOrdering, setOrdering);
#define WRAP_GENERATOR(name) wrapGenerator<__LINE__>(function, #name, decltype(&name){})
  WRAP_GENERATOR(curandGenerate);
  WRAP_GENERATOR(curandGenerateLongLong);
  WRAP_GENERATOR(curandGenerateUniform);
  WRAP_GENERATOR(curandGenerateUniformDouble);
  WRAP_GENERATOR(curandGenerateNormal);
  WRAP_GENERATOR(curandGenerateNormalDouble);
  WRAP_GENERATOR(curandGenerateLogNormal);
  WRAP_GENERATOR(curandGenerateLogNormalDouble);
  WRAP_GENERATOR(curandGeneratePoisson);
}

}  // namespace cudaemu::curand
