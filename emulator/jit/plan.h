#pragma once

#include <map>
#include <mutex>

#include "emulator/jit/flat_code.h"
#include "emulator/jit/shape.h"
#include "ptx/passes/liveness.h"

namespace cudaemu::emulator::jit {

/// How compiled code deals with an instruction.
enum class Treatment : uint8_t {
  Ordinary,   ///< Inline, or through the interpreter's ops.
  Converged,  ///< Likewise if all live lanes are at it, as it then cannot wait. Otherwise as `Leave`.
  Jump,
  Exit,     ///< The lanes end, or return from the plan's root.
  Call,     ///< The driver makes the callee's frame, and runs its plan.
  Barrier,  ///< A plain `__syncthreads`. It ends a region.
  Leave,    ///< The warp goes back to the interpreter.
};

/// An address that a launch fixes, from which pointers are probably derived. It is only a guess at their allocation.
struct Anchor {
  enum class Kind : uint8_t { Number, Parameter, Variable, Shared, Local };  // From the least likely to the most.

  Kind kind;
  uint64_t value;  ///< A parameter's offset, an address, or the instance whose frame it is.

  auto operator<=>(const Anchor&) const = default;
};

/// A place at which a warp changes engines.
struct Handover {
  uint32_t position;                  ///< Where the active lanes go on.
  std::vector<ptx::BlockId> waiting;  ///< Where the others may be.
  std::vector<ptx::RegisterId> live;  ///< Those that compiled code holds, and the frame has a slot for.
  bool hasBegun = true;               ///< Compiled code reached `position`, and so has tallied it.
};

/// All that is decided about a kernel or a called function before code is generated for it, for one shape of block and
/// one set of tools. Positions and registers are those of its FlatCode.
///
/// Compiled code runs a warp's blocks in layout order under masks, as the interpreter does. It is cut into regions.
/// Each begins at an entry (the start, just after a barrier, or a loop's head) and covers what that reaches before a
/// barrier.
///
/// A *unit* is what becomes one function of machine code. As a rule each entry's region is one. LLVM's time grows
/// faster than a function's length, so a long plan is instead *cut* into sections of neighbouring blocks, and those are
/// its units. Lanes come into a section at an entry, or at a *door*: a block to which another section sends them.
///
/// A plan *by thread* runs one lane at a time from an entry to its exit. Every value is then uniform, so all its code
/// is scalar, and registers pass through the interpreter's frame.
class Plan {
 public:
  Plan(const Program& decoded, const DecodedRoutine& root, Dim3 blockShape, bool byThread);
  /// By warp, unless the threads are independent and vectors would cost more than they save.
  static std::unique_ptr<Plan> choose(const Program& decoded, const DecodedRoutine& root, Dim3 blockShape);

  const Site& site(uint32_t position) const { return *flat.sources[position].site; }
  uint32_t instanceAt(uint32_t position) const { return flat.sources[position].instance; }
  bool isTallied(uint32_t position) const { return flat.sources[position].isFirst && site(position).isTallied(); }
  Treatment treatment(uint32_t position) const { return treatments_[position]; }
  Slot slot(ptx::RegisterId id) const { return flat.slots[id]; }
  /// From one warp's state to the next. A called function runs for one warp at a time.
  size_t stateStride() const { return isKernel ? stateBytes() : 0; }
  size_t stateBytes() const { return taintOffset() + roundUp(taintCount() * sizeof(Mask), 64); }
  /// Of the masks of taint in a state, which come last.
  size_t taintOffset() const;
  size_t taintCount() const { return followsTaint ? code.registerTypes.size() : 0; }

  const Shape& shapeOf(ptx::RegisterId id) const { return shapes_[id]; }
  Shape shapeOf(const ptx::Operand& operand, ptx::Type type) const;
  /// Of `%laneid`.
  Shape laneShape() const;
  /// Whether the register stays in the interpreter's frame, since instructions that are never inline use it there.
  bool livesInFrame(ptx::RegisterId id) const { return livesInFrame_[id]; }
  bool crossesBlocks(ptx::RegisterId id) const { return crossesBlocks_[id]; }
  /// Whether every NaN in the register must be the canonical one, so that making it so can wait until its bits matter.
  bool holdsOnlyCanonicalNans(ptx::RegisterId id) const { return canonical_[id]; }
  /// The address of a variable, in its own space or else from the base of the root's frame.
  uint64_t addressOf(const ptx::Operand& variable) const;
  std::optional<Anchor> anchorOf(const ptx::Operand& operand) const;
  /// Whether an anchor is of use to an access at `position`.
  bool mayLeadTo(const Anchor& anchor, Place place, uint32_t position) const;
  /// Whether a write must spare the lanes that are not active.
  bool mustBlend(uint32_t position, ptx::RegisterId id) const;
  bool isUniformBranch(const ptx::Instruction& instruction) const {
    return !instruction.isGuarded() || shapes_[instruction.guard].isUniform();
  }

