#include "ocelot_like/libraries/cufft/transform.h"

#include <algorithm>

namespace cudaemu::cufft {

using namespace libraries;

namespace {

/// An array along its last axis. Rows are counted through the whole batch, and a complex element is two doubles.
struct Rows {
  void load(uint64_t row, double* to) const {
    forEach(
        row, [&]<class Real>(const Real& part) { *to++ = part; },
        [&](const void* element) {
          const Number value = type.load(element, 0);
          *to++ = value.real();
          if (type.isComplex()) *to++ = value.imag();
        });
  }

  void store(uint64_t row, const double* from) const {
    forEach(
        row, [&]<class Real>(Real& part) { part = static_cast<Real>(*from++); },
        [&](void* element) {
          type.store(element, 0, {from[0], type.isComplex() ? from[1] : 0});
          from += type.isComplex() ? 2 : 1;
        });
  }

  /// Gives each float or double to `onPart`. An element of another type goes to `onElement`.
  void forEach(uint64_t row, auto onPart, auto onElement) const {
    std::byte* first = bytes;
    for (size_t axis = dimensions.size() - 1; axis-- > 0; row /= dimensions[axis].size)
      first += row % dimensions[axis].size * dimensions[axis].pitch;
    const auto each = [first, last = dimensions.back()](auto visit) {
      for (uint64_t n = 0; n < last.size; ++n) visit(first + n * last.pitch);
    };
    const auto eachPart = [&]<class Real>(Real /*zero*/) {
      if (!type.isComplex()) return each([&](void* element) { onPart(*static_cast<Real*>(element)); });
      each([&](void* element) { onPart(static_cast<Real*>(element)[0]), onPart(static_cast<Real*>(element)[1]); });
    };
    type.real().letter == 's' ? eachPart(0.0F) : type.real().letter == 'd' ? eachPart(0.0) : each(onElement);
  }

  Element type;
  std::byte* bytes;
  std::span<const Dimension> dimensions;
};

double* partsOf(Number* values) { return reinterpret_cast<double*>(values); }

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

Arrays Transform::arraysAt(const void* from, const void* to) const {
  return {slicesOf(input, from, from == to), slicesOf(output, to, from == to)};
}

void Transform::transformColumns(bool isInverse) {
  constexpr size_t kTogether = 8;  // Neighbouring columns share their cache lines.
  size_t step = width();
  for (size_t axis = lengths.size() - 1; axis-- > 0;) {
    const auto length = static_cast<size_t>(lengths[axis]);
    Fft& fft = fftOf(length, isInverse);
    std::vector<Number> before(kTogether * length);
    std::vector<Number> after(before.size());
    for (size_t plane = 0; plane < grid_.size(); plane += step * length) {
      for (size_t first = plane; first < plane + step; first += kTogether) {
        const size_t count = std::min(kTogether, plane + step - first);
        for (size_t k = 0; k < length; ++k) {
          for (size_t n = 0; n < count; ++n) before[n * length + k] = grid_[first + k * step + n];
        }
        for (size_t n = 0; n < count; ++n) fft(&before[n * length], &after[n * length]);
        for (size_t k = 0; k < length; ++k) {
          for (size_t n = 0; n < count; ++n) grid_[first + k * step + n] = after[n * length + k];
        }
      }
    }
    step *= length;
  }
}

void Transform::run(Task& task, const Arrays& arrays, bool isInverse) {
  const Rows target{output.type, task.reach("odata", arrays.output, Use::Written), arrays.output.dimensions};
  const Rows source{input.type, task.reach("idata", arrays.input, Use::Read), arrays.input.dimensions};

  const std::scoped_lock lock(mutex_);
  const auto length = static_cast<size_t>(lengths.back());
  const size_t kept = width();
  size_t rows = 1;
  for (const int64_t size : std::span(lengths).first(lengths.size() - 1)) rows *= static_cast<size_t>(size);
  grid_.resize(rows * kept);
  line_.resize(kept);
  if (input.type != output.type && !realFft_) realFft_.emplace(length, isInverse);
  double* line = partsOf(line_.data());
  // Real rows are transformed first on the way there, and last on the way back.
  for (size_t first = 0; first < rows * static_cast<size_t>(batch); first += rows) {
    for (size_t row = 0; row < rows; ++row) {
      Number* spectrum = &grid_[row * kept];
      source.load(first + row, output.type.isComplex() ? line : partsOf(spectrum));
      if (!input.type.isComplex()) realFft_->forward(line, spectrum);
      if (!realFft_) fftOf(length, isInverse)(line_.data(), spectrum);
    }
    transformColumns(isInverse);
    for (size_t row = 0; row < rows; ++row) {
      Number* spectrum = &grid_[row * kept];
      if (!output.type.isComplex()) realFft_->inverse(spectrum, line);
      target.store(first + row, output.type.isComplex() ? partsOf(spectrum) : line);
    }
  }
}

}  // namespace cudaemu::cufft
