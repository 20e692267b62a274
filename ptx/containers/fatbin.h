#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ptx/isa/target.h"

namespace cudaemu::ptx {

/// One image in a fatbin. It points into the fatbin, and is unpacked only on request.
struct FatbinEntry {
  enum class Kind : uint8_t { Ptx, Cubin, Other };
  enum class Compression : uint8_t { None, Lz4, Zstd };

  Kind kind = Kind::Other;
  Compression compression = Compression::None;
  Target target;
  unsigned version = 0;  ///< For PTX, 90 for ISA 9.0.
  std::string_view assemblerOptions;
  std::span<const std::byte> payload;
  uint64_t unpackedSize = 0;

  /// Throws Error if the data is damaged.
  std::string unpack() const;
};

/// The bytes that the fatbin at `start` says it has, or 0 if no fatbin starts there. Reads 16 bytes.
size_t fatbinSize(const void* start);

/// The entries of the fatbin that begins `bytes`. Throws Error if it is damaged or cut short.
std::vector<FatbinEntry> readFatbin(std::span<const std::byte> bytes);

/// The image of that kind which a driver would choose: the most particular of those that the device can load. If it can
/// load none, the oldest, to name in the refusal. Null if there is none at all.
const FatbinEntry* choose(std::span<const FatbinEntry> entries, FatbinEntry::Kind kind, unsigned deviceArchitecture);

}  // namespace cudaemu::ptx
