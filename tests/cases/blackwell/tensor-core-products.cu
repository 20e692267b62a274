// tcgen05.mma in each kind, shape and layout, on small numbers whose sums are exact. The host lays the operands out as
// the manual and CuTe's fragments say, and works the products out in double precision.
// expect: clean
// flags: -gencode arch=compute_100a,code=compute_100a
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

enum Kind { kTf32, kF16, kF8, kI8, kMxF8, kMxF4, kNvF4 };
enum Type { TF32, F16, E4M3, E3M2, E2M1, S8 };
constexpr int kAAt = 0, kBAt = 8192, kBytes = 24576;
// Columns of tensor memory, past those of D.
constexpr int kScalesOfA = 64, kScalesOfB = 72, kMetadata = 80, kRowsOfA = 88, kColumns = 96;

struct Form {
  const char* name;
  Kind kind;
  Type type;
  int m, n;
  bool isPair, isSparse, isTransposed, isInTensorMemory;
};
struct BlockData {
  alignas(16) unsigned char shared[kBytes];
  unsigned cells[128][kColumns];
};

#define ISSUE(text, operands)                                                                                   \
  asm volatile("{.reg .pred p; setp.eq.u32 p, 0, 0; tcgen05.mma" text " [%0], " operands ", p;}" ::"r"(base), \
               "l"(a), "l"(b), "r"(descriptor), "r"(base + kScalesOfA), "r"(base + kScalesOfB),              \
               "r"(base + kMetadata), "r"(base + kRowsOfA)                                                   \
               : "memory")
#define PLAIN(group, kind)                                                         \
  if (form.isSparse) ISSUE(".sp.cta_group::" group kind, "%1, %2, [%6], %3");      \
  else if (form.isInTensorMemory) ISSUE(".cta_group::" group kind, "[%7], %2, %3"); \
  else ISSUE(".cta_group::" group kind, "%1, %2, %3")
#define SCALED(group, kind)                                                                \
  if (form.isSparse) ISSUE(".sp.cta_group::" group kind, "%1, %2, [%6], %3, [%4], [%5]"); \
  else ISSUE(".cta_group::" group kind, "%1, %2, %3, [%4], [%5]")
#define KERNEL(name, group, commit, meet)                                                                             \
  __global__ void name(Form form, BlockData* data, uint64_t layoutOfA, uint64_t layoutOfB, unsigned descriptor) {     \
    __shared__ alignas(128) unsigned char shared[kBytes];                                                             \
    __shared__ uint64_t done;                                                                                         \
    __shared__ unsigned allocated;                                                                                    \
    const auto at = [](const void* p) { return (unsigned)__cvta_generic_to_shared(p); };                              \
    data += blockIdx.x;                                                                                               \
    for (int n = threadIdx.x; n < kBytes / 16; n += 128) ((int4*)shared)[n] = ((int4*)data->shared)[n];               \
    if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(at(&done)) : "memory");              \
    if (threadIdx.x < 32)                                                                                             \
      asm volatile("tcgen05.alloc.cta_group::" group ".sync.aligned.shared::cta.b32 [%0], 128;" ::"r"(at(&allocated)) \
                   : "memory");                                                                                       \
    __syncthreads();                                                                                                  \
    const unsigned base = allocated, own = base + (threadIdx.x / 32 << 21);                                           \
    for (int n = 0; n < kColumns; ++n)                                                                                \
      asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" ::"r"(own + n), "r"(data->cells[threadIdx.x][n])); \
    asm volatile("tcgen05.wait::st.sync.aligned; fence.proxy.async; tcgen05.fence::before_thread_sync;" meet          \
                 "tcgen05.fence::after_thread_sync;" ::: "memory");                                                   \
    if (threadIdx.x == 0 && blockIdx.x == 0) {                                                                        \
      const uint64_t a = layoutOfA + (at(shared) + kAAt) / 16, b = layoutOfB + (at(shared) + kBAt) / 16;              \
      if (form.kind == kTf32) { PLAIN(group, ".kind::tf32"); }                                                        \
      if (form.kind == kF16) { PLAIN(group, ".kind::f16"); }                                                          \
      if (form.kind == kF8) { PLAIN(group, ".kind::f8f6f4"); }                                                        \
      if (form.kind == kI8) { PLAIN(group, ".kind::i8"); }                                                            \
      if (form.kind == kMxF8) { SCALED(group, ".kind::mxf8f6f4.block_scale"); }                                       \
      if (form.kind == kMxF4) { SCALED(group, ".kind::mxf4.block_scale.block32"); }                                   \
      if (form.kind == kNvF4) { SCALED(group, ".kind::mxf4nvf4.block_scale.block16"); }                               \
      asm volatile("tcgen05.commit.cta_group::" group ".mbarrier::arrive::one.shared::cluster" commit ::"r"(at(&done)), \
                   "h"((unsigned short)3) : "memory");                                                                \
    }                                                                                                                 \
    asm volatile("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again;}"              \
                 "tcgen05.fence::after_thread_sync;" ::"r"(at(&done)) : "memory");                                    \
    for (int n = 0; n < kScalesOfA; ++n)                                                                              \
      asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;"                 \
                   : "=r"(data->cells[threadIdx.x][n]) : "r"(own + n));                                               \
    asm volatile(meet ::: "memory");                                                                                  \
    if (threadIdx.x < 32) asm volatile("tcgen05.dealloc.cta_group::" group ".sync.aligned.b32 %0, 128;" ::"r"(base)); \
  }

