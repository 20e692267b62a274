// The allocator that python/cudaemu gives PyTorch and CuPy in place of their pools.
//
// Each tensor is an allocation of its own, so it has bounds and a lifetime. Otherwise this keeps a pool's promises: no
// call waits, freed memory is safe until its stream next allocates, and what a capture allocates lasts as its graph
// does.

#include <cxxabi.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "emulator/common/lanes.h"
#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"

namespace cudaemu::python {
namespace {

using namespace device;

enum class Client : uint8_t { PyTorch, CuPy };
constexpr std::array kClientNames{"PyTorch", "CuPy"};

/// Both pools count in units of this.
constexpr uint64_t kAccountedUnit = 512;

/// PyTorch's name for the memory of some graphs. Captures that name none share the zero one.
struct GraphPoolId {
  auto operator<=>(const GraphPoolId&) const = default;

  uint64_t ofGraph = 0;
  uint64_t ofUser = 0;
};

struct Statistic {
  void add(uint64_t amount) { allocated += amount, peak = std::max(peak, current += amount); }
  void remove(uint64_t amount) { freed += amount, current -= amount; }

  uint64_t current = 0;
  uint64_t peak = 0;
  uint64_t allocated = 0;
  uint64_t freed = 0;
};

struct Tensor {
  /// What the statistics count, in their order.
  std::array<uint64_t, 3> amounts() const { return {1, size, emulator::roundUp(size, kAccountedUnit)}; }

  void* pointer;
  uint64_t size;
  Client client;
  std::shared_ptr<Stream> stream;
  uint64_t madeAfter;  ///< The serial of its stream's last operation then.
  std::optional<GraphPoolId> graphPool;
  std::set<std::shared_ptr<Stream>> recordedStreams{};
  emulator::HostStack freedAt{};
  std::vector<emulator::OperationPtr> lastUses{};  ///< In the recorded streams, when it was freed.
};

class TensorMemory {
 public:
  using Statistics = std::array<Statistic, 3>;

  void* allocate(Client client, uint64_t size, cudaStream_t handle) {
    const std::shared_ptr<Stream> stream = Stream::of(handle);
    if (!stream->capture) releaseRetired(stream.get());
    const uint64_t madeAfter = stream->last() ? stream->last()->serial : 0;
    const std::optional<GraphPoolId> pool = stream->capture ? std::optional(capturingInto_) : std::nullopt;
    const Tensor tensor{allocateEvenInCapture(size), size, client, stream, madeAfter, pool};
    account(tensor, &Statistic::add);
    return live_.emplace(tensor.pointer, tensor).first->first;
  }

  void free(void* pointer) {
    auto entry = live_.extract(pointer);
    require(!entry.empty());
    Tensor& tensor = entry.mapped();
    account(tensor, &Statistic::remove);
    tensor.freedAt = caller();
    for (const auto& other : tensor.recordedStreams) tensor.lastUses.push_back(other->last());
    const Stream& stream = *tensor.stream;
    if (const auto pool = tensor.graphPool ? graphPools_.find(*tensor.graphPool) : graphPools_.end();
        pool != graphPools_.end()) {
      pool->second.freed.push_back(std::move(tensor));
    } else if (stream.capture || stream.context.hasWorkBeside(stream, tensor.madeAfter)) {
      retired_[&stream].push_back(std::move(tensor));
    } else {  // No other stream can have used it, so the sooner its end shows, the better.
      release(tensor);
    }
  }

  void recordStream(void* pointer, cudaStream_t stream) {
    if (const auto found = live_.find(pointer); found != live_.end())
      found->second.recordedStreams.insert(Stream::of(stream));
  }

  void beginCapture(GraphPoolId id) { ++graphPools_[capturingInto_ = id].graphs; }
  void endCapture() { capturingInto_ = {}; }
  void releaseGraph(GraphPoolId id) {
    if (--graphPools_.at(id).graphs == 0) releaseAfterAll(graphPools_.extract(id).mapped().freed);
  }

  void emptyCache() {
    for (const auto& [stream, tensors] : std::exchange(retired_, {})) releaseAfterAll(tensors);
  }

  Statistics& statistics(Client client, int ordinal) { return statistics_[{client, ordinal}]; }

 private:
  struct GraphPool {
    unsigned graphs = 0;
    std::vector<Tensor> freed{};
  };

  static void* allocateEvenInCapture(uint64_t size) {
    struct Relaxed {
      ~Relaxed() { thisThread().captureMode = before; }
      cudaStreamCaptureMode before = std::exchange(thisThread().captureMode, cudaStreamCaptureModeRelaxed);
    } const relaxed;
    return device::allocate(emulator::MemoryKind::Device, size);
  }

  static void release(const Tensor& tensor) {
    Stream& stream = *tensor.stream;
    if (tensor.lastUses.empty() && !tensor.graphPool) {
      stream.enqueueDirectly([&](const Placement& place) { return releaseAt(place, tensor.pointer, tensor.freedAt); });
      return;
    }
    Placement place{stream.context, stream.id, tensor.lastUses};
    place.predecessors.push_back(tensor.graphPool ? stream.context.join() : stream.last());
    stream.context.adopt(releaseAt(place, tensor.pointer, tensor.freedAt));
  }

  /// A pool would give these back with cudaFree, which follows all work.
  static void releaseAfterAll(const std::vector<Tensor>& tensors) {
    for (const Tensor& tensor : tensors) {
      Context& context = tensor.stream->context;
      context.adopt(releaseAt({context, tensor.stream->id, {context.join()}}, tensor.pointer, tensor.freedAt));
    }
  }

