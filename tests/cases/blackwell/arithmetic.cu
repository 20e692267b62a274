// Packed, mixed and three-operand arithmetic, float reductions, stochastic rounding and scales. The host works each
// result out in plain C++, or with the toolkit's own host code.
// expect: clean
// flags: -gencode arch=compute_100a,code=compute_100a -Xcompiler -ffp-contract=off
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cmath>
#include <cstdio>
#include <cstring>

constexpr int kCount = 2048;
enum Test { kPackedFma, kPackedSub, kMixed, kLeastOfThree, kMostOfThree, kRedux, kReduxNan, kRsBf16, kRsF16, kScales, kTests };
const char* const kNames[] = {"fma.f32x2", "sub.f32x2", "fma.f32.f16", "min.abs of three", "max.NaN of three", "redux.min",
                              "redux.max.abs.NaN", "cvt.rs.bf16x2", "cvt.rs.f16x2", "cvt.ue8m0x2"};
struct Item {
  float a, b, c;
  unsigned random;
  unsigned long long results[kTests];
};

__host__ __device__ unsigned long long bitsOf(float low, float high = 0) {
  const float both[] = {low != low ? NAN : low, high != high ? NAN : high};
  unsigned long long bits;
  memcpy(&bits, both, 8);
  return bits;
}

__host__ __device__ unsigned scalesOf(float a, float b) {
  const __nv_fp8x2_storage_t up = __nv_cvt_float2_to_e8m0x2({a, b}, __NV_SATFINITE, cudaRoundPosInf);
  const __nv_fp8x2_storage_t down = __nv_cvt_float2_to_e8m0x2({a, b}, __NV_NOSAT, cudaRoundZero);
  const __nv_bfloat162_raw back = __nv_cvt_e8m0x2_to_bf162raw(down);
  return up ^ back.x << 16 ^ back.y << 9;
}

__global__ void compute(Item* items) {
  Item& item = items[blockIdx.x * blockDim.x + threadIdx.x];
  const float a = item.a, b = item.b, c = item.c;
  const float2 fused = __ffma2_rn({a, b}, {b, c}, {c, a});
  item.results[kPackedFma] = bitsOf(fused.x, fused.y);
  float x = a, y = b;
  asm("{.reg .b64 u, v; .reg .pred p; setp.gt.f32 p, %2, 0.0; mov.b64 u, {%0, %1}; mov.b64 v, {%2, %0};"
      "@p sub.rn.f32x2 u, u, v; mov.b64 {%0, %1}, u;}" : "+f"(x), "+f"(y) : "f"(c));
  item.results[kPackedSub] = bitsOf(x, y);
  asm("fma.rn.f32.f16 %0, %1, %2, %3;" : "=f"(x) : "h"(__half_as_ushort(a)), "h"(__half_as_ushort(b)), "f"(c));
  item.results[kMixed] = bitsOf(x);
  asm("min.abs.f32 %0, %1, %2, %3;" : "=f"(x) : "f"(a), "f"(b), "f"(c));
  item.results[kLeastOfThree] = bitsOf(x);
  asm("max.NaN.f32 %0, %1, %2, %3;" : "=f"(x) : "f"(a), "f"(b), "f"(c));
  item.results[kMostOfThree] = bitsOf(x);
  asm volatile("redux.sync.min.f32 %0, %1, -1;" : "=f"(x) : "f"(a));
  item.results[kRedux] = bitsOf(x);
  asm volatile("redux.sync.max.abs.NaN.f32 %0, %1, -1;" : "=f"(x) : "f"(a));
  item.results[kReduxNan] = bitsOf(x);
  __nv_bfloat162 brains;
  asm("cvt.rs.bf16x2.f32 %0, %1, %2, %3;" : "=r"(reinterpret_cast<unsigned&>(brains)) : "f"(a), "f"(b), "r"(item.random));
  item.results[kRsBf16] = bitsOf(brains.y, brains.x);
  half2 halves;
  asm("cvt.rs.f16x2.f32 %0, %1, %2, %3;" : "=r"(reinterpret_cast<unsigned&>(halves)) : "f"(c), "f"(-c), "r"(item.random & 0x1fff1fff));
  item.results[kRsF16] = bitsOf(halves.y, halves.x);
  item.results[kScales] = scalesOf(a, b);
}

float carried(float value, unsigned random, unsigned dropped) {
  if (!std::isfinite(value)) return value;
  const unsigned bits = (static_cast<unsigned>(bitsOf(value)) + (random & dropped)) & ~dropped;
  memcpy(&value, &bits, 4);
  return value;
}

int main() {
  Item* items;
  cudaMallocManaged(&items, kCount * sizeof *items);
  unsigned seed = 1;
  const auto next = [&] { return seed = seed * 1664525 + 1013904223; };
  const auto plain = [&] { return std::ldexp(1 + (next() >> 9) / 8388608.0f, (next() >> 20) % 16 - 8) * (next() >> 31 ? -1 : 1); };
  const float odd[] = {NAN, INFINITY, -INFINITY, 0x1p-127f, 0x1.1p-127f, 0x1p-140f, 0x1.fffffep127f, 4};
  const auto any = [&] { return next() >> 27 == 0 ? odd[next() >> 29] : plain(); };
  for (int n = 0; n < kCount; ++n) items[n] = {any(), any(), plain(), next()};
  compute<<<kCount / 64, 64>>>(items);
  cudaDeviceSynchronize();
  int wrong[kTests] = {};
  for (int n = 0; n < kCount; ++n) {
    const auto [a, b, c, random, results] = items[n];
    float least = NAN, most = 0;
    for (int lane = 0; lane < 32; ++lane) {
      const float other = items[n / 32 * 32 + lane].a;
      least = fminf(least, other);
      most = other != other || most != most ? NAN : fmaxf(most, fabsf(other));
    }
    const unsigned long long expected[] = {
        bitsOf(fmaf(a, b, c), fmaf(b, c, a)),
        c > 0 ? bitsOf(a - c, b - a) : bitsOf(a, b),
        bitsOf(fmaf(half(a), half(b), c)),
        bitsOf(fminf(fminf(fabsf(a), fabsf(b)), fabsf(c))),
        bitsOf(a != a || b != b ? NAN : fmaxf(fmaxf(a, b), c)),
        bitsOf(least),
        bitsOf(most),
        bitsOf(carried(a, random >> 16, 0xffff), carried(b, random, 0xffff)),
        bitsOf(carried(c, random >> 16, 0x1fff), carried(-c, random, 0x1fff)),
        scalesOf(a, b)};
    for (int test = 0; test < kTests; ++test) wrong[test] += results[test] != expected[test];
  }
  for (int test = 0; test < kTests; ++test) std::printf("%s: %d wrong\n", kNames[test], wrong[test]);
}
