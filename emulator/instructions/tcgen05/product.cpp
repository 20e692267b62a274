// `tcgen05.mma` (PTX ISA 9.7.16.10). The layouts of scales and of metadata are those that CuTe's fragments state.

#include <fmt/core.h>

#include "emulator/execution/operands.h"
#include "emulator/host/per_thread.h"
#include "emulator/instructions/tcgen05/product_form.h"
#include "emulator/instructions/tcgen05/tcgen05.h"

namespace cudaemu::emulator {
namespace {

using Doubt = std::optional<UndefinedOrigin>;

struct TensorProduct {
  ProductKind text;
  AddDots addDots;
  AddressOperand d{};
  std::optional<AddressOperand> aInTensorMemory{};
  Slot aDescriptor{};
  Slot bDescriptor{};
  Slot descriptor{};
  std::optional<AddressOperand> metadata{};
  std::array<AddressOperand, 2> scales{};
  std::vector<Slot> disabledLanes{};
  Slot accumulates{};
  int scaleDown = 0;

  bool run(const Op& op, Warp& warp) const;
};

/// What a worker keeps from one product to the next.
struct Workspace {
  Codes a;
  Codes b;
  std::vector<Factor> columns;
  DotRows rows;
};

/// Reads `count` rows of A or columns of B from a block's shared memory. Returns whether the launch goes on.
bool readSide(const Issuer& issuer, const Block& owner, const ProductForm& form, const ProductForm::Side& side,
              Slot descriptor, unsigned first, unsigned count, Codes& codes) {
  const MatrixLayout layout = layoutIn(issuer, descriptor, ptx::bitsOf(side.type), side.isTransposed);
  return readShared(issuer, owner, layout, form.packingOf(side), first, count, codes);
}

/// One block's share of a product. It goes through the quarters of the lanes, each of which has its own copy of what
/// comes from tensor memory.
class BlockProduct {
 public:
  BlockProduct(const TensorProduct& product, const Issuer& issuer, const ProductForm& form, Block& block,
               Workspace& space)
      : product_(product),
        issuer_(issuer),
        form_(form),
        block_(block),
        memory_(tensorMemoryOf(block)),
        space_(space),
        width_(form.n / form.parts()),
        d_(columnOf(product.d)),
        firstLane_(laneOf(product.d)) {}

  /// Returns whether the launch goes on.
  bool run() {
    space_.a.resize(form_.rows(), form_.storedDepth());
    if (!product_.aInTensorMemory &&
        !readSide(issuer_, block_, form_, form_.a, product_.aDescriptor, 0, form_.rows(), space_.a))
      return false;
    if (!reachesAll()) return true;
    for (unsigned quarter = 0; quarter < 4; ++quarter) multiply(quarter * kWarpSize);
    return true;
  }

 private:
  unsigned columnOf(const AddressOperand& address) const { return TensorMemory::columnOf(issuer_.address(address)); }
  unsigned laneOf(const AddressOperand& address) const { return TensorMemory::laneOf(issuer_.address(address)); }
  /// With 16-bit and 32-bit elements one column holds the metadata, and otherwise two.
  bool hasNarrowMetadata() const { return ptx::bitsOf(form_.a.type) >= 16; }
  unsigned metadataColumn() const { return columnOf(*product_.metadata) + (hasNarrowMetadata() ? form_.selector : 0); }

  bool reachesAll() const {
    if (firstLane_ != 0 && (firstLane_ != 16 || !form_.usesHalfTheLanes())) {
      issuer_.report(FaultKind::TensorOutOfBounds,
                     fmt::format("Its accumulators begin at lane {}, and a product of this shape cannot.", firstLane_));
      return false;
    }
    if (product_.aInTensorMemory && laneOf(*product_.aInTensorMemory) != firstLane_) {
      issuer_.report(FaultKind::TensorMisuse,
                     fmt::format("A begins at lane {}, and must begin where D does, at lane {}.",
                                 laneOf(*product_.aInTensorMemory), firstLane_));
    }
    uint8_t halves = 0;
    for (unsigned n = 0; n < 8; ++n) {
      if ((lanesInUse(n / 2 * kWarpSize) >> n % 2 * 16 & 0xffff) != 0) halves |= static_cast<uint8_t>(1 << n);
    }
    const auto reads = [&](unsigned column, unsigned count) {
      return issuer_.reach(block_, column, count, halves, false);
    };
    return (!product_.aInTensorMemory || reads(columnOf(*product_.aInTensorMemory), 8)) &&
           (!product_.metadata || reads(metadataColumn(), hasNarrowMetadata() ? 1 : 2)) &&
           (!form_.isScaled() || (reads(columnOf(product_.scales[0]), form_.rows() / 32) &&
                                  reads(columnOf(product_.scales[1]), (width_ + 31) / 32))) &&
           issuer_.reach(block_, d_, width_, halves, true,
                         form_.m << 16 | form_.n << 4 | static_cast<unsigned>(form_.kind));
  }

