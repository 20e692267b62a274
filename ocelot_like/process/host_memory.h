#pragma once

#include <cstddef>
#include <optional>

// What can be known of the program's own memory without touching it.

namespace cudaemu::process {

bool isHostAccessible(const void* start, size_t size, bool forWriting);

// The library's `malloc` and its kin tell where each block ends. These need no constructor, take no lock, and never
// allocate from the heap.
void noteHeapBlock(const void* start, size_t size);
/// `capacity` is what the allocator says that the block could hold.
void forgetHeapBlock(const void* start, size_t capacity);
/// If a heap block ends within the range: how many bytes of the range come before that end.
std::optional<size_t> bytesBeforeHeapBlockEnds(const void* start, size_t size);

}  // namespace cudaemu::process
