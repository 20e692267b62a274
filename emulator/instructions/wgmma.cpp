// `wgmma` (PTX ISA 9.7.15). Each warp of the group computes its own 16 rows, at once. Only a wait involves the others.

#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/async/async.h"
#include "emulator/instructions/async/matrix_layout.h"
#include "emulator/instructions/matrix_definedness.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;
using ptx::Type;

/// A matrix descriptor. The matrix is made of core matrices: 8 rows of A or columns of B, by one block of K.
class SharedMatrix {
 public:
  SharedMatrix(uint64_t descriptor, bool isTransposed) : layout_(MatrixLayout::ofWgmma(descriptor, isTransposed)) {}

  /// Reads up to four core matrices into registers. `placeOf(n)` gives the nth one's position in M or N, and in K.
  template <class PlaceOf>
  bool read(const Op& op, Warp& warp, unsigned count, PlaceOf placeOf, std::array<Register, 4>& matrices) const {
    PerLane<uint64_t> addresses;
    for (unsigned n = 0; n < 4; ++n) {
      const auto [eighth, block] = placeOf(n % count);
      const auto [group, unit] = layout_.isTransposed() ? std::pair(block, eighth) : std::pair(eighth, block);
      for (unsigned row = 0; row < 8; ++row)
        addresses[8 * n + row] = kSharedWindow + layout_.addressOf(8 * group + row, unit);
    }
    auto* rows = reinterpret_cast<std::array<std::byte, 16>*>(matrices.data());
    const ScatteredAccess access{{op.site, AccessKind::Load, ptx::Space::Shared, 16, 16}, Completion::Group};
    const bool goesOn =
        access.make(warp, kAllLanes >> (kWarpSize - 8 * count), addresses.data(),
                    [&](unsigned lane, const std::byte* bytes) { std::memcpy(&rows[lane], bytes, 16); });
    for (unsigned n = 0; layout_.isTransposed() && n < count; ++n) matrices[n] = transposed(matrices[n]);
    return goesOn;
  }

 private:
  MatrixLayout layout_;
};

struct GroupProduct {
  Multiplication how;
  std::vector<Slot> accumulators{};
  std::vector<Slot> a{};  ///< Four registers, or a descriptor.
  Slot b{};
  Slot keepsAccumulators{};
  bool transposesA = false;
  bool transposesB = false;
  std::optional<Slot> metadata{};
  unsigned selector = 0;

  bool run(const Op& op, Warp& warp) const {
    const unsigned leader = firstLane(warp.active);
    std::array<Register, 4> words{};
    std::array<const Register*, 4> inputs{};
    for (size_t n = 0; n < 4; ++n) inputs[n] = a.size() == 4 ? registerIn(warp, a[n]) : &words[n];
    const auto placeOfA = [&](unsigned n) { return std::pair(warp.index % 4 * 2 + n % 2, n / 2); };
    if (a.size() == 1 &&
        !SharedMatrix(warp.lanes<uint64_t>(a[0])[leader], transposesA).read(op, warp, 4, placeOfA, words))
      return false;
    const Register* sparsity = metadata ? registerIn(warp, *metadata) : nullptr;
    const TensorCore core(how, inputs.data(), sparsity, selector);
    const std::vector<ptx::Operand>& operands = op.site->instruction->operands;
    const std::array<const Register*, 4> rows = inputs;
    const UndefinedFragment undefinedRows =
        a.size() == 4 ? undefinedIn(warp, operands[1].members()) : undefinedInRows(takeGaps(warp), transposesA);
    UndefinedFragment undefinedColumns;
    const bool adds = hasLane(warp.predicate(keepsAccumulators), leader);

    const SharedMatrix matrix(warp.lanes<uint64_t>(b)[leader], transposesB);
    const size_t perTile = how.accumulators(how.d);
    const auto tiles = static_cast<unsigned>(accumulators.size() / perTile);
    const unsigned perRead = 4 / how.blocks;
    std::array<Register, 4> columns{};
    for (unsigned tile = 0; tile < tiles; ++tile) {
      const auto placeOfB = [&](unsigned n) { return std::pair(tile + n / how.blocks, n % how.blocks); };
      if (tile % perRead == 0) {
        if (!matrix.read(op, warp, std::min(4U, (tiles - tile) * how.blocks), placeOfB, columns)) return false;
        undefinedColumns = undefinedInRows(takeGaps(warp), transposesB);
      }
      const unsigned first = tile % perRead * how.blocks;
      for (unsigned j = 0; j < how.blocks; ++j) inputs[j] = &columns[first + j];
      if (warp.holdsUndefined || !undefinedRows.empty() || !undefinedColumns.empty()) {
        const std::span<const ptx::Operand> sums = operands[0].members().subspan(tile * perTile, perTile);
        const FollowedFactor ofB{inputs.data(),
                                 undefinedColumns.empty()
                                     ? std::span<const UndefinedLanes>{}
                                     : std::span<const UndefinedLanes>(undefinedColumns).subspan(first, how.blocks)};
        FollowedProduct{how,      {rows.data(), undefinedRows},      ofB,     sums.first(adds ? perTile : 0), sums,
                        sparsity, metadata ? &operands[3] : nullptr, selector}
            .follow(warp);
      }
      const Slot* own = &accumulators[tile * perTile];
      std::array<const Register*, 4> addends{};
      for (size_t n = 0; n < perTile; ++n) addends[n] = adds ? registerIn(warp, own[n]) : &kZeros;
      TensorCore::Accumulators results;
      core.multiply({how, inputs.data()}, addends.data(), results);
      for (size_t n = 0; n < perTile; ++n) writeRegister(warp, own[n], results[n]);
    }
    return true;
  }
};

