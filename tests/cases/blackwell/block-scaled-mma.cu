// sm_120's products of narrow floats: plain, scaled and sparse. The fragments are filled as the manual's formulas and
// CuTe's layouts say, with numbers whose sums are exact, and the host works the products out in double precision.
// expect: clean
// flags: -gencode arch=compute_120a,code=compute_120a
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>

enum Type { E4M3, E3M2, E2M1, PackedE2M1 };
struct Form {
  const char* name;
  Type a, b;
  int k, scales, firstScale;
  bool isSparse, hasFloatScales;
};
constexpr Form kForms[] = {{"f8f6f4", E2M1, E3M2, 32},
                           {"mxf8f6f4", E4M3, E2M1, 32, 1, 3},
                           {"mxf4", PackedE2M1, PackedE2M1, 64, 2, 2},
                           {"mxf4nvf4", PackedE2M1, PackedE2M1, 64, 4, 0, false, true},
                           {"sparse mxf8f6f4", E3M2, E4M3, 64, 1, 1, true},
                           {"sparse mxf4nvf4", PackedE2M1, PackedE2M1, 128, 4, 0, true, true}};
struct Lane {
  unsigned a[4], b[4], metadata, scalesOfA, scalesOfB;
  float d[4];
};

#define MMA(text, rest)                                                                                       \
  asm volatile(text " {%0, %1, %2, %3}, {%4, %5, %6, %7}, " rest ";"                                          \
               : "+f"(l.d[0]), "+f"(l.d[1]), "+f"(l.d[2]), "+f"(l.d[3])                                       \
               : "r"(l.a[0]), "r"(l.a[1]), "r"(l.a[2]), "r"(l.a[3]), "r"(l.b[0]), "r"(l.b[1]), "r"(l.b[2]), \
                 "r"(l.b[3]), "r"(l.metadata), "r"(l.scalesOfA), "r"(l.scalesOfB), "h"(first))
#define DENSE(text, rest) MMA("mma.sync.aligned.row.col." text, "{%8, %9}, {%0, %1, %2, %3}" rest)
#define SPARSE(text, rest) MMA("mma.sp::ordered_metadata.sync.aligned.row.col." text, "{%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 0" rest)
#define SCALES ", %13, {%15, 1}, %14, {%15, 2}"

__global__ void multiply(int form, unsigned short first, Lane* lanes) {
  Lane l = lanes[threadIdx.x];
  if (form == 0) DENSE("m16n8k32.kind::f8f6f4.f32.e2m1.e3m2.f32", "");
  if (form == 1) DENSE("m16n8k32.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e2m1.f32.ue8m0", SCALES);
  if (form == 2) DENSE("m16n8k64.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0", SCALES);
  if (form == 3) DENSE("m16n8k64.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3", SCALES);
  if (form == 4) SPARSE("m16n8k64.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e3m2.e4m3.f32.ue8m0", SCALES);
  if (form == 5) SPARSE("m16n8k128.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3", SCALES);
  lanes[threadIdx.x] = l;
}

unsigned codeOf(Type type, float value) {
  if (type == E4M3) return __nv_fp8_e4m3(value).__x;
  return type == E3M2 ? __nv_fp6_e3m2(value).__x : __nv_fp4_e2m1(value).__x << (type == E2M1 ? 2 : 0);
}

int main() {
  Lane* lanes;
  cudaMallocManaged(&lanes, 32 * sizeof *lanes);
  for (const Form& form : kForms) {
    for (int lane = 0; lane < 32; ++lane) lanes[lane] = {.d = {1, 2, 3, 4}};
    const int perWord = form.a == PackedE2M1 ? 8 : 4, perUnit = perWord / 4;
    double a[16][128] = {}, b[8][128] = {};
    // Draws the nth stored element of a line. A has two registers for each block of K.
    const auto draw = [&](bool isA, int line, int n) {
      const float value = (std::rand() % 9 - 4) * 0.5f;
      Lane& holder = lanes[line % 8 * 4 + n / perWord % 4];
      const int block = n / perWord / 4;
      (isA ? holder.a[2 * block + line / 8] : holder.b[block]) |= codeOf(isA ? form.a : form.b, value) << n % perWord * 32 / perWord;
      return value;
    };
    const auto scale = [&](double* line, unsigned& codes) {
      for (int n = 0; n < form.scales; ++n) {
        const float by = std::ldexp(form.hasFloatScales ? 1.5f : 1, std::rand() % 3 - 1);
        codes |= (form.hasFloatScales ? __nv_fp8_e4m3(by).__x : __nv_fp8_e8m0(by).__x) << 8 * (form.firstScale + n);
        for (int k = 0; k < form.k / form.scales; ++k) line[n * form.k / form.scales + k] *= by;
      }
    };
    for (int row = 0; row < 16; ++row) {
      for (int unit = 0; unit < 32; ++unit) {
        const int index = unit % 2 * 2 + std::rand() % 2;
        lanes[row % 8 * 4 + unit / 16 * 2 + row / 8].metadata |= index << unit % 16 * 2;
        for (int n = 0; n < perUnit; ++n)
          a[row][(form.isSparse ? unit / 2 * 4 + index : unit) * perUnit + n] = draw(true, row, unit * perUnit + n);
      }
      scale(a[row], lanes[row % 8 * 4 + 2 + row / 8].scalesOfA);
    }
    for (int column = 0; column < 8; ++column) {
      for (int k = 0; k < form.k; ++k) b[column][k] = draw(false, column, k);
      scale(b[column], lanes[4 * column + 2].scalesOfB);
    }
    multiply<<<1, 32>>>(&form - kForms, form.firstScale, lanes);
    cudaDeviceSynchronize();
    int wrong = 0;
    for (int n = 0; n < 128; ++n) {
      const int lane = n / 4, row = lane / 4 + n % 4 / 2 * 8, column = lane % 4 * 2 + n % 2;
      double sum = 1 + n % 4;
      for (int k = 0; k < form.k; ++k) sum += a[row][k] * b[column][k];
      wrong += lanes[lane].d[n % 4] != sum;
    }
    std::printf("%s: %d wrong\n", form.name, wrong);
  }
}
