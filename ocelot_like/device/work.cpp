#include "ocelot_like/device/work.h"

#include "emulator/memory/address_space.h"
#include "emulator/scheduling/device_work.h"
#include "emulator/scheduling/host_call.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/device/graph.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/kernels.h"
#include "ocelot_like/device/memory.h"
#include "ocelot_like/device/pageable_memory.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"
#include "ocelot_like/device/thread_state.h"

namespace cudaemu::device {
namespace {

using emulator::OperationPtr;

struct Submitter {
  const emulator::HostStack& site;
  Placement& placement;

  OperationPtr marker() const { return submitMarker(placement.predecessors, placement.stream); }

  /// A graph's node was validated when it was made, but since then its memory may have been freed, or mapped anew.
  emulator::Strided current(emulator::Strided side, bool writes) const {
    const emulator::Allocation* old = side.allocation;
    // The host's books run ahead of deferred work, which is at the device's time. The stream checker judges a later
    // free.
    if (old == nullptr || (emulator::DeviceWork::isSubmitting() && old->accessible == old->size)) return side;
    if (const Ownership* ownership = ownershipOf(*old)) {
      if (ownership->graphMemory == nullptr || ownership->outstanding) return side;
    } else if (!isReleased(*old)) {
      return side;
    } else if (auto* fresh = allocationAt(reinterpret_cast<void*>(old->base + uint64_t(side.bytes - old->bytes)));
               fresh != nullptr && fresh != old) {
      side.allocation = fresh;
      return side;
    }
    reportMisuse({.what = writes ? "would write freed memory through its destination"
                                 : "would read freed memory through its source",
                  .hint = "free the memory after the last launch of a graph that uses it",
                  .allocation = old},
                 site);
    return side;
  }

  /// The memory keeps its place and its bytes, but counts as freed from its free node to its next allocation node.
  OperationPtr setAllocated(GraphMemory& memory, bool isAllocated) const {
    emulator::Allocation& allocation = *machine().memory.near(reinterpret_cast<uint64_t>(memory.parameters.dptr));
    const auto change = [&allocation, isAllocated, from = site] {
      if (!isAllocated) allocation.freed = {from};
      allocation.isFreed = !isAllocated;
      allocation.accessible = isAllocated ? allocation.size : 0;
      if (isAllocated && allocation.written)
        allocation.unwritten -= allocation.written->fill(0, allocation.size, false);
    };
    memory.setOutstanding(isAllocated);
    using enum emulator::Operation::Kind;
    return placement.submit(
        std::make_shared<emulator::LifetimeEdge>(isAllocated ? Allocate : Free, site, allocation, change));
  }

  OperationPtr operator()(const NoWork& /*work*/) const { return marker(); }
  OperationPtr operator()(const KernelWork& work) const { return submitLaunch(work, site, placement); }
  OperationPtr operator()(const LibraryWork& work) const { return placement.submit(work.make(site)); }
  OperationPtr operator()(const ChildWork& work) const { return work.graph->submit(placement, site.graphLaunch); }
  OperationPtr operator()(const ConditionalWork& work) const { return submitConditional(work, site, placement); }

  OperationPtr operator()(const EventRecord& work) const {
    work.event->early.reset();
    if (work.event->capture.expired()) work.event->isCaptured = false;
    return work.event->recorded = marker();
  }

  OperationPtr operator()(const CopyWork& work) const {
    const bool isDeferred = work.pageable == emulator::Copy::Pageable::InStreamOrder;
    auto copy = std::make_shared<emulator::Copy>(
        site, placement.context.device, current(work.to, true), current(work.from, false), work.box,
        isDeferred ? std::make_shared<decltype(work.leases)>(work.leases) : work.staging);
    copy->pageable =
        !isDeferred || hasLivePageableSides(work, site) ? work.pageable : emulator::Copy::Pageable::DuringCall;
    return placement.submit(std::move(copy));
  }

  OperationPtr operator()(const FillWork& work) const {
    return placement.submit(std::make_shared<emulator::Fill>(site, placement.context.device, current(work.to, true),
                                                             work.box, work.asked.value, work.asked.elementSize));
  }

  OperationPtr operator()(const HostWork& work) const {
    const auto body = [&device = placement.context.device, call = work.body] {
      device.flushPrinted();
      thisThread().isInHostFunction = true;
      call();
      thisThread().isInHostFunction = false;
    };
    return placement.submit(std::make_shared<emulator::HostCall>(site, body));
  }

  OperationPtr operator()(const EventWait& work) const {
    if (work.event->recorded) placement.predecessors.push_back(work.event->recorded);
    return marker();
  }

  OperationPtr operator()(const AllocationWork& work) const { return setAllocated(*work.memory, true); }
  OperationPtr operator()(const FreeWork& work) const { return setAllocated(*work.memory, false); }
};

}  // namespace

LaunchShape LaunchShape::of(const cudaLaunchConfig_t& config) {
  LaunchShape shape{config.gridDim, config.blockDim, config.dynamicSmemBytes};
  require(config.attrs != nullptr || config.numAttrs == 0);
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs))
    shape.attributes[attribute.id] = attribute.val;
  return shape;
}

HostWork hostFunction(cudaHostNodeParams asked, const Context& context) {
  require(asked.fn != nullptr);
  return {[asked, &context] {
            if (context.stickyError() == cudaSuccess) asked.fn(asked.userData);
          },
          asked};
}

bool overlapsPredecessor(const Work& work) {
  const auto* kernel = std::get_if<KernelWork>(&work);
  if (kernel == nullptr) return false;
  const auto given = kernel->shape.attributes.find(cudaLaunchAttributeProgrammaticStreamSerialization);
  return given != kernel->shape.attributes.end() && given->second.programmaticStreamSerializationAllowed != 0;
}

bool isKernel(const Work& work) {
  return std::holds_alternative<KernelWork>(work) || std::holds_alternative<LibraryWork>(work);
}

OperationPtr Placement::submit(OperationPtr operation) const {
  operation->stream = stream;
  machine().scheduler.submit(operation, predecessors);
  return operation;
}

OperationPtr submit(const Work& work, const emulator::HostStack& site, Placement placement) {
  return std::visit(Submitter{site, placement}, work);
}

}  // namespace cudaemu::device
