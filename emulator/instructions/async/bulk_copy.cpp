// `cp.async.bulk` and `cp.reduce.async.bulk`, of a plain range or of a box of a tensor (PTX ISA 9.7.9.25), and
// `st.bulk`.

#include <fmt/core.h>

#include <atomic>
#include <cstring>

#include "emulator/common/narrow_floats.h"
#include "emulator/execution/cluster.h"
#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/async/async.h"
#include "emulator/instructions/async/tensor_map.h"
#include "emulator/memory/combine.h"

namespace cudaemu::emulator {
namespace {

using Operator = Combination::Operator;
using ptx::Opcode;
using ptx::Space;
using ptx::Type;
using Bytes = std::vector<std::byte>;

/// What all forms have: where the data goes, and how its arrival is told.
struct Delivery {
  AddressOperand to{};
  std::optional<AddressOperand> mbarrier{};
  std::optional<Slot> multicast{};
  std::optional<Combination> combination{};
  bool isForPairs = false;  ///< A multicast signals the block of each pair that is as odd or even as the mbarrier's.
};

/// Unlike `red`, an H100's bulk reduction does not flush.
void addKeepingDenormals(std::byte* bytes, float value) {
  const std::atomic_ref cell(*reinterpret_cast<float*>(bytes));
  float seen = cell.load(std::memory_order_relaxed);
  while (!cell.compare_exchange_weak(seen, addAtomically(seen, value, false))) {
  }
}

/// One lane's copy. Each method returns whether the launch goes on.
class Transfer {
 public:
  Transfer(const Op& op, Warp& warp, unsigned lane, const Delivery& delivery)
      : site_(*op.site),
        warp_(warp),
        lane_(lane),
        delivery_(delivery),
        signal_(delivery.mbarrier ? addressIn(warp, *delivery.mbarrier, lane) : 0),
        ranks_(delivery.multicast ? wordIn(warp, *delivery.multicast, lane) & 0xffff : 0),
        parity_(rankIn(static_cast<uint32_t>(signal_), warp.block.rank) % 2) {}

  bool fail(FaultKind kind, std::string why) const {
    return warp_.report({kind, &site_, laneBit(lane_), std::move(why)});
  }

  template <class Move>
  bool access(AccessKind kind, Space space, uint64_t address, uint32_t size, uint32_t alignment, Move move) const {
    const ScatteredAccess access{{&site_, kind, space, size, alignment},
                                 delivery_.mbarrier ? Completion::Mbarrier : Completion::BulkGroup,
                                 static_cast<uint32_t>(space == Space::Global ? signalOfSource() : signal_)};
    return size == 0 || access.make(warp_, lane_, address, move);
  }

  void announceMap(uint64_t address) const {
    announce(warp_, site_, Synchronisation::Kind::TensorMapRead, laneBit(lane_),
             static_cast<uint32_t>(signalOfSource()), address);
  }

  bool read(Space space, uint64_t address, std::span<std::byte> data, uint32_t alignment) const {
    return access(AccessKind::Load, space, address, static_cast<uint32_t>(data.size()), alignment,
                  [&](const std::byte* bytes) { std::memcpy(data.data(), bytes, data.size()); });
  }

  bool write(Space space, uint64_t address, std::span<const std::byte> data, uint32_t alignment,
             const std::optional<Combination>& combination) const {
    const auto move = [&](std::byte* bytes) {
      if (!combination) std::memcpy(bytes, data.data(), data.size());
      for (size_t at = 0; combination && at < data.size(); at += combination->size) {
        uint64_t value = 0;
        std::memcpy(&value, &data[at], combination->size);
        if (combination->type == Type::F32) {
          addKeepingDenormals(bytes + at, std::bit_cast<float>(static_cast<uint32_t>(value)));
        } else {
          combination->apply(bytes + at, value, 0, space == Space::Global);
        }
      }
    };
    return access(combination ? AccessKind::Reduction : AccessKind::Store, space, address,
                  static_cast<uint32_t>(data.size()), alignment, move);
  }

