#pragma once

#include "emulator/execution/decoder.h"
#include "emulator/tool/tool.h"

// The instructions of asynchronous work. They go lane by lane, so they are built once and not for each SIMD build.
// A copy is made as soon as it is issued, which is one of the orders that a GPU may choose. Tools learn from
// `Access::completion` how long it could have taken.

namespace cudaemu::emulator {

/// The family `Async`.
void decodeAsync(Decoder& decoder);
void decodeBulkCopy(Decoder& decoder);
void decodeBulkStore(Decoder& decoder);
void decodeTryCancel(Decoder& decoder);
void decodeQueryCancel(Decoder& decoder);
void decodeTensorMapUpdate(Decoder& decoder);
/// `mbarrier` and `cp.async.mbarrier.arrive`.
void decodeMbarrier(Decoder& decoder);

/// Emits the op that tells tools of a commit, or of a wait for all but `pending` groups.
void emitGroupEvent(Decoder& decoder, Synchronisation::Kind event, uint64_t pending = 0);

/// The complete-tx operation on the mbarrier at a generic address. Returns whether the launch goes on.
bool completeTransaction(Warp& warp, const Site& site, unsigned lane, uint64_t mbarrier, uint32_t bytes);
/// Likewise for the one arrival of a `tcgen05.commit`.
bool arriveAsynchronously(Warp& warp, const Site& site, unsigned lane, uint64_t mbarrier);

}  // namespace cudaemu::emulator
