#include "ocelot_like/libraries/common/task.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/collector.h"
#include "emulator/memory/address_space.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"

namespace cudaemu::libraries {

using namespace device;

emulator::Strided Task::find(std::string_view name, uint64_t address, uint64_t span, bool isWritten) const {
  if (const auto* denial = rights.denialOf(address, isWritten))
    throw HostBug{.what = fmt::format("cannot reach its argument {}: {}", name, denial->why), .hint = denial->hint};
  emulator::Allocation* allocation = machine().memory.near(address);
  if (allocation != nullptr && allocation->contains(address, span)) return {allocation->bytesAt(address), allocation};
  HostBug bug{.what = fmt::format("would {} outside its argument {}", isWritten ? "write" : "read", name),
              .note = fmt::format("The address {:#x} is in no allocation of CUDA's.", address),
              .allocation = allocation};
  if (allocation != nullptr) {
    bug.note = allocation->accessible == 0
                   ? "The memory was freed before the call's turn came."
                   : fmt::format("The {}-byte range {}.", span, describePosition(*allocation, address, span));
  }
  throw bug;
}

std::byte* Task::reach(std::string_view name, const Slices& slices, Use use) {
  constexpr double kBeyondAnyMemory = 0x1p60;
  // A double is exact for all that can fit, and cannot wrap for what does not.
  double span = static_cast<double>(slices.elementBytes) *
                (slices.starts.empty() ? 1 : static_cast<double>(std::ranges::max(slices.starts)) + 1);
  for (const auto [size, pitch] : slices.dimensions) {
    if (size == 0) return nullptr;
    span += static_cast<double>(size - 1) * static_cast<double>(pitch);
  }
  std::byte* bytes =
      find(name, slices.address, static_cast<uint64_t>(std::min(span, kBeyondAnyMemory)), writes(use)).bytes;
  slices.addBoxes(computation.operands, writes(use), computesWith(use) ? name : "");
  return bytes;
}

std::vector<Hole> Task::holesIn(uint64_t address, uint64_t size) {
  const emulator::Allocation& allocation = *machine().memory.near(address);
  std::vector<Hole> holes;
  if (allocation.unwritten == 0 || !allocation.written) return holes;
  const uint64_t begin = address - allocation.base;
  const uint64_t end = begin + size;
  for (uint64_t at = begin; (at = allocation.written->find(at, end, false)) != end; at += holes.back().size)
    holes.push_back({at - begin, allocation.written->find(at, end, true) - at});
  return holes;
}

void Task::leaveUnwritten(uint64_t address, std::span<const Hole> holes) {
  for (const auto [offset, size] : holes) Slices{address + offset, size}.addBoxes(computation.holes, true, {});
}

static void runTask(Task task, const std::function<void(Task&)>& body) {
  const emulator::HostStack& site = task.computation.caller;
  try {
    if (task.computation.device.fault() == emulator::FaultKind::None) body(task);
  } catch (const WildIndex& bug) {
    reportAsKernel("out-of-bounds", bug, site);
  } catch (const HostBug& bug) {
    reportMisuse(bug, site);
  } catch (const std::exception& error) {
    collector().addIncomplete(fmt::format("{} failed: {}", site.call, error.what()));
  }
}

emulator::OperationPtr makeTask(const Context& context, const emulator::HostStack& site,
                                std::function<void(Task&)> body) {
  return std::make_shared<emulator::Computation>(
      site, context.device, [body = std::move(body), rights = AccessRights(context)](emulator::Computation& self) {
        runTask({self, rights}, body);
      });
}

void enqueue(cudaStream_t stream, std::function<void(Task&)> body, bool waits) {
  const auto target = Stream::of(stream);
  if (waits) target->requireNoCapture();
  const emulator::OperationPtr queued =
      target->enqueue(LibraryWork{[body = std::move(body), &context = target->context](
                                      const emulator::HostStack& site) { return makeTask(context, site, body); }});
  if (!waits) return;
  waitFor(queued);
  target->context.settle();
}

}  // namespace cudaemu::libraries