  /// The gaps in what it has read since the last call, as if that began at `at`.
  void addGaps(std::vector<Gap>& gaps, size_t at = 0) const {
    for (const Gap& gap : takeGaps(warp_)) gaps.push_back({lane_, gap.at + static_cast<uint32_t>(at), gap.value});
  }

  /// Passes a gap on to the word at `address`, which it has just written or else combined with.
  void follow(const Gap& gap, uint64_t address, bool combines) const {
    combines ? warp_.undefined->report({UndefinedUse::Kind::Atomic, &site_, lane_, gap.value.origin})
             : warp_.undefined->deposit(site_, lane_, address, gap.value);
  }

  /// After a `write` to `address`, of data that has `gaps`. Only the first `size` bytes were asked for.
  void followWrite(std::span<const Gap> gaps, uint64_t address, uint32_t size, bool combines) const {
    const auto pass = [&](Gap gap) {
      gap.value = gap.value.field(0, 8 * (size - std::min(gap.at, size)));
      if (gap.value.bits != 0) follow(gap, address + gap.at, combines);
    };
    std::ranges::for_each(takeGaps(warp_), pass);  // What a reduction found there.
    std::ranges::for_each(gaps, pass);
  }

  /// PTX ISA 9.7.9.25.5.2. A multicast signals by offset.
  bool signalsWhereItWrites() const {
    const unsigned to = rankIn(static_cast<uint32_t>(addressIn(warp_, delivery_.to, lane_)), warp_.block.rank);
    const unsigned signalled = rankIn(static_cast<uint32_t>(signal_), warp_.block.rank);
    return delivery_.multicast || to == signalled || (delivery_.isForPairs && (to ^ 1) == signalled);
  }

  /// Calls `put(address)` for each destination, and then signals its mbarrier that `bytes` have come.
  template <class Put>
  bool deliverAll(uint32_t bytes, Put put) {
    const uint64_t to = addressIn(warp_, delivery_.to, lane_);
    if (!delivery_.multicast)
      return put(to) && (!delivery_.mbarrier || completeTransaction(warp_, site_, lane_, signal_, bytes));
    if (ranks_ >> warp_.block.cluster.blocks().size() != 0)
      return fail(FaultKind::IllegalInstruction, "its mask names a block that the cluster lacks");
    for (const unsigned rank : LanesOf{ranks_}) {
      signal_ = signalFor(rank);
      if (!put(inBlock(to, rank)) || !completeTransaction(warp_, site_, lane_, signal_, bytes)) return false;
    }
    return true;
  }

 private:
  static uint64_t inBlock(uint64_t address, unsigned rank) {
    return kSharedWindow + sharedAddressIn(rank, static_cast<uint32_t>(address));
  }

  uint64_t signalFor(unsigned rank) const {
    return inBlock(signal_, delivery_.isForPairs ? rank / 2 * 2 + parity_ : rank);
  }

  /// Each of a multicast's mbarriers shows that its source has been read. The issuer can wait only on its own.
  uint64_t signalOfSource() const {
    if (ranks_ == 0) return signal_;
    return signalFor(hasLane(ranks_, warp_.block.rank) ? warp_.block.rank : firstLane(ranks_));
  }

  const Site& site_;
  Warp& warp_;
  unsigned lane_;
  const Delivery& delivery_;
  uint64_t signal_;
  Mask ranks_;
  unsigned parity_;
};

struct RangeCopy {
  Delivery delivery;
  AddressOperand from;
  Slot size;
  std::optional<Slot> byteMask;  ///< Which bytes of each 16 it writes.

