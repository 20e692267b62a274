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

/// What every plan comes to: a batch of strided transforms. All precisions are computed in double.
class Transform {
 public:
  Transform(std::vector<int64_t> sizes, int64_t count, Side from, Side to)
      : lengths(std::move(sizes)), batch(count), input(std::move(from)), output(std::move(to)) {}

  void run(libraries::Task& task, const void* from, void* to, bool isInverse);

  const std::vector<int64_t> lengths;  ///< The outermost first.
  const int64_t batch;
  const Side input, output;

 private:
  /// The batch, then each axis.
  libraries::Slices slicesOf(const Side& side, const void* address, bool isInPlace) const;
  /// Of the complex side, along the last axis. A real transform keeps only half of its spectrum.
  size_t width() const;
  Fft& fftOf(size_t length) { return ffts_.try_emplace(length, length).first->second; }
  /// All but the last axis of a dense array.
  void transformColumns(std::span<Number> grid);

  std::mutex mutex_;
  std::map<size_t, Fft> ffts_;
  std::vector<Number> line_;  ///< Kept, since a long one would take page faults in every run.
};

}  // namespace cudaemu::cufft
