#include "ocelot_like/device/ignored_errors.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "analysis/common/names.h"
#include "analysis/findings/collector.h"
#include "analysis/source/sites.h"
#include "emulator/host/discarded_result.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"

namespace cudaemu::device {
namespace {

/// Parts of the names of the calls that queue, order or describe work. An allocation is not among them, as a program
/// may test the pointer in place of the status; nor is a hint, or a call that has a result of its own.
constexpr std::array kCallsWithWork{"Launch",      "Memcpy",     "Memset",           "EventRecord",  "StreamWait",
                                    "StreamWrite", "BatchMemOp", "AddCallback",      "BeginCapture", "EndCapture",
                                    "GraphAdd",    "NodeSet",    "GraphInstantiate", "MemMap",       "SetAccess",
                                    "TensorMap",   "cublas",     "curand",           "SetDevice",    "FreeAsync",
                                    "cufft",       "cusolver",   "cusparse"};
constexpr std::array kCallsWithout{"WithParams", "Destroy", "Create", "Algo", "GetAttribute", "DeviceFlags"};

/// Unlike its id, no later thread has the same.
uint64_t threadSerial() {
  static std::atomic<uint64_t> threads = 0;
  thread_local const uint64_t serial = ++threads;
  return serial;
}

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
  // A mere query can fail with such an error too, and break nothing.
  return (breaksCapture(error) && std::ranges::any_of(state().openCaptures, &Capture::isInvalidated)) ||
         (std::ranges::any_of(kCallsWithWork, isInName) && std::ranges::none_of(kCallsWithout, isInName));
}

}  // namespace

void IgnoredErrors::note(Failure failure, const char* errorName) {
  const ApiCall& call = thisThread().call;
  if (!configuration().checkApi || call.isReported || failure.error == cudaErrorNoDevice) return;
  const auto isIgnored = [&] { return call.hasChevrons || emulator::discardsResult(caller()); };
  const std::string_view name = call.name;
  const auto isInName = [&](const char* part) { return name.find(part) != std::string_view::npos; };
  if (failure.error == cudaErrorStreamCaptureInvalidated) {
    if (!isIgnored())
      std::erase_if(refusals_, [](const auto& entry) { return breaksCapture(entry.second.failure.error); });
    for (auto& [key, earlier] : refusals_)
      earlier.showsInHandle |= isInName("EndCapture") && breaksCapture(earlier.failure.error);
  }
  if (!leavesWorkUndone(name, failure.error) || !isIgnored()) return;
  if (isInName("GraphLaunch")) {  // So the program has not tested its handles either.
    for (auto& [key, earlier] : refusals_) earlier.showsInHandle = false;
  }
  const emulator::HostStack site = caller();
  Refusal& refusal = refusals_[{threadSerial(), site.returnAddresses}];
  refusal = {std::move(failure),       errorName,
             call.api == Api::Runtime, site,
             refusal.count + 1,        isInName("EndCapture") || isInName("GraphInstantiate")};
  thisThread().hasIgnoredError = true;
}

void IgnoredErrors::forgiveRuntimeErrors() {
  std::erase_if(refusals_,
                [](const auto& entry) { return entry.first.first == threadSerial() && entry.second.setsLastError; });
  thisThread().hasIgnoredError = false;
}

void IgnoredErrors::report() {
  for (const auto& [key, refusal] : std::exchange(refusals_, {})) {
    if (refusal.showsInHandle) continue;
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
      // The second has the frames of the kernel's stub, by which a suppression may name the finding.
      finding.sites = {analysis::launchSite(kernel, refusal.site),
                       analysis::hostSite("kernel", "defined", refusal.site)};
      finding.notes = {fmt::format("The kernel did not run: {}.", why.empty() ? "the launch fails" + status : why)};
      finding.hint = refusal.setsLastError ? "mend the launch, and call cudaGetLastError() after it"
                                           : "mend the launch, and check what it returns";
    }
    collector().add(std::move(finding));
  }
}

}  // namespace cudaemu::device