  static bool writeSome(const Transfer& transfer, uint64_t to, std::span<const std::byte> data, uint32_t mask,
                        std::vector<Gap>& gaps) {
    const auto isWritten = [&](size_t at) { return (mask >> at % 16 & 1) != 0; };
    for (size_t first = 0, end = 0; first < data.size(); first = ++end) {
      while (end < data.size() && isWritten(end)) ++end;
      if (!transfer.write(Space::Global, to + first, data.subspan(first, end - first), to % 16 == 0 ? 1 : 16, {}))
        return false;
    }
    for (Gap& gap : gaps) {
      for (unsigned n = 0; n < sizeof gap.value.bits; ++n) {
        if (!isWritten(gap.at + n)) gap.value.bits &= ~(lowBitsOf(8) << 8 * n);
      }
    }
    return true;
  }

  bool run(const Op& op, Warp& warp) const {
    for (const unsigned lane : LanesOf{warp.active}) {
      Transfer transfer(op, warp, lane, delivery);
      const uint32_t bytes = wordIn(warp, size, lane);
      if (bytes % 16 != 0 || bytes > kSharedLimit) {
        return transfer.fail(FaultKind::IllegalInstruction,
                             fmt::format("its size of {} is not a multiple of 16 that fits shared memory", bytes));
      }
      Bytes data(bytes);
      if (!transfer.read(from.space, addressIn(warp, from, lane), data, 16)) return false;
      std::vector<Gap> gaps = takeGaps(warp);
      const auto put = [&](uint64_t to) {
        if (byteMask ? !writeSome(transfer, to, data, wordIn(warp, *byteMask, lane), gaps)
                     : !transfer.write(delivery.to.space, to, data, 16, delivery.combination))
          return false;
        transfer.followWrite(gaps, to, bytes, delivery.combination.has_value());
        return true;
      };
      if (!transfer.deliverAll(bytes, put)) return false;
    }
    return true;
  }
};

struct BulkStore {
  AddressOperand to;
  Slot size;

  bool run(const Op& op, Warp& warp) const {
    for (const unsigned lane : LanesOf{warp.active}) {
      const uint32_t bytes = wordIn(warp, size, lane);
      if (bytes % 8 != 0)
        return warp.report({FaultKind::IllegalInstruction, op.site, laneBit(lane), "its size is not a multiple of 8"});
      const ScatteredAccess store{{op.site, AccessKind::Store, to.space, bytes, 8}};
      const auto clear = [&](std::byte* shared) { std::memset(shared, 0, bytes); };
      if (bytes != 0 && !store.make(warp, lane, addressIn(warp, to, lane), clear)) return false;
    }
    return true;
  }
};

/// A box as shared memory holds it. With a swizzle, an H100 gives each row the pattern's whole span.
class Tile {
 public:
  Tile(const TensorMap& map, size_t rows)
      : map_(map),
        rows_(rows),
        pitch_(map.swizzle == 0 ? map.paddedRowBytes() : swizzleSpan(map.swizzle)),
        data_(rows * map.rowBytes()) {}

  uint32_t bytes() const { return static_cast<uint32_t>(data_.size()); }
  std::span<std::byte> inside(size_t n, const TensorMap::Row& row) {
    return std::span(data_).subspan(n * map_.rowBytes() + row.skipped, row.bytes);
  }

  void fillWithNan() { std::fill_n(reinterpret_cast<uint16_t*>(data_.data()), data_.size() / 2, kOutOfBoundsNan); }

  /// Where the word at `offset` of its data lies, if it begins at `address` in shared memory.
  uint64_t placeOf(uint32_t offset, uint64_t address) const {
    const auto start = static_cast<uint32_t>(address);
    const uint32_t inRow = offset % map_.rowBytes();
    const uint32_t padded = inRow / map_.pieceBytes() * 16 + inRow % map_.pieceBytes();
    return address + (swizzled(start + offset / map_.rowBytes() * pitch_ + padded, map_.swizzle) - start);
  }

