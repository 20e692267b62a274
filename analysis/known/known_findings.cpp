// Each row is confirmed in the library's source: CUDA 13.0, CuPy 14.2, CUTLASS 4.7, DeepGEMM 54e2261, PyTorch 2.10 and
// Triton 3.9.

#include "analysis/known/known_findings.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstring>

#include "analysis/common/long_symbols.h"
#include "analysis/shadow/record.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/tensor_memory.h"

namespace cudaemu::analysis {

/// A finding must fit every member that is given.
struct KnownFinding {
  std::string_view kind{};
  Race::Cause cause = Race::Cause::Unordered;
  /// Shell patterns for the signatures of the library's own kernels.
  std::vector<const char*> kernels{};
  /// For a library that is inlined in the user's kernel.
  bool (*code)(const AccessPair&) = nullptr;
  bool (*race)(const Race&, const emulator::Launch&) = nullptr;
  bool (*use)(const emulator::UndefinedUse&) = nullptr;
  bool (*fault)(const emulator::Fault&) = nullptr;
  const char* predecessor = nullptr;  ///< A pattern too.
  std::string_view reason;
};

namespace {

using emulator::Launch;

bool isInOneWarp(const Race& race, const Launch& /*launch*/) {
  return race.earlier.block == race.later.block && race.earlier.actor == race.later.actor;
}

bool areWritesOfOneWarp(const Race& race, const Launch& launch) {
  const auto stores = [](const Record& record) { return record.traits.writes || record.traits.repeats; };
  return isInOneWarp(race, launch) && stores(race.earlier) && stores(race.later);
}

bool overwritesReadOfOwnWarp(const Race& race, const Launch& launch) {
  return isInOneWarp(race, launch) && !race.earlier.traits.writes;
}

/// A user's kernel may have one of these plain names, but hardly CuPy's arrays, passed by value, as well.
bool isCupyPartitionWarp(const Race& race, const Launch& launch) {
  const std::vector<emulator::Extent>& parameters = launch.kernel().parameters();
  return isInOneWarp(race, launch) && parameters.size() >= 5 && parameters[0].size >= 24;
}

bool lacksOnlyWarpSync(const Race& race, const Launch& launch) {
  return isInOneWarp(race, launch) || race.isKnownInWarp;
}

/// Whether any of an iterator's words points into the memory. A zip iterator has several pointers.
bool pointsInto(const Launch& launch, size_t parameter, const emulator::Allocation& memory) {
  const std::vector<emulator::Extent>& all = launch.kernel().parameters();
  for (size_t at = 0; parameter < all.size() && at + sizeof(uint64_t) <= all[parameter].size; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &launch.config().parameters[all[parameter].begin + at], sizeof word);
    if (word - memory.base <= memory.size) return true;
  }
  return false;
}

/// A block learns where to write only from the blocks before it, once they have loaded their tiles. A race on any other
/// memory than that of the parameter `Output` is the user's, in a predicate or an iterator.
template <size_t Output>
bool overwritesEarlierTile(const Race& race, const Launch& launch) {
  return race.earlier.block < race.later.block && !race.earlier.traits.writes && race.later.traits.writes &&
         pointsInto(launch, Output, *race.line.allocation);
}

/// An iterator may have padding, so only the pointer at its start is compared.
bool areSameIterator(const Launch& launch, size_t first, size_t second) {
  const std::vector<emulator::Extent>& all = launch.kernel().parameters();
  return second < all.size() && all[first].size == all[second].size &&
         std::memcmp(launch.config().parameters.data() + all[first].begin,
                     launch.config().parameters.data() + all[second].begin,
                     std::min<size_t>(all[first].size, sizeof(void*))) == 0;
}

bool compactsItemsInPlace(const Race& race, const Launch& launch) {
  return overwritesEarlierTile<1>(race, launch) && areSameIterator(launch, 0, 1);
}

bool compactsPairsInPlace(const Race& race, const Launch& launch) {
  return (overwritesEarlierTile<2>(race, launch) || overwritesEarlierTile<3>(race, launch)) &&
         areSameIterator(launch, 0, 2) && areSameIterator(launch, 1, 3);
}

/// An unwritten input keeps its origin in global memory.
bool comesFromSharedMemory(const emulator::UndefinedUse& use) { return use.origin.place == emulator::Place::Shared; }

bool followsWriteOfOtherBlock(const Race& race, const Launch& /*launch*/) {
  return race.earlier.block != race.later.block && race.earlier.traits.writes;
}

bool isOrderedTooWeakly(const Race& race, const Launch& /*launch*/) {
  return race.shortfall == Race::Shortfall::TooWeak;
}

bool hasOneRead(const Race& race, const Launch& /*launch*/) {
  return race.earlier.traits.writes != race.later.traits.writes;
}

/// The inputs are all read before the atomic that counts the blocks.
bool branchesOnPartialResult(const emulator::UndefinedUse& use) {
  const std::vector<ptx::Instruction>& code = use.origin.site->routine->code.instructions;
  const auto count = std::ranges::find(code, ptx::Opcode::Atom, &ptx::Instruction::opcode);
  return use.kind == emulator::UndefinedUse::Kind::Branch && count != code.end() &&
         use.origin.site->instruction->line > count->line;
}

/// Each of a block's four rows of threads has one index.
bool readsIndexOfSpareRow(const emulator::Fault& fault) {
  return fault.access == emulator::AccessKind::Load && fault.size == 8 && fault.allocation != nullptr &&
         fault.address - fault.allocation->base - fault.allocation->size < 3 * fault.size;
}

bool namesFirstQuarter(const emulator::Fault& fault) {
  return fault.kind == emulator::FaultKind::TensorOutOfQuarter &&
         emulator::TensorMemory::laneOf(static_cast<uint32_t>(fault.address)) <= 16;
}

template <ptx::Opcode Earlier>
bool follows(const AccessPair& pair) {
  return pair.earlier.site->instruction->opcode() == Earlier;
}

// These stand in the place of a kind, for races in tensor memory.
constexpr std::string_view kTensorWarning = "tensor-warning";
constexpr std::string_view kTensorError = "tensor-error";

const std::vector<KnownFinding>& table() {
  constexpr std::string_view kMoreOrder =
      "Triton, CUTLASS and DeepGEMM rely on more order among tcgen05 operations than the manual promises.";
  constexpr std::string_view kMemcpyAsync =
      "cuda::memcpy_async turns an aligned copy into a bulk copy, and adds no proxy fence. The program has ordered the "
      "two accesses, which is all that memcpy_async asks for.";
  constexpr std::string_view kTensorAddress =
      "Triton passes the address of its tensor memory through shared memory, and then reuses that word for a bulk copy "
      "with no fence. Every thread has read the address by then.";
  static const std::vector<KnownFinding> rows{
      {.kind = "shared-race",
       .code = useScratchOfTile,
       .race = lacksOnlyWarpSync,
       .reason = "In a tile wider than a warp, cooperative groups pass results through shared memory. The lanes of a "
                 "warp wait for each other there at a shuffle or a vote, which the model does not count."},
      {.kind = "global-race",
       .kernels = {"void cub::*::DeviceSelectSweepKernel<*SelectImpl)1>(*"},  // SelectPotentiallyInPlace
       .race = overwritesEarlierTile<2>,
       .reason =
           "CUB selects in place, as for thrust::remove_if. A block overwrites an earlier block's input only after "
           "that block has loaded it and published its count, though with no fence."},
      {.kind = "global-race",
       .kernels = {"void thrust::*::_kernel_agent<thrust::*::__unique::UniqueAgent<*"},
       .race = compactsItemsInPlace,
       .reason = "thrust::unique works in place. A block overwrites an earlier block's input only after that block has "
                 "loaded it and published its count, though with no fence."},
      {.kind = "global-race",
       .kernels = {"void cub::*::DeviceUniqueByKeySweepKernel<*"},
       .race = compactsPairsInPlace,
       .reason = "thrust::unique_by_key works in place. A block overwrites an earlier block's input only after that "
                 "block has loaded it and published its count, though with no fence."},
      {.kind = "shared-race",
       .kernels = {"void cub::*::DeviceRleSweepKernel<*"},
       .race = areWritesOfOneWarp,
       .reason = "In CUB's NonTrivialRuns, lanes store the items that they discard to one spare slot, which nothing "
                 "reads."},
      {.kind = "shared-race",
       .code = clearsMatchMask,
       .race = overwritesReadOfOwnWarp,
       .reason = "In CUB's radix ranking by atomics, a lane clears a mask that the others have read. They have used it "
                 "for a shuffle by then, which the model does not count."},
      {.kind = "stream-race",
       .kernels = {"void cub::*::DeviceMergeSortMergeKernel<*"},
       .predecessor = "void cub::*::DeviceMergeSortPartitionKernel<*",
       .reason =
           "CUB's merge sort, as for thrust::sort, reads its partitions before it waits for the kernel that writes "
           "them. On a GPU that can crash. NVIDIA has fixed it (CCCL pull request 5456), so use a later CCCL."},
      {.kind = "uninitialized-read",
       .kernels = {"void thrust::*::_kernel_agent<thrust::*::SetOpAgent<*::serial_set_intersection,*"},
       .use = comesFromSharedMemory,
       .reason = "thrust::set_intersection goes on comparing past the end of its tile, and emits nothing from there."},
      {.cause = Race::Cause::Widened,
       .reason = "libcu++ updates an atomic of one or two bytes by swapping the whole word. The swap leaves the other "
                 "bytes as it finds them."},
      {.cause = Race::Cause::Proxy, .code = isCopyOfMemcpyAsync, .reason = kMemcpyAsync},
      {.cause = Race::Cause::ProxyAfterRead, .code = isCopyOfMemcpyAsync, .reason = kMemcpyAsync},
      {.cause = Race::Cause::Proxy, .code = passesTensorAddress, .reason = kTensorAddress},
      {.cause = Race::Cause::ProxyAfterRead, .code = passesTensorAddress, .reason = kTensorAddress},
      {.code = passesTensorAddress, .race = isOrderedTooWeakly, .reason = kTensorAddress},
      {.kind = kTensorWarning, .code = isOfTritonOrCute, .reason = kMoreOrder},
      {.kind = kTensorError,
       .kernels = {"void cutlass::device_kernel<*::MainloopSm100*StreamKScheduler*"},
       .code = follows<ptx::Opcode::Tcgen05St>,
       .reason =
           "CUTLASS's stream-K scheduler stores its sums back to tensor memory with no tcgen05.wait::st. The same "
           "threads load them next, and use them before they release the columns."},
      {.kind = kTensorWarning, .kernels = {"void cutlass::device_kernel<*", "void deep_gemm::*"}, .reason = kMoreOrder},
      {.kind = "shared-race",
       .kernels = {"void deep_gemm::*"},
       .code = follows<ptx::Opcode::Tcgen05Alloc>,
       .race = isOrderedTooWeakly,
       .reason =
           "In DeepGEMM's pairs, only a relaxed barrier lies between tcgen05.alloc and the reads of its address."},
      {.kind = "out-of-bounds",
       .kernels = {"void deep_gemm::*"},
       .fault = namesFirstQuarter,
       .reason = "In DeepGEMM every warp names the first quarter of tensor memory, since a GPU gives each its own."},
      {.kind = "shared-race",
       .cause = Race::Cause::ProxyAfterRead,
       .kernels = {"void cutlass::device_kernel<*::MainloopSm120*"},
       .reason = "CUTLASS's main loops for sm_120 hand a stage back to the bulk copies with no proxy fence after their "
                 "reads. A barrier and an mbarrier order the two."},
      {.kind = "shared-race",
       .kernels = {"void cutlass::device_kernel<*::MainloopSm120TmaWarpSpecializedSparse*"},
       .code = hasUnusedMatrixLoad,
       .reason = "CUTLASS's sparse main loop for sm_120 loads fragments of B from past its tile, and never uses them."},
      {.kind = "shared-race",
       .cause = Race::Cause::Proxy,
       .kernels = {"void cutlass::device_kernel<*::MainloopSm100UmmaCpAsyncWarpSpecialized*"},
       .reason =
           "CUTLASS's main loop for unaligned matrices on sm_100 fills its stages with cp.async and plain stores, "
           "and has no proxy fence before the tensor core reads them."},
      {.kind = "shared-race",
       .kernels = {"cupy_nonzero_kernel_incomplete_scan"},
       .race = overwritesReadOfOwnWarp,
       .reason = "In cupy.nonzero, a lane overwrites a sum that its neighbour has read and shuffled to it. The model "
                 "does not count the shuffle."},
      {.kind = "global-race",
       .kernels = {"partition_kernel", "partition_merge_kernel", "argpartition_kernel", "argpartition_merge_kernel"},
       .race = isCupyPartitionWarp,
       .reason = "In cupy.partition and argpartition, the lanes of a warp sort their share with no __syncwarp(). CuPy "
                 "relies on their running in step, and its caller can change nothing."},
      {.kind = "global-race",
       .kernels = {"cupyx_scipy_ndimage_label_connect", "cupyx_scipy_ndimage_label_count"},
       .reason = "cupyx.scipy.ndimage.label joins sets with plain loads beside its stores. Whichever parent a thread "
                 "reads, it leads to the same root."},
      {.kind = "global-race",
       .kernels = {"void at::native::reduce_kernel<*", "fmha_cutlassB_*(PyTorchMemEffAttention::*"},
       .race = followsWriteOfOtherBlock,
       .reason = "In PyTorch's reductions and attention, one thread sees the other blocks' signal, and passes it on at "
                 "a barrier with no fence before that."},
      {.kind = "uninitialized-read",
       .kernels = {"void at::native::reduce_kernel<*"},
       .use = branchesOnPartialResult,
       .reason = "In PyTorch's reductions, threads that have no output still combine the blocks' partial results, "
                 "which nothing wrote for them."},
      {.kind = "shared-race",
       .kernels = {"void at::native::*::layer_norm_grad_input_kernel*"},
       .race = overwritesReadOfOwnWarp,
       .reason = "In PyTorch's layer norm, a lane overwrites a sum that its neighbour has read and shuffled to it. The "
                 "model does not count the shuffle."},
      {.kind = "shared-race",
       .kernels = {"void at::native::*::gatherKthValue<*"},
       .race = hasOneRead,
       .reason =
           "torch.kthvalue reads the least index so far while others lower it. A stale one only delays its exit."},
      {.kind = "uninitialized-read",
       .kernels = {"void at::native::compute_mode<*"},
       .use = comesFromSharedMemory,
       .reason = "torch.mode sorts a row with unwritten padding, and ignores how that compares."},
      {.kind = "out-of-bounds",
       .kernels = {"void *::indexing_backward_kernel_stride_1<*"},
       .fault = readsIndexOfSpareRow,
       .reason = "In the gradient of PyTorch's indexing, spare threads read past the last index, and do not use it."},
  };
  return rows;
}

bool fitsKernel(const KnownFinding& known, const std::string& signature) {
  const auto fits = [&](const char* pattern) { return fnmatch(pattern, signature.c_str(), 0) == 0; };
  return known.kernels.empty() || std::ranges::any_of(known.kernels, fits);
}

const KnownFinding* findRow(std::string_view kind, const emulator::Kernel& kernel, auto fitsOtherwise) {
  const std::string& signature = demangleFully(kernel.name());
  const auto row = std::ranges::find_if(table(), [&](const KnownFinding& known) {
    return (known.kind.empty() || known.kind == kind) && fitsKernel(known, signature) && fitsOtherwise(known);
  });
  return row == table().end() ? nullptr : &*row;
}

}  // namespace

