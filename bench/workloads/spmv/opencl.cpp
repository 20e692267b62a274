#include "problem.h"

static const char* const kSource = R"(
kernel void spmv(int n, global const int* starts, global const int* columns, global const float* values,
                 global const float* x, global float* y) {
  int row = get_global_id(0);
  if (row >= n) return;
  float sum = 0.0f;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  y[row] = sum;
}
)";

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Kernel kernel(kSource, "spmv");
  bench::Buffer<int> starts(p.starts), columns(p.columns);
  bench::Buffer<float> values(p.values), x(p.x), out(p.n);
  auto reset = [&] { out.fill(bench::kPoison); };
  auto run = [&] {
    kernel.launch((p.n + 127) / 128, 128, p.n, starts.get(), columns.get(), values.get(), x.get(), out.get());
  };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out.download()));
}
