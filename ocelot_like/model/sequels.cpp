#include "ocelot_like/model/sequels.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "analysis/findings/collector.h"
#include "ocelot_like/config/outputs.h"
#include "ocelot_like/model/context.h"
#include "ocelot_like/model/process.h"

namespace cudaemu::model {
namespace {

using emulator::OperationPtr;
using namespace std::chrono_literals;

/// A trace lists launches in the order of their making, and a debugger's user expects the host to stand still. So for
/// them the host waits for a sequel. It does so only for a while, as that work may be waiting for the host.
void holdHostIfObserved(const emulator::Operation& sequel) {
  const auto isOn = [](const auto& format) { return (configuration().*format.second).enabled; };
  if (emulator::Sequel::isSubmitting()) return;
  if (!configuration().debug && std::ranges::none_of(config::kTraceFormats, isOn)) return;
  modelMutex().unlock();
  const auto end = std::chrono::steady_clock::now() + 5s;
  while (!sequel.isComplete() && std::chrono::steady_clock::now() < end) std::this_thread::sleep_for(100us);
  modelMutex().lock();
}

}  // namespace

OperationPtr submitSequel(const Placement& placement, const emulator::HostStack& site, emulator::Sequel::Next next) {
  const OperationPtr start = submitMarker(placement.predecessors, placement.stream);
  auto locked = [next = std::move(next), start](const OperationPtr& latest) mutable {
    const std::scoped_lock lock(modelMutex());
    OperationPtr end;
    try {
      end = next(latest ? latest : start);
    } catch (const Failure& failure) {
      collector().addIncomplete(fmt::format("work that the device queued was not run, because of CUDA error {}",
                                            static_cast<int>(failure.error)));
    }
    if (!end) next = nullptr;  // It may own objects of the model, which only the lock's holder may destroy.
    return end;
  };
  OperationPtr sequel = Placement{placement.context, placement.stream, {start}}.submit(
      std::make_shared<emulator::Sequel>(site, std::move(locked)));
  holdHostIfObserved(*sequel);
  return sequel;
}

}  // namespace cudaemu::model
