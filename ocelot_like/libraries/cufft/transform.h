#pragma once

#include <map>
#include <mutex>

#include "ocelot_like/libraries/common/task.h"
#include "ocelot_like/libraries/cufft/fft.h"

namespace cudaemu::cufft {

/// The input or the output of a transform. The fields have the meanings that `cufftPlanMany` gives them.
struct Side {
  libraries::Element type;
  std::vector<int64_t> embedding{};  ///< Empty for the basic layout, which has no stride or distance either.
  int64_t stride = 1;
  int64_t distance = 0;
};

/// Where one run has its elements. The dimensions are the batch, and then each axis.
struct Arrays {
  libraries::Slices input, output;
};

/// What every plan comes to: a batch of strided transforms. All precisions are computed in double.
class Transform {
 public:
  Transform(std::vector<int64_t> sizes, int64_t count, Side from, Side to)
      : lengths(std::move(sizes)), batch(count), input(std::move(from)), output(std::move(to)) {}

  Arrays arraysAt(const void* from, const void* to) const;
  void run(libraries::Task& task, const Arrays& arrays, bool isInverse);

  const std::vector<int64_t> lengths;  ///< The outermost first.
  const int64_t batch;
  const Side input, output;

 private:
  libraries::Slices slicesOf(const Side& side, const void* address, bool isInPlace) const;
  /// Of the complex side, along the last axis. A real transform keeps only half of its spectrum.
  size_t width() const;
  Fft& fftOf(size_t length, bool isInverse) {
    return ffts_.try_emplace({length, isInverse}, length, isInverse).first->second;
  }
  /// All but the last axis of the grid.
  void transformColumns(bool isInverse);

  std::mutex mutex_;
  std::map<std::pair<size_t, bool>, Fft> ffts_;
  std::optional<RealFft> realFft_;
  // These are kept, since large ones would take page faults in every run.
  std::vector<Number> grid_;  ///< The complex side of one member of the batch, with no gaps.
  std::vector<Number> line_;
};

}  // namespace cudaemu::cufft
