// CUB's block-wide and warp-wide collectives, with each of their algorithms.
#include <cub/block/block_run_length_decode.cuh>
#include <cub/block/block_shuffle.cuh>
#include <cub/cub.cuh>

#include "sweep.h"

using namespace cub;

constexpr int kThreads = 128, kItems = 4, n = kThreads * kItems;

/// Each kernel gives every thread its items, does `Step` to them, and stores them.
template <class Step, class T>
__global__ void apply(const T* in, T* out) {
  T items[kItems];
  LoadDirectBlocked(threadIdx.x, in, items);
  Step()(items, in, out);
  StoreDirectBlocked(threadIdx.x, out, items);
}

template <class Step, class T>
void check(const char* what, const std::vector<T>& wanted) {
  const Buffer<T> in = randomValues<T>(n), out(2 * n);
  apply<Step><<<1, kThreads>>>(in.data, out.data);
  expect(what, out, wanted);
}

template <class Collective>
__device__ Collective ofBlock() {
  __shared__ typename Collective::TempStorage storage;
  return Collective(storage);
}

template <class Collective, int kLanes>
__device__ Collective ofWarp() {
  __shared__ typename Collective::TempStorage storage[kThreads >> Log2<kLanes>::VALUE];
  return Collective(storage[threadIdx.x >> Log2<kLanes>::VALUE]);
}

#define STEP(Name, Option)                                               \
  template <class T, Option kOption>                                     \
  struct Name {                                                          \
    __device__ void operator()(T (&items)[kItems], const T* in, T* out); \
  };                                                                     \
  template <class T, Option kOption>                                     \
  __device__ void Name<T, kOption>::operator()(T(&items)[kItems], const T* in, T* out)

STEP(Reduce, BlockReduceAlgorithm) {
  items[0] = ofBlock<BlockReduce<T, kThreads, kOption>>().Sum(items);
  if (threadIdx.x != 0) items[0] = 0;
}

STEP(ReducePart, BlockReduceAlgorithm) {
  const T sum = ofBlock<BlockReduce<T, kThreads, kOption>>().Sum(T(1), 77);
  if (threadIdx.x == 0) items[0] = sum;
}

STEP(Scan, BlockScanAlgorithm) { ofBlock<BlockScan<T, kThreads, kOption>>().InclusiveSum(items, items); }

STEP(Load, BlockLoadAlgorithm) { ofBlock<BlockLoad<T, kThreads, kItems, kOption>>().Load(in, items, n - 5, T(0)); }

STEP(Store, BlockStoreAlgorithm) {
  ofBlock<BlockStore<T, kThreads, kItems, kOption>>().Store(out + n, items, n - 5);
  __syncthreads();
  LoadDirectBlocked(threadIdx.x, out + n, items, n - 5);
}

STEP(RadixSort, int) { ofBlock<BlockRadixSort<T, kThreads, kItems, NullType, kOption>>().Sort(items); }

STEP(MergeSort, int) {
  ofBlock<BlockMergeSort<T, kThreads, kItems>>().Sort(items, cuda::std::less<T>(), kOption, T(100));
}

STEP(Difference, int) {
  ofBlock<BlockAdjacentDifference<T, kThreads>>().SubtractLeft(items, items, cuda::std::minus<T>());
}

STEP(Exchange, bool) {
  auto exchange = ofBlock<BlockExchange<T, kThreads, kItems, kOption>>();
  exchange.BlockedToWarpStriped(items, items);
  __syncthreads();
  exchange.WarpStripedToBlocked(items, items);
  __syncthreads();
  exchange.BlockedToStriped(items, items);
  __syncthreads();
  int ranks[kItems];
  for (int i = 0; i < kItems; ++i) ranks[i] = i * kThreads + threadIdx.x;
  exchange.ScatterToBlocked(items, items, ranks);
}

STEP(Heads, int) {
  int heads[kItems], tails[kItems];
  ofBlock<BlockDiscontinuity<T, kThreads>>().FlagHeadsAndTails(heads, tails, items, cuda::std::not_equal_to<T>());
  for (int i = 0; i < kItems; ++i) items[i] = heads[i];
}

STEP(Shift, int) { ofBlock<BlockShuffle<T, kThreads>>().Down(items, items); }

STEP(Histogram, BlockHistogramAlgorithm) {
  __shared__ unsigned counts[100];
  unsigned char samples[kItems];
  for (int i = 0; i < kItems; ++i) samples[i] = items[i];
  ofBlock<BlockHistogram<unsigned char, kThreads, kItems, 100, kOption>>().Histogram(samples, counts);
  __syncthreads();
  items[0] = counts[0];
}

STEP(Decode, int) {
  using Decoder = BlockRunLengthDecode<T, kThreads, kItems, kItems>;
  __shared__ typename Decoder::TempStorage storage;
  unsigned lengths[kItems] = {1, 1, 1, 1}, total = 0;
  Decoder(storage, items, lengths, total).RunLengthDecode(items, 0);
}

STEP(Rank, int) {
  using Ranker =
      cuda::std::conditional_t<kOption == 0, BlockRadixRankMatch<kThreads, 7, false>,
                               BlockRadixRankMatchEarlyCounts<kThreads, 7, false, BLOCK_SCAN_WARP_SCANS,
                                                              kOption == 1 ? WARP_MATCH_ANY : WARP_MATCH_ATOMIC_OR>>;
  unsigned keys[kItems];
  int ranks[kItems];
  for (int i = 0; i < kItems; ++i) keys[i] = items[i];
  ofBlock<Ranker>().RankKeys(keys, ranks, BFEDigitExtractor<unsigned>(0, 7));
  ofBlock<BlockExchange<T, kThreads, kItems>>().ScatterToBlocked(items, items, ranks);
}

