// Forms that ptxas takes and compilers do not emit, and instructions whose results are also their sources.
// Each leaves 42 in `v`, or is printed.
// expect: clean
// flags: -lcuda
#include <cuda.h>

#include <cstdio>
#include <string>

struct Form {
  const char* body;
  const char* declarations = "";
};

const char* const kArray = ".global .u32 g[4] = {1, 2, 42, 4};";
const char* const kAnswer = ".func (.reg .u32 r) f() { mov.u32 r, 42; ret; }";

const Form kForms[] = {
    {"mov.u32 a, 30; add.u32 v, a + 2*3, a + -24;"},
    {"mov.u32 v, %laneid + 42;"},
    {".reg .u64 l; mov.u64 l, 0xffffffff; shr.u64 l, l + 0x2900000001, 32; cvt.u32.u64 v, l;"},
    {".reg .u16 h; mov.u16 h, 65535; cvt.u32.u16 v, h + 43;"},
    {".reg .u64 l; mov.u32 a, -1; cvt.u64.u32 l, a + 43; shr.u64 l, l, 32; cvt.u32.u64 v, l + 42;"},
    {"mov.u32 a, 0; again: add.u32 a, a + 1, 1; setp.lt.u32 q, a + 0, 42; @q bra again; @!q mov.u32 v, a + 0;"},
    {".reg .v2.u32 w<2>; mov.v2.u32 w0, {1, 42}; mov.v2.u32 w1, w0; mov.u32 v, w1.g;"},
    {".reg .v2.u32 w; mov.u32 w .x, 41; mov.u32 a, %ntid .x; add.u32 v, w .x, a;"},
    {"mov.u32 a, %ntid.r; add.u32 v, a, 41;"},
    {"ld.global.u32 v, g[3-1];", kArray},
    {"ld.u32 v, g[2];", kArray},
    {"mov.u32 a, 2; ld.global.u32 v, g[a];", kArray},
    {"mov.u32 a, -1; ld.global.u32 v, g[a+3];", kArray},
    {".reg .u64 l; mov.u64 l, 3; ld.global.u32 v, g[l+-1];", kArray},
    {".reg .u16 h; mov.u16 h, 2; ld.global.u32 v, g[h];", kArray},
    {".reg .u64 l; mov.u32 a, 2; mov.u64 l, g[a]; ld.global.u32 v, [l];", kArray},
    {".reg .u64 l; cvta.global.u64 l, g[2]; ld.u32 v, [l];", kArray},
    {"mov.u32 a, 1; ld.const.u32 v, g[a];", ".const .u32 g[] = {1, 42};"},
    {".shared .u32 s[4]; mov.u32 a, 2; st.shared.u32 s[a], 42; ld.u32 v, s[a];"},
    {".local .u32 s[4]; mov.u32 a, 1; st.local.u32 s[a+1], 42; ld.local.u32 v, s[2];"},
    {".shared .u32 s<3>; st.shared.u32 [s2], 42; ld.shared.u32 v, [s2];"},
    {"st.global.u32 [g2], 42; st.global.u32 [g1], 1; ld.global.u32 v, [g2];", ".global .u32 g<3>;"},
    {".reg .u64 l; mov.u64 l, g; and.b64 l, l, 63; cvt.u32.u64 v, l + 42;", ".align 64 .global .u8 g;"},
    {"st.u32 [o+WARP_SZ], 42; ld.u32 v, [o+32];"},
    {"\n#line 7 \"a.ptx\"\n# 9 \"b.ptx\" 2\n mov.u32 v, 42;"},
    {".target sm_90\n mov.u32 v, 42;"},
    {"mov.u32 a, 1; t: .branchtargets n<2>; brx.idx a, t; n0: ret; n1: mov.u32 v, 42;"},
    {".extern .func (.param .b32 r) vprintf(.param .b64 x, .param .b64 y); mov.u32 v, 42;"},
    {".reg .u64 l; mov.u64 l, f; t: .calltargets f; call (v), l, t;", kAnswer},
    {"call (_), f; mov.u32 v, 42;", kAnswer},

    {"mov.u32 a, 1; mov.u32 b, 2; mov.u32 c, 4; mov.u32 v, 3; mov.v4.u32 {a, b, c, v}, {v, c, b, a}; mad.lo.u32 v, b, 10, c;"},
    {".reg .u64 l, m; mov.u64 l, 42; mov.u64 m, 1; mov.v2.u64 {l, m}, {m, l}; cvt.u32.u64 v, m;"},
    {".reg .v2.u16 w; mov.v2.u16 w, {42, 1}; mov.v2.u16 w, {w.y, w.x}; cvt.u32.u16 v, w.y;"},
    {"mov.u32 a, 42; setp.eq.u32 q, a, 42; @q mov.v2.u32 {a, v}, {v, a}; @!q mov.v2.u32 {a, v}, {v, a};"},
    {".reg .f32 x, y; mov.f32 x, 2.0; mov.f32 y, 1.0; st.v2.f32 [o], {10.0, 40.0};"
     "atom.global.add.v2.f32 {x, y}, [o], {y, x}; ld.f32 x, [o+4]; cvt.rzi.u32.f32 v, x;"},
    {".reg .u64 l, m; st.v2.u64 [o], {0, 42}; mov.u64 l, o; ld.v2.u64 {l, m}, [l]; cvt.u32.u64 v, m;"},
    {".shared .align 16 .u32 s[4]; st.shared.v4.u32 [s], {0, 1, 2, 42}; mov.u32 a, s; ld.shared.v4.u32 {a, b, c, v}, [a];"},
    {".reg .pred r; mov.pred q, 1; setp.eq.and.u32 q|r, 1, 2, q; selp.u32 v, 42, 0, r;"},
    {"mov.pred q, 0; mov.u32 a, 42; lop3.or.b32 a|q, a, a, a, 0x80, q; selp.u32 v, a, 0, q;"},
    {"mov.u32 v, 42; shfl.sync.idx.b32 v|q, v, v + -42, 31, 1;"},
    {"mov.u32 a, 1; match.all.sync.b32 a|q, a, a; selp.u32 v, a + 41, 0, q;"},
};

int main() {
  unsigned* out;
  cudaMalloc(&out, 64);
  for (const Form& form : kForms) {
    const std::string ptx = std::string(".version 8.5\n.target sm_90\n.address_size 64\n") + form.declarations +
                            ".entry k(.param .u64 p) { .reg .u64 o; .reg .u32 v, a, b, c; .reg .pred q;"
                            "ld.param.u64 o, [p]; mov.u32 v, 0; " + form.body + " st.u32 [o], v; }";
    cudaMemset(out, 0, 64);
    unsigned value = 0;
    void* arguments[] = {&out};
    CUmodule module;
    CUfunction kernel;
    const bool failed = cuModuleLoadData(&module, ptx.c_str()) || cuModuleGetFunction(&kernel, module, "k") ||
                        cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
    if (!failed) cudaMemcpy(&value, out, 4, cudaMemcpyDeviceToHost);
    if (value != 42) printf("%u from %s\n", value, form.body);
  }
  printf("%zu forms\n", std::size(kForms));
}
