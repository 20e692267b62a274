#pragma once

#include <optional>
#include <string>

#include "ocelot_like/loader/machine_code.h"

namespace cudaemu::emulator {
class Kernel;
}  // namespace cudaemu::emulator

namespace cudaemu::device {

/// The most that a thread can have.
inline constexpr int kMostRegisters = 255;

/// For each thread of a kernel.
struct RegisterCount {
  int least;  ///< Only this may refuse a launch.
  int likely;
  int most;
  bool isExact;
};

/// What NVIDIA's compiler has made of a module, or would make of it.
class Assembly {
 public:
  /// Takes PTX, a fatbin or a cubin. `cap` is the limit on registers that the program gave with it.
  explicit Assembly(const void* image, int cap = kMostRegisters);

  /// From the cubin, or else an estimate.
  RegisterCount quickCount(const emulator::Kernel& kernel) const;
  /// From ptxas. Nothing if that is not installed, or the module is too large to ask about.
  std::optional<RegisterCount> exactCount(const emulator::Kernel& kernel) const;

 private:
  void readFatbin(const void* fatbin);

  std::optional<loader::MachineCode> code_;  ///< It may be for another architecture.
  std::string text_;                         ///< Empty unless ptxas may be asked.
  int cap_;
};

}  // namespace cudaemu::device