  /// Reads a cell. `doubt` keeps the first that is not defined.
  uint32_t read(unsigned column, unsigned lane, Doubt& doubt) const {
    if (!doubt && memory_.states[column][lane] != TensorMemory::kDefined)
      doubt = issuer_.doubtAt(memory_, column, lane);
    return memory_.cells[column][lane];
  }

  /// Four bits for each chunk of a row.
  uint64_t metadataOf(unsigned lane, Doubt& doubt) const {
    const unsigned column = metadataColumn();
    if (!hasNarrowMetadata()) return read(column, lane, doubt) | uint64_t{read(column + 1, lane, doubt)} << 32;
    const auto half = [&](unsigned from) { return read(column, from, doubt) >> (lane & 8) * 2 & 0xffff; };
    return half(lane & ~8U) | half(lane | 8) << 16;
  }

  /// Where the nth stored element of a sparse row belongs.
  unsigned depthOf(uint64_t metadata, unsigned n) const {
    const auto index = [&](unsigned field) { return static_cast<unsigned>(metadata >> 2 * field & 3); };
    if (form_.a.type == ptx::Type::TF32) return 2 * n + index(2 * n) / 2;
    return form_.packsPairs() ? n / 4 * 8 + 2 * index(n / 2) + n % 2 : n / 2 * 4 + index(n);
  }

  /// Multiplies a row of A or a column of B by the scales in a cell.
  void scale(Factor* factors, uint32_t cell, const ProductForm::Side& side) const {
    applyScales(form_.rule, factors, form_.scaleType, form_.scales, cell >> 8 * side.firstScale);
  }

  /// The nth element of A in a lane. Alone in a byte, an e2m1 lies in the middle.
  uint32_t codeInTensorMemory(unsigned lane, unsigned n, Doubt& doubt) const {
    const unsigned pitch = 128 / form_.packingOf(form_.a).perUnit;
    const unsigned padding = pitch == 8 && form_.a.type == ptx::Type::E2M1 ? 2 : 0;
    return read(columnOf(*product_.aInTensorMemory) + n * pitch / 32, lane, doubt) >> (n * pitch % 32 + padding);
  }

  void takeRow(unsigned lane, Doubt& doubt) {
    const unsigned row = form_.rowOf(lane);
    doubt = space_.a.doubtIn(row);
    const uint64_t metadata = form_.isSparse ? metadataOf(lane, doubt) : 0;
    std::array<Factor, kDeepestDot> factors;
    for (unsigned n = 0; n < form_.storedDepth(); ++n) {
      const uint32_t code = product_.aInTensorMemory ? codeInTensorMemory(lane, n, doubt) : space_.a[row][n];
      Factor& factor = factors[form_.isSparse ? depthOf(metadata, n) : n] = Factor::of(form_.a.type, code);
      if (form_.a.isNegated != form_.b.isNegated) factor.value = -factor.value;
    }
    if (form_.isScaled()) scale(factors.data(), read(columnOf(product_.scales[0]) + row / 32, lane, doubt), form_.a);
    for (unsigned k = 0; k < form_.rule.depth; ++k) space_.rows.set(lane % kWarpSize, k, factors[k]);
  }

  Mask lanesInUse(unsigned first) const {
    const Mask lanes = form_.usesHalfTheLanes() ? Mask{0xffff} << firstLane_ : kAllLanes;
    if (product_.disabledLanes.empty()) return lanes;
    return lanes & ~issuer_.word(product_.disabledLanes[(form_.isPair ? block_.rank % 2 * 4 : 0) + first / kWarpSize]);
  }

  void multiply(unsigned first) {
    const Mask lanes = lanesInUse(first);
    std::array<Doubt, kWarpSize> rowDoubts;
    space_.rows.isFinite = true;
    for (const unsigned lane : LanesOf{lanes}) takeRow(first + lane, rowDoubts[lane]);
    for (const unsigned lane : LanesOf{~lanes}) {
      for (unsigned k = 0; k < form_.rule.depth; ++k) space_.rows.set(lane, k, {});
    }
    const bool hasDoubts = std::ranges::any_of(rowDoubts, &Doubt::has_value);
    std::array<Factor, kDeepestDot> scaled;
    for (unsigned column = 0; column < width_; ++column) {
      const unsigned n = first * form_.parts() / TensorMemory::kLanes * width_ + column;
      const Factor* factors = &space_.columns[size_t{n} * form_.rule.depth];
      Doubt doubt = space_.b.doubtIn(n);
      if (form_.isScaled()) {
        std::copy_n(std::exchange(factors, scaled.data()), form_.rule.depth, scaled.data());
        scale(scaled.data(), read(columnOf(product_.scales[1]) + column / 32, first + column % 32, doubt), form_.b);
      }
      uint32_t* cells = &memory_.cells[d_ + column][first];
      PerLane<uint32_t> before;
      if (lanes != kAllLanes) std::copy_n(cells, kWarpSize, before.data());
      product_.addDots(form_.rule, space_.rows, factors, cells);
      for (const unsigned lane : LanesOf{~lanes}) cells[lane] = before[lane];
      const std::span states(&memory_.states[d_ + column][first], kWarpSize);
      if (!issuer_.tracksDefinedness() || (!hasDoubts && !doubt && std::ranges::max(states) == TensorMemory::kDefined))
        continue;
      for (const unsigned lane : LanesOf{lanes})
        states[lane] = stateOf(d_ + column, first + lane, rowDoubts[lane] ? rowDoubts[lane] : doubt);
    }
  }

