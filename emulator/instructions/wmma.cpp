// `wmma` (PTX ISA 9.7.14.4). PTX does not say which lane holds which element, but programs rely on it, so a fragment
// is what it is on an H100: the registers of one or two `mma`.

#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/tensor_core.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;
using ptx::Type;

/// How a shape is cut into `mma`. The shape m8n32k16 computes the transpose, so its B plays the part of A.
struct Tiling {
  explicit Tiling(MatrixShape shape)
      : swaps(shape.m < shape.n),
        halves(std::max(shape.m, shape.n) >= 16 ? 2 : 1),
        down(std::max(shape.m, shape.n) / (8 * halves)),
        across(std::min(shape.m, shape.n) / 8) {
    if (down * across == 0 || down * across > 2) Decoder::unsupported("its shape is not modelled");
  }

  bool swaps;
  unsigned halves;
  unsigned down;
  unsigned across;
};

/// Elements of a register that are neighbours in memory. Lane 4g + t finds them `g` steps along one axis of the matrix
/// from `row` and `column`, and `t * step` along the other.
struct Piece {
  Slot slot;
  const ptx::Operand* name;
  unsigned shift;  ///< In bytes, within the lane.
  unsigned row;
  unsigned column;
};

struct FragmentMove {
  AddressOperand address;
  Slot stride;
  AccessKind kind;
  unsigned elementBits;
  bool groupsAreLines = false;  ///< Steps of g go from one line in memory to the next. Else those of t do.
  unsigned step = 0;
  uint32_t pieceBytes = 0;
  std::vector<Piece> pieces{};
  std::vector<std::pair<Slot, Slot>> repeats{};  ///< An f16 fragment has eight registers, though fewer would do.

  /// Adds a register whose lanes hold `count` elements along the axis of t.
  void add(Slot slot, const ptx::Operand& name, unsigned row, unsigned column, unsigned count) {
    pieceBytes = (groupsAreLines ? count : 1) * elementBits / 8;
    if (pieceBytes == 0) Decoder::unsupported("its layout does not suit its type");
    for (unsigned n = 0; n < (groupsAreLines ? 1 : count); ++n)
      pieces.push_back({slot, &name, n * pieceBytes, row, column + n});
  }

  /// Passes on the undefined bits of a piece that has just been moved.
  void follow(const Site& site, Warp& warp, const Piece& piece, const PerLane<uint64_t>& addresses) const {
    for (const Gap& gap : takeGaps(warp))
      warp.undefined->spoil(*piece.name, gap.lane, gap.value, gap.value.bits << 8 * (piece.shift + gap.at));
    if (kind == AccessKind::Load || !warp.holdsUndefined) return;
    for (const unsigned lane : LanesOf{warp.active & warp.undefined->lanesOf(*piece.name)}) {
      warp.undefined->deposit(site, lane, addresses[lane],
                              warp.undefined->get(*piece.name, lane).field(8 * piece.shift, 8 * pieceBytes));
    }
  }

  template <size_t PieceBytes, bool Loads>
  bool movePieces(const Op& op, Warp& warp) const {
    const ScatteredAccess access{{op.site, kind, address.space, PieceBytes, PieceBytes}};
    const uint64_t base = addressIn(warp, address, firstLane(warp.active));
    const int64_t lineBits = int64_t{warp.lanes<int32_t>(stride)[firstLane(warp.active)]} * elementBits;
    const int64_t rowBits = groupsAreLines ? lineBits : elementBits;
    const int64_t columnBits = groupsAreLines ? elementBits : lineBits;
    PerLane<int64_t> laneBits;
    for (size_t t = 0; t < 4; ++t) laneBits[t] = static_cast<int64_t>(t * step) * columnBits;
    for (size_t lane = 4; lane < kWarpSize; ++lane) laneBits[lane] = laneBits[lane - 4] + rowBits;
    for (const Piece& piece : pieces) {
      // The bias keeps the sums positive, as AVX2 has no signed shift of 64 bits.
      constexpr uint64_t kBias = uint64_t{1} << 62;
      const uint64_t first = static_cast<uint64_t>(piece.row * rowBits + piece.column * columnBits) + kBias;
      PerLane<uint64_t> addresses;
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        addresses[lane] = base - kBias / 8 + (first + static_cast<uint64_t>(laneBits[lane])) / 8;
      std::byte* const lanes = warp.lanes<std::byte>(piece.slot) + piece.shift;
      const auto move = [lanes](unsigned lane, std::byte* bytes) {
        std::byte* own = lanes + lane * std::max<size_t>(PieceBytes, 4);
        Loads ? std::memcpy(own, bytes, PieceBytes) : std::memcpy(bytes, own, PieceBytes);
      };
      if (!access.make(warp, warp.active, addresses.data(), move)) return false;
      if (warp.undefined) follow(*op.site, warp, piece, addresses);
    }
    return true;
  }

  bool run(const Op& op, Warp& warp) const {
    const auto moveAs = [&]<bool Loads>() {
      return pieceBytes == 4   ? movePieces<4, Loads>(op, warp)
             : pieceBytes == 2 ? movePieces<2, Loads>(op, warp)
             : pieceBytes == 1 ? movePieces<1, Loads>(op, warp)
                               : movePieces<8, Loads>(op, warp);
    };
    if (!(kind == AccessKind::Load ? moveAs.operator()<true>() : moveAs.operator()<false>())) return false;
    for (const auto& [to, from] : repeats) writeRegister(warp, to, *registerIn(warp, from));
    if (warp.holdsUndefined && !repeats.empty()) {
      const std::span<const ptx::Operand> names = op.site->instruction->operands[0].members();
      const size_t used = names.size() - repeats.size();
      for (size_t n = used; n < names.size(); ++n) warp.undefined->set(names[n], warp.undefined->get(names[n % used]));
    }
    return true;
  }
};

