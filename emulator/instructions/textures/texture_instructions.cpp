// `tex`, `tld4`, `txq` and `suq` (PTX ISA 9.7.10).

#include "emulator/common/narrow_floats.h"
#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/textures/sampler.h"
#include "emulator/instructions/textures/unwritten.h"

namespace cudaemu::emulator {
namespace {

using Kind = ptx::Operand::Kind;
using ptx::Opcode;
using ptx::Type;

template <class T>
std::array<T, 3> vectorIn(const Warp& warp, std::span<const Slot> slots, unsigned count, unsigned lane) {
  std::array<T, 3> values{};
  for (size_t n = 0; n < std::min<size_t>(slots.size(), count); ++n) values[n] = warp.lanes<T>(slots[n])[lane];
  return values;
}

struct Lookup {
  Geometry geometry;
  TexelOperand place;
  Type resultType;
  bool hasWholeCoordinates;
  std::vector<Slot> results{};
  std::optional<Slot> isResident{};
  Slot level{};
  std::vector<Slot> alongX{};
  std::vector<Slot> alongY{};
  std::vector<Slot> offset{};
  std::optional<unsigned> gathered{};

  Texel lookUp(const Op& op, Warp& warp, unsigned lane, const Texture& texture) const {
    if (wordIn(warp, place.sample, lane) != 0) return {};  // CUDA's textures have one.
    const auto floats = [&](std::span<const Slot> slots) { return vectorIn<float>(warp, slots, geometry.axes, lane); };
    const Sampler sampler(warp, *op.site, lane, texture, geometry, wordIn(warp, place.layer, lane),
                          floats(place.coordinates), vectorIn<int32_t>(warp, offset, geometry.axes, lane));
    if (gathered) return sampler.gather(*gathered);
    if (hasWholeCoordinates)
      return sampler.fetch(vectorIn<int32_t>(warp, place.coordinates, geometry.axes, lane),
                           warp.lanes<int32_t>(level)[lane]);
    return sampler.sample(alongX.empty() ? warp.lanes<float>(level)[lane]
                                         : sampler.levelFor(floats(alongX), floats(alongY)));
  }

  bool isPlain(const Texture& texture) const {
    return !gathered && offset.empty() && !geometry.isCube && !geometry.isLayered && texture.levelCount == 1;
  }
  /// Whether a lane asks for level 0 of the texture that `first` names.
  bool isPlainIn(const Warp& warp, unsigned lane, unsigned first) const {
    const uint64_t* handles = warp.lanes<uint64_t>(place.handle);
    return handles[lane] == handles[first] && (wordIn(warp, level, lane) | wordIn(warp, place.sample, lane)) == 0;
  }

  /// Reads at once for the lanes that want just one texel inside `first`'s texture, and returns them.
  Mask readSoleTexels(const Op& op, Warp& warp, unsigned first, const Texture& texture, PerLane<Texel>& texels) const {
    const bool blends =
        !hasWholeCoordinates && texture.filtersTexels && (texture.normalisesValues || geometry.axes == 1);
    if (blends || !isPlain(texture)) return 0;
    std::array<PerLane<int32_t>, 3> at{};
    for (unsigned axis = 0; axis < geometry.axes; ++axis) {
      if (hasWholeCoordinates) {
        std::copy_n(warp.lanes<int32_t>(place.coordinates[axis]), kWarpSize, at[axis].begin());
      } else {
        findSoleTexels(texture, axis, warp.lanes<float>(place.coordinates[axis]), at[axis]);
      }
    }
    const Texture::Level& finest = texture.levels[0];
    PerLane<uint64_t> addresses;
    Mask lanes = 0;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const auto [x, y, z] = std::array<uint32_t, 3>{
          static_cast<uint32_t>(at[0][lane]), static_cast<uint32_t>(at[1][lane]), static_cast<uint32_t>(at[2][lane])};
      addresses[lane] = finest.rowAt(y, z) + uint64_t{texture.texelBytes()} * x;
      lanes |= isPlainIn(warp, lane, first) && x < finest.size[0] && y < finest.size[1] && z < finest.size[2]
                   ? laneBit(lane)
                   : 0;
    }
    const ScatteredAccess access{{op.site, AccessKind::Load, ptx::Space::Global, texture.texelBytes(), 1}};
    access.make(warp, lanes & warp.active, addresses.data(),
                [&](unsigned lane, const std::byte* bytes) { texels[lane] = texelAt(texture, bytes); });
    return lanes;
  }