const KnownFinding* knownRaceAt(const Race& race, const AccessPair& pair) {
  const char* kind = race.line.allocation == nullptr ? "shared-race" : "global-race";
  return findRow(kind, pair.launch.kernel(), [&](const KnownFinding& known) {
    return known.cause == race.cause && (known.code == nullptr || known.code(pair));
  });
}

bool explains(const KnownFinding& known, const Race& race, const Launch& launch) {
  return known.race == nullptr || known.race(race, launch);
}

bool hasKnownBlockOrder(const emulator::Kernel& kernel) {
  return findRow("global-race", kernel, [](const KnownFinding& known) { return !known.kernels.empty(); }) != nullptr;
}

const KnownFinding* knownTensorRaceAt(const AccessPair& pair, bool isWarning) {
  return findRow(isWarning ? kTensorWarning : kTensorError, pair.launch.kernel(), [&](const KnownFinding& known) {
    return !known.kind.empty() && (known.code == nullptr || known.code(pair));
  });
}

const KnownFinding* knownUseIn(const emulator::Kernel& kernel, const emulator::UndefinedUse& use) {
  return findRow("uninitialized-read", kernel,
                 [&](const KnownFinding& known) { return known.use != nullptr && known.use(use); });
}

const KnownFinding* knownOverrunIn(const emulator::Kernel& kernel, const emulator::Fault& fault) {
  return findRow("out-of-bounds", kernel,
                 [&](const KnownFinding& known) { return known.fault != nullptr && known.fault(fault); });
}

const KnownFinding* knownEarlyReadIn(const emulator::Kernel& kernel, const emulator::Kernel& predecessor) {
  return findRow("stream-race", kernel, [&](const KnownFinding& known) {
    return known.predecessor != nullptr &&
           fnmatch(known.predecessor, demangleFully(predecessor.name()).c_str(), 0) == 0;
  });
}

uint32_t numberOf(const KnownFinding& known) { return static_cast<uint32_t>(&known - table().data()); }

std::string_view reasonOf(const KnownFinding& known) { return known.reason; }

}  // namespace cudaemu::analysis
