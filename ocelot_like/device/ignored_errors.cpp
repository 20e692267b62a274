#include "ocelot_like/device/ignored_errors.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/common/names.h"
#include "analysis/findings/collector.h"
#include "analysis/source/sites.h"
#include "emulator/host/discarded_result.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

namespace cudaemu::device {
namespace {

/// Parts of the names of the calls that queue, order or describe work. An allocation is not among them, as a program
/// may test the pointer in place of the status; nor is a hint, or a call that has a result of its own.
constexpr std::array kCallsWithWork{
    "Launch",           "Memcpy",      "Memset",       "EventRecord", "StreamWait", "StreamWrite",
    "BatchMemOp",       "AddCallback", "BeginCapture", "EndCapture",  "GraphAdd",   "NodeSet",
    "GraphInstantiate", "MemMap",      "SetAccess",    "TensorMap",   "cublas",     "curand"};
constexpr std::array kCallsWithout{"WithParams", "Destroy", "Create", "Algo", "GetAttribute"};

bool breaksCapture(cudaError_t error) {
  return error == cudaErrorStreamCaptureUnsupported || error == cudaErrorStreamCaptureImplicit ||
         error == cudaErrorStreamCaptureIsolation || error == cudaErrorStreamCaptureMerge ||
         error == cudaErrorCapturedEvent;
}

bool leavesWorkUndone(std::string_view call, cudaError_t error) {
  const auto isInName = [&](const char* part) { return call.find(part) != std::string_view::npos; };
  const auto isSticky = [&](const Context* context) { return context->stickyError() == error; };
  // These follow from an earlier fault, which is the one to report.
  if (error == cudaErrorStreamCaptureInvalidated || std::ranges::any_of(Context::all(), isSticky)) return false;
  return breaksCapture(error) ||
         (std::ranges::any_of(kCallsWithWork, isInName) && std::ranges::none_of(kCallsWithout, isInName));
}

}  // namespace

void IgnoredErrors::note(Failure failure, const char* errorName) {
  const ApiCall& call = thisThread().call;
  if (!configuration().checkApi || call.isReported || failure.error == cudaErrorNoDevice) return;
  const auto isIgnored = [&] { return call.hasChevrons || emulator::discardsResult(caller()); };
  const std::thread::id thread = std::this_thread::get_id();
  if (failure.error == cudaErrorStreamCaptureInvalidated && !isIgnored())
    std::erase_if(refusals_, [](const auto& entry) { return breaksCapture(entry.second.failure.error); });
  if (!leavesWorkUndone(call.name, failure.error) || !isIgnored()) return;
  const emulator::HostStack site = caller();
  Refusal& refusal = refusals_[{thread, site.returnAddresses}];
  refusal = {std::move(failure), errorName, call.api == Api::Runtime, site, refusal.count + 1};
  thisThread().hasIgnoredError = true;
}

void IgnoredErrors::forgiveRuntimeErrors() {
  std::erase_if(refusals_, [](const auto& entry) {
    return entry.first.first == std::this_thread::get_id() && entry.second.setsLastError;
  });
  thisThread().hasIgnoredError = false;
}

void IgnoredErrors::report() {
  for (const auto& [key, refusal] : std::exchange(refusals_, {})) {
    const auto& [error, why, kernel] = refusal.failure;
    const std::string status = refusal.errorName == nullptr ? "" : fmt::format(" with {}", refusal.errorName);
    analysis::Finding finding{
        .kind = "api-misuse",
        .message = fmt::format("{} fails{}, and the program never checks", refusal.site.call, status),
        .sites = {analysis::hostSite("call", "called", refusal.site)},
        .notes = {fmt::format("The call did nothing{}{}.", why.empty() ? "" : ": ", why)},
        .hint = "mend the call, and check what it returns",
        .count = refusal.count};
    if (!kernel.empty()) {
      finding.message =
          fmt::format("a launch of {}() fails, and the program never checks", analysis::functionName(kernel));
      finding.kernel = analysis::demangle(kernel);
      finding.sites = {analysis::hostSite("launch", "launched", refusal.site)};
      finding.notes = {fmt::format("The kernel did not run: {}.", why.empty() ? "the launch fails" + status : why)};
      finding.hint = refusal.setsLastError ? "mend the launch, and call cudaGetLastError() after it"
                                           : "mend the launch, and check what it returns";
    }
    collector().add(std::move(finding));
  }
}

}  // namespace cudaemu::device
