// cuRAND's generators for the host give the sequences of those for the device. So each of the latter is one of the
// former, whose numbers are copied to the device in stream order.

#include <cstring>

#include "ocelot_like/interposed/interpose.h"
#include "ocelot_like/model/copies.h"
#include "ocelot_like/model/process.h"
#include "ocelot_like/model/stream.h"
#include "ocelot_like/runtime/api.h"

namespace cudaemu::interposed {
namespace {

using namespace model;

constexpr int kLaunchFailure = 201;  // Of `curandStatus_t`.

constinit struct {
  int (*create)(void**, int);
  int (*createOnHost)(void**, int);
  int (*destroy)(void*);
  int (*setStream)(void*, cudaStream_t);
} curand{};

/// Of the generators that stand for the device's.
using Streams = std::map<void*, cudaStream_t>;

std::optional<cudaStream_t> streamOf(void* generator) {
  const std::scoped_lock lock(modelMutex());
  const auto found = immortal<Streams>().find(generator);
  return found == immortal<Streams>().end() ? std::nullopt : std::optional(found->second);
}

int keepStream(void* generator, cudaStream_t stream) {
  const std::scoped_lock lock(modelMutex());
  immortal<Streams>()[generator] = stream;
  return 0;
}

int create(void** generator, int type) {
  const int result = curand.createOnHost(generator, type);
  return result != 0 ? result : keepStream(*generator, nullptr);
}

int destroy(void* generator) {
  if (const std::scoped_lock lock(modelMutex()); generator != nullptr) immortal<Streams>().erase(generator);
  return curand.destroy(generator);
}

int setStream(void* generator, cudaStream_t stream) {
  return (streamOf(generator) ? keepStream : curand.setStream)(generator, stream);
}

/// Has `generate` fill a buffer, and copies that.
int deliver(const char* name, cudaStream_t stream, void* to, size_t bytes, const std::function<int(void*)>& generate) {
  std::vector<std::byte> numbers;
  const auto prepare = [&] {
    if (Stream::of(stream)->capture) giveUp("cuRAND's host API cannot be captured in a graph; call it outside");
    if (bytes != 0) locate({to}, {bytes}, "output", true, false);
    numbers.resize(bytes);
  };
  if (runtime::callQuietly(name, prepare) != cudaSuccess) return kLaunchFailure;
  if (const int result = generate(numbers.data()); result != 0) return result;
  const auto copy = [&] { perform(prepareCopy({to}, {numbers.data()}, {bytes}, cudaMemcpyDefault), stream); };
  return runtime::callQuietly(name, copy) == cudaSuccess ? 0 : kLaunchFailure;
}

/// `id` tells apart the functions that have the same parameters.
template <int id, size_t size, class... Parameters>
void wrapGenerator(Export& function, const char* wanted) {
  static int (*original)(void*, void*, size_t, Parameters...) = nullptr;
  static constinit const char* name = nullptr;
  name = wanted;
  function.take(wanted, original, [](void* generator, void* to, size_t count, Parameters... parameters) {
    const auto generate = [&](void* numbers) { return original(generator, numbers, count, parameters...); };
    const std::optional<cudaStream_t> stream = streamOf(generator);
    return stream ? deliver(name, *stream, to, std::min(count, SIZE_MAX / size) * size, generate) : generate(to);
  });
}

}  // namespace

void wrapCurand(Export& function) {
  function.take("curandCreateGenerator", curand.create, create);
  function.take("curandCreateGeneratorHost", curand.createOnHost);
  function.take("curandDestroyGenerator", curand.destroy, destroy);
  function.take("curandSetStream", curand.setStream, setStream);
  wrapGenerator<0, 4>(function, "curandGenerate");
  wrapGenerator<0, 8>(function, "curandGenerateLongLong");
  wrapGenerator<1, 4>(function, "curandGenerateUniform");
  wrapGenerator<1, 8>(function, "curandGenerateUniformDouble");
  wrapGenerator<2, 4, float, float>(function, "curandGenerateNormal");
  wrapGenerator<2, 8, double, double>(function, "curandGenerateNormalDouble");
  wrapGenerator<3, 4, float, float>(function, "curandGenerateLogNormal");
  wrapGenerator<3, 8, double, double>(function, "curandGenerateLogNormalDouble");
  wrapGenerator<4, 4, double>(function, "curandGeneratePoisson");
}

}  // namespace cudaemu::interposed