  /// Sorts the gaps that `exchange` read at `address` by row, and counts each from the first byte of its row that lies
  /// inside.
  std::vector<std::vector<Gap>> byRow(std::span<const Gap> gaps, uint64_t address,
                                      std::span<const TensorMap::Row> rows) const {
    const auto start = static_cast<uint32_t>(address);
    std::vector<std::vector<Gap>> sorted(rows.size());
    for (const Gap& gap : gaps) {
      const uint32_t at = swizzled(start + gap.at, map_.swizzle) - start;
      const uint32_t n = at / pitch_;
      const uint32_t inRow = at % pitch_ * map_.pieceBytes() / 16;
      if (n < rows.size() && inRow >= rows[n].skipped)
        sorted[n].push_back({gap.lane, inRow - rows[n].skipped, gap.value});
    }
    return sorted;
  }

  /// Moves it to or from shared memory at a generic address.
  bool exchange(const Transfer& transfer, AccessKind kind, uint64_t address) {
    const auto footprint = static_cast<uint32_t>(rows_ * pitch_);
    return transfer.access(kind, Space::SharedCluster, address, footprint, 128, [&](std::byte* shared) {
      const auto start = static_cast<uint32_t>(address);
      const uint32_t size = map_.pieceBytes();
      std::byte* own = data_.data();
      for (uint32_t row = start; row < start + footprint; row += pitch_) {
        for (uint32_t at = row; at < row + map_.paddedRowBytes(); at += 16, own += size) {
          std::byte* piece = shared + (swizzled(at, map_.swizzle) - start);
          if (size == 16) {
            kind == AccessKind::Store ? std::memcpy(piece, own, 16) : std::memcpy(own, piece, 16);
          } else {
            kind == AccessKind::Store ? void(std::memcpy(piece, own, size)) : packSixBits(own, piece);
          }
        }
      }
    });
  }

 private:
  /// A load pads after each 16 elements, but a store finds each element in a byte of its own (PTX ISA 5.5.1.1.1).
  static void packSixBits(std::byte* to, const std::byte* from) {
    WideBits packed = 0;
    for (unsigned n = 0; n < 16; ++n) packed |= WideBits{std::to_integer<unsigned>(from[n]) & 63} << 6 * n;
    std::memcpy(to, &packed, 12);
  }

  const TensorMap& map_;
  size_t rows_;
  uint32_t pitch_;
  Bytes data_;
};

/// A load rounds tf32 elements on the way.
void roundToTf32(std::span<std::byte> data) {
  for (float& value : std::span(reinterpret_cast<float*>(data.data()), data.size() / 4))
    value = kTf32.widen(kTf32.narrow(value));
}

struct TensorCopy {
  Delivery delivery;  ///< For a store, `to` is the source in shared memory.
  AddressOperand map;
  std::vector<Slot> corner;
  std::vector<Slot> offsets;
  bool isIm2col;
  bool hasFourRows;  ///< Then the corner is a column, and four rows.
  std::optional<Operator> reduction;

  bool load(Transfer& transfer, const TensorMap& tensor, const std::vector<TensorMap::Row>& rows) const {
    if (!transfer.signalsWhereItWrites()) {
      return transfer.fail(FaultKind::IllegalInstruction,
                           "its mbarrier is in another block than its destination; only .cta_group::2 may signal the "
                           "other block of a pair");
    }
    Tile tile(tensor, rows.size());
    if (tensor.fillsWithNan) tile.fillWithNan();
    std::vector<Gap> gaps;
    for (size_t n = 0; n < rows.size(); ++n) {
      if (!transfer.read(Space::Global, rows[n].address, tile.inside(n, rows[n]), 1)) return false;
      transfer.addGaps(gaps, n * tensor.rowBytes() + rows[n].skipped);
      if (tensor.isTf32()) roundToTf32(tile.inside(n, rows[n]));
    }
    return transfer.deliverAll(tile.bytes(), [&](uint64_t to) {
      if (!tile.exchange(transfer, AccessKind::Store, to)) return false;
      for (const Gap& gap : gaps) transfer.follow(gap, tile.placeOf(gap.at, to), false);
      return true;
    });
  }