STEP(ReduceInWarp, int) {
  if (threadIdx.x < 32 && (kOption == 32 || threadIdx.x < kOption)) {
    const T sum = ofWarp<WarpReduce<T, kOption>, kOption>().Sum(T(1));
    if (threadIdx.x == 0) items[0] = sum;
  }
}

STEP(ReduceSegments, int) {
  if (threadIdx.x < kOption) {
    const T sum = ofWarp<WarpReduce<T, kOption>, kOption>().HeadSegmentedSum(T(1), threadIdx.x % 5 == 0);
    if (threadIdx.x == 0) items[0] = sum;
  }
}

STEP(ScanInWarp, int) {
  if (threadIdx.x < kOption) {
    T before;
    ofWarp<WarpScan<T, kOption>, kOption>().ExclusiveSum(T(1), before, items[0]);
    items[1] = before;
  }
}

STEP(SortInWarp, int) { ofWarp<WarpMergeSort<T, kItems, kOption>, kOption>().Sort(items, cuda::std::less<T>()); }

STEP(MoveInWarp, int) {
  const int start = threadIdx.x / kOption * kOption * kItems;
  ofWarp<WarpLoad<T, kItems, WARP_LOAD_TRANSPOSE, kOption>, kOption>().Load(in + start, items);
  ofWarp<WarpStore<T, kItems, WARP_STORE_TRANSPOSE, kOption>, kOption>().Store(out + n + start, items);
  __syncwarp();
  LoadDirectStriped<kOption>(threadIdx.x % kOption, out + n + start, items);
  ofWarp<WarpExchange<T, kItems, kOption>, kOption>().StripedToBlocked(items, items);
}

template <class T>
void sweep() {
  using Values = std::vector<T>;
  const Values values = randomValues<T>(n), sums = partialSums(values), most(values.begin(), values.end() - 5);
  check<Reduce<T, BLOCK_REDUCE_RAKING>>("raking reduce", Values{sums.back()});
  check<Reduce<T, BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>>("commutative reduce", Values{sums.back()});
  check<Reduce<T, BLOCK_REDUCE_WARP_REDUCTIONS>>("reduce by warps", Values{sums.back()});
  check<ReducePart<T, BLOCK_REDUCE_RAKING>>("raking reduce of a part", Values{77});
  check<ReducePart<T, BLOCK_REDUCE_WARP_REDUCTIONS>>("reduce of a part by warps", Values{77});
  check<Scan<T, BLOCK_SCAN_RAKING>>("raking scan", sums);
  check<Scan<T, BLOCK_SCAN_RAKING_MEMOIZE>>("memoizing scan", sums);
  check<Scan<T, BLOCK_SCAN_WARP_SCANS>>("scan by warps", sums);
  check<Load<T, BLOCK_LOAD_TRANSPOSE>>("transposing load", most);
  check<Load<T, BLOCK_LOAD_WARP_TRANSPOSE>>("load by warps", most);
  check<Load<T, BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED>>("time-sliced load", most);
  check<Store<T, BLOCK_STORE_TRANSPOSE>>("transposing store", most);
  check<Store<T, BLOCK_STORE_WARP_TRANSPOSE>>("store by warps", most);
  check<Store<T, BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED>>("time-sliced store", most);
  check<RadixSort<T, 4>>("BlockRadixSort", sorted(values));
  check<MergeSort<T, n - 5>>("BlockMergeSort", sorted(most));
  check<Difference<T, 0>>("BlockAdjacentDifference", differences(values));
  check<Exchange<T, false>>("BlockExchange", values);
  check<Exchange<T, true>>("time-sliced BlockExchange", values);
  check<Heads<T, 0>>("BlockDiscontinuity", Values{1, T(values[1] != values[0])});
  check<Shift<T, 0>>("BlockShuffle", Values(values.begin() + 1, values.end()));
  const Values zeros{T(std::count(values.begin(), values.end(), 0))};
  check<Histogram<T, BLOCK_HISTO_SORT>>("sorting histogram", zeros);
  check<Histogram<T, BLOCK_HISTO_ATOMIC>>("atomic histogram", zeros);
  check<Decode<T, 0>>("BlockRunLengthDecode", values);
  check<Rank<T, 0>>("BlockRadixRankMatch", sorted(values));
  check<Rank<T, 1>>("early counts", sorted(values));
  check<Rank<T, 2>>("early counts by atomics", sorted(values));
  check<ReduceInWarp<T, 32>>("WarpReduce", Values{32});
  check<ReduceInWarp<T, 7>>("WarpReduce of 7", Values{7});
  check<ReduceSegments<T, 16>>("segments of 16", Values{5});
  check<ReduceSegments<T, 12>>("segments of 12", Values{5});
  check<ScanInWarp<T, 8>>("WarpScan", Values{8, 0});
  check<ScanInWarp<T, 7>>("WarpScan of 7", Values{7, 0});
  check<SortInWarp<T, 16>>("WarpMergeSort", sorted(Values(values.begin(), values.begin() + 16 * kItems)));
  check<MoveInWarp<T, 16>>("WarpLoad, WarpStore and WarpExchange", values);
}

int main() {
  sweep<unsigned char>(), sweep<double>();
  return failures;
}
