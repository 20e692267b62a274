#include "ocelot_like/model/work.h"

#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/model/graph.h"
#include "ocelot_like/model/kernels.h"
#include "ocelot_like/model/memory.h"
#include "ocelot_like/model/process.h"
#include "ocelot_like/model/stream.h"

namespace cudaemu::model {
namespace {

using emulator::OperationPtr;

struct Submitter {
  const emulator::HostStack& site;
  Placement& placement;

  OperationPtr marker() const { return submitMarker(placement.predecessors, placement.stream); }

  OperationPtr operator()(const NoWork& /*work*/) const { return marker(); }
  OperationPtr operator()(const KernelWork& work) const { return submitLaunch(work, site, placement); }
  OperationPtr operator()(const LibraryWork& work) const { return placement.submit(work.make(site)); }
  OperationPtr operator()(const ChildWork& work) const { return work.graph->submit(placement); }
  OperationPtr operator()(const ConditionalWork& work) const { return submitConditional(work, placement); }
  OperationPtr operator()(const EventRecord& work) const { return work.event->recorded = marker(); }

  OperationPtr operator()(const CopyWork& work) const {
    return placement.submit(
        std::make_shared<emulator::Copy>(site, placement.context.device, work.to, work.from, work.box, work.staging));
  }

  OperationPtr operator()(const FillWork& work) const {
    return placement.submit(std::make_shared<emulator::Fill>(site, placement.context.device, work.to, work.box,
                                                             work.asked.value, work.asked.elementSize));
  }

  OperationPtr operator()(const HostWork& work) const {
    const auto body = [&device = placement.context.device, call = work.body] {
      device.flushPrinted();
      call();
    };
    return placement.submit(std::make_shared<emulator::Callback>(emulator::Operation::Kind::HostFunction, site, body));
  }

  OperationPtr operator()(const EventWait& work) const {
    if (work.event->recorded) placement.predecessors.push_back(work.event->recorded);
    return marker();
  }

  OperationPtr operator()(const AllocationWork& work) const {
    work.memory->setOutstanding(true);
    return marker();
  }

  OperationPtr operator()(const FreeWork& work) const {
    work.memory->setOutstanding(false);
    return marker();
  }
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

OperationPtr Placement::submit(OperationPtr operation) const {
  operation->stream = stream;
  machine().scheduler.submit(operation, predecessors);
  return operation;
}

OperationPtr submit(const Work& work, const emulator::HostStack& site, Placement placement) {
  return std::visit(Submitter{site, placement}, work);
}

}  // namespace cudaemu::model