  /// Likewise for those of `lanes` that want a bilinear filter.
  Mask filterInside(const Op& op, Warp& warp, Mask lanes, unsigned first, const Texture& texture,
                    PerLane<Texel>& texels) const {
    if (hasWholeCoordinates || !texture.filtersTexels || geometry.axes != 2 || !isPlain(texture)) return 0;
    for (const unsigned lane : LanesOf{lanes}) lanes &= isPlainIn(warp, lane, first) ? kAllLanes : ~laneBit(lane);
    const auto along = [&](size_t axis) { return warp.lanes<float>(place.coordinates[axis]); };
    return Sampler::sampleInside(warp, *op.site, texture, {along(0), along(1)}, lanes, texels);
  }

  bool run(const Op& op, Warp& warp) const {
    PerLane<Texel> texels{};
    for (Mask rest = warp.active; rest != 0;) {
      const unsigned lane = firstLane(rest);
      const Texture* texture = findTexture(warp, *op.site, place.handle, lane, Texture::kTextureMagic);
      if (texture != nullptr && rest == warp.active) {
        rest &= ~readSoleTexels(op, warp, lane, *texture, texels);
        if (rest != 0) rest &= ~filterInside(op, warp, rest, lane, *texture, texels);
      }
      if (texture != nullptr && hasLane(rest, lane) && warp.alive() != 0)
        texels[lane] = lookUp(op, warp, lane, *texture);
      if (warp.alive() == 0) return false;
      if (texture != nullptr) followTexels(warp, *op.site, *texture);
      rest &= ~laneBit(lane);
    }
    if (resultType == Type::F16 || resultType == Type::F16x2) {
      for (Texel& texel : texels) {
        for (uint32_t& channel : texel) channel = kF16.narrow(std::bit_cast<float>(channel));
        if (resultType == Type::F16x2) texel = {texel[0] | texel[1] << 16, texel[2] | texel[3] << 16};
      }
    }
    for (size_t n = 0; n < results.size(); ++n) {
      auto* words = warp.lanes<uint32_t>(results[n]);
      for (const unsigned lane : LanesOf{warp.active}) words[lane] = texels[lane][n];
    }
    if (isResident) warp.setPredicate(*isResident, kAllLanes);
    return true;
  }
};

void decodeLookup(Decoder& d) {
  const Geometry geometry = Geometry::take(d);
  Lookup lookup{geometry, {d, 1, geometry, d.type(1)}, d.type(0), d.type(1) == Type::S32};
  const bool tellsResidence = d.operand(0).is(Kind::Pair);
  lookup.results = destinationsOf(d, tellsResidence ? d.operand(0).elements[0] : d.operand(0), Type::B32);
  if (lookup.results.size() != d.takeVectorSize() || lookup.results.size() > 4)
    Decoder::unsupported("its destination has the wrong form");
  if (tellsResidence) lookup.isResident = d.destination(d.operand(0).elements[1], Type::Pred);
  if (d.opcode() == Opcode::Tld4) lookup.gathered = d.requireOneOf({"r", "g", "b", "a"});
  size_t next = 2;
  d.take("base");
  lookup.level = d.take("level") ? d.source(d.operand(next++), d.type(1)) : d.constant(0, Width::Word);
  if (d.take("grad")) {
    lookup.alongX = sourcesOf(d, d.operand(next++), Type::F32);
    lookup.alongY = sourcesOf(d, d.operand(next++), Type::F32);
  }
  if (next < d.operandCount() && d.operand(next).is(Kind::Vector))
    lookup.offset = sourcesOf(d, d.operand(next++), Type::S32);
  // A last operand would be compared with a depth texture's texels. CUDA makes none, so a GPU ignores it.
  emitDetailed(d, std::move(lookup));
}

struct SizeQuery {
  Slot result;
  Slot handle;
  Slot level;
  unsigned axis;
  uint32_t magic;

