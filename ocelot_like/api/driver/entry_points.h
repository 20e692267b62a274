#pragma once

#include <string_view>

namespace cudaemu::driver {

struct Lookup {
  void* function = nullptr;
  bool existsLater = false;  ///< A later version of CUDA has the name.
};

/// The function that `name` means to a program written for that version of CUDA.
Lookup findEntryPoint(std::string_view name, int version, bool isPerThread);

}  // namespace cudaemu::driver
