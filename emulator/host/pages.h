#pragma once

#include <cstddef>
#include <cstdint>

namespace cudaemu::emulator {

inline constexpr size_t kPageSize = 4096;

/// Zeros that take no room until they are written. Null if the host refuses.
std::byte* mapZeros(size_t size);
void unmapPages(void* start, size_t size);
/// A huge page saves TLB misses, but commits 2 MB at a touch.
void allowHugePages(void* start, size_t size, bool isAllowed);
/// Gives back the whole pages within a range of private memory, which then read as zeros. False if they are locked.
bool discardPages(void* start, size_t size);
/// Clears private memory. A long stretch goes back to the host, and takes no room until it is written.
void zeroSparsely(void* start, size_t size);

enum class Claim : uint8_t { Granted, Taken, Refused };
/// Maps zeros at exactly `address`, or with `isUsable` false only keeps others out.
Claim claimPages(uint64_t address, size_t size, bool isUsable);
/// Whether `ulimit -v` is in force.
bool isAddressSpaceRationed();

}  // namespace cudaemu::emulator
