#include "ocelot_like/device/host_findings.h"

#include <fmt/core.h>
#include <ucontext.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "analysis/findings/collector.h"
#include "analysis/source/memory.h"
#include "analysis/source/sites.h"
#include "emulator/host/stack_walk.h"
#include "emulator/memory/address_space.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/failure.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

namespace cudaemu::device {
namespace {

using analysis::Finding;
using emulator::HostStack;

void report(const char* kind, const HostBug& bug, const HostStack& site = caller()) {
  Finding finding{.kind = kind,
                  .severity = bug.isWarning ? analysis::Severity::Warning : analysis::Severity::Error,
                  .message = fmt::format("{} {}", site.call, bug.what),
                  .sites = {analysis::hostSite("call", "called", site)},
                  .hint = bug.hint};
  if (!bug.note.empty()) finding.notes.push_back(bug.note);
  finding.sites.insert(finding.sites.end(), bug.otherSites.begin(), bug.otherSites.end());
  if (bug.allocation != nullptr) analysis::addHistory(finding.sites, *bug.allocation);
  collector().add(std::move(finding));
}

/// The fault is the thread's own doing and its last act, so the usual limits on a handler do not bind.
void onSegmentationFault(int signal, siginfo_t* info, void* context) {
  const auto address = reinterpret_cast<uint64_t>(info->si_addr);
  const bool isFault = info->si_code > 0 && !state().isForkedChild;
  if (const emulator::Allocation* allocation = isFault ? machine().memory.nearOwned(address) : nullptr) {
    const auto& interrupted = *static_cast<ucontext_t*>(context);
    const bool writes = (interrupted.uc_mcontext.gregs[REG_ERR] & 2) != 0;
    const HostStack stack =
        emulator::stackFrom("host code", reinterpret_cast<void*>(interrupted.uc_mcontext.gregs[REG_RIP]));
    Finding finding{.kind = "invalid-address",
                    .message = fmt::format("host code {} device memory", writes ? "writes" : "reads"),
                    .sites = {analysis::hostSite(writes ? "write" : "read", writes ? "written" : "read", stack)},
                    .notes = {fmt::format("The address {}. With a GPU, this crashes too.",
                                          describePosition(*allocation, address, 1))},
                    .hint = "copy the data with cudaMemcpy, or allocate it with cudaMallocManaged"};
    analysis::addHistory(finding.sites, *allocation);
    collector().add(std::move(finding));
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void reportMisuse(const HostBug& bug) {
  if (!bug.isWarning) thisThread().call.isReported = true;
  if (configuration().checkApi) report("api-misuse", bug);
}

void reportMisuse(const HostBug& bug, const HostStack& site) {
  if (configuration().checkApi) report("api-misuse", bug, site);
}

void reportAsKernel(const char* kind, const HostBug& bug, const HostStack& site) { report(kind, bug, site); }

void reportInvalidFree(const HostBug& bug) {
  if (configuration().checkMemory) report("invalid-free", bug);
}

void reportLeak(const emulator::Allocation& allocation) {
  Finding finding{.kind = "leak",
                  .message = analysis::describe(allocation) + " is never freed",
                  .hint = "free it before its last pointer is lost, and before the device is reset"};
  analysis::addHistory(finding.sites, allocation);
  collector().add(std::move(finding));
}

std::string describePosition(const emulator::Allocation& allocation, uint64_t address, uint64_t size) {
  return analysis::describePosition(static_cast<int64_t>(address - allocation.base), size, allocation.size,
                                    analysis::describe(allocation));
}

void explainHostFaults() {
  struct sigaction action{};
  if (sigaction(SIGSEGV, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_sigaction = onSegmentationFault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

}  // namespace cudaemu::device
