// What python/cudaemu calls to run one of PyTorch's operators with its CPU kernel.
//
// The calling thread does the work between `begin` and `end`, once the stream has come that far. That wait promises the
// program no order. The operation then takes its place in the stream, with its operands, as if it had run there. In a
// graph, a worker calls back into Python.

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/collector.h"
#include "emulator/memory/address_space.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"
#include "ocelot_like/libraries/python/tensor_ranges.h"

namespace cudaemu::python {
namespace {

using namespace device;
using emulator::Computation;

/// For other streams' work to end, while it does nothing but wait.
constexpr auto kPatience = std::chrono::milliseconds(20);

/// An operator that Python is running.
struct OperatorRun {
  emulator::HostStack site;
  std::shared_ptr<Stream> stream{};  ///< Null in a graph.
};

/// It has run already, so nothing is left to do but to show the tools.
class FinishedOperator : public Computation {
 public:
  FinishedOperator(const emulator::HostStack& site, const Context& context)
      : Computation(site, context.device, [](Computation& /*self*/) {}) {
    countsAsLaunch = false;
  }

 private:
  bool isBrief() const override { return true; }
};

void describeOperands(Computation& computation, std::span<const uint64_t> words) {
  computation.advice = "torch.empty() does not clear memory; use torch.zeros(), or write every element first";
  for (const TensorRanges& tensor : TensorRanges::decode(words))
    tensor.addBoxes(tensor.use == TensorRanges::Use::Hole ? computation.holes : computation.operands);
  collector().countOperator();
}

}  // namespace

/// Waits until the device is at rest, and promises no order. It gives up on work that only waits, and such work is not
/// on trial. A trial that was undone would otherwise take back what an operator had written beside its own bytes.
CUDAEMU_EXPORT void cudaemu_await_rest() { machine().scheduler.drain(kPatience); }

/// Makes the run incomplete.
CUDAEMU_EXPORT void cudaemu_operator_refuse(const char* reason) {
  api::callFromLibrary("PyTorch", [&] { giveUp(reason); });
}

/// Gives null if the context has an error. `name` must last for ever.
CUDAEMU_EXPORT OperatorRun* cudaemu_operator_begin(const char* name, cudaStream_t handle, bool* isCaptured) {
  OperatorRun run;
  const cudaError_t error = api::callFromLibrary(name, [&] {
    run = {caller(), Stream::of(handle)};
    *isCaptured = run.stream->capture != nullptr;
    while (!*isCaptured && !run.stream->isIdle()) {
      waitQuietlyFor(run.stream->enqueueDirectly(
          [](const Placement& placement) { return submitMarker(placement.predecessors, placement.stream); }));
    }
  });
  if (error != cudaSuccess) return nullptr;
  cudaemu_await_rest();
  return new OperatorRun(std::move(run));
}

/// Where the host finds `size` bytes from `address`, and how many it could use. Null after a finding.
CUDAEMU_EXPORT void* cudaemu_operator_locate(const OperatorRun* run, const char* argument, uint64_t address,
                                             uint64_t size, uint64_t* room) {
  const emulator::Allocation* allocation = machine().memory.near(address);
  if (allocation != nullptr && allocation->contains(address, size)) {
    *room = allocation->base + allocation->size - address;
    return allocation->bytesAt(address);
  }
  HostBug bug{.what = fmt::format("would reach outside the memory of its argument {}", argument),
              .hint = "compare the tensor's shape, strides and offset with the size of its storage",
              .allocation = allocation};
  const bool isFreed = allocation != nullptr && allocation->accessible == 0;
  if (allocation == nullptr) {
    bug.note = fmt::format("The address {:#x} is in no allocation of CUDA's.", address);
  } else if (isFreed) {
    bug.what = fmt::format("would use freed memory through its argument {}", argument);
    bug.hint = "keep the memory's owner alive for as long as this tensor, or a graph that uses it";
  } else {
    bug.note = fmt::format("The {}-byte range {}.", size, describePosition(*allocation, address, size));
  }
  reportAsKernel(allocation == nullptr ? "invalid-address"
                 : isFreed             ? "use-after-free"
                                       : "out-of-bounds",
                 bug, run->site);
  return nullptr;
}

/// Whether any byte of those ranges was never written.
CUDAEMU_EXPORT bool cudaemu_has_holes(const uint64_t* words, size_t count) {
  std::vector<Computation::Operand> operands;
  for (const TensorRanges& tensor : TensorRanges::decode({words, count})) {
    if (machine().memory.near(tensor.address)->unwritten != 0) tensor.addBoxes(operands);
  }
  for (const auto& [side, box, isWritten, input] : operands) {
    for (uint64_t row = 0; row < box.rows(); ++row) {
      const auto begin = static_cast<uint64_t>(side.row(box, row) - side.allocation->bytes);
      if (side.allocation->written->find(begin, begin + box.width, false) != begin + box.width) return true;
    }
  }
  return false;
}

/// Sets the flag of each of `count` elements from `address` that has a byte which was never written.
CUDAEMU_EXPORT void cudaemu_flag_holes(uint64_t address, uint64_t elementBytes, uint64_t count, bool* flags) {
  const emulator::Allocation& allocation = *machine().memory.near(address);
  const uint64_t begin = address - allocation.base;
  const uint64_t end = allocation.unwritten == 0 ? begin : begin + count * elementBytes;
  for (uint64_t at = begin; at < end;) {
    const uint64_t hole = allocation.written->find(at, end, false);
    at = allocation.written->find(hole, end, true);
    std::fill(flags + (hole - begin) / elementBytes, flags + (at - begin + elementBytes - 1) / elementBytes, true);
  }
}

/// The CPU's kernel has refused values that the GPU's would meet with an assertion.
CUDAEMU_EXPORT void cudaemu_operator_assert(const OperatorRun* run, const char* message) {
  reportAsKernel("assert",
                 {.what = fmt::format("fails an assertion: {}", message),
                  .note = "On a GPU, this is a device-side assert, and every later call fails."},
                 run->site);
}

/// With no ranges, the operator has done nothing.
CUDAEMU_EXPORT void cudaemu_operator_end(OperatorRun* begun, const uint64_t* words, size_t count) {
  api::callFromLibrary(begun->site.call, [&] {
    const std::unique_ptr<OperatorRun> run(begun);
    if (count == 0) return;
    const auto finished = std::make_shared<FinishedOperator>(run->site, run->stream->context);
    describeOperands(*finished, {words, count});
    run->stream->enqueueDirectly([&](const Placement& placement) { return placement.submit(finished); });
  });
}

/// Each launch of the graph calls `replay`, which must call `cudaemu_operator_replayed` if it did anything.
CUDAEMU_EXPORT cudaError_t cudaemu_operator_capture(const OperatorRun* run, uint64_t token,
                                                    void (*replay)(uint64_t, const OperatorRun*, Computation*)) {
  return api::callFromLibrary(run->site.call, [&] {
    run->stream->enqueue(LibraryWork{[=, &context = run->stream->context](const emulator::HostStack& site) {
      auto computation = std::make_shared<Computation>(site, context.device, [=](Computation& self) {
        const OperatorRun inGraph{self.caller};
        if (self.device.fault() == emulator::FaultKind::None) replay(token, &inGraph, &self);
      });
      computation->countsAsLaunch = false;
      return computation;
    }});
  });
}

CUDAEMU_EXPORT void cudaemu_operator_replayed(Computation* computation, const uint64_t* words, size_t count) {
  describeOperands(*computation, {words, count});
}

}  // namespace cudaemu::python
