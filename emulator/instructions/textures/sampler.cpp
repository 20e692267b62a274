// The rules here are an H100's, as recorded. Weights are in 256ths, and those of one lookup add up to 256.

#include "emulator/instructions/textures/sampler.h"

#include <cstring>

#include "emulator/common/narrow_floats.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/textures/unwritten.h"

namespace cudaemu::emulator {
namespace {

using Addressing = Texture::Addressing;
using Channel = Texture::Channel;
using Level = Texture::Level;

constexpr int32_t kWhole = 256;

int32_t share(int32_t weight, int32_t fraction) { return (weight * fraction + kWhole / 2) / kWhole; }
/// Among the four texels of a square, row by row.
std::array<int32_t, 4> splitPlane(int32_t weight, int32_t x, int32_t y) {
  const int32_t right = share(weight, x);
  const int32_t origin = share(weight - right, kWhole - y);
  const int32_t opposite = share(right, y);
  return {origin, right - opposite, weight - right - origin, opposite};
}

float asFloat(uint32_t bits) { return std::bit_cast<float>(bits); }
uint32_t asBits(double value) { return std::bit_cast<uint32_t>(static_cast<float>(value)); }

double powerOfTwo(int exponent) { return std::bit_cast<double>(int64_t{exponent + 1023} << 52); }

/// Rounds to `digits` significant bits, ties away from zero, with no unit below `2^leastUnit`.
double roundAway(double value, int digits, int leastUnit) {
  if (value == 0 || !std::isfinite(value)) return value;
  const int unit = std::max(std::ilogb(value) + 1 - digits, leastUnit);
  return std::round(value * powerOfTwo(-unit)) * powerOfTwo(unit);
}

double exactSrgb(uint32_t code) {
  const double value = code / 255.0;
  return value <= 0.04045 ? value / 12.92 : std::pow((value + 0.055) / 1.055, 2.4);
}

/// The hardware's table has eight bits for each code, and an exponent for each eight codes.
int srgbUnit(uint32_t code) { return std::max(std::ilogb(exactSrgb(code | 7)) - 7, -14); }
double fromSrgb(uint32_t code) { return roundAway(exactSrgb(code), 8, srgbUnit(code)); }

/// A face's axes: the direction's components that grow with s and with t, and the one that points at it.
struct Face {
  std::array<unsigned, 3> axes;
  std::array<float, 3> signs;
};
constexpr std::array<Face, 6> kFaces{{{{2, 1, 0}, {-1, -1, 1}},
                                      {{2, 1, 0}, {1, -1, -1}},
                                      {{0, 2, 1}, {1, 1, 1}},
                                      {{0, 2, 1}, {1, -1, -1}},
                                      {{0, 1, 2}, {1, -1, 1}},
                                      {{0, 1, 2}, {-1, -1, -1}}}};

/// The face that a direction meets, and where, from 0 to 1. Of equal components the later wins.
std::pair<int32_t, Point> project(Point direction) {
  unsigned major = 2;
  for (const unsigned axis : {1U, 0U}) major = std::abs(direction[axis]) > std::abs(direction[major]) ? axis : major;
  const unsigned number = 2 * major + (direction[major] < 0 ? 1 : 0);
  const Face& face = kFaces[number];
  const float size = std::abs(direction[major]);
  const auto along = [&](unsigned n) { return (direction[face.axes[n]] * face.signs[n] / size + 1) / 2; };
  return {static_cast<int32_t>(number), {along(0), along(1), size}};
}

/// Negative for the border.
int32_t resolve(int32_t index, int32_t size, Addressing addressing) {
  if (index >= 0 && index < size) return index;
  if (addressing == Addressing::Border) return -1;
  if (addressing == Addressing::Clamp) return std::clamp(index, 0, size - 1);
  const int32_t period = addressing == Addressing::Wrap ? size : 2 * size;
  const int32_t within = (index % period + period) % period;
  return within < size ? within : period - 1 - within;
}

/// The hardware's logarithm, which looks up eight bits of the fraction and gives eight.
float levelOf(float length) {
  if (length == 0 || !std::isfinite(length)) return std::log2(length);
  const int exponent = std::ilogb(length);
  const double step = std::floor(std::scalbn(length, 8 - exponent)) - kWhole;
  const double fraction = step == 0 ? 0 : std::round(kWhole * std::log2(1 + (step + 0.5) / kWhole) - 0.03);
  return static_cast<float>(exponent + std::fmin(fraction, kWhole - 1) / kWhole);
}

bool isOutside(const Level& level, Indices at, unsigned axis) {
  return static_cast<uint32_t>(at[axis]) >= level.size[axis];
}

Texel unpack(const Texture& texture, const std::byte* bytes) {
  const auto as = [count = texture.channelCount]<class T>(const T* channels) {
    const auto channel = [&](unsigned n) { return n < count ? static_cast<uint32_t>(channels[n]) : 0; };
    return Texel{channel(0), channel(1), channel(2), channel(3)};
  };
  const bool isSigned = texture.channel == Channel::Signed;
  if (texture.channelBytes == 4) return as(reinterpret_cast<const uint32_t*>(bytes));
  if (texture.channelBytes == 2)
    return isSigned ? as(reinterpret_cast<const int16_t*>(bytes)) : as(reinterpret_cast<const uint16_t*>(bytes));
  return isSigned ? as(reinterpret_cast<const int8_t*>(bytes)) : as(reinterpret_cast<const uint8_t*>(bytes));
}

Texel convert(const Texture& texture, Texel raw) {
  const float most = static_cast<float>((1U << (8 * texture.channelBytes % 32)) - 1);
  for (unsigned n = 0; n < texture.channelCount; ++n) {
    if (texture.channel == Channel::Float && texture.channelBytes == 2) raw[n] = asBits(kF16.widen(raw[n]));
    if (!texture.normalisesValues) continue;
    const float value = std::fmax(
        static_cast<float>(static_cast<int32_t>(raw[n])) / (texture.channel == Channel::Signed ? (most - 1) / 2 : most),
        -1.0F);
    raw[n] = asBits(texture.isSrgb && n < 3 ? fromSrgb(raw[n]) : value);
  }
  return raw;
}

}  // namespace

Texel texelAt(const Texture& texture, const std::byte* bytes) {
  const Texel raw = unpack(texture, bytes);
  return texture.channelBytes == 4 && !texture.normalisesValues ? raw : convert(texture, raw);
}

void findSoleTexels(const Texture& texture, unsigned axis, const float* coordinates, PerLane<int32_t>& indices) {
  const auto size = static_cast<double>(texture.levels[0].size[axis]);
  const double scale = texture.normalisesCoordinates ? size : 1;
  const bool isLinear = texture.filtersTexels;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const double x = coordinates[lane] * scale;
    const bool isInside = x >= 0 && x < size;
    const auto index = static_cast<int32_t>(isInside ? x : -1);
    const double pastCentre = (x - index - 0.5) * kWhole;
    indices[lane] = !isLinear || (pastCentre >= -0.5 && pastCentre < 0.5) ? index : -1;
  }
}