void decodeGroupProduct(Decoder& d) {
  const bool isSparse = d.take("sp");
  const MatrixShape shape = takeShape(d);
  GroupProduct product{takeMultiplication(d, d.type(1), d.type(2), d.type(0), d.type(0), shape.k)};
  Multiplication& how = product.how;
  how.isWarpgroup = true;
  const bool isAInRegisters = d.operand(1).is(ptx::Operand::Kind::Vector);
  product.accumulators = destinationsOf(d, d.operand(0), Type::B32);
  product.a = sourcesOf(d, d.operand(1), isAInRegisters ? Type::B32 : Type::B64);
  product.b = sourceAs<uint64_t>(d, 2);
  if (shape.m != 64 || how.blocks != (isSparse ? 4 : 2) || how.d == Type::F64 ||
      product.a.size() != (isAInRegisters ? 4 : 1) ||
      product.accumulators.size() != size_t{shape.n} / 8 * how.accumulators(how.d))
    Decoder::unsupported("its operands do not fit its shape");
  size_t next = 3;
  if (isSparse) {
    product.metadata = sourceAs<uint32_t>(d, next++);
    product.selector = selectorOf(d, next++, how);
  }
  product.keepsAccumulators = sourceAs<bool>(d, next++);
  for (unsigned n = 0; n < 2 && how.d != Type::S32; ++n) how.negates ^= d.integer(next++) != 1;
  if (ptx::bitsOf(how.a) == 16) {
    product.transposesA = !isAInRegisters && d.integer(next++) != 0;
    product.transposesB = d.integer(next) != 0;
  }
  emitDetailed(d, std::move(product));
}

void decodeGroupCommit(Decoder& d) {
  emitGroupEvent(d, Synchronisation::Kind::AsyncCommit);
  d.emit([](const Op& op, Warp& warp) {
    warp.block.warpgroups.commit(warp);
    return op.next();
  });
}

void decodeGroupWait(Decoder& d) {
  const uint64_t pending = d.integer(0);
  Op& wait = d.emit([](const Op& op, Warp& warp) {
    return warp.block.warpgroups.await(warp, op.flags) ? op.next() : warp.park(op, Block::kWarpgroupBarrier);
  });
  wait.flags = pending;
  emitGroupEvent(d, Synchronisation::Kind::AsyncWait, pending);
}

}  // namespace

void decodeWgmma(Decoder& d) {
  if (d.opcode() == Opcode::WgmmaMmaAsync) decodeGroupProduct(d);
  if (d.opcode() == Opcode::WgmmaCommitGroup) decodeGroupCommit(d);
  if (d.opcode() == Opcode::WgmmaWaitGroup) decodeGroupWait(d);
}

}  // namespace cudaemu::emulator
