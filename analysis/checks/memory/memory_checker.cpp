#include "analysis/checks/memory/memory_checker.h"

#include <fmt/core.h>

#include "analysis/checks/memory/address_advice.h"
#include "analysis/checks/sync/deadlock.h"
#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "analysis/known/known_findings.h"
#include "analysis/source/memory.h"
#include "analysis/source/sites.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {
namespace {

using emulator::AccessKind;
using emulator::Fault;
using emulator::FaultKind;
using emulator::Launch;
using emulator::WarpView;

/// Puts one fault into words.
class Explainer {
 public:
  Explainer(const WarpView& warp, const Fault& fault) : warp_(warp), launch_(warp.launch()), fault_(fault) {}

  Finding finding() const {
    switch (fault_.kind) {
      case FaultKind::OutOfBounds: return access("out-of-bounds", "out-of-bounds {}", {});
      case FaultKind::UseAfterFree:
        return access("use-after-free", "{} of freed memory", "free the memory only after its last use");
      case FaultKind::Misaligned:
        return access("misaligned", "misaligned {}",
                      fmt::format("an access of {0} bytes needs an address that is a multiple of {0}; pad what comes "
                                  "before it, or use a narrower type",
                                  fault_.size));
      case FaultKind::InvalidAddress: return access("invalid-address", "{} of an invalid address", {});
      case FaultKind::InvalidFree: return invalidFree();
      case FaultKind::InvalidCall:
        return other("invalid-address", "call through an invalid pointer", "calls",
                     fmt::format("No device function is at {:#x}.", fault_.address));
      case FaultKind::StackOverflow: {
        Finding overflow = other("stack-overflow", "stack overflow", "calls", fault_.detail + '.');
        overflow.hint = "recurse less deeply, or raise cudaLimitStackSize with cudaDeviceSetLimit()";
        return overflow;
      }
      case FaultKind::Assert:
        return other("assert", fmt::format("failed assertion `{}`", fault_.detail), "asserts", {});
      case FaultKind::TensorOutOfBounds:
        return ofTensorMemory(
            "out-of-bounds", "out-of-bounds access to", "accesses",
            "allocate enough columns; an address has its lane in the upper 16 bits, and its column in "
            "the lower");
      case FaultKind::TensorOutOfQuarter:
        return ofTensorMemory("out-of-bounds", "access to another warp's quarter of", "accesses",
                              "add (warp % 4 * 32) << 16 to the address, and let each warp take its own rows; a GPU "
                              "gives it those whatever the address says");
      case FaultKind::TensorUseAfterFree:
        return ofTensorMemory("use-after-free", "access to freed", "accesses",
                              "synchronise with every warp that uses the columns before tcgen05.dealloc");
      case FaultKind::TensorInvalidFree:
        return ofTensorMemory("invalid-free", "invalid free of", "frees",
                              "give tcgen05.dealloc the address and the count of one tcgen05.alloc, from one warp");
      case FaultKind::TensorLeak:
        return ofTensorMemory("leak", "leak of", "allocates", "free them with tcgen05.dealloc on every way out");
      case FaultKind::TensorMisuse: return ofTensorMemory("invalid-sync", "invalid operation on", "executes", {});
      case FaultKind::Deadlock: return describeDeadlock(warp_);
      case FaultKind::IllegalInstruction:
        return other("invalid-sync", "illegal instruction", "executes",
                     fmt::format("A GPU refuses it: {}.", fault_.detail));
      default: return trap();
    }
  }

  std::string incompleteness() const {
    const auto placeOf = [](const FindingSite& at) {
      return at.stack[0].file.empty() ? "`" + at.instruction + '`'
                                      : fmt::format("{}:{}", at.stack[0].file, at.stack[0].line);
    };
    const std::string kernel = functionName(launch_.kernel().name());
    if (fault_.kind == FaultKind::Timeout) {
      std::string text = fmt::format("a launch was ended in {}() for running too long", kernel);
      for (const FindingSite& at : whereThreadsWait(warp_))
        text += fmt::format("; thread {} {} at {}", toText(at.thread.value_or(Coordinates{})), at.action, placeOf(at));
      return text + "; raise --kernel-timeout if it would have finished";
    }
    const std::string place =
        fmt::format("{}() ({}, PTX line {})", kernel, placeOf(site("", "")), fault_.site->instruction->line);
    return fmt::format("cannot run `{}` in {}: {}; avoid it in this build", fault_.site->mnemonic().spelling, place,
                       fault_.detail.empty() ? "the instruction is not supported" : fault_.detail);
  }

