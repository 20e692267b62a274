#include "ptx/containers/fatbin.h"

#include <fmt/core.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>

#include "ptx/ir/error.h"

namespace cudaemu::ptx {
namespace {

constexpr uint32_t kMagic = 0xba55ed50;
constexpr uint64_t kMaxUnpackedSize = uint64_t{1} << 30;
/// Four bytes of zstd can stand for a block of 128 KiB. A header that claims more is not worth the memory.
constexpr uint64_t kBestRatio = 1 << 15;
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;
constexpr uint64_t kArchitectureSpecificFlag = 0x100000;
constexpr uint64_t kFamilySpecificFlag = 0x200000;

struct Header {
  uint32_t magic;
  uint16_t version;
  uint16_t headerSize;
  uint64_t entriesSize;
};

struct Extent {
  uint32_t offset;
  uint32_t size;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t headerSize;
  uint64_t paddedSize;
  uint32_t compressedSize;
  uint32_t optionsExtentOffset;
  uint16_t minor;
  uint16_t major;
  uint32_t architecture;
  Extent sourceName;
  uint64_t flags;
  uint64_t reserved;
  uint64_t unpackedSize;
};

std::span<const std::byte> slice(std::span<const std::byte> bytes, uint64_t offset, uint64_t size,
                                 std::string_view what) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw Error(fmt::format("the fatbin is cut short: {} needs {} bytes at offset {}, but only {} are there", what,
                            size, offset, bytes.size()));
  }
  return bytes.subspan(offset, size);
}

template <class T>
T read(std::span<const std::byte> bytes, uint64_t offset, std::string_view what) {
  T value;
  std::memcpy(&value, slice(bytes, offset, sizeof value, what).data(), sizeof value);
  return value;
}

const char* characters(std::span<const std::byte> bytes) { return reinterpret_cast<const char*>(bytes.data()); }

FatbinEntry describe(std::span<const std::byte> fatbin, uint64_t offset, const EntryHeader& header) {
  FatbinEntry entry;
  if (header.kind == 1) entry.kind = FatbinEntry::Kind::Ptx;
  if (header.kind == 2) entry.kind = FatbinEntry::Kind::Cubin;
  if ((header.flags & kLz4Flag) != 0) entry.compression = FatbinEntry::Compression::Lz4;
  if ((header.flags & kZstdFlag) != 0) entry.compression = FatbinEntry::Compression::Zstd;
  entry.target.architecture = header.architecture;
  if ((header.flags & kFamilySpecificFlag) != 0) entry.target.variant = Target::Variant::Family;
  if ((header.flags & kArchitectureSpecificFlag) != 0) entry.target.variant = Target::Variant::Specific;
  entry.version = header.major * 10U + header.minor;
  entry.payload = slice(fatbin, offset + header.headerSize, header.paddedSize, "an entry's data");
  entry.unpackedSize = header.unpackedSize;
  if (entry.compression != FatbinEntry::Compression::None) {
    entry.payload = slice(entry.payload, 0, header.compressedSize, "an entry's compressed data");
  }
  if (header.optionsExtentOffset != 0 && entry.kind == FatbinEntry::Kind::Ptx) {
    const auto extent = read<Extent>(fatbin, offset + header.optionsExtentOffset, "an entry's options");
    entry.assemblerOptions = {characters(slice(fatbin, offset + extent.offset, extent.size, "an entry's options")),
                              extent.size};
  }
  return entry;
}

}  // namespace

std::string FatbinEntry::unpack() const {
  if (compression == Compression::None) return {characters(payload), payload.size()};
  if (unpackedSize > kMaxUnpackedSize || payload.size() > kMaxUnpackedSize) {
    throw Error(fmt::format("a fatbin entry unpacks to {} bytes; the limit is {}", unpackedSize, kMaxUnpackedSize));
  }
  std::string text(std::min(unpackedSize, kBestRatio * payload.size()), '\0');
  if (compression == Compression::Zstd) {
    const size_t size = ZSTD_decompress(text.data(), text.size(), payload.data(), payload.size());
    if (ZSTD_isError(size) != 0)
      throw Error(fmt::format("a fatbin entry's zstd data is damaged: {}", ZSTD_getErrorName(size)));
    text.resize(size);
  } else {
    const int size = LZ4_decompress_safe(characters(payload), text.data(), static_cast<int>(payload.size()),
                                         static_cast<int>(text.size()));
    if (size < 0) throw Error("a fatbin entry's LZ4 data is damaged");
    text.resize(static_cast<size_t>(size));
  }
  return text;
}

size_t fatbinSize(const void* start) {
  Header header{};
  std::memcpy(&header, start, sizeof header);
  return header.magic == kMagic ? header.headerSize + header.entriesSize : 0;
}

std::vector<FatbinEntry> readFatbin(std::span<const std::byte> bytes) {
  const auto header = read<Header>(bytes, 0, "the header");
  if (header.magic != kMagic) throw Error(fmt::format("not a fatbin: it starts with {:#010x}", header.magic));
  const auto fatbin = bytes.first(header.headerSize +
                                  slice(bytes, header.headerSize, header.entriesSize, "the list of entries").size());
  std::vector<FatbinEntry> entries;
  for (uint64_t offset = header.headerSize; offset < fatbin.size();) {
    const auto entry = read<EntryHeader>(fatbin, offset, "an entry's header");
    if (entry.headerSize < sizeof entry) throw Error(fmt::format("the fatbin's entry at offset {} is damaged", offset));
    entries.push_back(describe(fatbin, offset, entry));
    offset += entry.headerSize + entry.paddedSize;
  }
  return entries;
}

const FatbinEntry* choose(std::span<const FatbinEntry> entries, FatbinEntry::Kind kind, unsigned deviceArchitecture) {
  const auto isBetter = [&](Target a, Target b) {
    const bool loads = a.loadsOn(deviceArchitecture);
    if (loads != b.loadsOn(deviceArchitecture)) return loads;
    return loads ? a > b : a < b;
  };
  const FatbinEntry* best = nullptr;
  for (const FatbinEntry& entry : entries) {
    if (entry.kind == kind && (best == nullptr || isBetter(entry.target, best->target))) best = &entry;
  }
  return best;
}

}  // namespace cudaemu::ptx