/// Two neighbours on one axis, and the weight of the second.
struct Sampler::Span {
  int32_t first;
  int32_t fraction;
};

struct Sampler::Taps {
  std::array<Texel, 24> texels;
  std::array<int32_t, 24> weights;
  std::array<uint8_t, 24> planes;  ///< Each step in z, in each level, is filtered by itself.
  unsigned count = 0;
  uint8_t plane = 0;

  void add(Texel texel, int32_t weight) {
    texels[count] = texel;
    planes[count] = plane;
    weights[count++] = weight;
  }
};

Sampler::Sampler(Warp& warp, const Site& site, unsigned lane, const Texture& texture, Geometry geometry, uint32_t layer,
                 Point at, Indices offset)
    : warp_(warp),
      site_(site),
      lane_(lane),
      texture_(texture),
      geometry_(geometry),
      at_(at),
      offset_(offset),
      addressing_(texture.addressing) {
  const uint32_t faces = geometry.isCube ? 6 : 1;
  slice_ = static_cast<int32_t>(std::min(layer, std::max(texture.levels[0].size[2] / faces, 1U) - 1) * faces);
  if (geometry.isCube) {
    const auto [face, point] = project(at);
    slice_ += face;
    at_ = {point[0], point[1], 0};
    direction_ = at;
    geometry_.axes = 2;
  }
  for (Addressing& mode : addressing_) {
    const bool clamps = geometry.isCube ? texture.isSeamless || !texture.filtersTexels
                                        : !texture.normalisesCoordinates && mode != Addressing::Border;
    if (clamps) mode = Addressing::Clamp;
  }
}

