#include "analysis/checks/streams/describe.h"

#include <fmt/core.h>

#include "analysis/common/names.h"
#include "analysis/source/memory.h"
#include "analysis/source/sites.h"
#include "emulator/tool/code.h"
#include "emulator/tool/memory.h"

namespace cudaemu::analysis {
namespace {

constexpr const char* kMissingEdge = "add an edge between the two nodes of the graph";

std::string nameOf(const OrderedOperation& step) {
  if (const auto image = step.image.lock()) return functionName(step.kernel->name()) + "()";
  if (step.kind == emulator::Operation::Kind::Launch) return "a kernel";
  return step.caller.call == nullptr ? "a copy" : std::string(step.caller.call) + "()";
}

std::string streamOf(const OrderedOperation& step) {
  return step.stream == 0 ? "the default stream" : fmt::format("stream {}", step.stream);
}

void addSites(Finding& finding, const Use& use, uint32_t word) {
  const OrderedOperation& step = *use.step;
  const char* role = isWrite(use.patch.touch) ? "write" : "read";
  const std::string action = fmt::format("{} {}s it", nameOf(step), role);
  const auto image = step.image.lock();
  if (!image) return finding.sites.push_back(hostSite(role, action, step.caller));
  size_t position = use.patch.siteAt(word);
  for (const emulator::Routine& routine : step.kernel->routines()) {
    if (position < routine.code.instructions.size()) {
      const emulator::Site site{&routine, &routine.code.instructions[position]};
      finding.sites.push_back({role, action, deviceStack(*step.kernel, site, nullptr)});
      break;
    }
    position -= routine.code.instructions.size();
  }
  finding.sites.push_back(launchSite(*step.kernel, step.caller));
  if (finding.kernel.empty()) finding.kernel = demangle(step.kernel->name());
}

}  // namespace

Finding describeRace(const Use& use, const Use& earlier, uint32_t word) {
  Finding finding{.kind = "stream-race"};
  finding.message = fmt::format("race between {} in {} and {} in {}", nameOf(*use.step), streamOf(*use.step),
                                nameOf(*earlier.step), streamOf(*earlier.step));
  const uint64_t address = use.patch.page * Patch::kBytes + uint64_t{word} * 64 +
                           static_cast<unsigned>(std::countr_zero(use.patch.bitsAt(word) & earlier.patch.bitsAt(word)));
  for (const Use* each : {&use, &earlier}) {
    const size_t site = finding.sites.size();
    addSites(finding, *each, word);
    addTouch(finding, site, *use.allocation, address,
             static_cast<unsigned>(std::countr_one(each->patch.bitsAt(word) >> address % 64)));
  }
  addHistory(finding.sites, *use.allocation);
  finding.notes = {fmt::format("Both touch byte {} of {}, and nothing orders them.", address - use.allocation->base,
                               describe(*use.allocation))};
  finding.hint = use.step->stream == earlier.step->stream
                     ? kMissingEdge
                     : "record an event after one and make the other's stream wait for it with "
                       "cudaStreamWaitEvent(), or put both in one stream";
  return finding;
}

Finding describeUseOutsideLifetime(const Use& use, const OrderedOperation& edge) {
  const bool frees = edge.kind == emulator::Operation::Kind::Free;
  Finding finding{.kind = frees ? "use-after-free" : "stream-race"};
  finding.message = fmt::format("{} in {} may use memory {} in {}", nameOf(*use.step), streamOf(*use.step),
                                frees ? "after it is freed" : "before it is allocated", streamOf(edge));
  addSites(finding, use, use.patch.begin);
  finding.sites.push_back(originSite("allocation", "allocated", use.allocation->made));
  if (frees) finding.sites.push_back(hostSite("free", "freed", edge.caller));
  finding.notes = {frees ? fmt::format("Nothing orders the free of {} after that use.", describe(*use.allocation))
                         : fmt::format("Nothing orders that use after the making of {}.", describe(*use.allocation))};
  if (use.step->stream == edge.stream) {
    finding.hint = kMissingEdge;
  } else {
    finding.hint = frees ? "make the freeing stream wait for an event recorded after the last use"
                         : "make the using stream wait for an event recorded after the allocation";
  }
  return finding;
}

std::string describeUnwatchedReader(const OrderedOperation& step, const OrderedOperation& reader,
                                    const emulator::Allocation& allocation) {
  return fmt::format(
      "{} in {} may race with {}, which reads the same {}. Its reads were not recorded, as the program had no other "
      "stream yet. Create the streams before that launch, and the two are compared byte by byte",
      nameOf(step), streamOf(step), nameOf(reader), describe(allocation));
}

}  // namespace cudaemu::analysis
