#include "analysis/checks/host/host_findings.h"

#include <fmt/core.h>

#include "analysis/checks/streams/describe.h"
#include "analysis/source/memory.h"
#include "analysis/source/sites.h"

namespace cudaemu::analysis {
namespace {

using emulator::HostAccess;

const char* verbOf(const HostAccess& access) {
  return access.kind == HostAccess::Kind::Free ? "frees" : access.writes ? "writes" : "reads";
}

FindingSite siteOf(const HostAccess& access) {
  const std::string_view call = access.stack.call;
  const bool isFunction = call.find(' ') == std::string_view::npos && access.kind != HostAccess::Kind::Free;
  FindingSite site = hostSite(
      access.writes ? "write" : "read",
      fmt::format("{}{} {} it", isFunction ? call : "the host", isFunction ? "()" : "", verbOf(access)), access.stack);
  // The C library's `memcpy` has no lines, and often no name.
  const auto own = std::ranges::find_if(site.stack, [](const StackFrame& frame) { return !frame.file.empty(); });
  if (own != site.stack.end()) site.stack.erase(site.stack.begin(), own);
  return site;
}

std::string hintFor(const HostEvent& event, const Use& use) {
  const HostAccess& access = event.access;
  const bool isKernel = use.step->kind == emulator::Operation::Kind::Launch;
  if (event.isInHostFunction) {
    return fmt::format(
        "a host function may make no CUDA call, so order it when you queue it: put it in one stream with the {}, or "
        "make "
        "the later one's stream wait, with cudaStreamWaitEvent(), for an event recorded after the earlier",
        isKernel ? "kernel" : "call");
  }
  std::string hint = fmt::format(
      "wait for the {} first, with cudaStreamSynchronize() on its stream, or with an event recorded after it",
      isKernel ? "kernel" : "call");
  if (access.kind == HostAccess::Kind::Free) return hint;
  if (access.writes) hint += "; or use a second buffer";
  if (isKernel && use.journal)
    hint += ". With a flag, the order on each side is: the data, a system-wide fence, then the flag";
  return hint;
}

}  // namespace

Finding describeHostRace(const HostEvent& event, const Use& use, uint64_t address) {
  const OrderedOperation& step = *use.step;
  const HostAccess& access = event.access;
  Finding finding{.kind = "host-race",
                  .message = fmt::format("race between the host and {} in {}", nameOf(step), streamOf(step)),
                  .sites = {siteOf(access)},
                  .hint = hintFor(event, use)};
  addSites(finding, use, use.patch.siteAt(use.patch.begin));
  if (use.allocation != nullptr) {
    const HostRange touched = access.range.within(wholeOf(*use.allocation));
    addTouch(finding, 0, *use.allocation, touched.begin, touched.size());
    addTouch(finding, 1, *use.allocation, address,
             static_cast<unsigned>(std::countr_one(use.patch.bits[0] >> address % 64)));
    addHistory(finding.sites, *use.allocation);
    finding.notes = {fmt::format("Both touch byte {} of {}, and the host has not waited for {}.",
                                 address - use.allocation->base, describe(*use.allocation), nameOf(step))};
  } else {
    finding.notes = {
        "Both touch the same bytes of ordinary host memory. In a graph or a batch, a copy uses them when its "
        "turn comes in the stream, and the host has not waited for that."};
  }
  if (event.source == HostEvent::Source::Inferred)
    finding.notes.emplace_back("The host's line is that of a write to the same page, shortly before the byte changed.");
  return finding;
}

Finding describeHostUseAfterFree(const HostAccess& access, const emulator::Allocation& allocation) {
  const auto offset = static_cast<int64_t>(access.range.begin - allocation.base);
  Finding finding{
      .kind = "use-after-free",
      .message = fmt::format("the host {} freed memory", verbOf(access)),
      .sites = {siteOf(access)},
      .notes = {fmt::format("The access {}, which has been freed. With a GPU, this may crash.",
                            describePosition(offset, access.range.size(), allocation.size, describe(allocation)))},
      .hint = "free the memory after its last use, or copy the result out first"};
  addTouch(finding, 0, allocation, access.range.begin, access.range.size());
  addHistory(finding.sites, allocation);
  return finding;
}

}  // namespace cudaemu::analysis
