#pragma once

#include "emulator/jit/access_form.h"
#include "emulator/jit/llvm/emitter.h"

// The two halves of an inline access.

namespace cudaemu::emulator::jit {

/// 64-bit addresses that were made as `base + scale * index`, from 32-bit indices. Vectors of those are half as many.
struct Indexed {
  /// Looks through `depth` operations.
  static std::optional<Indexed> of(Builder& b, const Parts& addresses, unsigned depth);
  static constexpr unsigned kDepth = 6;

  /// The CPU's gathers multiply an index by this, so it is first multiplied by the rest of the scale.
  uint64_t unit() const { return std::min<uint64_t>(scale & (0 - scale), 8); }

  llvm::Value* base;
  Parts indices;
  bool isSigned;
  uint64_t scale;
};

/// Of some accesses that one test covers.
struct Ways {
  bool loads = false;
  bool writes = false;
};

/// Shows that an access lies within one allocation, shared variable or frame. If it does not, the warp leaves for the
/// interpreter, which makes the access or reports it.
class Locator {
 public:
  Locator(Emitter& emitter, const AccessForm& form, const Value& address)
      : e_(emitter), b_(emitter.b), form_(form), address_(address), addressType_(emitter.typeOf(form.addressType)) {}

  /// Valid bytes, in the address type of the access.
  struct Bounds {
    llvm::Value* base;
    llvm::Value* size;
    llvm::Value* bytes;
    llvm::Value* allocation;
    bool isHoisted = false;
  };

  /// For a regular address: the bytes from `first` to `end` past each active lane's base.
  Located locateRows(int64_t first, int64_t end, Ways ways);
  /// As `locateRows`, for a thread whose anchor is in global memory. The one test also shows that all of the allocation
  /// was written when the region began. If it was not, `lookCloser` emits the code for that.
  Located locateWritten(int64_t first, int64_t end, Ways ways, llvm::function_ref<void(const Located&)> lookCloser);
  /// As `locateRows`, for any address in global or shared memory.
  Located locateLanes(int64_t first, int64_t end, Ways ways);

  llvm::Value* offset(int64_t value);
  Parts addressVectors(int64_t displacement);
  /// How far those lie from `base`, in 32 bits.
  Parts offsetsFrom(llvm::Value* base, int64_t displacement);

 private:
  std::pair<Located, llvm::Value*> locateActiveLanes(int64_t first, int64_t end, Ways ways);
  llvm::Value* limitFor(const Bounds& bounds, int64_t length);
  llvm::Value* firstActive(const Parts& addresses);
  llvm::Value* isInside(llvm::Value* address, const Bounds& bounds, int64_t length);
  llvm::Value* allInside(const Parts& addresses, const Bounds& bounds, int64_t length);
  void requireInside(const Indexed& addresses, const Bounds& bounds, int64_t length);
  llvm::Value* everyLaneInside(const Parts& addresses, const Bounds& bounds, int64_t length);
  Bounds sharedBounds(llvm::Value* granule);
  Bounds sharedBounds(llvm::Value* begin, llvm::Value* size);
  llvm::Value* usable(llvm::Value* size);
  llvm::Value* admitted(llvm::Value* allocation, llvm::Value* size, Ways ways);
  Bounds anchored(Ways ways);
  Bounds lookUp(llvm::Value* address, Ways ways);

  Emitter& e_;
  Builder& b_;
  const AccessForm& form_;
  const Value& address_;
  llvm::Type* addressType_;
};

/// Moves the data of a valid access between host addresses and registers. `sources` are what it writes.
class Mover {
 public:
  Mover(Emitter& emitter, const AccessForm& form, const Shape& shape)
      : e_(emitter), b_(emitter.b), form_(form), shape_(shape), isStrong_(emitter.site().isStrong()) {}

  /// `rows` hold the address of each row's first lane.
  void moveRows(const Parts& rows, const std::vector<Value>& sources);
  /// `offsets` are as `locateLanes` gave them.
  void moveLanes(llvm::Value* origin, const Parts& offsets, const std::vector<Value>& sources);
  void prefetch(const Parts& rows);

 private:
  /// Each lane's place is a signed number of units from the origin.
  struct Cells {
    llvm::Value* origin;
    Parts indices;
    llvm::Type* unit;
    uint64_t scale = 0;  ///< In bytes, if the indices are the program's own.
  };

  Cells cellsOf(const Parts& rows);
  Cells cellsOf(llvm::Value* origin, const Parts& offsets);
  /// The indices must be in the first scratch room.
  llvm::Value* cellAt(const Cells& cells, llvm::Value* lane);
  void spreadSafely(const Cells& cells);
  llvm::Type* elementType() { return b_.getIntNTy(8 * form_.elementBytes()); }
  llvm::Value* isFull() { return b_.CreateICmpEQ(e_.guarded, b_.getInt32(kAllLanes)); }
  llvm::Value* loadData(llvm::Type* type, llvm::Value* pointer);
  void storeData(llvm::Value* value, llvm::Value* pointer);
  llvm::Value* laneAddress(const Parts& rows, unsigned lane);
  llvm::Value* loadLanes(const Parts& rows, unsigned first, unsigned count, unsigned n);
  void loadRegular(const Parts& rows);
  void storeEach(const Parts& rows, const std::vector<Value>& sources);
  void storeRegular(const Parts& rows, const std::vector<Value>& sources);
  bool movesQuads() const {
    return form_.size() == 16 && form_.data.size() == 4 && !isStrong_ && !e_.instruction().isGuarded();
  }
  void transposeQuads(Parts& four);
  void loadQuads(llvm::function_ref<llvm::Value*(unsigned lane)> addressOf);
  void storeQuads(llvm::function_ref<llvm::Value*(unsigned lane)> addressOf, const std::vector<Value>& sources);
  void moveCells(const Cells& cells, const std::vector<Value>& sources);
  void gather(const Cells& cells);
  void loadEach(const Cells& cells);
  void byLane(const Cells& cells, const std::vector<Value>& sources);

  // In atomics.cpp.
  using Operands = std::array<llvm::Value*, 2>;
  /// With no indices, all lanes are at the origin.
  void update(const Cells& cells, const std::vector<Value>& sources);
  /// These two give the cell's old value.
  llvm::Value* updateOne(llvm::Value* cell, Operands given);
  llvm::Value* exchange(llvm::Value* cell, llvm::function_ref<llvm::Value*(llvm::Value*)> change);
  llvm::Value* combined(llvm::Value* a, Operands given);
  llvm::Value* addReals(llvm::Value* a, llvm::Value* b);

  Emitter& e_;
  Builder& b_;
  const AccessForm& form_;
  const Shape& shape_;
  bool isStrong_;
};

/// Local memory needs neither.
void emitLocalAccess(Emitter& e, const AccessForm& form, const Value& address);

}  // namespace cudaemu::emulator::jit
