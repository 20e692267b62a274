#pragma once

#include <optional>
#include <string>

namespace cudaemu::run {

/// The CPU time that the process's cgroups allow, in cores rounded up. `/proc` and `/sys` are sought under `root`.
std::optional<unsigned> cgroupCores(const std::string& root = {});

/// How many threads can run at once, by affinity and cgroups.
unsigned usableCores();

}  // namespace cudaemu::run