Sampler::Span Sampler::spanOf(const Level& level, unsigned axis, bool isLinear) const {
  const double size = level.size[axis];
  double x = std::isnan(at_[axis]) ? 0 : std::clamp(at_[axis], -0x1p30F, 0x1p30F);
  if (addressing_[axis] == Addressing::Wrap || addressing_[axis] == Addressing::Mirror) x -= 2 * std::floor(x / 2);
  if (texture_.normalisesCoordinates || geometry_.isCube) x *= size;
  x = std::clamp(x + offset_[axis], -16.0, 2 * size + 16);
  if (!isLinear) return {static_cast<int32_t>(std::floor(x)), 0};
  const auto fixed = static_cast<int64_t>(std::floor((x - 0.5) * kWhole + 0.5));
  return {static_cast<int32_t>(fixed >> 8), static_cast<int32_t>(fixed & 0xff)};
}

Texel Sampler::load(const Level& level, Indices at) const {
  Texel raw{};
  if (isOutside(level, at, 0) || isOutside(level, at, 1) || isOutside(level, at, 2)) return raw;
  const uint32_t size = texture_.texelBytes();
  const uint64_t address = level.rowAt(static_cast<uint32_t>(at[1]), static_cast<uint32_t>(at[2])) +
                           uint64_t{size} * static_cast<uint32_t>(at[0]);
  const ScatteredAccess access{{&site_, AccessKind::Load, ptx::Space::Global, size, 1}};
  access.make(warp_, lane_, address, [&](const std::byte* bytes) { raw = unpack(texture_, bytes); });
  return raw;
}

Texel Sampler::loadAddressed(const Level& level, Indices at) const {
  bool isBorder = false;
  for (unsigned axis = 0; axis < std::max(geometry_.axes, 2U); ++axis) {
    at[axis] = resolve(at[axis], static_cast<int32_t>(level.size[axis]), addressing_[axis]);
    isBorder |= at[axis] < 0;
  }
  if (!isBorder) return load(level, at);
  Texel raw{};
  for (unsigned n = 0; n < texture_.channelCount; ++n) {
    const float colour = texture_.border[n];
    const bool isSigned = texture_.channel == Channel::Signed;
    if (texture_.normalisesValues) {
      const double unit = std::fmin(std::fmax(colour, isSigned ? -1 : 0), 1);
      raw[n] =
          static_cast<uint32_t>(std::lround(unit * (isSigned ? 0x7fff : 0xffff)) >> (16 - 8 * texture_.channelBytes));
    } else {
      raw[n] = texture_.channel == Channel::Float && texture_.channelBytes == 2 ? kF16.narrow(colour) : asBits(colour);
    }
  }
  return raw;
}

/// The texel of the next face that lies where `at` would.
Texel Sampler::loadAcrossEdge(const Level& level, Indices at) const {
  const Face& face = kFaces[static_cast<size_t>(at[2] % 6)];
  const auto size = static_cast<float>(level.size[0]);
  Point direction{};
  for (unsigned n = 0; n < 3; ++n)
    direction[face.axes[n]] = face.signs[n] * (n == 2 ? size : 2 * static_cast<float>(at[n]) + 1 - size);
  const auto [next, point] = project(direction);
  return load(level,
              {static_cast<int32_t>(point[0] * size), static_cast<int32_t>(point[1] * size), at[2] / 6 * 6 + next});
}

