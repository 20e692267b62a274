// `suld`, `sust` and `sured` (PTX ISA 9.7.11).

#include <fmt/core.h>

#include <cstring>

#include "emulator/common/narrow_floats.h"
#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/textures/instructions.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;
using ptx::Type;

/// A formatted store saturates integers and rounds floats.
uint32_t toChannel(const Texture& surface, uint32_t value) {
  if (surface.channelBytes == 4) return value;
  const int32_t most = (1 << 8 * surface.channelBytes) - 1;
  switch (surface.channel) {
    case Texture::Channel::Float: return kF16.narrow(std::bit_cast<float>(value));
    case Texture::Channel::Unsigned: return std::min(value, static_cast<uint32_t>(most));
    default: return static_cast<uint32_t>(std::clamp(static_cast<int32_t>(value), ~(most / 2), most / 2));
  }
}

struct SurfaceAccess {
  enum class Boundary : uint8_t { Trap, Clamp, Zero };

  Geometry geometry;
  TexelOperand place;
  AccessKind kind;
  Boundary boundary;
  bool isFormatted;  ///< Then x counts texels, and otherwise bytes.
  uint32_t elementBytes;
  std::vector<Slot> values;
  std::optional<Combination> combination{};

  std::byte* valueIn(const Warp& warp, size_t n, unsigned lane) const {
    return warp.lanes<std::byte>(values[n]) + size_t{lane} * std::max(elementBytes, 4U);
  }

  void move(const Warp& warp, unsigned lane, const Texture& surface, std::byte* bytes) const {
    if (combination) {
      Combination typed = *combination;
      if (isFormatted) typed.isSigned = surface.channel == Texture::Channel::Signed;
      uint64_t value = 0;
      std::memcpy(&value, valueIn(warp, 0, lane), elementBytes);
      typed.apply(bytes, value, 0, true);
      return;
    }
    for (size_t n = 0; isFormatted && n < surface.channelCount; ++n) {
      const uint32_t channel = n < values.size() ? toChannel(surface, wordIn(warp, values[n], lane)) : 0;
      std::memcpy(bytes + n * surface.channelBytes, &channel, surface.channelBytes);
    }
    for (size_t n = 0; !isFormatted && n < values.size(); ++n, bytes += elementBytes) {
      kind == AccessKind::Load ? std::memcpy(valueIn(warp, n, lane), bytes, elementBytes)
                               : std::memcpy(bytes, valueIn(warp, n, lane), elementBytes);
    }
  }

  /// Passes undefined bits between the registers and the texel at `address`, once the access is made.
  void follow(const Site& site, Warp& warp, unsigned lane, const Texture& surface, uint64_t address) const {
    const std::span<const ptx::Operand> registers =
        site.instruction->operands[kind == AccessKind::Load ? 0 : 1].members();
    const uint32_t size = isFormatted ? surface.channelBytes : elementBytes;
    for (const Gap& gap : takeGaps(warp)) {
      for (uint32_t at = gap.at; at < gap.at + 4 && at / size < registers.size(); ++at)
        warp.undefined->spoil(registers[at / size], lane, gap.value,
                              gap.value.field(at % 4 * 8, 8).bits << at % size * 8);
    }
    if (kind != AccessKind::Store || !warp.holdsUndefined) return;
    for (size_t n = 0; n < registers.size() && (!isFormatted || n < surface.channelCount); ++n)
      warp.undefined->deposit(site, lane, address + n * size,
                              warp.undefined->get(registers[n], lane).field(0, 8 * size));
  }

  void runLane(const Op& op, Warp& warp, unsigned lane) const {
    const auto coordinate = [&](Slot slot) -> int64_t { return warp.lanes<int32_t>(slot)[lane]; };
    std::array at{coordinate(place.coordinates[0]), coordinate(place.coordinates[1]),
                  geometry.isLayered ? int64_t{wordIn(warp, place.layer, lane)} : coordinate(place.coordinates[2])};
    const Texture* surface = findTexture(warp, *op.site, place.handle, lane, Texture::kSurfaceMagic);
    for (size_t n = 0; kind == AccessKind::Load && n < values.size(); ++n)
      std::memset(valueIn(warp, n, lane), 0, std::max(elementBytes, 4U));
    if (surface == nullptr) return;

    const Texture::Level& level = surface->levels[0];
    const uint32_t size =
        isFormatted && !combination ? surface->texelBytes() : elementBytes * static_cast<uint32_t>(values.size());
    if (isFormatted) at[0] *= size;
    const std::array<int64_t, 3> last{(int64_t{level.size[0]} * surface->texelBytes() / size - 1) * size,
                                      level.size[1] - 1, level.size[2] - 1};
    const auto address = [&] {
      return level.rowAt(static_cast<uint64_t>(at[1]), static_cast<uint64_t>(at[2])) + static_cast<uint64_t>(at[0]);
    };
    const auto fail = [&](FaultKind fault, std::string why) {
      warp.report({fault, op.site, laneBit(lane), std::move(why), kind, ptx::Space::Global, address(), size,
                   warp.block.memory.nearOwned(level.address)});
    };
    if (at[0] % size != 0) return fail(FaultKind::Misaligned, "its x is not a multiple of its size in bytes");
    for (unsigned axis = 0; axis < 3; ++axis) {
      if (at[axis] >= 0 && at[axis] <= last[axis]) continue;
      if (boundary == Boundary::Trap)
        return fail(FaultKind::InvalidAddress, fmt::format("({}, {}, {}) is outside its surface", at[0], at[1], at[2]));
      if (boundary == Boundary::Zero || last[axis] < 0) return;
      at[axis] = std::clamp<int64_t>(at[axis], 0, last[axis]);
    }
    ScatteredAccess{{op.site, kind, ptx::Space::Global, size, 1}}.make(
        warp, lane, address(), [&](std::byte* bytes) { move(warp, lane, *surface, bytes); });
    follow(*op.site, warp, lane, *surface, address());
  }

  bool run(const Op& op, Warp& warp) const {
    for (const unsigned lane : LanesOf{warp.active}) {
      runLane(op, warp, lane);
      if (warp.alive() == 0) return false;
    }
    return true;
  }
};

}  // namespace

void decodeSurface(Decoder& d) {
  const bool loads = d.opcode() == Opcode::Suld;
  const bool reduces = d.opcode() == Opcode::Sured;
  const bool isFormatted = !d.take("b") && !loads && d.requireOneOf({"p"}) == 0;
  const Geometry geometry = Geometry::take(d);
  const Type type = d.type();
  d.takeCacheHints();
  if (d.elements(loads ? 0 : 1, d.takeVectorSize()).size() * ptx::bytesOf(type) > 16 || type == Type::B128)
    Decoder::unsupported("its size is not modelled");
  emitDetailed(d,
               SurfaceAccess{geometry,
                             {d, loads ? 1U : 0U, geometry, Type::S32},
                             loads     ? AccessKind::Load
                             : reduces ? AccessKind::Reduction
                                       : AccessKind::Store,
                             static_cast<SurfaceAccess::Boundary>(d.takeOneOf({"trap", "clamp", "zero"}).value_or(0)),
                             isFormatted,
                             ptx::bytesOf(type),
                             loads ? destinationsOf(d, d.operand(0), type) : sourcesOf(d, d.operand(1), type),
                             reduces ? std::optional(takeCombination(d, type)) : std::nullopt});
}

}  // namespace cudaemu::emulator