  void releaseRetired(const Stream* stream) {
    if (const auto entry = retired_.extract(stream)) std::ranges::for_each(entry.mapped(), release);
  }

  void account(const Tensor& tensor, void (Statistic::*change)(uint64_t)) {
    Statistics& all = statistics(tensor.client, tensor.stream->context.device.ordinal);
    for (size_t n = 0; n < all.size(); ++n) (all[n].*change)(tensor.amounts()[n]);
  }

  std::unordered_map<void*, Tensor> live_;
  std::map<const Stream*, std::vector<Tensor>> retired_;  ///< Freed, and safe until that stream next allocates.
  std::map<GraphPoolId, GraphPool> graphPools_{{GraphPoolId{}, GraphPool{}}};
  GraphPoolId capturingInto_;
  std::map<std::pair<Client, int>, Statistics> statistics_;
};

/// The model's lock guards it. Tensors are freed until the last exit handler.
TensorMemory& tensorMemory() {
  static TensorMemory& only = *new TensorMemory;
  return only;
}

template <class Body>
cudaError_t withTensors(Client client, Body body) {
  return api::callFromLibrary(kClientNames[static_cast<size_t>(client)], [&] { body(tensorMemory()); });
}

/// Throws a `c10::OutOfMemoryError`, which Python sees as `torch.OutOfMemoryError`. PyTorch's headers are not at hand.
[[noreturn]] void throwOutOfMemory(std::string message) {
  struct SourceLocation {
    const char* function = "cudaemu_torch_allocate";
    const char* file = "cudaemu";
    uint32_t line = 0;
  };
  constexpr size_t kAmpleBytes = 1024;
  void* c10 = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
  auto* type = static_cast<std::type_info*>(dlsym(c10, "_ZTIN3c1016OutOfMemoryErrorE"));
  // The class adds nothing to its base, and a handler goes by the type that is thrown.
  const auto construct = reinterpret_cast<void (*)(void*, SourceLocation, std::string)>(
      dlsym(c10, "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"));
  if (type == nullptr || construct == nullptr) throw std::runtime_error(message);
  void* error = abi::__cxa_allocate_exception(kAmpleBytes);
  construct(error, {}, std::move(message));
  abi::__cxa_throw(error, type, [](void* thrown) { static_cast<std::exception*>(thrown)->~exception(); });
}

}  // namespace

CUDAEMU_EXPORT cudaError_t cudaemu_tensor_allocate(Client client, size_t size, cudaStream_t stream, void** pointer) {
  return withTensors(client, [&](TensorMemory& memory) { *pointer = memory.allocate(client, size, stream); });
}

CUDAEMU_EXPORT void cudaemu_tensor_free(Client client, void* pointer) {
  withTensors(client, [&](TensorMemory& memory) { memory.free(pointer); });
}

CUDAEMU_EXPORT void cudaemu_tensor_empty_cache() {
  withTensors(Client::PyTorch, [](TensorMemory& memory) { memory.emptyCache(); });
}

/// Gives the statistics of the count, the bytes and the rounded bytes, and then makes the resets that are asked for.
CUDAEMU_EXPORT void cudaemu_tensor_statistics(Client client, int ordinal, TensorMemory::Statistics* given,
                                              bool resetsPeaks, bool resetsSums) {
  withTensors(client, [&](TensorMemory& memory) {
    *given = memory.statistics(client, ordinal);
    for (Statistic& each : memory.statistics(client, ordinal)) {
      if (resetsPeaks) each.peak = each.current;
      if (resetsSums) each.allocated = each.freed = 0;
    }
  });
}

// The rest have the types that PyTorch's CUDAPluggableAllocator calls.

/// PyTorch would take a null result for memory, but passes an exception on to Python.
CUDAEMU_EXPORT void* cudaemu_torch_allocate(size_t size, int /*device*/, cudaStream_t stream) {
  void* pointer = nullptr;
  const cudaError_t error = size == 0 ? cudaSuccess : cudaemu_tensor_allocate(Client::PyTorch, size, stream, &pointer);
  if (error == cudaErrorMemoryAllocation)
    throwOutOfMemory(fmt::format("CUDA out of memory. Tried to allocate {} bytes.", size));
  if (error != cudaSuccess) throw std::runtime_error(fmt::format("CUDA error: {}", cudaGetErrorString(error)));
  return pointer;
}

CUDAEMU_EXPORT void cudaemu_torch_free(void* pointer, size_t /*size*/, int /*device*/, cudaStream_t /*stream*/) {
  if (pointer != nullptr) cudaemu_tensor_free(Client::PyTorch, pointer);
}

CUDAEMU_EXPORT void cudaemu_torch_record_stream(void* pointer, cudaStream_t stream) {
  withTensors(Client::PyTorch, [&](TensorMemory& memory) { memory.recordStream(pointer, stream); });
}

CUDAEMU_EXPORT void cudaemu_torch_begin_capture(int /*device*/, GraphPoolId pool, const void* /*filter*/) {
  withTensors(Client::PyTorch, [&](TensorMemory& memory) { memory.beginCapture(pool); });
}

CUDAEMU_EXPORT void cudaemu_torch_end_capture(int /*device*/, GraphPoolId /*pool*/) {
  withTensors(Client::PyTorch, [](TensorMemory& memory) { memory.endCapture(); });
}

CUDAEMU_EXPORT void cudaemu_torch_release_graph(int /*device*/, GraphPoolId pool) {
  withTensors(Client::PyTorch, [&](TensorMemory& memory) { memory.releaseGraph(pool); });
}

}  // namespace cudaemu::python
