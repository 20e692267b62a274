#pragma once

#include "emulator/execution/decoder.h"
#include "emulator/instructions/tcgen05/dots.h"

// `tcgen05` (PTX ISA 9.7.16). Each operation is made as soon as it is issued, and tools learn how long it could have
// taken. These files go cell by cell, so they are built once, and are given a SIMD build's arithmetic.

namespace cudaemu::emulator {

void decodeTcgen05(Decoder& decoder, AddDots addDots);

/// `alloc`, `dealloc` and `relinquish_alloc_permit`.
void decodeTensorAllocation(Decoder& decoder);
/// `ld` and `st`.
void decodeTensorMove(Decoder& decoder);
void decodeTensorFill(Decoder& decoder);
void decodeTensorProduct(Decoder& decoder, AddDots addDots);

/// Takes `.cta_group`, and gives whether it is 2.
inline bool takesPair(Decoder& decoder) { return decoder.requireOneOf({"cta_group::1", "cta_group::2"}) == 1; }

}  // namespace cudaemu::emulator