  uint8_t stateOf(unsigned column, unsigned lane, Doubt doubt) const {
    if (doubt) doubt->isMultiplied = true;
    if (form_.rule.accumulates) read(column, lane, doubt);
    if (doubt) doubt->isComputed = true;
    return Issuer::stateFor(memory_, doubt);
  }

  const TensorProduct& product_;
  const Issuer& issuer_;
  const ProductForm& form_;
  Block& block_;
  TensorMemory& memory_;
  Workspace& space_;
  const unsigned width_;  ///< The columns of tensor memory that D takes.
  const unsigned d_;
  const unsigned firstLane_;
};

/// Returns whether the launch goes on.
bool issue(const TensorProduct& product, const Issuer& issuer) {
  ProductForm form(product.text, issuer.word(product.descriptor));
  form.rule.accumulates = hasLane(issuer.warp.predicate(product.accumulates), issuer.lane());
  form.rule.scaleDown = product.scaleDown;
  if (const std::string why = form.whyInvalid(); !why.empty())
    return issuer.report(FaultKind::IllegalInstruction, "its instruction descriptor " + why);
  if (product.aInTensorMemory && ptx::bitsOf(form.a.type) == 6)
    return issuer.report(FaultKind::Unsupported, "only a figure says how tensor memory holds elements of 6 bits");
  const std::vector<Block*> blocks = issuer.blocks(form.isPair);
  if (blocks.empty()) return false;

  // Each block of a pair holds half of B's columns.
  auto& space = perThread<Workspace>();
  space.b.resize(form.n, form.rule.depth);
  const auto share = static_cast<unsigned>(form.n / blocks.size());
  for (unsigned n = 0; n < blocks.size(); ++n) {
    if (!readSide(issuer, *blocks[n], form, form.b, product.bDescriptor, n * share, share, space.b)) return false;
  }
  space.columns.resize(space.b.bits.size());
  std::ranges::transform(space.b.bits, space.columns.begin(),
                         [&](uint32_t code) { return Factor::of(form.b.type, code); });
  return std::ranges::all_of(blocks,
                             [&](Block* block) { return BlockProduct(product, issuer, form, *block, space).run(); });
}

bool TensorProduct::run(const Op& op, Warp& warp) const {
  for (const unsigned lane : LanesOf{warp.active}) {
    if (!issue(*this, Issuer(op, warp, laneBit(lane)))) return false;
  }
  return true;
}

ProductKind takeKind(Decoder& d) {
  using Kind = ProductKind::Kind;
  ProductKind text{static_cast<Kind>(d.requireOneOf({"kind::tf32", "kind::f16", "kind::f8f6f4", "kind::i8",
                                                     "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"})),
                   takesPair(d), d.take("sp"), d.take("ws")};
  // Collectors only spare a GPU from reading a matrix again.
  for (const std::string& modifier : d.site().mnemonic().modifiers) {
    if (modifier.starts_with("collector::")) d.take(modifier);
  }
  if (!text.isScaled()) return text;
  d.take("block_scale");
  d.takeOneOf({"scale_vec::1X", "scale_vec::2X", "block32"});
  text.scales = !text.packsPairs() ? 1 : d.takeOneOf({"scale_vec::4X", "block16"}) ? 4 : 2;
  return text;
}

}  // namespace

void decodeTensorProduct(Decoder& d, AddDots addDots) {
  using ptx::Type;
  TensorProduct product{takeKind(d), addDots};
  size_t next = 0;
  const auto nextIs = [&](ptx::Operand::Kind kind) { return next < d.operandCount() && d.operand(next).is(kind); };
  const auto address = [&] { return d.address(d.operand(next++), ptx::Space::Generic); };
  product.d = address();
  if (nextIs(ptx::Operand::Kind::Address)) product.aInTensorMemory = address();
  product.aDescriptor = d.source(d.operand(product.aInTensorMemory ? next : next++), Type::B64);
  product.bDescriptor = d.source(d.operand(next++), Type::B64);
  if (product.text.isSparse) product.metadata = address();
  product.descriptor = d.source(d.operand(next++), Type::B32);
  if (product.text.isScaled()) product.scales = {address(), address()};
  if (nextIs(ptx::Operand::Kind::Vector)) {
    d.elements(next, product.text.isPair ? 8 : 4);
    product.disabledLanes = sourcesOf(d, d.operand(next++), Type::B32);
  }
  product.accumulates = d.source(d.operand(next++), Type::Pred);
  if (next < d.operandCount() && product.text.isWeightStationary) {
    if (!nextIs(ptx::Operand::Kind::Integer) || d.integer(next) != 0)
      Decoder::unsupported("nothing confirms what its mask of zero columns does");
  } else if (next < d.operandCount()) {
    product.scaleDown = static_cast<int>(d.integer(next) % 16);
  }
  emitDetailed(d, std::move(product));
}

}  // namespace cudaemu::emulator