 private:
  FindingSite site(std::string role, std::string action) const {
    return deviceSite(std::move(role), std::move(action), launch_,
                      pointOf(warp_, *fault_.site, emulator::firstLane(fault_.lanes)));
  }

  Finding other(std::string kind, std::string_view what, std::string action, std::string note) const {
    Finding finding = launchFinding(std::move(kind), what, launch_, {site("instruction", std::move(action))});
    if (!note.empty()) finding.notes.push_back(std::move(note));
    return finding;
  }

  Finding ofTensorMemory(std::string kind, const std::string& what, std::string action, std::string hint) const {
    Finding finding = other(std::move(kind), what + " tensor memory", std::move(action), fault_.detail);
    finding.hint = std::move(hint);
    return finding;
  }

  Finding access(std::string kind, std::string_view pattern, std::string hint) const {
    const bool reads = fault_.access == AccessKind::Load;
    const char* noun = reads ? "read" : fault_.access == AccessKind::Store ? "write" : "atomic update";
    std::vector<FindingSite> sites{
        site(reads ? "read" : "write", fmt::format("{} {}", reads ? "reads" : "writes", counted(fault_.size, "byte")))};
    if (fault_.allocation != nullptr) addHistory(sites, *fault_.allocation);
    Finding finding =
        launchFinding(std::move(kind), fmt::format(fmt::runtime(pattern), noun), launch_, std::move(sites));
    finding.notes.push_back(position());
    if (fault_.allocation != nullptr) {
      addTouch(finding, 0, *fault_.allocation, fault_.address, fault_.size);
    } else if (fault_.space == ptx::Space::Shared && fault_.kind != FaultKind::InvalidAddress) {
      addSharedTouch(finding, 0, launch_, sharedOffset(), fault_.size);
    }
    finding.hint = std::move(hint);
    if (finding.hint.empty()) adviseOnAddress(finding, launch_, fault_);
    return finding;
  }

  Finding trap() const {
    Finding finding = other("assert", "trap", "traps", fault_.detail);
    if (fault_.detail.empty()) explainGridBarrier(finding, launch_, *fault_.site);
    return finding;
  }

  int32_t sharedOffset() const {
    const auto offset = static_cast<int32_t>(fault_.address);
    return offset < 0 ? offset : offset % (1 << emulator::kClusterRankShift);
  }

  std::string position() const {
    const auto at = [&](int64_t offset, uint64_t size, std::string_view what) {
      return fmt::format("The access {}.", describePosition(offset, fault_.size, size, what));
    };
    if (const emulator::Allocation* allocation = fault_.allocation)
      return at(static_cast<int64_t>(fault_.address - allocation->base), allocation->size, describe(*allocation));
    if (fault_.kind == FaultKind::InvalidAddress)
      return fmt::format("No device memory is at or near {:#x}.", fault_.address - emulator::windowOf(fault_.space));
    const auto offset = static_cast<int32_t>(fault_.address);
    if (fault_.space == ptx::Space::Param)
      return at(offset, launch_.config().parameters.size(), "the kernel's parameters");
    if (const emulator::TaggedArray* array = launch_.kernel().localArrays().taggedIn(fault_.address)) {
      const std::string what = fmt::format("the {}-byte local variable {}", array->declared.size, array->declared.name);
      const emulator::ValidRange range = const_cast<WarpView&>(warp_).rangeAt(fault_.address);
      if (range.size != 0) return at(static_cast<int64_t>(fault_.address - range.base), range.size, what);
      return fmt::format("The pointer was made from {} of {}(), which has returned.", what,
                         functionName(array->routine->code.name));
    }
    if (fault_.space == ptx::Space::Local) {
      const emulator::Frame* frame = &warp_.frame();
      while (frame->caller != nullptr && offset < static_cast<int64_t>(frame->base)) frame = frame->caller;
      const uint32_t size = frame->end - frame->addressableBegin();
      return at(
          int64_t{offset} - frame->addressableBegin(), size,
          fmt::format("the {} bytes of local arrays in {}()", size, functionName(frame->routine->routine->code.name)));
    }
    const int32_t within = sharedOffset();
    const uint32_t dynamicBytes = launch_.config().dynamicSharedBytes;
    const auto* entry = launch_.kernel().shared().nearest(within, dynamicBytes);
    if (entry == nullptr) return "The kernel has no shared memory.";
    const std::string name = variableName(entry->variable->name);
    if (entry->extent.size == 0)
      return at(int64_t{within} - entry->extent.begin, dynamicBytes,
                fmt::format("{}, for which the launch gave {} of dynamic shared memory", name,
                            counted(dynamicBytes, "byte")));
    return at(int64_t{within} - entry->extent.begin, entry->extent.size,
              fmt::format("the {}-byte __shared__ variable {}", entry->extent.size, name));
  }

