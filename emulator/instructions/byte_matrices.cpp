// `ldmatrix` and `stmatrix` of elements that take a byte in registers (PTX ISA 9.7.14.5.15 and 9.7.14.5.16). The manual
// has the transposed layouts only as figures; these are those that CuTe's copy atoms state.

#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/matrix_definedness.h"

namespace cudaemu::emulator {
namespace {

struct ByteMatrixMove {
  enum class Shape : uint8_t { M8n16, M16n16, M16n8 };
  /// Each of the first lanes gives the address of a row of 16 elements.
  struct Place {
    unsigned row;
    unsigned firstBit;
  };

  AddressOperand address;
  std::vector<Slot> registers;
  Shape shape;
  unsigned bits;  ///< Of an element in memory.

  Place placeOf(unsigned n, unsigned lane, unsigned byte) const {
    const unsigned group = lane / 4;
    const unsigned t = lane % 4;
    switch (shape) {
      case Shape::M8n16: return {8 * n + group, (4 * t + byte) * bits};
      case Shape::M16n16: return {n / 2 * 16 + 4 * t + byte, (group + n % 2 * 8) * bits};
      default: return {8 * n + 2 * t + byte % 2, (group + byte / 2 * 8) * bits};
    }
  }

  /// Calls `visit(register, lane, shift, place)` for each element.
  template <class Visit>
  void forEachElement(Visit visit) const {
    for (unsigned n = 0; n < registers.size(); ++n) {
      for (unsigned at = 0; at < 4 * kWarpSize; ++at) visit(n, at / 4, at % 4 * 8, placeOf(n, at / 4, at % 4));
    }
  }

  Mask rowLanes(const Warp& warp) const { return warp.active & kAllLanes >> (kWarpSize - 8 * registers.size()); }

  void followLoad(const Site& site, Warp& warp, std::span<const Gap> gaps) const {
    UndefinedLanes rows{};
    for (const Gap& gap : gaps) rows[gap.lane].merge(gap.value, gap.value.bits << 8 * gap.at);
    UndefinedFragment results(registers.size());
    forEachElement([&](unsigned n, unsigned lane, unsigned shift, Place place) {
      results[n][lane].merge(rows[place.row], rows[place.row].field(place.firstBit, bits).bits << shift);
    });
    for (size_t n = 0; n < results.size(); ++n)
      warp.undefined->set(site.instruction->operands[0].members()[n], results[n]);
  }

  bool load(const Site& site, Warp& warp) const {
    PerLane<WideBits> rows{};
    const ScatteredAccess access{{&site, AccessKind::Load, address.space, 2 * bits, 16}};
    const auto read = [&](unsigned lane, const std::byte* bytes) {
      std::memcpy(&rows[lane], bytes, access.shape.size);
    };
    const bool goesOn = access.make(warp, rowLanes(warp), addressesIn(warp, address).data(), read);
    std::array<Register, 4> results{};
    forEachElement([&](unsigned n, unsigned lane, unsigned shift, Place place) {
      results[n][lane] |= static_cast<uint32_t>(rows[place.row] >> place.firstBit & lowBitsOf(bits)) << shift;
    });
    for (size_t n = 0; n < registers.size(); ++n) writeRegister(warp, registers[n], results[n]);
    if (const std::vector<Gap> gaps = takeGaps(warp); !gaps.empty()) followLoad(site, warp, gaps);
    return goesOn;
  }

  void followStore(const Site& site, Warp& warp, const PerLane<uint64_t>& addresses) const {
    const UndefinedFragment sources = undefinedIn(warp, site.instruction->operands[1].members());
    if (sources.empty()) return;
    forEachElement([&](unsigned n, unsigned lane, unsigned shift, Place place) {
      warp.undefined->deposit(site, lane, addresses[place.row] + place.firstBit / 8, sources[n][lane].field(shift, 8));
    });
  }

  bool store(const Site& site, Warp& warp) const {
    PerLane<WideBits> rows{};
    forEachElement([&](unsigned n, unsigned lane, unsigned shift, Place place) {
      rows[place.row] |= WideBits{wordIn(warp, registers[n], lane) >> shift & 0xff} << place.firstBit;
    });
    const ScatteredAccess access{{&site, AccessKind::Store, address.space, 16, 16}};
    const PerLane<uint64_t> addresses = addressesIn(warp, address);
    const bool goesOn = access.make(warp, rowLanes(warp), addresses.data(),
                                    [&](unsigned lane, std::byte* bytes) { std::memcpy(bytes, &rows[lane], 16); });
    followStore(site, warp, addresses);
    return goesOn;
  }

  bool run(const Op& op, Warp& warp) const {
    return shape == Shape::M16n8 ? store(*op.site, warp) : load(*op.site, warp);
  }
};

}  // namespace

void decodeByteMatrixMove(Decoder& d) {
  using Shape = ByteMatrixMove::Shape;
  const auto shape = static_cast<Shape>(d.requireOneOf({"m8n16", "m16n16", "m16n8"}));
  const bool loads = d.opcode() == ptx::Opcode::Ldmatrix;
  const unsigned bits = d.take("b8x16") ? 4 + 2 * d.requireOneOf({"b4x16_p64", "b6x16_p32"}) : ptx::bitsOf(d.type());
  const size_t count = size_t{shape == Shape::M16n16 ? 2U : 1U} << d.requireOneOf({"x1", "x2", "x4"});
  if (d.take("trans") == (shape == Shape::M8n16) || loads == (shape == Shape::M16n8) || bits > 8 || count > 4)
    Decoder::unsupported("its shape does not fit its other suffixes");
  d.elements(loads ? 0 : 1, count);
  emitDetailed(d, ByteMatrixMove{d.address(d.operand(loads ? 1 : 0), d.takeSpace()),
                                 loads ? destinationsOf(d, d.operand(0), ptx::Type::B32)
                                       : sourcesOf(d, d.operand(1), ptx::Type::B32),
                                 shape, bits});
}

}  // namespace cudaemu::emulator