void Sampler::addTap(Taps& taps, const Level& level, Indices at, int32_t weight) const {
  if (weight == 0) return;
  if (!geometry_.isCube || !texture_.isSeamless || !texture_.filtersTexels)
    return taps.add(loadAddressed(level, at), weight);
  if (!isOutside(level, at, 0) || !isOutside(level, at, 1)) return taps.add(loadAcrossEdge(level, at), weight);
  // Only three texels meet at a corner, and they share the weight of the fourth.
  const auto inside = [&](int32_t index) { return std::clamp(index, 0, static_cast<int32_t>(level.size[0]) - 1); };
  const int32_t third = (weight + 1) / 3;
  taps.add(load(level, {inside(at[0]), inside(at[1]), at[2]}), weight - 2 * third);
  taps.add(loadAcrossEdge(level, {at[0], inside(at[1]), at[2]}), third);
  taps.add(loadAcrossEdge(level, {inside(at[0]), at[1], at[2]}), third);
}

/// The weight is split along z, then x, then y, and rounded each time.
void Sampler::addLevel(Taps& taps, const Level& level, int32_t weight) const {
  std::array<Span, 3> spans{{{}, {}, {slice_, 0}}};
  // Unless it is layered, one dimension is a row that is read at y = 0.
  for (unsigned axis = 0; axis < std::max(geometry_.axes, geometry_.isLayered ? 1U : 2U); ++axis) {
    Span& span = spans[axis] = spanOf(level, axis, texture_.filtersTexels);
    const bool isPastEdge = span.first < 0 || span.first + 1 >= static_cast<int32_t>(level.size[axis]);
    if (isPastEdge && addressing_[axis] == Addressing::Clamp && !(geometry_.isCube && texture_.isSeamless))
      span.fraction = 0;
  }
  const auto [x, y, z] = spans;
  for (int32_t k = 0; k < 2; ++k) {
    const int32_t plane = k == 0 ? weight - share(weight, z.fraction) : share(weight, z.fraction);
    const std::array weights = splitPlane(plane, x.fraction, y.fraction);
    for (int32_t n = 0; n < 4; ++n)
      addTap(taps, level, {x.first + n % 2, y.first + n / 2, z.first + k}, weights[static_cast<size_t>(n)]);
    ++taps.plane;
  }
}

/// What `blend` comes to for one plane of f32, if the result can be neither a denormal nor an infinity.
std::optional<uint32_t> Sampler::blendOrdinaryFloats(const Taps& taps, unsigned channel) {
  uint32_t largest = 0;
  for (unsigned k = 0; k < taps.count; ++k) largest = std::max(largest, taps.texels[k][channel] & 0x7fffffff);
  if (largest == 0) return 0;
  const auto field = static_cast<int>(largest >> 23);
  if (taps.planes[0] != taps.planes[taps.count - 1] || field < 40 || field > 253) return std::nullopt;
  int64_t sum = 0;
  for (unsigned k = 0; k < taps.count; ++k)
    sum += static_cast<int64_t>(asFloat(taps.texels[k][channel]) * powerOfTwo(154 - field)) * taps.weights[k];
  constexpr uint64_t kHalf = 1 << 28;  // Of an f32's last place, in an f64.
  const auto bits = std::bit_cast<uint64_t>(static_cast<double>(sum) * powerOfTwo(field - 162));
  return asBits(std::bit_cast<double>((bits + kHalf) & ~(2 * kHalf - 1)));
}

