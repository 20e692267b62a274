#pragma once

#include <map>

#include "emulator/execution/warp.h"
#include "emulator/memory/written_bytes.h"

// Definedness. Memory has a bit for each byte, and a register a bit for each bit. A warp none of whose registers is
// undefined runs at full speed: only its loads test and its stores mark. Otherwise it is stepped.

namespace cudaemu::emulator {

struct Flow;

/// The undefined part of one lane's value.
struct Undefined {
  uint64_t bits = 0;
  UndefinedOrigin origin{};
};

/// What the warps of a block keep together.
struct BlockDefinedness {
  int64_t sharedBytes = 0;
  /// By word of shared or local memory: where the undefined bytes that were stored there came from.
  std::map<uint64_t, UndefinedOrigin> origins;
  /// Bytes written that their allocations' counts do not show yet. Workers would fight over the counts.
  std::array<std::pair<const Allocation*, int64_t>, 4> credits{};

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
  /// Follows a call's argument or result from one place in local memory to another.
  void pass(uint32_t to, uint32_t from, uint32_t bytes, Mask lanes);

  /// Reports the uses that the running split's next instruction makes, and passes undefined bits to its results.
  void step(const Site& site);
  void access(const Access& access);
  /// Whether every byte of an access to global or shared memory is written. It may say no wrongly.
  bool isWritten(const Access& access);
  /// `sources` holds four times the lane that each active lane has read.
  void shuffle(const Site& site, const PerLane<uint32_t>& sources);

 private:
  struct Value {
    Mask lanes = 0;
    std::array<Undefined, kWarpSize> byLane;
  };
  /// A frame's register; or, with no frame, a word of parameters in local memory.
  using Key = std::pair<const Frame*, uint32_t>;
  class Memory;

  Key keyOf(ptx::RegisterId id) const { return {&warp_.frame(), id}; }
  Mask lanesOf(Key key) const;
  Undefined get(Key key, unsigned lane) const;
  Undefined get(const ptx::Operand& operand, unsigned lane) const;
  void set(Key key, unsigned lane, const Undefined& value);
  void set(const ptx::Operand& operand, unsigned lane, Undefined value);
  void define(Key key, Mask lanes);
  void use(const ptx::Operand& operand, Mask lanes, UndefinedUse::Kind kind, const Site& site);
  void report(const UndefinedUse& use) const;
  void dropDead(const Site& site);
  void compute(const ptx::Instruction& instruction, Mask lanes);
  void moveParameter(const Site& site, Mask lanes);
  void load(const Access& access, const Memory& memory, unsigned lane);
  void store(const Access& access, Memory& memory, unsigned lane);
  UndefinedOrigin originHere(const Site& site, unsigned lane) const;

  Warp& warp_;
  std::shared_ptr<BlockDefinedness> block_;
  WrittenBytes local_{false};  ///< Interleaved like the memory itself.
  std::map<Key, Value> values_;
  const DecodedRoutine* routine_ = nullptr;
  const Flow* flow_ = nullptr;
  std::vector<ptx::RegisterId> registers_;
};

}  // namespace cudaemu::emulator