  /// The later blocks at which other lanes may be waiting while `position` runs, in order.
  const std::vector<ptx::BlockId>& waitingAt(uint32_t position) const;
  /// Whether a block always runs with all the lanes that its region began with.
  bool runsWithAll(ptx::BlockId id) const { return waiting_[id].empty() && id < firstAfterLoss_; }
  /// Lanes that jump to such a block exit at once.
  bool onlyExits(ptx::BlockId id) const;
  ptx::BlockId targetOf(const ptx::Instruction& branch) const;
  /// Handovers are numbered: twice a position for just before it, and one more for just after.
  const Handover& handover(uint32_t number) const;

  /// The entry at a site of an instance, or `ptx::kNone`.
  uint32_t entryAt(uint32_t instance, uint32_t site) const;
  uint32_t entryAfter(uint32_t barrier) const { return entryAfter_.at(barrier); }
  bool isLoopEntry(uint32_t entry) const { return entry >= firstLoopEntry_; }
  /// As `Handover::live`, at an entry.
  const std::vector<ptx::RegisterId>& liveAt(uint32_t entry) const { return arrivals_[entry].live; }
  /// The handover of a whole warp at the barrier before an entry.
  const Handover& barrierBefore(uint32_t entry) const { return arrivals_[entry]; }
  /// The lanes that a warp has at an entry, if they are always the same.
  std::optional<Mask> lanesAt(uint32_t entry) const;

  bool isCut() const { return !sections_.empty(); }
  uint32_t unitCount() const { return isCut() ? sections_.back() + 1 : static_cast<uint32_t>(entries.size()); }
  uint32_t sectionOf(ptx::BlockId id) const { return sections_[id]; }
  uint32_t unitOf(uint32_t entry) const { return isCut() ? sectionOf(cfg.blockAt[entries[entry]]) : entry; }
  /// Whether an entry leads into its section's own copy of a block.
  bool isDoor(uint32_t entry) const { return isCut() && isLoopEntry(entry); }

  const Program& program;
  const FlatCode flat;
  const ptx::Function& code = flat.code;
  const Dim3 block;
  const ptx::ControlFlowGraph cfg;
  const ptx::Liveness liveness;
  const bool isByThread;
  const bool isKernel;
  bool followsTaint = false;      ///< It goes on after a load of unwritten bytes. See `llvm/taint.h`.
  bool movesLocalMemory = false;  ///< It makes calls, or lengthens its frame.
  bool flushesDenormals = false;  ///< The CPU's mode while regions run. Floats of the other mode are interpreted.
  std::vector<uint32_t> entries;  ///< Positions: the start, then those after barriers, then loop heads.
  std::vector<ptx::BlockId> doors;
  std::vector<Anchor> anchors;  ///< Those in global memory, in order.

 private:
  Treatment treatmentAt(uint32_t position) const;
  void findTreatments();
  void findEntries();
  void findThreadShapes();
  bool spreadWaiting();
  bool spreadShapes();
  Shape resultShape(uint32_t position) const;
  Shape addressShape(const ptx::Operand& variable, unsigned bits) const;
  Shape integerShape(const ptx::Instruction& instruction) const;
  Shape specialShape(ptx::SpecialRegister special) const;
  void findCanonical();
  void findAnchors();
  void findFrameRegisters();
  void keepHeld(std::vector<ptx::RegisterId>& registers, uint32_t position) const;
  std::vector<double> frequencies() const;
  void chooseFloatMode();
  bool suitsThreads() const;
  bool isLongerThan(size_t most) const;
  void cutIntoSections();

  std::vector<Treatment> treatments_;
  std::vector<bool> followsBarrier_;  ///< By position, within its block.
  std::vector<std::vector<ptx::BlockId>> waiting_;
  std::vector<Shape> shapes_;
  std::array<Shape, 3> threadShapes_;
  std::vector<bool> canonical_;
  std::vector<bool> livesInFrame_;
  std::vector<std::optional<Anchor>> anchorOf_;
  std::vector<bool> crossesBlocks_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> entryAt_;
  std::map<uint32_t, uint32_t> entryAfter_;
  std::vector<uint32_t> sections_;  ///< By block, if it is cut.
  std::vector<Handover> arrivals_;  ///< By entry.
  uint32_t firstLoopEntry_ = 0;
  ptx::BlockId firstAfterLoss_ = ptx::kNone;  ///< From here on, some lanes of a warp may have exited.
  mutable std::mutex mutex_;
  mutable std::map<uint32_t, Handover> handovers_;
};

}  // namespace cudaemu::emulator::jit
