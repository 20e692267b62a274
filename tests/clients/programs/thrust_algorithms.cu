// Thrust's algorithms, over several tiles and in place wherever Thrust allows it.
#include <thrust/adjacent_difference.h>
#include <thrust/binary_search.h>
#include <thrust/copy.h>
#include <thrust/count.h>
#include <thrust/equal.h>
#include <thrust/execution_policy.h>
#include <thrust/extrema.h>
#include <thrust/find.h>
#include <thrust/gather.h>
#include <thrust/inner_product.h>
#include <thrust/merge.h>
#include <thrust/partition.h>
#include <thrust/random.h>
#include <thrust/remove.h>
#include <thrust/replace.h>
#include <thrust/reverse.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/set_operations.h>
#include <thrust/shuffle.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

#include "sweep.h"

constexpr int n = 50'001;
constexpr auto on = thrust::device;

template <class T>
void compactions() {
  const auto values = randomValues<T>(n), ordered = sorted(values), keys = withoutRepeats(ordered);
  const auto odd = selected(values, IsOdd()), even = selected(values, std::not_fn(IsOdd()));
  Buffer<T> work = ordered, other = ordered, output(n);
  T *a = work, *b = other, *out = output;

  thrust::unique_copy(on, a, a + n, out);
  expect("unique_copy", output, keys);
  thrust::unique(on, a, a + n);
  expect("unique", work, keys);
  work.assign(ordered);
  thrust::unique_by_key(on, a, a + n, b);
  expect("unique_by_key", other, keys);

  work.assign(values), other.assign(values);
  thrust::copy_if(on, a, a + n, out, IsOdd());
  expect("copy_if", output, odd);
  thrust::remove_if(on, a, a + n, IsOdd());
  expect("remove_if", work, even);
  work.assign(values);
  thrust::remove_if(on, a, a + n, b, IsOdd());
  expect("remove_if with a stencil", work, even);
  thrust::stable_partition(on, b, b + n, IsOdd());
  expect("stable_partition", other, odd);
}

template <class T>
void scansAndSorts() {
  const auto values = randomValues<T>(n), ordered = sorted(values), keys = withoutRepeats(ordered);
  Buffer<T> work = values, other = values, output(2 * n), unique(n), ones = std::vector<T>(n, 1);
  T *a = work, *b = other, *out = output;

  expect("reduce", thrust::reduce(on, a, a + n) == partialSums(values).back());
  thrust::inclusive_scan(on, a, a + n, a);
  expect("inclusive_scan", work, partialSums(values));
  thrust::adjacent_difference(on, a, a + n, a);
  expect("adjacent_difference", work, values);
  thrust::sort_by_key(on, a, a + n, b);
  expect("sort_by_key", other, ordered);

  std::vector<T> counts(100), ranks;
  for (const T value : ordered) ranks.push_back(counts[int(value)]++);
  thrust::reduce_by_key(on, a, a + n, ones.data, unique.data, out);
  expect("reduce_by_key", output, counts);
  thrust::exclusive_scan_by_key(on, a, a + n, ones.data, ones.data);
  expect("exclusive_scan_by_key", ones, ranks);

  std::vector<T> wanted;
  std::set_difference(ordered.begin(), ordered.end(), keys.begin(), keys.end(), std::back_inserter(wanted));
  thrust::set_difference(on, a, a + n, unique.data, unique + 100, out);
  expect("set_difference", output, wanted);
  wanted.resize(2 * n);
  std::merge(ordered.begin(), ordered.end(), ordered.begin(), ordered.end(), wanted.begin());
  thrust::merge(on, a, a + n, b, b + n, out);
  expect("merge", output, wanted);
  thrust::stable_sort(on, a, a + n, ByLastDigit());
  expect("stable_sort", work, sorted(ordered, ByLastDigit()));
}

void theRest() {
  const auto values = randomValues<int>(n), ordered = sorted(values);
  Buffer<int> work = values, other = ordered, output(n), second(n);
  int *a = work, *b = other, *out = output;
  std::vector<int> wanted(n);

  expect("inner_product", thrust::inner_product(on, a, a + n, a, 0) ==
                              std::inner_product(values.begin(), values.end(), values.begin(), 0));
  expect("max_element",
         thrust::max_element(on, a, a + n) - a == std::max_element(values.begin(), values.end()) - values.begin());
  expect("count_if", thrust::count_if(on, a, a + n, IsOdd()) == std::count_if(values.begin(), values.end(), IsOdd()));
  expect("find", thrust::find(on, b, b + n, 77) - b == std::find(ordered.begin(), ordered.end(), 77) - ordered.begin());
  expect("is_sorted", thrust::is_sorted(on, b, b + n));
  thrust::lower_bound(on, b, b + n, a, a + n, out);
  for (int i = 0; i < n; ++i) wanted[i] = std::lower_bound(ordered.begin(), ordered.end(), values[i]) - ordered.begin();
  expect("lower_bound", output, wanted);
  thrust::gather(on, out, out + n, b, second.data);
  expect("gather", second, values);
  thrust::set_intersection(on, b, b + n, b, b + n, out);
  expect("set_intersection", output, ordered);
  thrust::set_union_by_key(on, b, b + n, b, b + n, a, a, out, second.data);
  expect("set_union_by_key", second, values);
  thrust::reverse(on, a, a + n);
  expect("reverse", work, {values.rbegin(), values.rend()});
  thrust::shuffle(on, a, a + n, thrust::default_random_engine());
  thrust::sort(on, a, a + n);
  expect("shuffle and sort", work, ordered);
  thrust::transform(on, a, a + n, b, a, cuda::std::minus<int>());
  thrust::replace(on, a, a + n, 0, 1);
  thrust::inclusive_scan_by_key(on, a, a + n, a, a);
  thrust::sequence(on, b, b + n, 1);
  expect("transform, replace, inclusive_scan_by_key and sequence", thrust::equal(on, a, a + n, b));
  thrust::remove(on, a, a + n, 1);
  expect("remove", work, {2, 3, 4});
}

int main() {
  compactions<unsigned char>(), compactions<int>(), compactions<double>();
  scansAndSorts<unsigned short>(), scansAndSorts<double>();
  theRest();
  return failures;
}
