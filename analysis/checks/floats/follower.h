#pragma once

#include <functional>

#include "analysis/checks/floats/float_finding.h"
#include "analysis/checks/floats/values.h"

namespace cudaemu::analysis {

/// Follows each NaN and infinity that a block makes, through its registers and its shared and local memory, for as long
/// as the value stays one. It needs to see every instruction.
class FloatFollower final : public emulator::BlockObserver {
 public:
  using Report =
      std::function<void(const FloatOrigin&, const emulator::WarpView&, const emulator::Access& store, unsigned lane)>;

  FloatFollower(const FloatCode& code, Report report) : code_(code), report_(std::move(report)) {}

  void onStart(const emulator::BlockView& block) override;
  Verdict onInstruction(emulator::WarpView& warp, const emulator::Site& site) override;
  void beforeAccess(const emulator::WarpView& warp, const emulator::Access& access) override;
  void afterAccess(const emulator::WarpView& warp, const emulator::Access& access) override;

 private:
  using Mask = emulator::Mask;

  /// What is known of a value that the block has made, and that is not finite.
  struct Taint {
    const FloatOrigin* origin = nullptr;
    FloatFormat format{};
  };
  struct Taints {
    void set(unsigned lane, Taint taint);

    Mask lanes = 0;
    std::array<Taint, emulator::kWarpSize> byLane;
  };
  struct Source {
    const ptx::Operand* operand = nullptr;
    size_t position = 0;  ///< Among the instruction's operands.
    OperandValues values;
    Taints taints;
  };
  /// An instruction with its sources, which its results may replace. The results show at its lanes' next instruction.
  struct Pending {
    std::span<const Source> sources() const { return {room.data(), used}; }

    const emulator::Site* site = nullptr;
    Mask lanes = 0;
    std::vector<Source> room;
    size_t used = 0;
    Taints loaded;
    bool hasReadNonFinite = false;  ///< From memory, for a product.
  };
  struct WarpState {
    std::map<std::pair<const emulator::Frame*, ptx::RegisterId>, Taints> registers;
    std::vector<Pending> pending;
    Taints passed;  ///< Among the arguments or results of its latest call.
    bool hasCalled = false;
    Mask zeroDivisors = 0;  ///< At each lane's latest remainder.
  };

  void begin(const emulator::WarpView& warp, const emulator::Site& site, Mask lanes);
  void conclude(const emulator::WarpView& warp, const Pending& pending, Mask lanes);
  void passParameters(const emulator::WarpView& warp, Pending& pending);
  static Taint inherited(const Pending& pending, unsigned lane, uint64_t result);
  const FloatOrigin* made(const emulator::WarpView& warp, const Pending& pending, unsigned lane,
                          const FloatFields& fields, uint64_t result);
  Pending* pendingFor(const emulator::Access& access);
  void load(Pending& pending, const emulator::Access& access, unsigned lane);
  void store(const emulator::WarpView& warp, const emulator::Access& access, unsigned lane, Taint taint);

  const FloatCode& code_;
  Report report_;
  std::vector<WarpState> warps_;
  std::map<uint64_t, Taint> memory_;  ///< By pair of bytes.
  /// The first of each thread at each instruction.
  std::map<std::tuple<const emulator::Site*, const emulator::CallPath*, unsigned>, FloatOrigin> origins_;
  std::array<uint64_t, emulator::kWarpSize> beforeAtomic_{};
};

}  // namespace cudaemu::analysis
