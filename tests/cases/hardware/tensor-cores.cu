// The tensor-core forms that tests/isa leaves out: every sparsity selector, sparse wgmma, and transposed swizzles.
// expect: output
// flags: -gencode arch=compute_90a,code=[sm_90a,compute_90a]
#include "recording.h"

// Whatever their type, the elements of these words are moderate numbers.
__device__ unsigned word(unsigned n) { return (mix(n) & 0x87878787) | 0x38383838; }

__device__ unsigned metadata(bool isTf32) {
  unsigned all = 0;
  for (int n = 0; n < 8; ++n) {
    unsigned r = mix(8 * threadIdx.x + n);
    all |= (isTf32 ? (r & 1 ? 4 : 14) : "\4\10\11\14\15\16"[r % 6]) << 4 * n;
  }
  return all;
}

// %0 to %7 are accumulators, %8 to %15 factors, %16 metadata, and %17 and %18 descriptors of A and B.
#define FORM(number, name, isTf32, descriptor, text)                                                                   \
  __global__ void form##number(unsigned* out) {                                                                        \
    __shared__ alignas(1024) unsigned tiles[8192];                                                                     \
    for (int n = threadIdx.x; n < 8192; n += 128) tiles[n] = word(n);                                                  \
    asm volatile("fence.proxy.async;" ::: "memory");                                                                   \
    __syncthreads();                                                                                                   \
    unsigned r[16];                                                                                                    \
    for (int n = 0; n < 16; ++n) r[n] = word(~(16 * threadIdx.x + n));                                                 \
    unsigned long long a = (descriptor) + (__cvta_generic_to_shared(tiles) >> 4);                                      \
    asm volatile(text ";"                                                                                              \
                 : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3]), "+r"(r[4]), "+r"(r[5]), "+r"(r[6]), "+r"(r[7])      \
                 : "r"(r[8]), "r"(r[9]), "r"(r[10]), "r"(r[11]), "r"(r[12]), "r"(r[13]), "r"(r[14]), "r"(r[15]),       \
                   "r"(metadata(isTf32)), "l"(a), "l"(a + 1024)                                                        \
                 : "memory");                                                                                          \
    for (int n = 0; n < 8; ++n) out[8 * threadIdx.x + n] = r[n];                                                       \
  }                                                                                                                    \
  const bool known##number = (forms.push_back({name, form##number}), true);
#define NUMBERED(...) FORM(__VA_ARGS__)
#define SPARSE(form, isTf32, a, b, selector)    \
  NUMBERED(__LINE__, form " " #selector, isTf32, 0, \
           "mma.sp::ordered_metadata.sync.aligned." form " {%0, %1, %2, %3}, " a ", " b ", {%0, %1, %2, %3}, %16, " #selector)
#define GROUP(form, isTf32, descriptor, operands)                                                    \
  NUMBERED(__LINE__, form " " #descriptor " " operands, isTf32, descriptor,                          \
           "wgmma.fence.sync.aligned; wgmma.mma_async." form " {%0, %1, %2, %3, %4, %5, %6, %7}, " operands \
           "; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0")
#define A2 "{%8, %9}"
#define A4 "{%8, %9, %10, %11}"
#define B2 "{%12, %13}"
#define B4 "{%12, %13, %14, %15}"
// The swizzle mode, the two strides and the start in bytes, and the base offset.
#define LAYOUT(mode, leading, stride, start, base) \
  (mode##ull << 62 | base##ull << 49 | stride##ull << 28 | leading << 12 | start >> 4)

std::vector<std::pair<const char*, void (*)(unsigned*)>> forms;

SPARSE("m16n8k16.row.col.f32.f16.f16.f32", 0, A2, B2, 3)
SPARSE("m16n8k32.row.col.f32.bf16.bf16.f32", 0, A4, B4, 1)
SPARSE("m16n8k8.row.col.f32.tf32.tf32.f32", 1, A2, B2, 2)
SPARSE("m16n8k16.row.col.f32.tf32.tf32.f32", 1, A4, B4, 1)
SPARSE("m16n8k32.row.col.s32.u8.s8.s32", 0, A2, B2, 1)
SPARSE("m16n8k64.row.col.s32.s4.u4.s32", 0, A2, B2, 1)
SPARSE("m16n8k128.row.col.s32.u4.s4.s32", 0, A4, B4, 0)
SPARSE("m16n8k64.row.col.f32.e4m3.e5m2.f32", 0, A4, B4, 0)
GROUP("sync.aligned.m64n32k16.f16.f16.f16", 0, LAYOUT(0, 128, 256, 0, 0), "%17, %18, 1, 1, -1, 1, 1")
GROUP("sync.aligned.m64n32k16.f16.f16.f16", 0, LAYOUT(1, 1024, 2048, 0, 0), "%17, %18, 1, 1, -1, 1, 1")
GROUP("sync.aligned.m64n32k16.f16.f16.f16", 0, LAYOUT(2, 512, 1024, 0, 0), "%17, %18, 1, 1, -1, 1, 1")
GROUP("sync.aligned.m64n32k16.f16.f16.f16", 0, LAYOUT(3, 256, 1024, 0, 0), "%17, %18, 1, 1, -1, 1, 1")
GROUP("sync.aligned.m64n16k16.f32.bf16.bf16", 0, LAYOUT(1, 16, 1024, 96, 0), "%17, %18, 1, 1, 1, 0, 0")
GROUP("sync.aligned.m64n16k16.f32.f16.f16", 0, LAYOUT(1, 16, 1024, 384, 3), "%17, %18, 1, 1, 1, 0, 0")
GROUP("sync.aligned.m64n32k32.f16.e4m3.e5m2", 0, LAYOUT(2, 16, 512, 0, 0), A4 ", %18, 1, 1, 1")
GROUP("sync.aligned.m64n16k256.s32.b1.b1.and.popc", 0, LAYOUT(0, 128, 256, 0, 0), "%17, %18, 1")
GROUP("sp.sync.aligned.m64n16k32.f32.f16.f16", 0, LAYOUT(0, 128, 512, 0, 0), "%17, %18, %16, 1, 1, 1, 1, 0, 0")
GROUP("sp.sync.aligned.m64n16k32.f32.bf16.bf16", 0, LAYOUT(2, 512, 1024, 0, 0), A4 ", %18, %16, 0, 1, 1, 1, 1")
GROUP("sp.sync.aligned.m64n16k32.f32.f16.f16", 0, LAYOUT(3, 2048, 256, 0, 0), "%17, %18, %16, 0, 1, 1, 1, 0, 0")
GROUP("sp.sync.aligned.m64n16k16.f32.tf32.tf32", 1, LAYOUT(1, 16, 1024, 0, 0), "%17, %18, %16, 1, 1, 1, 1")
GROUP("sp.sync.aligned.m64n16k64.f32.e4m3.e4m3", 0, LAYOUT(2, 16, 512, 0, 0), "%17, %18, %16, 0, 1, 1, 1")
GROUP("sp.sync.aligned.m64n16k64.s32.s8.u8", 0, LAYOUT(1, 16, 1024, 0, 0), A4 ", %18, %16, 0, 1")

int main(int argc, char**) {
  verbose = argc > 1;
  for (auto [name, kernel] : forms) {
    kernel<<<1, 128>>>(results());
    show(name, 1024);
  }
}
