#pragma once

namespace cudaemu::device {

/// Notes which toolkit built the program, by the first fatbin that it registers.
void noteToolkitOf(const void* fatbin);
/// CUDA 12 gives other parameters to some of the names that CUDA 13 has.
bool isBuiltWithCuda12();

inline constexpr int kDriverVersion = 13000;
inline int runtimeVersion() { return isBuiltWithCuda12() ? 12090 : kDriverVersion; }

}  // namespace cudaemu::device
