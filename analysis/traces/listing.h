#pragma once

#include <functional>

#include "analysis/traces/opcodes.h"
#include "emulator/tool/code.h"

// All that a trace says about a kernel's instructions and that is known before it runs.

namespace cudaemu::analysis::traces {

inline constexpr uint32_t kFirstPc = 0x1000;
inline constexpr uint32_t kInstructionBytes = 16;

/// Numbered as in MacSim.
enum class Flow : uint8_t { None = 0, Jump = 1, Branch = 2, Call = 3, IndirectJump = 4, IndirectCall = 5, Return = 7 };

/// One way in which an instruction appears in a trace.
struct Form {
  Opcodes opcodes{};
  uint32_t pc = 0;
  uint8_t variant = 0;  ///< Tells the forms of one instruction apart; below `kInstructionBytes`.
  uint32_t line = 0;
  uint16_t destination = 0;         ///< 0 for none.
  std::vector<uint16_t> sources{};  ///< At most four.
  bool isBarrier = false;           ///< For a whole block.
  Flow flow = Flow::None;
  uint32_t target = 0;
  uint32_t reconvergence = 0;
  uint32_t immediate = 0;
  std::optional<Transfer> transfer{};
  Space space = Space::Global;
  /// What the format makes of the above, once.
  std::string head{};
  std::string tail{};
};

struct Step {
  enum class Role : uint8_t { Plain, Branch, Access, Barrier, Exit };

  Role role = Role::Plain;
  /// For an access that no lane makes, or a barrier for part of a block, it is a no-op.
  Form plain{};
  /// For an access, by Space. For a barrier, the one for a whole block.
  std::vector<Form> others{};
};

struct Listing {
  Listing(const emulator::Program& program, const std::function<void(Form&)>& prepare);

  std::vector<Step> steps;  ///< By site.
  // What the program did not execute, but a simulator needs:
  Form exit;
  Form barrier;
  Form nothing;
};

}  // namespace cudaemu::analysis::traces
