#include "problem.h"

static const char* const kSource = R"(
kernel void sort_tiles(global int* data) {
  local int keys[512];
  int t = get_local_id(0), base = get_group_id(0) * 512;
  keys[t] = data[base + t];
  keys[t + 256] = data[base + t + 256];
  for (int size = 2; size <= 512; size *= 2) {
    for (int stride = size / 2; stride > 0; stride /= 2) {
      barrier(CLK_LOCAL_MEM_FENCE);
      int low = 2 * t - (t & (stride - 1));
      int a = keys[low], b = keys[low + stride];
      if ((a > b) == ((low & size) == 0)) {
        keys[low] = b;
        keys[low + stride] = a;
      }
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  data[base + t] = keys[t];
  data[base + t + 256] = keys[t + 256];
}
)";

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Kernel kernel(kSource, "sort_tiles");
  bench::Buffer<int> out(p.keys);
  auto reset = [&] { out.upload(p.keys); };
  auto run = [&] { kernel.launch(p.n / 512, 256, out.get()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(out.download()));
}