  bool store(const Transfer& transfer, const TensorMap& tensor, const std::vector<TensorMap::Row>& rows,
             uint64_t from) const {
    constexpr std::array kTypes{Type::U8,  Type::U16, Type::U32,  Type::S32, Type::U64, Type::S64, Type::F16,
                                Type::F32, Type::F64, Type::BF16, Type::F32, Type::F32, Type::F32};
    if (tensor.element == TensorMap::Element::PaddedU4)
      return transfer.fail(FaultKind::IllegalInstruction, "padded elements of 4 bits can only be loaded");
    const bool isSubByte = tensor.elementBits() < 8;
    const Type type = isSubByte ? Type::B8 : kTypes[static_cast<size_t>(tensor.element)];
    if (reduction && (isSubByte || !Combination::exists(*reduction, type)))
      return transfer.fail(FaultKind::IllegalInstruction, "its reduction does not suit the tensor's type");
    const auto combination = reduction ? std::optional(Combination(*reduction, type)) : std::nullopt;
    Tile tile(tensor, rows.size());
    if (!tile.exchange(transfer, AccessKind::Load, from)) return false;
    std::vector<Gap> gaps;
    transfer.addGaps(gaps);
    const std::vector<std::vector<Gap>> gapsByRow = tile.byRow(gaps, from, rows);
    for (size_t n = 0; n < rows.size(); ++n) {
      TensorMap::Row row = rows[n];
      row.bytes = static_cast<uint32_t>(roundUp(row.bytes, 16));  // An H100 stores whole pieces, even past the edge.
      if (!transfer.write(Space::Global, row.address, tile.inside(n, row), 1, combination)) return false;
      transfer.followWrite(gapsByRow[n], row.address, rows[n].bytes, reduction.has_value());
    }
    return true;
  }

  bool runLane(const Op& op, Warp& warp, unsigned lane) const {
    Transfer transfer(op, warp, lane, delivery);
    TensorMap tensor;
    const uint64_t address = addressIn(warp, map, lane);
    if (!warp.peek(lane, address, &tensor, sizeof tensor) || address % 64 != 0) {
      if (!reportBadAccess(warp, {op.site, AccessKind::Load, Space::Generic, sizeof tensor, 64}, lane, address))
        return false;
      tensor.magic = 0;
    }
    if (!tensor.isValid() || tensor.rank != (hasFourRows ? 2 : corner.size()) || (hasFourRows && tensor.box[1] != 1) ||
        tensor.isIm2col != isIm2col || tensor.rowCount() * tensor.rowBytes() > kSharedLimit)
      return transfer.fail(FaultKind::IllegalInstruction, "its tensor map is invalid, or was made for another form");
    if (tensor.interleave != 0 && (isIm2col || (tensor.swizzle != 0 && tensor.swizzle != tensor.interleave - 1)))
      return transfer.fail(
          FaultKind::Unsupported,
          "an interleaved tensor with im2col, or with a swizzle wider than its slices, is not modelled");
    if (tensor.swizzle > kWideAtoms)
      return transfer.fail(FaultKind::Unsupported, "a swizzle with flips, or in atoms of 64 bytes, is not modelled");

    transfer.announceMap(address);
    TensorMap::Coordinates at{};
    TensorMap::Coordinates shift{};
    for (size_t n = 0; n < corner.size(); ++n) at[n] = static_cast<int32_t>(wordIn(warp, corner[n], lane));
    for (size_t n = 0; n < offsets.size(); ++n) shift[n] = wordIn(warp, offsets[n], lane) & 0xffff;
    if (at[0] * tensor.unitBits() % 128 != 0)
      return transfer.fail(FaultKind::IllegalInstruction, "its box does not start at a multiple of 16 bytes");
    if (tensor.pieceBytes() != 16 && at[0] % 128 != 0)
      return transfer.fail(FaultKind::IllegalInstruction,
                           "its box of padded elements does not start at a multiple of 128");
    const std::vector<TensorMap::Row> rows = hasFourRows ? tensor.fourRowsAt(at) : tensor.rowsAt(at, shift);
    return delivery.mbarrier ? load(transfer, tensor, rows)
                             : store(transfer, tensor, rows, addressIn(warp, delivery.to, lane));
  }

