#pragma once

#include <functional>

#include "analysis/traces/manifest.h"

// Reads traces back, as a simulator would.

namespace cudaemu::analysis::traces {

/// A record of any format.
struct ReadRecord {
  uint64_t pc = 0;
  Mask lanes = 0;
  std::string opcode;
  std::vector<unsigned> destinations;
  std::vector<unsigned> sources;
  unsigned size = 0;
  std::vector<uint64_t> addresses;  ///< Of the active lanes; in `macsim-nvbit`, of the cache lines.
};

struct WarpChoice {
  uint64_t block = 0;  ///< Its position among those traced.
  uint64_t warp = 0;
};

/// Calls `visit` for each record of a launch, or of one warp of it, and gives the number of blocks. Throws
/// std::exception, with the file's name, if a file is missing or damaged.
uint64_t readLaunch(const std::string& folder, const Manifest& manifest, const TracedLaunch& launch,
                    std::optional<WarpChoice> choice, const std::function<void(const ReadRecord&)>& visit);

/// What is wrong with a folder's files, or where they differ from its manifest.
std::vector<std::string> findDamage(const std::string& folder, const Manifest& manifest);

}  // namespace cudaemu::analysis::traces