KERNEL(alone, "1", ".b64 [%0];", "bar.sync 0;")
KERNEL(__cluster_dims__(2) inPairs, "2", ".multicast::cluster.b64 [%0], %1;",
       "barrier.cluster.arrive; barrier.cluster.wait;")

int bitsOf(Type type) { return type == TF32 ? 32 : type == F16 ? 16 : type == E3M2 ? 6 : type == E2M1 ? 4 : 8; }

unsigned encoded(Type type, float value) {
  unsigned bits;
  memcpy(&bits, &value, 4);
  switch (type) {
    case TF32: return bits;
    case F16: return __half_as_ushort(__float2half(value));
    case E4M3: return __nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E4M3);
    case E3M2: return __nv_cvt_float_to_fp6(value, __NV_E3M2, cudaRoundNearest);
    case E2M1: return __nv_cvt_float_to_fp4(value, __NV_E2M1, cudaRoundNearest);
    default: return (unsigned char)(int)value;
  }
}

void putBits(void* to, int first, int count, unsigned value) {
  for (int n = 0; n < count; ++n) ((unsigned char*)to)[(first + n) / 8] |= (value >> n & 1) << (first + n) % 8;
}

int wrongIn(const Form& form, BlockData* data) {
  const bool packs = form.kind >= kMxF4, isScaled = form.kind >= kMxF8;
  const int bits = bitsOf(form.type), perUnit = packs ? 32 : 128 / (bits < 8 ? 8 : bits);
  const int stored = 2 * perUnit, depth = form.isSparse ? 2 * stored : stored;
  const int blocks = form.isPair ? 2 : 1, rows = form.m / blocks;
  const int scales = form.kind == kNvF4 ? 4 : packs ? 2 : 1, firstScale = scales == 4 ? 0 : 2;
  const bool isHalved = rows == 64 && (!form.isPair || form.isSparse);
  const int parts = isHalved ? 1 : 128 / rows, width = form.n / parts;
  memset(data, 0, 2 * sizeof *data);

  // With no swizzle: 8 lines of 16 bytes are a core matrix. Those along K lie 128 bytes apart, and the others 512.
  const auto put = [&](unsigned char* matrix, int index, int k, float value) {
    if (form.isTransposed) {
      putBits(matrix + index / perUnit * 512 + k / 8 * 128 + k % 8 * 16, index % perUnit * bits, bits, encoded(form.type, value));
    } else {
      putBits(matrix + index / 8 * 512 + k / perUnit * 128 + index % 8 * 16, k % perUnit * bits, bits, encoded(form.type, value));
    }
  };
  const auto drawScale = [&](float& value) {
    const int power = rand() % 3 - 1;
    value = (form.kind == kNvF4 ? 1.5f : 1) * exp2f(power);
    return form.kind == kNvF4 ? encoded(E4M3, value) : 127 + power;
  };
  static float a[256][128], b[64][128];
  for (int column = 0; column < form.n; ++column) {
    for (int k = 0; k < depth; ++k)
      put(data[column / (form.n / blocks)].shared + kBAt, column % (form.n / blocks), k, b[column][k] = rand() % 7 - 3);
    for (int s = 0; isScaled && s < scales; ++s) {
      float by;
      const unsigned code = drawScale(by);
      for (int k = s * depth / scales; k < (s + 1) * depth / scales; ++k) b[column][k] *= by;
      for (int n = 0; n < 4 * blocks; ++n) {
        if (n % 4 * parts / 4 == column / width)
          data[n / 4].cells[n % 4 * 32 + column % width % 32][kScalesOfB + column % width / 32] |= code << 8 * (firstScale + s);
      }
    }
  }
  for (int row = 0; row < form.m; ++row) {
    BlockData& own = data[row / rows];
    const int r = row % rows, lane = isHalved ? r / 16 * 32 + r % 16 : r;
    memset(a[row], 0, sizeof a[row]);
    const int perChunk = form.type == TF32 ? 1 : packs ? 4 : 2;
    for (int chunk = 0; chunk < stored / perChunk; ++chunk) {
      const int low = form.type == TF32 ? rand() % 2 * 2 : rand() % 3;
      const int high = form.type == TF32 ? low + 1 : low + 1 + rand() % (3 - low);
      if (bits < 16) putBits(&own.cells[lane][kMetadata], 4 * chunk, 4, high << 2 | low);
      else own.cells[lane / 16 * 16 + lane % 8 + chunk / 4 * 8][kMetadata] |= (high << 2 | low) << (lane / 8 % 2 * 16 + chunk % 4 * 4);
      for (int n = 0; n < perChunk; ++n) {
        const int place = form.type == TF32 ? low / 2 : packs ? 2 * (n < 2 ? low : high) + n % 2 : n == 0 ? low : high;
        const int k = chunk * perChunk + n;
        const float value = a[row][form.isSparse ? 2 * chunk * perChunk + place : k] = rand() % 7 - 3;
        put(own.shared + kAAt, r, k, value);
        for (int part = 0; part < parts; ++part)
          putBits(&own.cells[lane + 64 * part][kRowsOfA], k * 128 / perUnit + (bits == 4 && !packs ? 2 : 0), bits, encoded(form.type, value));
      }
    }
    for (int s = 0; isScaled && s < scales; ++s) {
      float by;
      const unsigned code = drawScale(by);
      for (int k = s * depth / scales; k < (s + 1) * depth / scales; ++k) a[row][k] *= by;
      for (int quarter = 0; quarter < 4; ++quarter) own.cells[quarter * 32 + r % 32][kScalesOfA + r / 32] |= code << 8 * (firstScale + s);
    }
    for (int n = 0; n < width * parts; ++n) own.cells[lane + n / width * 64][n % width] = form.kind == kI8 ? 5 : 0x40a00000;
  }

  const unsigned type = form.type == TF32 ? 2 : form.type == S8 || packs ? 1 : form.type == E3M2 ? 4 : form.type == E2M1 ? 5 : 0;
  unsigned descriptor = form.isSparse << 2 | type << 7 | type << 10 | form.isTransposed * 3 << 15 | form.n / 8 << 17 | form.m / 16 << 24;
  descriptor |= isScaled ? firstScale << 4 | firstScale << 29 | (form.kind != kNvF4) << 23 : (form.kind == kI8 ? 2 : 1) << 4;
  const uint64_t layout = 128 / 16 << 16 | uint64_t{512 / 16} << 32 | uint64_t{1} << 46;
  (form.isPair ? inPairs : alone)<<<blocks, 128>>>(form, data, layout, layout, descriptor);
  if (cudaDeviceSynchronize() != cudaSuccess) return -1;

  int wrong = 0;
  for (int row = 0; row < form.m; ++row) {
    for (int column = 0; column < form.n; ++column) {
      double sum = 5;
      for (int k = 0; k < depth; ++k) sum += a[row][k] * b[column][k];
      const int r = row % rows, lane = isHalved ? r / 16 * 32 + r % 16 : r;
      const unsigned cell = data[row / rows].cells[lane + column / width * 64][column % width];
      wrong += cell != (form.kind == kI8 ? (unsigned)(int)sum : encoded(TF32, sum));
    }
  }
  return wrong;
}

