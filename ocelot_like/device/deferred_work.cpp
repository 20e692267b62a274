#include "ocelot_like/device/deferred_work.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "analysis/findings/collector.h"
#include "ocelot_like/device/context.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/run/outputs.h"

namespace cudaemu::device {
namespace {

using emulator::OperationPtr;
using namespace std::chrono_literals;

/// A trace lists launches in the order of their making, and a debugger's user expects the host to stand still. So for
/// them the host waits for deferred work. It does so only for a while, as that work may be waiting for the host.
void holdHostIfObserved(const emulator::Operation& deferred) {
  const auto isOn = [](const auto& format) { return (configuration().*format.second).enabled; };
  if (emulator::DeviceWork::isSubmitting()) return;
  if (!configuration().debug && std::ranges::none_of(run::kTraceFormats, isOn)) return;
  state().mutex.unlock();
  const auto end = std::chrono::steady_clock::now() + 5s;
  while (!deferred.isComplete() && std::chrono::steady_clock::now() < end) std::this_thread::sleep_for(100us);
  state().mutex.lock();
}

}  // namespace

OperationPtr submitDeferred(const Placement& placement, const emulator::HostStack& site,
                            emulator::DeviceWork::Next next) {
  const OperationPtr start = submitMarker(placement.predecessors, placement.stream);
  auto locked = [next = std::move(next), start](const OperationPtr& latest) mutable {
    const std::scoped_lock lock(state().mutex);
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
  OperationPtr deferred = Placement{placement.context, placement.stream, {start}}.submit(
      std::make_shared<emulator::DeviceWork>(site, std::move(locked)));
  holdHostIfObserved(*deferred);
  return deferred;
}

}  // namespace cudaemu::device
