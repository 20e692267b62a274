#include "ocelot_like/libraries/cufft/transform.h"

#include <algorithm>

namespace cudaemu::cufft {

using namespace libraries;

namespace {

/// An inverse transform is the forward one between two conjugations.
void conjugateIf(bool isInverse, std::span<Number> values) {
  if (isInverse) std::ranges::transform(values, values.begin(), [](Number value) { return std::conj(value); });
}

/// In bytes. Rows run along the last axis, and are counted through the whole batch.
uint64_t offsetOfRow(const Slices& slices, uint64_t row) {
  uint64_t offset = 0;
  for (size_t axis = slices.dimensions.size() - 1; axis-- > 0; row /= slices.dimensions[axis].size)
    offset += row % slices.dimensions[axis].size * slices.dimensions[axis].pitch;
  return offset;
}

}  // namespace

size_t Transform::width() const {
  return static_cast<size_t>(input.type.isComplex() && output.type.isComplex() ? lengths.back()
                                                                               : lengths.back() / 2 + 1);
}

Slices Transform::slicesOf(const Side& side, const void* address, bool isInPlace) const {
  std::vector<uint64_t> sizes(lengths.begin(), lengths.end());
  if (side.type.isComplex()) sizes.back() = width();
  std::vector<uint64_t> room = sizes;
  if (isInPlace && !side.type.isComplex()) room.back() = 2 * width();
  std::ranges::copy(side.embedding, room.begin());

  Slices slices{reinterpret_cast<uint64_t>(address), side.type.bytes(), std::vector<Dimension>(sizes.size() + 1)};
  uint64_t pitch = slices.elementBytes * static_cast<uint64_t>(side.stride);
  for (size_t axis = sizes.size(); axis-- > 0; pitch *= room[axis]) slices.dimensions[axis + 1] = {sizes[axis], pitch};
  if (!side.embedding.empty()) pitch = slices.elementBytes * static_cast<uint64_t>(side.distance);
  slices.dimensions[0] = {static_cast<uint64_t>(batch), pitch};
  return slices;
}

void Transform::transformColumns(std::span<Number> grid) {
  constexpr size_t kTogether = 8;  // Neighbouring columns share their cache lines.
  size_t step = width();
  for (size_t axis = lengths.size() - 1; axis-- > 0;) {
    const auto length = static_cast<size_t>(lengths[axis]);
    Fft& fft = fftOf(length);
    std::vector<Number> before(kTogether * length);
    std::vector<Number> after(before.size());
    for (size_t plane = 0; plane < grid.size(); plane += step * length) {
      for (size_t first = plane; first < plane + step; first += kTogether) {
        const size_t count = std::min(kTogether, plane + step - first);
        for (size_t k = 0; k < length; ++k) {
          for (size_t n = 0; n < count; ++n) before[n * length + k] = grid[first + k * step + n];
        }
        for (size_t n = 0; n < count; ++n) fft({&before[n * length], length}, &after[n * length]);
        for (size_t k = 0; k < length; ++k) {
          for (size_t n = 0; n < count; ++n) grid[first + k * step + n] = after[n * length + k];
        }
      }
    }
    step *= length;
  }
}

void Transform::run(Task& task, const void* from, void* to, bool isInverse) {
  const Slices sources = slicesOf(input, from, from == to);
  const Slices targets = slicesOf(output, to, from == to);
  std::byte* target = task.reach("odata", targets, Use::Written);
  const std::byte* source = task.reach("idata", sources, Use::Read);

  const std::scoped_lock lock(mutex_);
  const auto length = static_cast<size_t>(lengths.back());
  const size_t kept = width();
  size_t rows = 1;
  for (const int64_t size : std::span(lengths).first(lengths.size() - 1)) rows *= static_cast<size_t>(size);
  Fft& fft = fftOf(length);
  // A real row's whole spectrum spills into the next row, which comes later, or into the room at the end.
  std::vector<Number> grid(rows * kept + length - kept);
  line_.resize(length);
  std::vector<Number> reals(output.type.isComplex() ? 0 : length);
  for (size_t first = 0; first < rows * static_cast<size_t>(batch); first += rows) {
    for (size_t row = 0; row < rows; ++row) {
      const std::span<Number> loaded = reals.empty() ? std::span(line_) : std::span(&grid[row * kept], kept);
      input.type.loadAll(source + offsetOfRow(sources, first + row), input.stride, loaded);
      conjugateIf(isInverse, loaded);
      if (reals.empty()) fft(line_, &grid[row * kept]);
    }
    transformColumns({grid.data(), rows * kept});
    for (size_t row = 0; row < rows; ++row) {
      std::span<Number> result(&grid[row * kept], kept);
      if (reals.empty()) {
        conjugateIf(isInverse, result);
      } else {
        for (size_t k = 0; k < length; ++k) line_[k] = k < kept ? result[k] : std::conj(result[length - k]);
        fft(line_, reals.data());
        result = reals;
      }
      output.type.storeAll(target + offsetOfRow(targets, first + row), output.stride, result);
    }
  }
}

}  // namespace cudaemu::cufft