  bool run(const Op& op, Warp& warp) const {
    for (const unsigned lane : LanesOf{warp.active}) {
      const Texture* texture = findTexture(warp, *op.site, handle, lane, magic);
      if (warp.alive() == 0) return false;
      const uint32_t number = wordIn(warp, level, lane);
      uint32_t size = texture == nullptr ? 0 : texture->reportedSize[axis];
      if (size != 0 && number != 0) size = number < texture->levelCount ? texture->levels[number].size[axis] : 0;
      warp.lanes<uint32_t>(result)[lane] = size;
    }
    return true;
  }
};

Slot handleOf(Decoder& d, size_t operand) {
  const ptx::Operand& handle = d.operand(operand).elements.at(0);
  if (!handle.is(Kind::Register)) Decoder::unsupported("CUDA 12 removed texture and surface references; use objects");
  return d.source(handle, Type::B64);
}

void decodeQuery(Decoder& d) {
  const std::optional<unsigned> axis = d.takeOneOf({"width", "height", "depth"});
  if (!axis) Decoder::unsupported("a GPU refuses to load this query of an object");
  emitDetailed(d, SizeQuery{d.destination(d.operand(0), d.type()), handleOf(d, 1),
                            d.take("level") ? d.source(d.operand(2), Type::U32) : d.constant(0, Width::Word), *axis,
                            d.opcode() == Opcode::Txq ? Texture::kTextureMagic : Texture::kSurfaceMagic});
}

const Op* answerNo(const Op& op, Warp& warp) {
  warp.setPredicate(op.slots[0], 0);
  return op.next();
}

/// It asks for references, which CUDA 12 removed. An object is none.
void decodeTypeTest(Decoder& d) {
  d.type();
  d.emit(answerNo, {d.destination(d.operand(0), Type::Pred)});
}

}  // namespace

Geometry Geometry::take(Decoder& d) {
  constexpr std::array<Geometry, 7> kAll{{{1, false, false},
                                          {2, false, false},
                                          {3, false, false},
                                          {1, true, false},
                                          {2, true, false},
                                          {3, false, true},
                                          {3, true, true}}};
  if (const auto layers = d.takeOneOf({"2dms", "a2dms"})) return {2, *layers == 1, false, true};
  return kAll[d.requireOneOf({"1d", "2d", "3d", "a1d", "a2d", "cube", "acube"})];
}

TexelOperand::TexelOperand(Decoder& d, size_t operand, Geometry geometry, Type coordinateType)
    : handle(handleOf(d, operand)), layer(d.constant(0, Width::Word)), sample(layer) {
  if (d.operand(operand).elements.size() != 2) Decoder::unsupported("CUDA makes no separate samplers");
  const ptx::Operand& vector = d.operand(operand).elements[1];
  const auto members = vector.is(Kind::Vector) ? std::span(vector.elements) : std::span(&vector, 1);
  const size_t first = (geometry.isLayered ? 1 : 0) + (geometry.hasSamples ? 1 : 0);
  if (members.size() < first + geometry.axes) Decoder::unsupported("it has too few coordinates");
  if (geometry.isLayered) layer = d.source(members[first - 1], Type::U32);
  if (geometry.hasSamples) sample = d.source(members[0], Type::U32);
  for (unsigned n = 0; n < 3; ++n)
    coordinates[n] = n < geometry.axes ? d.source(members[first + n], coordinateType) : d.constant(0, Width::Word);
}

const Texture* findTexture(Warp& warp, const Site& site, Slot handle, unsigned lane, uint32_t magic) {
  const uint64_t address = warp.lanes<uint64_t>(handle)[lane];
  const Allocation* allocation = warp.block.memory.nearOwned(address);
  if (allocation != nullptr && allocation->base == address && allocation->size == sizeof(Texture)) {
    if (allocation->isFreed) {
      reportBadAccess(warp, {&site, AccessKind::Load, ptx::Space::Global, sizeof(Texture), 1}, lane, address);
      return nullptr;
    }
    const auto* texture = reinterpret_cast<const Texture*>(allocation->bytes);
    if (texture->magic == magic) return texture;
  }
  warp.report({.kind = FaultKind::InvalidAddress,
               .site = &site,
               .lanes = laneBit(lane),
               .detail = magic == Texture::kTextureMagic ? "its handle is no texture object"
                                                         : "its handle is no surface object",
               .address = address,
               .size = 1});
  return nullptr;
}

void decodeTexture(Decoder& d) {
  switch (d.opcode()) {
    case Opcode::Tex:
    case Opcode::Tld4: return decodeLookup(d);
    case Opcode::Txq:
    case Opcode::Suq: return decodeQuery(d);
    case Opcode::Istypep: return decodeTypeTest(d);
    default: return decodeSurface(d);
  }
}

}  // namespace cudaemu::emulator
