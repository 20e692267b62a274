#pragma once

#include "ocelot_like/libraries/cufft/transform.h"

namespace cudaemu::cufft {

/// A device function through which a transform loads or stores each element.
struct Callback {
  /// Gives PTX in which a kernel of ours calls it once in each thread, or else nothing. `image` is LTO IR, perhaps in
  /// a fatbin. The API's lock must not be held.
  std::string link(std::string_view image) const;
  /// Makes the run incomplete if there is no PTX.
  void load(const std::string& ptx);

  std::string name;
  libraries::Element type;
  bool stores;
  void* callerInfo;
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
};

/// A plan's callbacks run in kernels before and after its transform, and are checked as any kernel is.
struct Callbacks {
  void requireTypesOf(const Transform& transform) const;
  /// Queues the kernels, and between them has `transform` queue its work on the arrays that they use.
  void surround(const Arrays& arrays, cudaStream_t stream, const std::function<void(const Arrays&)>& transform) const;
  void unload() const;

  std::optional<Callback> load, store;
};

}  // namespace cudaemu::cufft
