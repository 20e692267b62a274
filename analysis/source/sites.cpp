#include "analysis/source/sites.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "emulator/tool/code.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/views.h"
#include "ptx/ir/printer.h"

namespace cudaemu::analysis {
namespace {

void appendFrames(Stack& stack, const ptx::Module& module, const emulator::Site& site) {
  const ptx::Function& code = site.routine->code;
  uint32_t index = site.instruction->location;
  // The compiler gives line 0 to what it made from several lines. The nearest line before is the best guess.
  for (const auto* at = site.instruction;
       index != ptx::kNone && code.locations[index].line == 0 && at != code.instructions.data();)
    index = (--at)->location;
  if (index == ptx::kNone) stack.push_back({functionName(code.name)});
  for (; index != ptx::kNone; index = code.locations[index].inlinedAt) {
    const ptx::SourceLocation& location = code.locations[index];
    const auto file = module.files.find(location.file);
    stack.push_back({functionName(location.inlinedAt == ptx::kNone ? code.name : module.inlinedFunctionName(location)),
                     file == module.files.end() ? "" : file->second, location.line});
  }
}

}  // namespace

DevicePoint pointOf(const emulator::WarpView& warp, const emulator::Site& site, unsigned lane) {
  return {&site, warp.frame().path, warp.block.index(), warp.index * emulator::kWarpSize + lane};
}

DevicePoint pointOf(const emulator::WarpView& warp, const emulator::Split& split) {
  return {&split.site(), split.frame->path, warp.block.index(),
          warp.index * emulator::kWarpSize + emulator::firstLane(split.lanes)};
}

Coordinates coordinatesOf(emulator::Dim3 index) { return {index.x, index.y, index.z}; }

Stack deviceStack(const emulator::Kernel& kernel, const emulator::Site& site, const emulator::CallPath* path) {
  Stack stack;
  appendFrames(stack, kernel.image().module(), site);
  for (; path != nullptr; path = path->caller) appendFrames(stack, kernel.image().module(), *path->call);
  return stack;
}

StackFrame ownFrame(const emulator::Kernel& kernel, const emulator::Site& site) {
  const Stack stack = deviceStack(kernel, site, nullptr);
  const auto own = std::ranges::find_if(stack, [](const StackFrame& frame) { return !isSystemFile(frame.file); });
  return own == stack.end() ? stack.front() : *own;
}

FindingSite deviceSite(std::string role, std::string action, const emulator::Launch& launch, const DevicePoint& point) {
  const emulator::Site& site = *point.site;
  return {std::move(role),
          std::move(action),
          deviceStack(launch.kernel(), site, point.path),
          coordinatesOf(point.block),
          coordinatesOf(launch.config().block.locate(point.thread)),
          ptx::print(launch.kernel().image().module(), site.routine->code, *site.instruction)};
}

FindingSite hostSite(std::string role, std::string action, const emulator::HostStack& stack) {
  return {.role = std::move(role),
          .action = std::move(action),
          .stack = hostStack(stack),
          .instruction = stack.call == nullptr ? "" : stack.call};
}

FindingSite launchSite(const emulator::Kernel& kernel, const emulator::HostStack& caller) {
  return launchSite(kernel.name(), caller);
}

FindingSite launchSite(const std::string& kernel, const emulator::HostStack& caller) {
  const bool isAdded = caller.call != nullptr && std::string_view(caller.call).find("Graph") != std::string_view::npos;
  const char* action = caller.graphLaunch == nullptr ? "launched"
                       : isAdded                     ? "added to a graph"
                                                     : "captured in a graph";
  FindingSite launched = hostSite("launch", action, caller);
  // nvcc's host stub has the kernel's name and the line of its definition, which would only mislead.
  const std::string name = functionName(kernel);
  const auto isStub = [&](const StackFrame& frame) {
    return frame.function == name || frame.function.find("__device_stub_") != std::string::npos ||
           frame.function.starts_with("__cudaLaunchKernel");
  };
  std::erase_if(launched.stack, isStub);
  return launched;
}

void addGraphLaunch(std::vector<FindingSite>& sites, const emulator::HostStack& caller) {
  if (caller.graphLaunch == nullptr) return;
  FindingSite site = hostSite("graph-launch", "the graph was launched", *caller.graphLaunch);
  if (std::ranges::count(sites, site) == 0) sites.push_back(std::move(site));
}

FindingSite originSite(std::string role, std::string action, const emulator::Origin& origin) {
  if (origin.function.empty()) return hostSite(std::move(role), std::move(action), origin.host);
  return {std::move(role), std::move(action), {{functionName(origin.function), origin.file, origin.line}}};
}

Finding launchFinding(std::string kind, std::string_view what, const emulator::Launch& launch,
                      std::vector<FindingSite> sites) {
  Finding finding{.kind = std::move(kind), .kernel = demangle(launch.kernel().name()), .sites = std::move(sites)};
  finding.message = fmt::format("{} in {}()", what, functionName(launch.kernel().name()));
  if (!finding.sites.empty() && finding.sites[0].block) finding.message += ", block " + toText(*finding.sites[0].block);
  finding.sites.push_back(launchSite(launch.kernel(), launch.caller));
  addGraphLaunch(finding.sites, launch.caller);
  return finding;
}

}  // namespace cudaemu::analysis