  Finding invalidFree() const {
    std::vector<FindingSite> sites{site("free", "frees")};
    const emulator::Allocation* allocation = fault_.allocation;
    if (allocation != nullptr) addHistory(sites, *allocation);
    const bool twice = allocation != nullptr && allocation->isFreed && allocation->base == fault_.address;
    Finding finding = launchFinding("invalid-free", twice ? "double free" : "invalid free", launch_, std::move(sites));
    finding.notes.push_back(
        allocation == nullptr
            ? fmt::format("No allocation is at {:#x}.", fault_.address)
            : fmt::format("The pointer {}.", describePosition(static_cast<int64_t>(fault_.address - allocation->base),
                                                              0, allocation->size, describe(*allocation))));
    finding.hint = "free() in device code takes only what malloc() in device code returned, and only once";
    return finding;
  }

  const WarpView& warp_;
  const Launch& launch_;
  const Fault& fault_;
};

class FaultObserver : public emulator::LaunchObserver {
 public:
  FaultObserver(Collector& collector, MemoryChecker::Options options)
      : collector_(collector), nearMisses_(options.nearMisses), findings_(collector, options.immediate) {}

  void onFault(const WarpView& warp, const Fault& fault) override {
    const Explainer explainer(warp, fault);
    if (fault.kind == FaultKind::Unsupported || fault.kind == FaultKind::Timeout)
      return collector_.addIncomplete(explainer.incompleteness());
    if (fault.kind == FaultKind::InvalidSync) return;  // The sync checker's.
    if (!nearMisses_ && !emulator::endsLaunch(fault.kind)) return;
    const bool overruns = fault.kind == FaultKind::OutOfBounds || fault.kind == FaultKind::TensorOutOfQuarter;
    const KnownFinding* known = overruns ? knownOverrunIn(warp.launch().kernel(), fault) : nullptr;
    const LaunchFindings::Key key{fault.site->id, reinterpret_cast<uint64_t>(warp.frame().path),
                                  known == nullptr ? static_cast<uint64_t>(fault.kind) : UINT64_MAX};
    findings_.add(key, fault.kind == FaultKind::Deadlock ? 1 : emulator::countLanes(fault.lanes), [&] {
      Finding finding = explainer.finding();
      if (known != nullptr) finding.knownReason = reasonOf(*known);
      if (known != nullptr) finding.hint.clear();
      return finding;
    });
  }

  Role roleIn(emulator::Trial& /*trial*/) override { return Role::Joins; }
  void onEnd() override { findings_.flush(); }

 private:
  Collector& collector_;
  bool nearMisses_;
  LaunchFindings findings_;
};

}  // namespace

std::unique_ptr<emulator::LaunchObserver> MemoryChecker::observe(const Launch& /*launch*/) {
  return std::make_unique<FaultObserver>(collector_, options_);
}

}  // namespace cudaemu::analysis