void decodeFragmentMove(Decoder& d) {
  enum Part : uint8_t { A, B, Accumulator };
  const bool loads = d.opcode() == Opcode::WmmaLoad;
  const unsigned part = std::min<unsigned>(d.requireOneOf({"a", "b", "c", "d"}), Accumulator);
  const bool isByRow = d.requireOneOf({"row", "col"}) == 0;
  const MatrixShape shape = takeShape(d);
  const Tiling tiling(shape);
  const unsigned bits = ptx::bitsOf(d.type());
  const Type lane = bits == 64 ? Type::F64 : d.type() == Type::F32 ? Type::F32 : Type::B32;
  const std::vector<Slot> slots = loads ? destinationsOf(d, d.operand(0), lane) : sourcesOf(d, d.operand(1), lane);
  const unsigned width = isByRow ? (part == A ? shape.k : shape.n) : (part == B ? shape.k : shape.m);
  FragmentMove move{d.address(d.operand(loads ? 1 : 0), d.takeSpace()),
                    d.operandCount() > 2 ? sourceAs<uint32_t>(d, 2) : d.constant(width, Width::Word),
                    loads ? AccessKind::Load : AccessKind::Store, bits};
  const unsigned perLane = std::max(32 / bits, 1U);
  size_t used = 0;
  const auto add = [&](unsigned row, unsigned column) {
    if (used == slots.size()) Decoder::unsupported("its fragment does not fit its shape");
    move.add(slots[used], d.operand(loads ? 0 : 1).members()[used], row, column, perLane);
    ++used;
  };
  move.groupsAreLines = isByRow != (part == Accumulator ? tiling.swaps : part == B);
  move.step = part == Accumulator ? 2 : perLane;
  const bool isTall = part != Accumulator && (part == A) != tiling.swaps;
  const unsigned halves = part == Accumulator || isTall ? tiling.halves : 1;
  const unsigned tiles = part == Accumulator ? tiling.down * tiling.across : isTall ? tiling.down : tiling.across;
  for (unsigned tile = 0; tile < tiles; ++tile) {
    if (part == Accumulator) {
      for (unsigned n = 0; n < 2 * halves; n += perLane)
        add(tile % tiling.down * 16 + n / 2 * 8, tile / tiling.down * 8 + n % 2);
    } else {
      for (unsigned n = 0; n < halves * shape.k / (4 * perLane); ++n)
        add((tile * halves + n % halves) * 8, n / halves * 4 * perLane);
    }
  }
  for (size_t n = used; loads && bits == 16 && used != 0 && n < slots.size(); ++n)
    move.repeats.emplace_back(slots[n], slots[n % used]);
  emitDetailed(d, std::move(move));
}

/// A fragment's registers, or those that one `mma` takes.
struct Fragment {
  std::vector<Slot> slots;
  std::span<const ptx::Operand> names;

  Fragment slice(size_t tile, size_t count) const {
    if ((tile + 1) * count > slots.size()) Decoder::unsupported("its fragment does not fit its shape");
    const std::span part = std::span(slots).subspan(tile * count, count);
    return {{part.begin(), part.end()}, names.subspan(tile * count, count)};
  }
};

void decodeFragmentProduct(Decoder& d) {
  d.requireOneOf({"row", "col"});
  d.requireOneOf({"row", "col"});
  const MatrixShape shape = takeShape(d);
  const Tiling tiling(shape);
  const bool isF16 = d.site().mnemonic().types.size() == 2;
  Multiplication how = isF16 ? takeMultiplication(d, Type::F16, Type::F16, d.type(1), d.type(0), shape.k)
                             : takeMultiplication(d, d.type(1), d.type(2), d.type(3), d.type(0), shape.k);
  how.halves = tiling.halves;
  if (tiling.swaps) std::swap(how.a, how.b);
  const Type lane = how.d == Type::F64 ? Type::F64 : Type::B32;
  const auto source = [&](size_t n, Type type) {
    return Fragment{sourcesOf(d, d.operand(n), type), d.operand(n).members()};
  };
  const Fragment tall = source(tiling.swaps ? 2 : 1, lane);
  const Fragment wide = source(tiling.swaps ? 1 : 2, lane);
  const Fragment addends = source(3, how.c == Type::F32 ? Type::F32 : lane);
  const Fragment results{destinationsOf(d, d.operand(0), lane), d.operand(0).members()};
  const unsigned steps = how.a == Type::TF32 ? how.blocks : 1;  // An H100 sums tf32 in two steps.
  how.blocks /= steps;
  for (unsigned tile = 0; tile < tiling.down * tiling.across; ++tile) {
    for (unsigned step = 0; step < steps; ++step) {
      const Fragment a = tall.slice(tile % tiling.down * steps + step, size_t{how.halves} * how.blocks);
      const Fragment b = wide.slice(tile / tiling.down * steps + step, how.blocks);
      const Fragment c = (step == 0 ? addends : results).slice(tile, how.accumulators(how.c));
      const Fragment sums = results.slice(tile, how.accumulators(how.d));
      emitProduct(d, {how, a.slots, b.slots, c.slots, sums.slots, {a.names, b.names, c.names, sums.names}});
    }
  }
}

}  // namespace

void decodeWmma(Decoder& d) { d.opcode() == Opcode::WmmaMma ? decodeFragmentProduct(d) : decodeFragmentMove(d); }

}  // namespace cudaemu::emulator
