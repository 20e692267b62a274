#include "ocelot_like/device/pageable_memory.h"

#include <fmt/core.h>

#include "analysis/source/host_variables.h"
#include "analysis/source/sites.h"
#include "emulator/scheduling/device_work.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

namespace cudaemu::device {
namespace {

/// Below the program's frames lie only ours.
bool isInEndedFrame(uint64_t address) {
  if (!emulator::stackOfThisThread().holds(address)) return false;
  const std::optional<emulator::HostFrame> frame = emulator::frameHolding(address);
  return frame ? emulator::isOwnCode(frame->returnAddress)
               : address < reinterpret_cast<uint64_t>(__builtin_frame_address(0));
}

}  // namespace

void requireWithinVariable(const void* start, uint64_t span, const char* role, bool writes) {
  const auto overrun = analysis::findHostOverrun(emulator::HostRange::of(start, span), caller());
  if (!overrun) return;
  reportMisuse(
      {.what = fmt::format("{} past the end of a host {}", writes ? "would write" : "would read",
                           overrun->leavesVariable ? "variable" : "array"),
       .note = fmt::format("Its {}, {}, has room for {} bytes, and the call needs {}.{}", role, overrun->what,
                           overrun->room, span, overrun->leavesVariable && writes ? " The call does nothing." : ""),
       .hint = overrun->leavesVariable
                   ? "sizes are in bytes; compare this one with sizeof the variable"
                   : "make the size that of the array; to copy a whole struct, pass its own address"});
  require(!overrun->leavesVariable || !writes);
}

void leasePageableSides(CopyWork& work) {
  if (!configuration().checksAnything()) return;
  for (const bool isSource : {false, true}) {
    const emulator::Strided& side = isSource ? work.from : work.to;
    if (side.allocation == nullptr)
      work.leases[isSource ? 1 : 0] =
          std::make_shared<process::HeapLease>(emulator::HostRange::of(side.bytes, side.span(work.box)));
  }
}

bool hasLivePageableSides(const CopyWork& work, const emulator::HostStack& site) {
  const bool isFromDevice = emulator::DeviceWork::isSubmitting();
  for (const bool isSource : {false, true}) {
    const std::shared_ptr<process::HeapLease>& lease = work.leases[isSource ? 1 : 0];
    if (!lease) continue;
    const std::optional<emulator::HostStack> freed = lease->freedAt();
    if (!freed && (isFromDevice || !isInEndedFrame(reinterpret_cast<uint64_t>((isSource ? work.from : work.to).bytes))))
      continue;
    HostBug bug{
        .what = fmt::format("would {} {}", isSource ? "copy from" : "copy to",
                            freed ? "host memory that has been freed" : "a variable of a function that has returned"),
        .note = "A graph keeps the address of a copy's host memory, and uses it at every launch.",
        .hint = "keep the memory until the graph's last launch has ended",
        .otherSites = {analysis::hostSite("copy", "the copy was added", site)}};
    if (freed) bug.otherSites.push_back(analysis::hostSite("free", "freed", *freed));
    reportMisuse(bug, isFromDevice ? site : caller());
    return false;
  }
  return true;
}

}  // namespace cudaemu::device
