#include "problem.h"

static const char* const kSource = R"(
kernel void warp_scan(global const int* in, global int* out) {
  local int sums[256];
  int t = get_local_id(0), sum = in[get_global_id(0)];
  for (int offset = 1; offset < 32; offset *= 2) {
    sums[t] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t % 32 >= offset) sum += sums[t - offset];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  out[get_global_id(0)] = sum;
}
)";

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Kernel kernel(kSource, "warp_scan");
  bench::Buffer<int> in(p.in), out(p.n);
  auto reset = [&] { out.fill(bench::kPoison); };
  auto run = [&] { kernel.launch(p.n / 256, 256, in.get(), out.get()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out.download()));
}