  bool run(const Op& op, Warp& warp) const {
    for (const unsigned lane : LanesOf{warp.active}) {
      if (!runLane(op, warp, lane)) return false;
    }
    return true;
  }
};

/// Takes the completion mechanism. An mbarrier is operand `at`, and a multicast mask follows `skipped` operands later.
Delivery takeDelivery(Decoder& d, AddressOperand to, size_t at, size_t skipped = 0) {
  Delivery delivery{to};
  if (d.requireOneOf({"bulk_group", "mbarrier::complete_tx::bytes"}) == 0) return delivery;
  delivery.mbarrier = d.address(d.operand(at), Space::SharedCluster);
  if (d.take("multicast::cluster")) delivery.multicast = d.source(d.operand(at + 1 + skipped), Type::U16);
  return delivery;
}

void decodeTensorCopy(Decoder& d) {
  const unsigned rank = d.requireOneOf({"1d", "2d", "3d", "4d", "5d"}) + 1;
  const unsigned mode =
      d.takeOneOf({"tile", "im2col", "im2col_no_offs", "tile::gather4", "tile::scatter4"}).value_or(0);
  const bool stores = d.takeSpace(0) == Space::Global;
  d.takeSpace(1);
  const ptx::Operand& tensor = d.operand(stores ? 0 : 1);
  if (tensor.elements.size() != 2) Decoder::unsupported("its tensor has no coordinates");
  const ptx::Operand map{.kind = ptx::Operand::Kind::Address, .value = tensor.value, .elements = {tensor.elements[0]}};
  TensorCopy copy{takeDelivery(d, d.address(d.operand(stores ? 1 : 0), Space::SharedCluster), 2, mode == 1 ? 1 : 0),
                  d.address(map, Space::Generic),
                  sourcesOf(d, tensor.elements[1], Type::S32),
                  mode == 1 ? sourcesOf(d, d.operand(3), Type::U16) : std::vector<Slot>{},
                  mode == 1 || mode == 2,
                  mode > 2,
                  std::nullopt};
  copy.delivery.isForPairs = d.takeOneOf({"cta_group::1", "cta_group::2"}) == 1U;
  if (copy.corner.size() != (copy.hasFourRows ? 5 : rank) || copy.offsets.size() > 3)
    Decoder::unsupported("its coordinates do not fit its rank");
  if (d.opcode() == Opcode::CpReduceAsyncBulkTensor) copy.reduction = takeCombination(d, Type::U32).how;
  emitDetailed(d, std::move(copy));
}

}  // namespace

void decodeBulkStore(Decoder& d) {
  d.takeOrdering();
  emitDetailed(d, BulkStore{d.address(d.operand(0), d.takeSpace()), d.source(d.operand(1), Type::U32)});
}

void decodeBulkCopy(Decoder& d) {
  d.takeCacheHints();
  if (d.opcode() == Opcode::CpAsyncBulkPrefetch) {
    d.takeSpace();
    while (d.takeOneOf({"tensor", "L2", "1d", "2d", "3d", "4d", "5d", "tile", "tile::gather4", "im2col"})) {
    }
    return;
  }
  if (d.opcode() == Opcode::CpAsyncBulkTensor || d.opcode() == Opcode::CpReduceAsyncBulkTensor)
    return decodeTensorCopy(d);
  Delivery delivery = takeDelivery(d, d.address(d.operand(0), d.takeSpace(0)), 3);
  if (d.opcode() == Opcode::CpReduceAsyncBulk) delivery.combination = takeCombination(d, d.type());
  RangeCopy copy{delivery, d.address(d.operand(1), d.takeSpace(1)), d.source(d.operand(2), Type::U32), std::nullopt};
  if (d.take("cp_mask")) copy.byteMask = d.source(d.operand(d.operandCount() - 1), Type::U16);
  emitDetailed(d, copy);
}

}  // namespace cudaemu::emulator
