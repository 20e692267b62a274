#pragma once

#include <map>
#include <utility>

#include "emulator/execution/definedness/bit_rules.h"
#include "emulator/execution/warp.h"
#include "emulator/memory/written_bytes.h"

// Definedness. Memory has a bit for each byte, and a register a bit for each bit. A warp none of whose registers is
// undefined runs at full speed: only its loads test and its stores mark. Otherwise it is stepped.

namespace cudaemu::emulator {

struct Flow;

/// The undefined part of one lane's value.
struct Undefined {
  WideBits bits = 0;
  UndefinedOrigin origin{};

  /// Adds `added`, which came from `part`.
  void merge(const Undefined& part, WideBits added);
  /// The `count` bits from `first`.
  Undefined field(unsigned first, unsigned count) const { return {bits >> first & lowBitsOf(count), origin}; }
};

using UndefinedLanes = std::array<Undefined, kWarpSize>;

/// A word with unwritten bytes, which a copy, a matrix instruction or a texture instruction has read. Only the
/// instruction knows where they go.
struct Gap {
  unsigned lane;
  uint32_t at;  ///< From the start of the lane's access; a multiple of 4.
  Undefined value;
};

/// What the warps of a block keep together.
struct BlockDefinedness {
  /// The undefined predicates that threads brought to one `bar.red`.
  struct Doubts {
    Undefined value;
    std::array<uint32_t, 2> counts{};  ///< Of those that happen to be false, and true.
  };

  int64_t sharedBytes = 0;
  /// By word of shared or local memory: where the undefined bytes that were stored there came from.
  std::map<uint64_t, UndefinedOrigin> origins;
  /// Bytes written that their allocations' counts do not show yet. Workers would fight over the counts.
  std::array<std::pair<const Allocation*, int64_t>, 8> credits{};
  std::array<uint32_t, kWarpSize> votesPassed{};  ///< By warp: the `bar.red` of the whole block that it has passed.
  std::map<uint32_t, Doubts> doubts;              ///< By that count.

  ~BlockDefinedness() { settle(); }
  void credit(const Allocation& allocation, int64_t bytes);
  void settle();
};

/// The undefined values of one warp.
class UndefinedValues {
 public:
  UndefinedValues(Warp& warp, std::shared_ptr<BlockDefinedness> block) : warp_(warp), block_(std::move(block)) {}

  /// Makes a block's shared and local memory unwritten.
  static void start(Block& block);
  static void end(Block& block);
  /// The local variables of a new frame are unwritten.
  void enter(const Frame& frame, Mask lanes);
  /// The bits of local memory, which move when a frame is entered.
  uint64_t* writtenLocal() const { return local_.words(); }
  /// Follows a call's argument or result from one place in local memory to another.
  void pass(uint32_t to, uint32_t from, uint32_t bytes, Mask lanes);

  /// Reports the uses that the running split's next instruction makes, and passes undefined bits to its results.
  void step(const Site& site);
  void access(const Access& access);
  /// Whether every byte of an access to global or shared memory is written. It may say no wrongly.
  bool isWritten(const Access& access);
  /// For each element of such a load: the lanes for which some of its bytes are unwritten.
  void findUnwritten(const Access& load, std::span<Mask> byElement);

  // The results of collectives, for the active lanes.

  /// `sources` holds four times the lane that each has read.
  void shuffle(const Site& site, const PerLane<uint32_t>& sources);
  /// A vote, a match or a reduction.
  void combine(const Site& site);
  /// A `bar.red` of the whole block.
  void passBarrierVote(const Site& site);

  // For the instructions that follow values themselves.

  /// Those that the warp has read since the last call.
  std::vector<Gap> takeGaps() { return std::exchange(gaps_, {}); }
  Mask lanesOf(const ptx::Operand& operand) const;
  Undefined get(const ptx::Operand& operand, unsigned lane) const;
  UndefinedLanes get(const ptx::Operand& operand) const;
  /// These two are for the active lanes.
  void set(const ptx::Operand& operand, const UndefinedLanes& values);
  void define(const ptx::Operand& operand);
  /// Adds to what is undefined in a result.
  void spoil(const ptx::Operand& operand, unsigned lane, const Undefined& part, WideBits bits);
  /// The instruction has just stored `value` at a generic address, which counted as writing all of it.
  void deposit(const Site& site, unsigned lane, uint64_t address, const Undefined& value);
  void report(const UndefinedUse& use) const;

 private:
  struct Value {
    Mask lanes = 0;
    UndefinedLanes byLane;
  };
  /// Instructions that only compute, and that an undefined guard has let some lanes run or skip.
  struct Detour {
    const Frame* frame;
    uint32_t begin;
    uint32_t end;
    Mask lanes;
    UndefinedOrigin origin;
  };
  /// A frame's register; or, with no frame, a word of parameters in local memory.
  using Key = std::pair<const Frame*, uint32_t>;
  class Memory;

  /// What each lane brought to its latest collective.
  static constexpr Key kOffered{nullptr, UINT32_MAX};

  Key keyOf(ptx::RegisterId id) const { return {&warp_.frame(), id}; }
  Mask lanesOf(Key key) const;
  Undefined get(Key key, unsigned lane) const;
  void set(Key key, unsigned lane, const Undefined& value);
  void set(const ptx::Operand& operand, unsigned lane, Undefined value);
  void define(Key key, Mask lanes);
  void use(const ptx::Operand& operand, Mask lanes, UndefinedUse::Kind kind, const Site& site);
  void useOperands(const Site& site, Mask lanes);
  void dropDead(const Site& site);
  Mask beginDetour(const Site& site);
  void endDetours(const Site& site);
  bool offer(const Site& site, Mask lanes);
  void withdrawOffers();
  void compute(const ptx::Instruction& instruction, Mask lanes);
  void moveParameter(const Site& site, Mask lanes);
  void load(const Access& access, const Memory& memory, unsigned lane);
  void findGaps(const Access& access, const Memory& memory, unsigned lane);
  void store(const Access& access, Memory& memory, unsigned lane);
  uint64_t storePart(const Access& access, Memory& memory, unsigned lane, uint32_t at, const Undefined& value);
  UndefinedOrigin originOf(const Access& access, const Memory& memory, unsigned lane, uint32_t at) const;
  UndefinedOrigin originHere(const Site& site, unsigned lane) const;

  Warp& warp_;
  std::shared_ptr<BlockDefinedness> block_;
  WrittenBytes local_{false};  ///< Interleaved like the memory itself.
  std::map<Key, Value> values_;
  std::vector<Detour> detours_;
  std::vector<Gap> gaps_;
  const DecodedRoutine* routine_ = nullptr;
  const Flow* flow_ = nullptr;
  std::vector<ptx::RegisterId> registers_;
};

inline std::vector<Gap> takeGaps(Warp& warp) {
  return warp.undefined ? warp.undefined->takeGaps() : std::vector<Gap>{};
}

}  // namespace cudaemu::emulator