int main() {
  const Form forms[] = {
      {"tf32", kTf32, TF32, 128, 64},
      {"f16, half the lanes", kF16, F16, 64, 24},
      {"f16, transposed", kF16, F16, 128, 32, false, false, true},
      {"f16, A in tensor memory", kF16, F16, 128, 8, false, false, false, true},
      {"e4m3, transposed", kF8, E4M3, 128, 32, false, false, true},
      {"e3m2", kF8, E3M2, 128, 16},
      {"e2m1", kF8, E2M1, 64, 16},
      {"e2m1, A in tensor memory", kF8, E2M1, 128, 16, false, false, false, true},
      {"s8", kI8, S8, 128, 48},
      {"sparse tf32", kTf32, TF32, 128, 16, false, true},
      {"sparse f16", kF16, F16, 64, 16, false, true},
      {"sparse s8", kI8, S8, 128, 16, false, true},
      {"scaled e4m3", kMxF8, E4M3, 128, 64},
      {"mxf4", kMxF4, E2M1, 128, 64},
      {"nvf4", kNvF4, E2M1, 128, 40},
      {"sparse nvf4", kNvF4, E2M1, 128, 32, false, true},
      {"a pair", kF16, F16, 256, 64, true},
      {"a pair, in two parts", kF16, F16, 128, 64, true},
      {"a pair, in two parts, A in tensor memory", kF16, F16, 128, 32, true, false, false, true},
      {"a sparse pair", kF16, F16, 128, 32, true, true},
      {"a scaled pair", kMxF4, E2M1, 256, 64, true},
  };
  BlockData* data;
  cudaMallocManaged(&data, 2 * sizeof *data);
  int wrong = 0;
  for (const Form& form : forms) {
    const int count = wrongIn(form, data);
    if (count != 0) printf("%s: %d wrong\n", form.name, count);
    wrong += count != 0;
  }
  printf("%d of %zu forms are wrong\n", wrong, sizeof forms / sizeof *forms);
}
