#include "problem.h"

__global__ void spmv(int n, const int* starts, const int* columns, const float* values, const float* x, float* y) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n) return;
  float sum = 0.0f;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  y[row] = sum;
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Buffer<int> starts(p.starts), columns(p.columns);
  bench::Buffer<float> values(p.values), x(p.x), out(p.n);
  auto reset = [&] { out.fill(bench::kPoison); };
  auto run = [&] {
    spmv<<<(p.n + 127) / 128, 128>>>(p.n, starts.get(), columns.get(), values.get(), x.get(), out.get());
  };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out.download()));
}
