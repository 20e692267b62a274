// The scalar video instructions, the selectors and masks of the SIMD ones, and other forms that compilers seldom emit.
// expect: output invalid-address
#include "recording.h"

__device__ unsigned operand(unsigned k) {
  const unsigned edges[] = {0, 1, ~0u, 0x80000000, 0x7fffffff, 0x80807f7f, 0x7ff7fff7, 33};
  unsigned row = blockIdx.x * blockDim.x + threadIdx.x, r = mix(3 * row + k);
  return row < 512 ? edges[row >> 3 * k & 7] : r % 3 ? mix(r) : (int)mix(r) >> r / 3 % 32;
}

#define FORM(number, text)                                                                 \
  __global__ void form##number(unsigned* out) {                                            \
    unsigned& d = out[blockIdx.x * blockDim.x + threadIdx.x];                              \
    asm(text ";" : "=r"(d) : "r"(operand(0)), "r"(operand(1)), "r"(operand(2)));           \
  }                                                                                        \
  const bool known##number = (forms.push_back({text, form##number}), true);
#define NUMBERED(number, text) FORM(number, text)
#define X(text) NUMBERED(__LINE__, text)

std::vector<std::pair<const char*, void (*)(unsigned*)>> forms;

X("vadd.u32.u32.u32.sat %0, %1, %2")
X("vadd.s32.s32.s32 %0, %1.b2, %2.h1")
X("vadd.s32.u32.s32.sat.add %0, %1, %2.b3, %3")
X("vadd.u32.s32.u32.min %0, %1, %2, %3")
X("vadd.u32.u32.u32.sat.max %0, %1.h0, %2, %3")
X("vadd.s32.s32.s32.sat %0.b1, %1.b0, %2.b1, %3")
X("vadd.s32.u32.s32 %0.h1, %1, %2, %3")
X("vadd.u32.s32.u32.sat %0.h0, %1.h1, %2.h0, %3")
X("vadd.s32.s32.s32.max %0, %1.h1, %2.b0, %3")
X("vsub.s32.s32.s32.sat %0, %1, %2")
X("vsub.s32.u32.s32 %0, %1.b2, %2.h1")
X("vsub.u32.s32.u32.sat.add %0, %1, %2.b3, %3")
X("vsub.u32.u32.u32.min %0, %1, %2, %3")
X("vsub.s32.s32.s32.sat.max %0, %1.h0, %2, %3")
X("vsub.s32.u32.s32.sat %0.b1, %1.b0, %2.b1, %3")
X("vsub.u32.s32.u32 %0.h1, %1, %2, %3")
X("vsub.u32.u32.u32.sat %0.h0, %1.h1, %2.h0, %3")
X("vsub.s32.u32.s32.max %0, %1.h1, %2.b0, %3")
X("vabsdiff.s32.u32.s32.sat %0, %1, %2")
X("vabsdiff.u32.s32.u32 %0, %1.b2, %2.h1")
X("vabsdiff.u32.u32.u32.sat.add %0, %1, %2.b3, %3")
X("vabsdiff.s32.s32.s32.min %0, %1, %2, %3")
X("vabsdiff.s32.u32.s32.sat.max %0, %1.h0, %2, %3")
X("vabsdiff.u32.s32.u32.sat %0.b1, %1.b0, %2.b1, %3")
X("vabsdiff.u32.u32.u32 %0.h1, %1, %2, %3")
X("vabsdiff.s32.s32.s32.sat %0.h0, %1.h1, %2.h0, %3")
X("vabsdiff.u32.s32.u32.max %0, %1.h1, %2.b0, %3")
X("vmin.u32.s32.u32.sat %0, %1, %2")
X("vmin.u32.u32.u32 %0, %1.b2, %2.h1")
X("vmin.s32.s32.s32.sat.add %0, %1, %2.b3, %3")
X("vmin.s32.u32.s32.min %0, %1, %2, %3")
X("vmin.u32.s32.u32.sat.max %0, %1.h0, %2, %3")
X("vmin.u32.u32.u32.sat %0.b1, %1.b0, %2.b1, %3")
X("vmin.s32.s32.s32 %0.h1, %1, %2, %3")
X("vmin.s32.u32.s32.sat %0.h0, %1.h1, %2.h0, %3")
X("vmin.u32.u32.u32.max %0, %1.h1, %2.b0, %3")
X("vmax.u32.u32.u32.sat %0, %1, %2")
X("vmax.s32.s32.s32 %0, %1.b2, %2.h1")
X("vmax.s32.u32.s32.sat.add %0, %1, %2.b3, %3")
X("vmax.u32.s32.u32.min %0, %1, %2, %3")
X("vmax.u32.u32.u32.sat.max %0, %1.h0, %2, %3")
X("vmax.s32.s32.s32.sat %0.b1, %1.b0, %2.b1, %3")
X("vmax.s32.u32.s32 %0.h1, %1, %2, %3")
X("vmax.u32.s32.u32.sat %0.h0, %1.h1, %2.h0, %3")
X("vmax.s32.s32.s32.max %0, %1.h1, %2.b0, %3")
X("vshl.u32.u32.u32.clamp %0, %1, %2")
X("vshl.s32.s32.u32.wrap %0, %1, %2")
X("vshl.s32.s32.u32.sat.clamp %0, %1.h0, %2.b0")
X("vshl.u32.u32.u32.sat.wrap %0, %1, %2")
X("vshl.u32.s32.u32.wrap.add %0, %1.b1, %2, %3")
X("vshl.s32.u32.u32.clamp %0.h1, %1, %2.b1, %3")
X("vshr.u32.u32.u32.clamp %0, %1, %2")
X("vshr.s32.s32.u32.wrap %0, %1, %2")
X("vshr.s32.s32.u32.sat.clamp %0, %1.h0, %2.b0")
X("vshr.u32.u32.u32.sat.wrap %0, %1, %2")
X("vshr.u32.s32.u32.wrap.add %0, %1.b1, %2, %3")
X("vshr.s32.u32.u32.clamp %0.h1, %1, %2.b1, %3")
X("vadd.u32.s32.s32.sat %0, %1, %2")
X("vabsdiff.u32.s32.u32.sat %0, %1, %2")
X("vmin.u32.s32.s32.min %0, %1, %2, %3")
X("vshl.s32.s32.u32.sat.clamp %0.h1, %1.h0, %2.b1, %3")
X("vshr.u32.u32.u32.sat.clamp.max %0, %1, %2, %3")
X("vset.s32.u32.lt %0, %1, %2")
X("vset.u32.u32.ne.add %0, %1.b0, %2.b1, %3")
X("vset.s32.s32.ge.max %0, %1.h1, %2, %3")
X("vset.u32.s32.le %0.b2, %1, %2.h0, %3")
X("vmad.u32.u32.u32 %0, %1, %2, %3")
X("vmad.u32.u32.u32.sat %0, %1.h0, %2.h1, %3")
X("vmad.s32.s32.s32.sat %0, %1, %2, %3")
X("vmad.s32.s32.u32.sat.shr7 %0, -%1.h1, %2.b0, %3")
X("vmad.u32.u32.u32.po.shr15 %0, %1, %2, %3")
X("vmad.s32.u32.u32.sat %0, %1.h0, %2.b1, -%3")
X("vmad.s32.s32.s32.shr15 %0, %1, %2, %3")
X("vmad.u32.u32.u32.sat.shr15 %0, %1, %2, %3")
X("vadd2.s32.u32.s32.sat %0.h0, %1.h02, %2.h13, %3")
X("vavrg2.s32.s32.u32.add %0.h1, %1, %2.h00, %3")
X("vset2.s32.u32.lt.add %0, %1.h01, %2, %3")
X("vsub4.u32.s32.u32.sat %0.b31, %1.b0426, %2.b7711, %3")
X("vabsdiff4.s32.u32.s32.add %0.b210, %1, %2.b4567, %3")
X("vset4.u32.s32.ge %0.b20, %1, %2, %3")
X("fma.rn.oob.f16x2 %0, %1, %2, %3")
X("fma.rn.oob.relu.bf16x2 %0, %1, %2, %3")
X("fma.rz.bf16x2 %0, %1, %2, %3")
X("fma.rm.bf16x2 %0, %1, %2, %3")
X("fma.rp.relu.bf16x2 %0, %1, %2, %3")
X(".reg .b32 t; neg.bf16x2 t, %1; mov.b32 %0, 0x3f803f80; fma.rm.bf16x2 %0, %1, %0, t")
X(".reg .b16 h; mov.b32 {h, _}, %1; cvt.rp.ftz.f32.bf16 %0, h")
X(".reg .b64 d; .reg .b32 t; mov.b64 d, {%2, %1}; rcp.rn.ftz.f64 d, d; mov.b64 {t, %0}, d; xor.b32 %0, %0, t")
X(".reg .b64 d; .reg .b32 t; xor.b32 t, %1, 0x7fd00000; mov.b64 d, {%2, t}; rcp.rp.ftz.f64 d, d; mov.b64 {t, %0}, d; xor.b32 %0, %0, t")
X(".reg .v4 .u32 v; mov.v4.u32 v, %%tid; add.u32 %0, v.x, v.y; mov.v4.u32 v, %%nctaid; mad.lo.u32 %0, %0, v.x, v.z")

// On ordinary memory these are `st` and `red`, but `multimem.ld_reduce` faults.
__global__ void multimem(unsigned* out, bool loads) {
  unsigned* word = out + threadIdx.x;
  asm volatile("multimem.st.relaxed.sys.u32 [%0], %1; multimem.red.add.u32 [%0], %2;" ::"l"(word), "r"(operand(0)), "r"(operand(1)));
  if (loads) asm volatile("multimem.ld_reduce.add.u32 %0, [%1];" : "=r"(*word) : "l"(word));
}

int main(int argc, char**) {
  verbose = argc > 1;
  for (auto [name, kernel] : forms) {
    kernel<<<8, 128>>>(results());
    show(name, 1024);
  }
  multimem<<<1, 64>>>(results(), false);
  show("multimem", 64);
  multimem<<<1, 64>>>(results(), true);
  printf("multimem.ld_reduce %d\n", cudaDeviceSynchronize());
}
