#include "analysis/checks/streams/describe.h"

#include <fmt/core.h>

#include "analysis/checks/streams/journal.h"
#include "analysis/common/names.h"
#include "analysis/known/known_findings.h"
#include "analysis/shadow/strong_reads.h"
#include "analysis/source/memory.h"
#include "analysis/source/sites.h"
#include "emulator/tool/code.h"
#include "emulator/tool/memory.h"

namespace cudaemu::analysis {
namespace {

constexpr const char* kMissingEdge =
    "add an edge between the two nodes of the graph; in a capture, make one's stream wait for an event recorded after "
    "the other";

/// Much working code takes a blocking upload to have ended when its call returns, so that is only a warning.
void allowForUpload(Finding& finding, const OrderedOperation& upload, const OrderedOperation& other) {
  if (!upload.isPageableUpload || other.serial < upload.serial) return;
  finding.severity = Severity::Warning;
  finding.notes.push_back(
      fmt::format("From ordinary host memory, {} may return before the data has arrived.", nameOf(upload)));
  finding.hint =
      "call cudaStreamSynchronize(0) after the copy, or make it with cudaMemcpyAsync() in the stream that uses the "
      "data";
}

std::optional<ptx::Semantics> semanticsAt(const Use& use, uint32_t site) {
  const auto image = use.step->image.lock();
  return image ? std::optional(siteAt(*use.step->kernel, site).semantics()) : std::nullopt;
}

bool pollsAt(const Use& use, uint32_t position) {
  const auto image = use.step->image.lock();
  if (!image) return false;
  const emulator::Site site = siteAt(*use.step->kernel, position);
  return traitsOf(*site.routine)[site.instruction - site.routine->code.instructions.data()].purpose == Purpose::Poll;
}

/// A copy is no atomic, but much working code stops a persistent kernel with a copy of one word.
void allowForFlag(Finding& finding, const Use& copy, const Use& kernel, uint32_t site) {
  if (copy.step->kind == emulator::Operation::Kind::Launch || !isWrite(copy.patch.touch) || !copy.isOneScalar() ||
      !pollsAt(kernel, site))
    return;
  finding.severity = Severity::Warning;
  finding.notes.push_back(fmt::format("The kernel polls this word, but {} is not atomic.", nameOf(*copy.step)));
  finding.hint = "to signal a running kernel, use cuStreamWriteValue32(), or a flag in mapped host memory";
}

/// Adds the note and the hint for two kernels that try to order their accesses themselves. False if they do not.
bool explainKernels(Finding& finding, const std::array<const Use*, 2>& uses, const Meeting& meeting) {
  const auto explain = [&](std::string note, const char* hint) {
    finding.notes.push_back(std::move(note));
    finding.hint = hint;
    return true;
  };
  const std::array accesses{semanticsAt(*uses[0], meeting.sites[0]), semanticsAt(*uses[1], meeting.sites[1])};
  for (size_t n = 0; n < 2; ++n) {
    if (!accesses[n] || !uses[n]->journal) continue;
    const bool isDependent = uses[1 - n]->step->isIn(uses[n]->journal->predecessors);
    if (accesses[n]->proxy == ptx::Proxy::NonCoherent) {
      return explain(
          fmt::format("{}{} reads through the read-only cache, which need not see what is written while it runs. No "
                      "wait helps.",
                      nameOf(*uses[n]->step), isDependent ? " may start early. It" : ""),
          "use an ordinary load for this data: not __ldg(), a texture or a const __restrict__ pointer");
    }
    if (isDependent && accesses[1 - n] && !isWrite(uses[n]->patch.touch)) {
      if (const KnownFinding* known = knownEarlyReadIn(*uses[n]->step->kernel, *uses[1 - n]->step->kernel)) {
        finding.knownReason = reasonOf(*known);
        return true;
      }
    }
    if (isDependent) {
      return explain(fmt::format("{} may start before {} has ended, and this thread has not waited for it.",
                                 nameOf(*uses[n]->step), nameOf(*uses[1 - n]->step)),
                     "call cudaGridDependencySynchronize() before this access");
    }
  }
  if (!accesses[0] || !accesses[1]) return false;
  const bool crossesDevices = uses[0]->device != uses[1]->device;
  if (accesses[0]->ordering != ptx::Ordering::Weak && accesses[1]->ordering != ptx::Ordering::Weak) {
    return explain("Both are atomic, but the scope of one does not include the other kernel.",
                   crossesDevices ? "use system scope: atomicAdd_system(), or cuda::thread_scope_system"
                                  : "widen the scope: atomicAdd() for atomicAdd_block(), or cuda::thread_scope_device");
  }
  if (!uses[0]->journal || !uses[1]->journal) return false;
  if (crossesDevices) {
    return explain("The kernels are on different devices, and no flag or lock of system scope orders these accesses.",
                   "release and acquire at system scope, with __threadfence_system() or cuda::thread_scope_system, "
                   "between the two accesses");
  }
  return explain("The kernels have fences, but no flag or lock orders these two accesses.",
                 "make both while holding the lock, or one before the flag is released and one after it is acquired; "
                 "or order the kernels with an event");
}

}  // namespace

std::string nameOf(const OrderedOperation& step) {
  if (const auto image = step.image.lock()) return functionName(step.kernel->name()) + "()";
  if (step.kind == emulator::Operation::Kind::Launch) return "a kernel";
  return step.caller.call == nullptr ? "a copy" : std::string(step.caller.call) + "()";
}

std::string streamOf(const OrderedOperation& step) {
  return step.stream == 0 ? "the default stream" : fmt::format("stream {}", step.stream);
}

void addSites(Finding& finding, const Use& use, uint32_t site) {
  const OrderedOperation& step = *use.step;
  const char* role = isWrite(use.patch.touch) ? "write" : "read";
  const std::string action = fmt::format("{} {}s it", nameOf(step), role);
  const auto image = step.image.lock();
  if (!image) {
    finding.sites.push_back(hostSite(role, action, step.caller));
    return addGraphLaunch(finding.sites, step.caller);
  }
  finding.sites.push_back({role, action, deviceStack(*step.kernel, siteAt(*step.kernel, site), nullptr)});
  finding.sites.push_back(launchSite(*step.kernel, step.caller));
  addGraphLaunch(finding.sites, step.caller);
  if (finding.kernel.empty()) finding.kernel = demangle(step.kernel->name());
}

Finding describeRace(const Use& use, const Use& earlier, const Meeting& meeting) {
  Finding finding{.kind = "stream-race"};
  finding.message = fmt::format("race between {} in {} and {} in {}", nameOf(*use.step), streamOf(*use.step),
                                nameOf(*earlier.step), streamOf(*earlier.step));
  const uint64_t address = meeting.address;
  const std::array uses{&use, &earlier};
  for (size_t n = 0; n < 2; ++n) {
    const size_t site = finding.sites.size();
    addSites(finding, *uses[n], meeting.sites[n]);
    addTouch(finding, site, *use.allocation, address, meeting.sizes[n]);
  }
  addHistory(finding.sites, *use.allocation);
  finding.notes = {fmt::format("Both touch byte {} of {}, and nothing orders them.", address - use.allocation->base,
                               describe(*use.allocation))};
  if (const auto* graph = use.step->caller.graphLaunch;
      graph != nullptr && graph == earlier.step->caller.graphLaunch && use.step->stream == earlier.step->stream)
    finding.cause = fmt::format("race between {} and {} in a graph", nameOf(*use.step), nameOf(*earlier.step));
  if (explainKernels(finding, uses, meeting)) return finding;
  finding.hint = use.step->stream == earlier.step->stream
                     ? kMissingEdge
                     : "make one's stream wait, with cudaStreamWaitEvent(), for an event recorded after the other; or "
                       "put both in one stream";
  for (const std::string_view library : {"cublas", "cufft", "cusolverDn", "cusparse"}) {
    const auto isUnbound = [&](const Use& each) {
      return each.step->stream == 0 && nameOf(*each.step).starts_with(library);
    };
    if (isUnbound(use) == isUnbound(earlier)) continue;
    finding.hint = fmt::format("give the {} the other's stream with {}SetStream(), or order the two with an event",
                               library == "cufft" ? "plan" : "handle", library);
  }
  for (size_t n = 0; n < 2; ++n) {
    allowForUpload(finding, *uses[n]->step, *uses[1 - n]->step);
    allowForFlag(finding, *uses[n], *uses[1 - n], meeting.sites[1 - n]);
  }
  return finding;
}

Finding describeUseOutsideLifetime(const Use& use, const OrderedOperation& edge) {
  const bool frees = edge.kind == emulator::Operation::Kind::Free;
  Finding finding{.kind = frees ? "use-after-free" : "stream-race"};
  finding.message = fmt::format("{} in {} may use memory {} in {}", nameOf(*use.step), streamOf(*use.step),
                                frees ? "after it is freed" : "before it is allocated", streamOf(edge));
  addSites(finding, use, use.patch.siteAt(use.patch.begin));
  finding.sites.push_back(originSite("allocation", "allocated", use.allocation->made));
  if (frees) finding.sites.push_back(hostSite("free", "freed", edge.caller));
  finding.notes = {frees ? fmt::format("Nothing orders the free of {} after that use.", describe(*use.allocation))
                         : fmt::format("Nothing orders that use after the making of {}.", describe(*use.allocation))};
  if (edge.caller.call != nullptr && (std::string_view(edge.caller.call) == "cudaFree" ||
                                      std::string_view(edge.caller.call).starts_with("cuMemFree_"))) {
    finding.hint =
        "cudaFree() does not wait for the users of memory from a pool; synchronise first, or use cudaFreeAsync()";
  } else if (edge.caller.call != nullptr && std::string_view(edge.caller.call) == "PyTorch") {
    finding.hint =
        "call the tensor's record_stream() with the stream that uses it, or keep the tensor until its own "
        "stream has waited for that one";
  } else if (use.step->stream == edge.stream) {
    finding.hint = kMissingEdge;
  } else {
    finding.hint = frees ? "make the freeing stream wait for an event recorded after the last use"
                         : "make the using stream wait for an event recorded after the allocation";
  }
  allowForUpload(finding, *use.step, edge);
  return finding;
}

std::string describeDoubt(const Use& use, const Use& earlier) {
  return fmt::format(
      "{} and {} use the same {}, and made too many accesses to check whether their flags, locks or waits order them; "
      "try a smaller input",
      nameOf(*use.step), nameOf(*earlier.step), describe(*use.allocation));
}

std::string describeUnrecorded(const OrderedOperation& step, const OrderedOperation& launch,
                               const emulator::Allocation& allocation) {
  return fmt::format(
      "{} in {} may race with {}: both use {}. That launch's accesses were not recorded, as no other work could be "
      "foreseen. "
      "Create the streams before it, and the two are compared byte by byte",
      nameOf(step), streamOf(step), nameOf(launch), describe(allocation));
}

}  // namespace cudaemu::analysis
