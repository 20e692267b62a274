// CUB's device-wide algorithms, over several tiles and in place wherever CUB allows it.
#include <cub/cub.cuh>

#include "sweep.h"

using namespace cub;

constexpr int n = 50'001;

/// Calls an algorithm for the size of its temporary storage, and then with that.
#define RUN(algorithm, ...)                                              \
  do {                                                                   \
    size_t size = 0;                                                     \
    algorithm(nullptr, size, __VA_ARGS__);                               \
    const Buffer<char> storage(size);                                    \
    expect(#algorithm, algorithm(storage.data, size, __VA_ARGS__) == 0); \
  } while (false)

template <class T>
void selections() {
  const auto values = randomValues<T>(n), ordered = sorted(values), keys = withoutRepeats(ordered);
  const auto odd = selected(values, IsOdd());
  std::vector<int> parities, counts(100), starts;
  for (const T value : values) parities.push_back(IsOdd()(value)), ++counts[int(value)];
  std::exclusive_scan(counts.begin(), counts.end(), std::back_inserter(starts), 0);
  Buffer<T> input = values, runs = ordered, work = values, output(n);
  Buffer<int> flags = parities, offsets(n), lengths(n), count(2);

  RUN(DeviceSelect::If, work.data, count.data, n, IsOdd());
  expect("If in place", work, odd);
  work.assign(values);
  RUN(DeviceSelect::Flagged, work.data, flags.data, count.data, n);
  expect("Flagged in place", work, odd);
  RUN(DevicePartition::If, input.data, output.data, count.data, n, IsOdd());
  expect("DevicePartition::If", output, odd);
  RUN(DeviceSelect::UniqueByKey, runs.data, runs.data, output.data, work.data, count.data, n);
  expect("UniqueByKey", work, keys);
  RUN(DeviceRunLengthEncode::NonTrivialRuns, runs.data, offsets.data, lengths.data, count.data, n);
  expect("NonTrivialRuns", offsets, starts);
  RUN(DeviceRunLengthEncode::Encode, runs.data, output.data, lengths.data, count.data, n);
  expect("Encode", lengths, counts);
  RUN(DeviceHistogram::HistogramEven, input.data, offsets.data, 101, 0, 100, n);
  expect("HistogramEven", offsets, counts);
  work.assign(values);
  RUN(DeviceScan::InclusiveSum, work.data, n);
  expect("InclusiveSum in place", work, partialSums(values));
  RUN(DeviceAdjacentDifference::SubtractLeft, work.data, n);
  expect("SubtractLeft", work, values);
  RUN(DeviceRadixSort::SortKeysDescending, input.data, output.data, n);
  expect("SortKeysDescending", output, sorted(values, std::greater<>()));
  RUN(DeviceRadixSort::SortKeysDescending, runs.data, output.data, 100);
  expect("SortKeysDescending of one tile", output, std::vector<T>(100));
}

struct IsBelow {
  __host__ __device__ bool operator()(int x) const { return x < bound; }
  int bound;
};

void segments() {
  const auto values = randomValues<int>(n);
  std::vector<int> bounds{0, 3, 3, 40, 200, 700, 20'000}, wanted = values, sums;
  while (bounds.back() < n) bounds.push_back(std::min(n, bounds.back() + 1 + values[bounds.size()]));
  const int segments = bounds.size() - 1;
  for (int i = 0; i < segments; ++i) {
    std::sort(wanted.begin() + bounds[i], wanted.begin() + bounds[i + 1]);
    sums.push_back(std::accumulate(wanted.begin() + bounds[i], wanted.begin() + bounds[i + 1], 0));
  }
  Buffer<int> input = values, starts = bounds, keys(n), first(n), second(n), third(n);
  const int *in = input, *at = starts;

  RUN(DeviceSegmentedRadixSort::SortKeys, in, keys.data, n, 7, at, at + 1);
  expect("DeviceSegmentedRadixSort", keys, {wanted.begin(), wanted.begin() + bounds[7]});
  RUN(DeviceSegmentedSort::StableSortPairs, in, keys.data, in, first.data, n, segments, at, at + 1);
  expect("DeviceSegmentedSort", first, wanted);
  RUN(DeviceSegmentedReduce::Sum, in, second.data, segments, at, at + 1);
  expect("DeviceSegmentedReduce", second, sums);

  std::vector<int*> sources, targets;
  std::vector<int> bytes;
  for (int i = 0; i < segments; ++i) {
    sources.push_back(input + bounds[i]), targets.push_back(third + bounds[i]);
    bytes.push_back((bounds[i + 1] - bounds[i]) * sizeof(int));
  }
  const Buffer<int*> from = sources, to = targets;
  const Buffer<int> sizes = bytes;
  RUN(DeviceMemcpy::Batched, from.data, to.data, sizes.data, segments);
  expect("DeviceMemcpy::Batched", third, values);
}

void theRest() {
  const auto values = randomValues<int>(n), ordered = sorted(values);
  Buffer<int> input = values, work = values, first(2 * n), second(n), third(n), count(2);
  Buffer<long> index(1);
  const int* in = input;

  RUN(DevicePartition::If, in, first.data, second.data, third.data, count.data, n, IsBelow{10}, IsBelow{50});
  expect("a three-way partition", first, selected(values, IsBelow{10}));
  RUN(DeviceReduce::ArgMax, in, first.data, index.data, n);
  expect("ArgMax", index, {std::max_element(values.begin(), values.end()) - values.begin()});
  RUN(DeviceMergeSort::SortPairs, work.data, input.data, n, cuda::std::less<int>());
  expect("DeviceMergeSort", input, ordered);
  RUN(DeviceMerge::MergeKeys, in, n, work.data, 1, first.data, cuda::std::less<int>());
  expect("DeviceMerge", first.first(n + 1).back() == ordered.back());
  RUN(DeviceAdjacentDifference::SubtractRight, work.data, n);
  expect("SubtractRight", work.first(n).back() == ordered.back());

  const Buffer<int> levels = std::vector{0, 10, 50, 100};
  RUN(DeviceHistogram::HistogramRange, in, second.data, 4, levels.data, n);
  expect("HistogramRange", second, {int(selected(values, IsBelow{10}).size())});
  RUN(DeviceHistogram::HistogramEven, in, third.data, 1001, 0, 1000, n);
  expect("HistogramEven with many bins", third, {int(selected(values, IsBelow{1}).size())});
}

int main() {
  selections<unsigned char>(), selections<int>(), selections<double>();
  segments();
  theRest();
  return failures;
}
