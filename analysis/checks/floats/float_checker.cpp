#include "analysis/checks/floats/float_checker.h"

#include <cfenv>
#include <cstring>

#include "analysis/checks/floats/follower.h"
#include "analysis/checks/streams/footprint.h"
#include "emulator/tool/screen.h"

namespace cudaemu::analysis {
namespace {

bool storesNonFinite(const emulator::Access& store, FloatFormat format) {
  const unsigned wordBytes = std::min(store.size, format == FloatFormat::F64 ? 8U : 4U);
  const FloatFields fields(format, 8 * wordBytes);
  emulator::Mask lanes = 0;
  if (store.values != nullptr) {
    // A double has its exponent in its second word.
    const FloatFields words(format, 8 * std::min(wordBytes, 4U));
    for (unsigned plane = (wordBytes - 1) / 4; plane * 4 < store.size; plane += (wordBytes + 3) / 4)
      lanes |= words.lanesNonFinite(store.values[plane]);
    return (lanes & store.lanes) != 0;
  }
  for (const unsigned lane : emulator::LanesOf{store.lanes}) {
    for (uint32_t at = 0; at + wordBytes <= store.size; at += wordBytes) {
      uint64_t word = 0;
      std::memcpy(&word, store.allocation->bytesAt(store.address(lane) + at), wordBytes);
      if (fields.hasNonFinite(word)) return true;
    }
  }
  return false;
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

/// Watches a trial. A value that is not finite was a constant or an input, unless the CPU has raised a flag for making
/// one.
class StoreTester : public emulator::LaunchObserver {
 public:
  explicit StoreTester(std::shared_ptr<const FloatCode> code) : code_(std::move(code)) {}

  std::unique_ptr<emulator::BlockObserver> observeBlocks() override { return std::make_unique<OfBlock>(*code_); }

 private:
  struct OfBlock : emulator::BlockObserver {
    explicit OfBlock(const FloatCode& known) : code(known) {}

    void onStart(const emulator::BlockView& /*block*/) override {
      if (!code.raisesFlags()) return;
      ownerOfFlags = this;
      if (std::fetestexcept(kFlags) != 0) std::feclearexcept(kFlags);
    }

    void onAccesses(const emulator::BlockView& block, std::span<const emulator::Access> log,
                    bool /*closesInterval*/) override {
      if (code.raisesFlags() && ownerOfFlags == this && std::fetestexcept(kFlags) == 0) return;
      for (const emulator::Access& access : log) {
        if (access.place != emulator::Place::Global || access.kind == emulator::AccessKind::Load) continue;
        for (const unsigned format : emulator::LanesOf{code[*access.site].stores}) {
          if (storesNonFinite(access, static_cast<FloatFormat>(format))) block.launch.failTrial();
        }
      }
    }

    static constexpr int kFlags = FE_OVERFLOW | FE_DIVBYZERO | FE_INVALID;
    static inline thread_local const OfBlock* ownerOfFlags = nullptr;  ///< The block that cleared this worker's last.
    const FloatCode& code;
  };

  std::shared_ptr<const FloatCode> code_;
};

}  // namespace

class FloatChecker::LaunchFloats : public emulator::LaunchObserver {
 public:
  LaunchFloats(FloatChecker& checker, std::shared_ptr<const FloatCode> code)
      : checker_(checker), code_(std::move(code)), findings_(checker.collector_, checker.immediate_) {}

  Role roleIn(emulator::Trial& trial) override {
    if (!code_->formatOfRows())
      trial.standIns.push_back({&checker_.storeSubscriber_, std::make_unique<StoreTester>(code_)});
    return Role::SitsOut;
  }
  std::unique_ptr<emulator::BlockObserver> observeBlocks() override {
    return std::make_unique<FloatFollower>(*code_, std::bind_front(&LaunchFloats::report, this));
  }
  void onEnd() override { findings_.flush(); }

 private:
  void report(const FloatOrigin& origin, const emulator::WarpView& warp, const emulator::Access& store, unsigned lane) {
    if (origin.isFromInfinities && checker_.hasFound_) return;
    if (!origin.isFromInfinities) checker_.hasFound_ = true;
    findings_.add(
        {origin.point.site->id, reinterpret_cast<uint64_t>(origin.point.path), origin.isFromInfinities ? 1U : 0U}, 1,
        [&] { return describeFloatException(*code_, origin, warp, store, lane); });
  }

  FloatChecker& checker_;
  std::shared_ptr<const FloatCode> code_;
  LaunchFindings findings_;
};

std::shared_ptr<const FloatCode> FloatChecker::codeOf(const emulator::Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const FloatCode>& code = codes_[&kernel];
  if (!code || code->image.expired()) code = std::make_shared<const FloatCode>(kernel);
  return code;
}

std::unique_ptr<emulator::LaunchObserver> FloatChecker::observe(const emulator::Launch& launch) {
  std::shared_ptr<const FloatCode> code = codeOf(launch.kernel());
  return code->storesFloats() ? std::make_unique<LaunchFloats>(*this, std::move(code)) : nullptr;
}

bool FloatChecker::leavesNonFinite(const emulator::Launch& launch, std::span<const Touched> footprints) {
  const std::optional<FloatFormat> format = codeOf(launch.kernel())->formatOfRows();
  if (!format) return false;
  const FloatFields fields(*format, 64);
  return std::ranges::any_of(footprints, [&](const Touched& touched) {
    return std::ranges::any_of(touched.patches, [&](const Patch& patch) {
      return isWrite(patch.touch) && holdsNonFinite(*touched.allocation, patch, fields);
    });
  });
}

/// To see the branches too keeps the launch in the interpreter, where a result is there to read at the next
/// instruction.
emulator::Subscription FloatChecker::subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) {
  using enum emulator::Place;
  emulator::Subscription wanted{.execution = true};
  const ptx::Space space = site.mnemonic().space();
  if (!site.instruction->hasEffect(ptx::kReads | ptx::kWrites) || space == ptx::Space::Param ||
      space == ptx::Space::Const)
    return wanted;
  wanted[Shared] = wanted[Local] = emulator::Subscription::Delivery::Immediate;
  if (site.instruction->hasEffect(ptx::kWrites)) wanted[Global] = emulator::Subscription::Delivery::Immediate;
  return wanted;
}

emulator::Subscription FloatChecker::StoreSubscriber::subscribe(const emulator::Kernel& kernel,
                                                                const emulator::Site& site) {
  if ((*checker.codeOf(kernel))[site].stores == 0) return {};
  emulator::Subscription wanted{.values = site.instruction->opcode() == ptx::Opcode::St &&
                                          site.mnemonic().space() == ptx::Space::Global};
  wanted[emulator::Place::Global] = emulator::Subscription::Delivery::Logged;
  return wanted;
}

}  // namespace cudaemu::analysis