Texel Sampler::blend(const Texture& texture, const Taps& taps) {
  Texel result{};
  if (texture.normalisesValues) {  // The result has 16 bits.
    const bool isSigned = texture.channel == Channel::Signed;
    for (unsigned n = 0; n < texture.channelCount; ++n) {
      int32_t sum = 0;
      for (unsigned k = 0; k < taps.count; ++k) sum += static_cast<int32_t>(taps.texels[k][n]) * taps.weights[k];
      const int32_t ofBytes = sum + (isSigned ? ((sum >> 4) + (sum >> 12) + 4) >> 3 : (sum + 128) >> 8);
      const double wide = texture.channelBytes == 1 ? ofBytes : (sum + 128) >> 8;
      result[n] = asBits(std::max(wide / (isSigned ? 0x7fff : 0xffff), -1.0));
    }
    if (!texture.isSrgb) return result;
  }
  // A plane's texels are aligned to the largest and, but for sRGB, keep four bits more than their format has. The
  // planes' sums are aligned too, four bits at a time.
  const int digits = texture.channelBytes == 4 ? 24 : 11;
  const int kept = texture.isSrgb ? 8 : digits + 4;
  std::array<Texel, 24> values;
  for (unsigned k = 0; k < taps.count; ++k)
    values[k] = texture.channelBytes == 4 ? taps.texels[k] : convert(texture, taps.texels[k]);
  for (unsigned n = 0; n < std::min<unsigned>(texture.channelCount, texture.isSrgb ? 3 : 4); ++n) {
    if (const auto quick = texture.channelBytes == 4 ? blendOrdinaryFloats(taps, n) : std::nullopt) {
      result[n] = *quick;
      continue;
    }
    std::array<int, 4> fields{};
    for (unsigned k = 0; k < taps.count; ++k) {
      const int field =
          texture.isSrgb ? srgbUnit(taps.texels[k][n]) + 134 : static_cast<int>(values[k][n] >> 23 & 0xff);
      fields[taps.planes[k]] = std::max(fields[taps.planes[k]], field);
    }
    std::array<double, 4> sums{};
    for (unsigned k = 0; k < taps.count; ++k) {
      const int unit = fields[taps.planes[k]] - 126 - kept;
      sums[taps.planes[k]] +=
          std::trunc(asFloat(values[k][n]) * powerOfTwo(-unit)) * taps.weights[k] * powerOfTwo(unit - 8);
    }
    const int unit = std::ranges::max(fields) / 4 * 4 - 138 - digits;
    double sum = 0;
    for (const double part : std::span(sums).first(taps.plane))
      sum += part == 0 ? 0 : std::floor(part * powerOfTwo(-unit));
    result[n] =
        std::isnan(sum) ? 0x7fffffff : asBits(roundAway(sum * powerOfTwo(unit), digits, digits == 24 ? -149 : -24));
  }
  return result;
}

Mask Sampler::sampleInside(Warp& warp, const Site& site, const Texture& texture, std::array<const float*, 2> at,
                           Mask lanes, PerLane<Texel>& results) {
  const Level& level = texture.levels[0];
  const uint32_t size = texture.texelBytes();
  std::array<PerLane<uint64_t>, 4> addresses{};
  PerLane<std::array<int32_t, 4>> weights;
  std::array<Mask, 4> counts{};
  for (const unsigned lane : LanesOf{lanes}) {
    std::array<int32_t, 2> fixed{};
    for (unsigned axis = 0; axis < 2; ++axis) {
      const double extent = level.size[axis];
      const double x = (at[axis][lane] * (texture.normalisesCoordinates ? extent : 1) - 0.5) * kWhole + 0.5;
      fixed[axis] = x >= 0 && x < std::min((extent - 1) * kWhole, 0x1p30) ? static_cast<int32_t>(x) : -1;
    }
    weights[lane] = splitPlane(kWhole, fixed[0] & 0xff, fixed[1] & 0xff);
    if ((fixed[0] | fixed[1]) < 0 || weights[lane][0] == kWhole) continue;
    for (uint32_t n = 0; n < 4; ++n) {
      addresses[n][lane] = level.rowAt(static_cast<uint32_t>(fixed[1] >> 8) + n / 2, 0) +
                           uint64_t{size} * (static_cast<uint32_t>(fixed[0] >> 8) + n % 2);
      counts[n] |= weights[lane][n] != 0 ? laneBit(lane) : 0;
    }
  }
  std::array<PerLane<Texel>, 4> texels{};
  const ScatteredAccess access{{&site, AccessKind::Load, ptx::Space::Global, size, 1}};
  for (unsigned n = 0; n < 4 && warp.alive() != 0; ++n) {
    access.make(warp, counts[n], addresses[n].data(),
                [&](unsigned lane, const std::byte* bytes) { texels[n][lane] = unpack(texture, bytes); });
  }
  const Mask sampled = counts[0] | counts[1] | counts[2] | counts[3];
  for (const unsigned lane : LanesOf{sampled}) {
    Taps taps;
    for (unsigned n = 0; n < 4; ++n) {
      if (hasLane(counts[n], lane)) taps.add(texels[n][lane], weights[lane][n]);
    }
    taps.plane = 1;
    results[lane] = blend(texture, taps);
  }
  return sampled;
}

