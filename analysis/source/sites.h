#pragma once

#include "analysis/findings/finding.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/tool.h"
#include "emulator/tool/views.h"

// From the emulator's view of a place to the user's.

namespace cudaemu::analysis {

/// One thread at one instruction.
struct DevicePoint {
  const emulator::Site* site = nullptr;
  const emulator::CallPath* path = nullptr;
  emulator::Dim3 block{};
  unsigned thread = 0;  ///< Linear, within the block.
};

DevicePoint pointOf(const emulator::WarpView& warp, const emulator::Site& site, unsigned lane);
/// The first lane of a split, at the instruction where it is parked or that it runs next.
DevicePoint pointOf(const emulator::WarpView& warp, const emulator::Split& split);
Coordinates coordinatesOf(emulator::Dim3 index);

Stack deviceStack(const emulator::Kernel& kernel, const emulator::Site& site, const emulator::CallPath* path);
/// The innermost of an instruction's inlined frames that is the user's own, rather than a toolkit header's.
StackFrame ownFrame(const emulator::Kernel& kernel, const emulator::Site& site);
/// Reads the debug information of the program's files, so it is slow at first. The emulator's own frames are left out.
Stack hostStack(const emulator::HostStack& stack);

FindingSite deviceSite(std::string role, std::string action, const emulator::Launch& launch, const DevicePoint& point);
FindingSite hostSite(std::string role, std::string action, const emulator::HostStack& stack);
FindingSite launchSite(const emulator::Kernel& kernel, const emulator::HostStack& caller);
/// Likewise by the kernel's symbol.
FindingSite launchSite(const std::string& kernel, const emulator::HostStack& caller);
/// If the call only made a graph's node, adds where the graph was launched.
void addGraphLaunch(std::vector<FindingSite>& sites, const emulator::HostStack& caller);
FindingSite originSite(std::string role, std::string action, const emulator::Origin& origin);

/// A finding in a launch, whose message is "`what` in kernel(), block (x,y,z)" and whose last sites are the launch.
Finding launchFinding(std::string kind, std::string_view what, const emulator::Launch& launch,
                      std::vector<FindingSite> sites);

}  // namespace cudaemu::analysis
