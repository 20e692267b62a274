#include "analysis/checks/floats/float_trial.h"

#include <cstring>

#include "analysis/checks/floats/silent_makers.h"
#include "analysis/checks/streams/footprint.h"
#include "emulator/tool/floats.h"
#include "emulator/tool/launch.h"

namespace cudaemu::analysis {
namespace {

/// Only the flag for an invalid operation comes with a NaN, and an infinity never comes of one.
constexpr uint32_t kFlagsOfInfinity = emulator::kOverflowFlag | emulator::kZeroDivisorFlag;

/// The flags of which one must have been raised, if the block has made what the store writes.
uint32_t flagsBehind(const emulator::Access& store, FloatFormat format) {
  const unsigned wordBytes = std::min(store.size, format == FloatFormat::F64 ? 8U : 4U);
  const FloatFields fields(format, 8 * wordBytes);
  bool hasAny = false;
  bool hasNan = false;
  if (store.values != nullptr) {
    // A double has its exponent in its second word, and so has a quiet NaN its mark.
    const FloatFields words(format, 8 * std::min(wordBytes, 4U));
    for (unsigned plane = (wordBytes - 1) / 4; plane * 4 < store.size; plane += (wordBytes + 3) / 4) {
      hasAny |= words.hasNonFinite(store.values[plane], store.lanes);
      hasNan |= hasAny && words.hasNan(store.values[plane], store.lanes);
    }
  }
  for (const unsigned lane : emulator::LanesOf{store.values == nullptr ? store.lanes : 0}) {
    for (uint32_t at = 0; at + wordBytes <= store.size; at += wordBytes) {
      uint64_t word = 0;
      std::memcpy(&word, store.allocation->bytesAt(store.address(lane) + at), wordBytes);
      hasAny |= fields.hasNonFinite(word);
      hasNan |= fields.hasNan(word);
    }
  }
  return hasNan ? emulator::kFloatFlags : hasAny ? kFlagsOfInfinity : 0;
}

bool holdsNonFinite(const emulator::Allocation& memory, const Patch& patch, const FloatFields& fields) {
  for (uint32_t word = patch.begin; word < patch.end; ++word) {
    const uint64_t address = patch.page * Patch::kBytes + uint64_t{word} * 64;
    const uint64_t written = patch.bitsAt(word);
    std::array<uint64_t, 8> values{};
    auto* bytes = reinterpret_cast<std::byte*>(values.data());
    if (written == UINT64_MAX) std::memcpy(bytes, memory.bytesAt(address), sizeof values);
    for (uint64_t rest = written == UINT64_MAX ? 0 : written; rest != 0; rest &= rest - 1)
      bytes[std::countr_zero(rest)] = *memory.bytesAt(address + static_cast<unsigned>(std::countr_zero(rest)));
    if (std::ranges::any_of(values, [&](uint64_t value) { return fields.hasNonFinite(value); })) return true;
  }
  return false;
}

}  // namespace

/// The CPU's flags are those of the block's cluster, on whichever worker it runs.
class FloatTrial::OfBlock : public emulator::BlockObserver {
 public:
  explicit OfBlock(FloatTrial& trial) : trial_(trial), code_(trial.kernel_->code) {}

  void onStart(const emulator::BlockView& /*block*/) override { emulator::setFloatFlags(0); }

  Verdict onInstruction(emulator::WarpView& warp, const emulator::Site& site) override {
    if (mayMakeSilently(code_, warp, site)) emulator::setFloatFlags(emulator::kFloatFlags);
    return Verdict::Proceed;
  }

  void onAccesses(const emulator::BlockView& /*block*/, std::span<const emulator::Access> log,
                  bool /*closesInterval*/) override {
    const bool flagsTellAll = trial_.scrutiny_ == Scrutiny::Makers || !code_.hasSilentMakers();
    const uint32_t raised = emulator::floatFlags();
    if (trial_.scrutiny_ == Scrutiny::Flags || (flagsTellAll && raised == 0)) return;
    for (const emulator::Access& access : log) {
      if (access.place != emulator::Place::Global || access.kind == emulator::AccessKind::Load) continue;
      for (const unsigned format : emulator::LanesOf{code_[*access.site].stores}) {
        const uint32_t needed = flagsBehind(access, static_cast<FloatFormat>(format));
        if ((needed & raised) != 0) return void(trial_.launch_.failTrial());
        if (needed != 0 && !flagsTellAll) return trial_.retryWith(Scrutiny::Makers);
      }
    }
  }

  void onEnd(const emulator::BlockView& /*block*/) override {
    if (trial_.scrutiny_ == Scrutiny::Flags && !trial_.launch_.mustStop() && emulator::floatFlags() != 0)
      trial_.retryWith(Scrutiny::Stores);
  }

 private:
  FloatTrial& trial_;
  const FloatCode& code_;
};

emulator::Subscription FloatTrial::subscribe(Scrutiny scrutiny, const FloatCode::Step& step,
                                             const emulator::Site& site) {
  emulator::Subscription wanted{.execution = scrutiny == Scrutiny::Makers && step.silence != FloatCode::Silence::None};
  if (scrutiny == Scrutiny::Flags || step.stores == 0) return wanted;
  wanted.values = site.instruction->opcode() == ptx::Opcode::St && site.mnemonic().space() == ptx::Space::Global;
  wanted[emulator::Place::Global] = emulator::Subscription::Delivery::Logged;
  return wanted;
}

FloatTrial* FloatTrial::of(const emulator::Launch& launch) {
  for (const auto& observer : launch.observers()) {
    if (auto* trial = dynamic_cast<FloatTrial*>(observer.get())) return trial;
  }
  return nullptr;
}

/// An earlier launch may have learnt better while this one was queued.
void FloatTrial::onStart() {
  if (kernel_->scrutiny > scrutiny_) retryWith(kernel_->scrutiny);
}

std::unique_ptr<emulator::BlockObserver> FloatTrial::observeBlocks() { return std::make_unique<OfBlock>(*this); }

bool FloatTrial::conclude(std::span<const Touched> footprints) {
  if (scrutiny_ != Scrutiny::Flags || !kernel_->code.hasSilentMakers() || launch_.hasFailedTrial()) return retries_;
  const FloatFields fields(*kernel_->code.formatOfRows(), 64);
  for (const Touched& touched : footprints) {
    const auto isSuspect = [&](const Patch& patch) {
      return isWrite(patch.touch) && holdsNonFinite(*touched.allocation, patch, fields);
    };
    if (std::ranges::any_of(touched.patches, isSuspect)) retryWith(Scrutiny::Makers);
  }
  return retries_;
}

void FloatTrial::retryWith(Scrutiny closer) {
  if (kernel_->scrutiny < closer) kernel_->scrutiny = closer;
  retries_ = true;
  launch_.failTrial();
}

}  // namespace cudaemu::analysis
