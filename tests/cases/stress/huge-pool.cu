// A pool of 4 GiB that is cleared whole, and of which many small launches use a few bytes.
// expect: clean
#include <sys/resource.h>

#include <cstdio>

__global__ void add(char *byte) { ++*byte; }

static int peek(const char *byte) {
  char value;
  cudaMemcpy(&value, byte, 1, cudaMemcpyDeviceToHost);
  return value;
}

int main() {
  constexpr size_t kBytes = size_t{4} << 30, kMegabyte = 1 << 20;
  char *pool;
  cudaMalloc(&pool, kBytes);
  cudaMemset(pool + kBytes - 1, 9, 1);
  cudaMemset(pool, 0, kBytes);
  for (int n = 0; n < 10000; ++n) add<<<1, 1>>>(n % 100 == 0 ? pool + kBytes - 1 : pool + n * size_t{400000});
  printf("%d %d %d\n", peek(pool + kBytes - 1), peek(pool + 400000), peek(pool + 400001));

  // Neither end lies on a page boundary.
  const size_t begin = kMegabyte + 3, end = 15 * kMegabyte + 5;
  cudaMemset(pool, 7, 16 * kMegabyte);
  cudaMemset(pool + begin, 0, end - begin);
  for (const size_t at : {begin - 1, begin, 8 * kMegabyte, end - 1, end}) printf("%d ", peek(pool + at));

  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("in %s than 2 GB\n", usage.ru_maxrss < 2 << 20 ? "less" : "more");
  cudaFree(pool);
}