Texel Sampler::sample(float level) const {
  const float wanted = std::fmin(std::fmax(level + texture_.levelBias, texture_.leastLevel), texture_.mostLevel);
  auto fixed =
      static_cast<int32_t>(std::fmin(std::fmax(wanted, 0.0F), static_cast<float>(texture_.levelCount - 1)) * kWhole);
  if (!texture_.filtersLevels) fixed = (fixed + kWhole / 2) / kWhole * kWhole;
  const auto finer = static_cast<size_t>(fixed / kWhole);
  Taps taps;
  addLevel(taps, texture_.levels[finer], kWhole - fixed % kWhole);
  if (fixed % kWhole != 0) addLevel(taps, texture_.levels[finer + 1], fixed % kWhole);
  return taps.count == 1 && !(texture_.filtersTexels && texture_.normalisesValues) ? convert(texture_, taps.texels[0])
                                                                                   : blend(texture_, taps);
}

Texel Sampler::gather(unsigned channel) const {
  const Level& level = texture_.levels[0];
  const int32_t x = spanOf(level, 0, true).first;
  const int32_t y = spanOf(level, 1, true).first;
  const auto read = [&](unsigned n, int32_t right, int32_t up) {
    const Texel texel = convert(texture_, loadAddressed(level, {x + right, y + up, slice_}));
    for (const Gap& gap : takeGaps(warp_)) followChannel(warp_, site_, texture_, gap, channel, n);
    return texel[channel];
  };
  return {read(0, 0, 1), read(1, 1, 1), read(2, 1, 0), read(3, 0, 0)};
}

Texel Sampler::fetch(Indices at, int32_t level) const {
  if (level < 0 || level >= texture_.levelCount) return {};
  for (unsigned axis = 0; axis < 3; ++axis) at[axis] = static_cast<int32_t>(int64_t{at[axis]} + offset_[axis]);
  if (geometry_.axes < 3) at[2] = slice_;
  return convert(texture_, load(texture_.levels[static_cast<size_t>(level)], at));
}

/// How far `step` moves a cube's direction on its own face, with the next face unfolded beside it.
Point Sampler::stepOnFace(Point step) const {
  const auto [s, t, major] = kFaces[static_cast<size_t>(slice_ % 6)].axes;
  Point moved{direction_[0] + step[0], direction_[1] + step[1], direction_[2] + step[2]};
  const float size = std::max({std::abs(moved[0]), std::abs(moved[1]), std::abs(moved[2])});
  for (float& component : moved) component /= size;
  const unsigned nearest = std::abs(moved[s]) > std::abs(moved[t]) ? s : t;
  moved[nearest] += std::copysign(moved[major] - std::copysign(1.0F, direction_[major]), moved[nearest]);
  const auto along = [&](unsigned axis) { return (moved[axis] - direction_[axis] / std::abs(direction_[major])) / 2; };
  return {along(s), along(t), 0};
}

/// The longest of the two derivatives and the two diagonals between them, by an octagon's measure of length.
float Sampler::levelFor(Point alongX, Point alongY) const {
  if (geometry_.isCube) {
    alongX = stepOnFace(alongX);
    alongY = stepOnFace(alongY);
  }
  const auto cut = [](float value) { return asFloat(asBits(value) & ~0x3fffU); };  // To ten significant bits.
  const auto lengthOf = [&](float ofX, float ofY) {
    Point sizes{};
    for (unsigned axis = 0; axis < geometry_.axes; ++axis) {
      const auto texels = static_cast<float>(texture_.levels[0].size[axis]);
      sizes[axis] = std::fmax(std::abs(cut(ofX * cut(alongX[axis] * texels) + ofY * cut(alongY[axis] * texels))), 0.0F);
    }
    std::ranges::sort(sizes);
    return sizes[2] + sizes[1] * 11 / 32 + sizes[0] / 4;
  };
  return levelOf(std::max({lengthOf(1, 0), lengthOf(0, 1), lengthOf(1, 1) * 11 / 16, lengthOf(1, -1) * 11 / 16}));
}

}  // namespace cudaemu::emulator
