#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "emulator/tool/views.h"

namespace cudaemu::emulator {

struct Flow;

/// The generic address that a lane gives an instruction.
uint64_t addressGiven(const WarpView& warp, const Site& site, const ptx::Operand& address, unsigned lane);

/// Which of the instructions that a waiting cluster executes have a say in what it does next. Unlike `Flow::matters`,
/// it leaves out the code that does not run, and follows values through local memory and calls, as a `-G` build needs.
class SpinSlice {
 public:
  /// Before the warp executes the instruction. Gives whether new operands there would mean that the cluster is getting
  /// somewhere. Those that come from a clock are always new, so they do not count.
  bool follow(const WarpView& warp, const Site& site, const Flow& flow);
  /// Whether a clock has a say.
  bool dependsOnTime() const { return dependsOnTime_; }

 private:
  /// An instruction, or the values that a call or a return hands over.
  struct Node {
    bool isKnown = false;
    bool isOutward = false;  ///< Other threads could see what it does.
    bool matters = false;
    bool isTimed = false;
    std::set<Node*> sources;
    std::vector<Node*> users;
  };
  struct Register {
    std::vector<Node*> writers;
    std::vector<Node*> readers;
  };
  struct WarpNotes {
    std::unordered_map<uint64_t, PerLane<Node*>> writers;  ///< By word of local memory.
    std::vector<Node*> arguments;                          ///< Stored since the last call or return.
    Node* handover = nullptr;                              ///< That one.
  };

  void linkRegisters(const WarpView& warp, const Site& site, Node& node);
  void linkParameter(const WarpView& warp, const Site& site, Node& node);
  bool linkLocalMemory(const WarpView& warp, const Site& site, Node& node);
  void link(Node& source, Node& user);
  void spreadBack(Node& from);
  void spreadTime(Node& from);

  std::unordered_map<const Site*, Node> nodes_;
  std::unordered_map<const Site*, Node> handovers_;
  std::map<std::pair<const Routine*, ptx::RegisterId>, Register> registers_;
  std::unordered_map<const WarpView*, WarpNotes> warps_;
  bool dependsOnTime_ = false;
};

}  // namespace cudaemu::emulator
