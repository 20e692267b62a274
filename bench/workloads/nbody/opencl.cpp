#include "problem.h"

static const char* const kSource = R"(
#define BLOCK 128

kernel void nbody(int n, float softening, global const float4* bodies,
                  global float4* acceleration) {
  local float4 tile[BLOCK];
  int t = get_local_id(0);
  int i = get_group_id(0) * BLOCK + t;
  float4 self = bodies[i];
  float ax = 0.0f, ay = 0.0f, az = 0.0f;
  for (int base = 0; base < n; base += BLOCK) {
    tile[t] = bodies[base + t];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = 0; j < BLOCK; ++j) {
      float dx = tile[j].x - self.x, dy = tile[j].y - self.y, dz = tile[j].z - self.z;
      float inverse = rsqrt(dx * dx + dy * dy + dz * dz + softening);
      float pull = tile[j].w * inverse * inverse * inverse;
      ax += dx * pull;
      ay += dy * pull;
      az += dz * pull;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  // Scalar stores: Oclgrind reports a float4 built from scalars as uninitialised.
  global float* out = (global float*)&acceleration[i];
  out[0] = ax;
  out[1] = ay;
  out[2] = az;
  out[3] = 0.0f;
}
)";

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Kernel nbody(kSource, "nbody");
  bench::Buffer<float> bodies(p.bodies), acceleration(p.bodies.size());
  auto reset = [&] { acceleration.fill(bench::kPoison); };
  auto run = [&] { nbody.launch(p.n / 128, 128, p.n, p.softening, bodies.get(), acceleration.get()); };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(acceleration.download()));
}
