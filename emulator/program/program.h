#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "emulator/common/lanes.h"
#include "emulator/memory/buffer.h"
#include "emulator/program/kernel.h"
#include "emulator/program/op.h"

namespace cudaemu::emulator {

/// The spaces that an access can resolve to.
enum class Place : uint8_t { Global, Shared, Local, Param };
inline constexpr unsigned kPlaces = 4;

/// Bit n stands for the nth tool that watches a launch.
using Watchers = uint16_t;
inline constexpr unsigned kMaxWatchers = 16;

/// One instruction of a program, and who watches it.
struct Site {
  const Routine* routine = nullptr;
  const ptx::Instruction* instruction = nullptr;
  uint32_t id = 0;  ///< Its position in `Program::sites`; the same in every program of a kernel.
  uint32_t firstOp = 0;
  uint32_t tally = ptx::kNone;  ///< Its place in `Block::tallies`. If it has one, its first op counts there.
  Watchers execution = 0;
  Watchers synchronisation = 0;
  std::array<Watchers, kPlaces> logged{};
  std::array<Watchers, kPlaces> immediate{};
  std::array<uint8_t, kPlaces> sorts{};  ///< See `Subscription::sorts`.
  bool watchesAccesses = false;          ///< Some tool does, or `tracksDefinedness`.
  bool tracksDefinedness = false;
  bool wantsValues = false;
  bool polls = false;  ///< A thread could repeat it while it waits for another.

  bool isTallied() const { return tally != ptx::kNone; }
  const ptx::Mnemonic& mnemonic() const { return *instruction->mnemonic; }
  const ptx::Semantics& semantics() const { return mnemonic().semantics; }
  ptx::Ordering ordering() const { return semantics().ordering; }
  ptx::Scope scope() const { return semantics().scope; }
  bool readsClock() const {
    return polls && !instruction->hasEffect(ptx::kReads) && instruction->opcode() != ptx::Opcode::Nanosleep;
  }
  bool isStrong() const { return ordering() != ptx::Ordering::Weak; }
};

struct Flow;

struct DecodedRoutine {
  const Routine* routine = nullptr;
  std::vector<Slot> slots{};  ///< By register.
  uint32_t registerBytes = 0;
  uint32_t firstSite = 0;
};

/// A value that is the same for a whole launch, and has a slot in the launch's bank.
struct LaunchConstant {
  uint32_t offset = 0;
  Width width = Width::Word;
  std::optional<ptx::SpecialRegister> special{};
  // Otherwise, part of the kernel's parameters:
  Extent parameter{};
  bool isSigned = false;
};

/// A kernel decoded for the interpreter and for one set of tools.
struct Program : std::enable_shared_from_this<Program> {
  const Kernel* kernel = nullptr;
  std::vector<Op> ops;
  std::vector<Site> sites;
  std::vector<DecodedRoutine> routines;  ///< In the kernel's order.
  Buffer constants;
  std::vector<LaunchConstant> launchConstants;
  uint32_t launchBankBytes = 0;
  uint32_t tallies = 0;
  Watchers loggers = 0;
  Watchers synchronisationWatchers = 0;
  bool isPacked = true;      ///< Only live registers have their values.
  bool isCompilable = true;  ///< No tool needs every register, or to see branches.
  bool polls = false;        ///< It has an instruction with which a thread could wait for another.
  bool tracksDefinedness = false;
  bool followsLoads = false;  ///< Otherwise tracking only marks what is written, and not in shared memory.
  std::vector<std::shared_ptr<const void>> details;
  /// By routine, made when `flowOf` is first asked.
  mutable std::vector<std::shared_ptr<const Flow>> flows;
  mutable std::mutex flowMutex;

  const Op* start(const Site& site) const { return &ops[site.firstOp]; }
  const Op* start(const DecodedRoutine& routine) const { return start(sites[routine.firstSite]); }
};

}  // namespace cudaemu::emulator
