// The errors for images and PTX that a device cannot load, their logs, and buffers of arguments.
// expect: output
// flags: -lcuda -lnvrtc
#include <nvrtc.h>

#include "probe.h"

static std::string compiled(const char* architecture, bool asCubin) {
  nvrtcProgram program;
  nvrtcCreateProgram(&program, "extern \"C\" __global__ void k(int* p) { *p = 1; }", "k.cu", 0, nullptr, nullptr);
  nvrtcCompileProgram(program, 1, &architecture);
  size_t size = 0;
  (asCubin ? nvrtcGetCUBINSize : nvrtcGetPTXSize)(program, &size);
  std::string image(size, 0);
  (asCubin ? nvrtcGetCUBIN : nvrtcGetPTX)(program, image.data());
  return image;
}
static std::string ptx(const std::string& body, const std::string& head = "8.0\n.target sm_90", const std::string& before = "", const std::string& parameters = "()") {
  return ".version " + head + "\n.address_size 64\n" + before + "\n.visible .entry k" + parameters +
         " {\n.reg .b64 a; .reg .b32 r; .reg .u32 u; .reg .f32 f; .reg .f64 d; .reg .b16 h; .reg .pred p;\n" + body + "\nret;\n}\n";
}
static void load(const std::string& label, const std::string& image, bool launches = false) {
  char log[4096] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, (void*)sizeof log};
  CUmodule module;
  CUfunction f;
  CUresult status = cuModuleLoadDataEx(&module, image.c_str(), 2, options, values);
  printf("%s: %s%s", label.c_str(), nameOf(status), status == CUDA_ERROR_INVALID_PTX && *log ? ", with a log" : "");
  if (status == CUDA_SUCCESS) printf(", function %s", nameOf(status = cuModuleGetFunction(&f, module, "k")));
  if (status == CUDA_SUCCESS && launches) printf(", launch %s", nameOf(cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr)));
  printf("\n");
}
static void link(const char* label, std::vector<std::string> parts, CUjitInputType type = CU_JIT_INPUT_PTX) {
  CUlinkState state;
  void* image;
  CUresult status = cuLinkCreate(0, nullptr, nullptr, &state);
  for (std::string& part : parts) status = status ? status : cuLinkAddData(state, type, part.data(), part.size() + 1, "part", 0, nullptr, nullptr);
  printf("link %s: add %s, complete %s\n", label, nameOf(status), status ? "-" : nameOf(cuLinkComplete(state, &image, nullptr)));
}
static void library(const char* label, const std::string& image) {
  CUlibrary loaded;
  CUkernel kernel;
  CUfunction f;
  CUresult status = cuLibraryLoadData(&loaded, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  printf("a library of %s: load %s", label, nameOf(status));
  if (status == CUDA_SUCCESS) printf(", kernel %s", nameOf(status = cuLibraryGetKernel(&kernel, loaded, "k")));
  if (status == CUDA_SUCCESS) printf(", function %s", nameOf(cuKernelGetFunction(&f, kernel)));
  printf("\n");
}

int main() {
  int* out = zeroed<int>(4);
  for (const char* architecture : {"-arch=sm_75", "-arch=sm_89", "-arch=sm_90a", "-arch=sm_120"}) load(std::string("a cubin with ") + architecture, compiled(architecture, true));
  for (const char* head : {"8.0\n.target sm_90a", "7.8\n.target sm_90a", "7.8\n.target sm_90", "7.7\n.target sm_89", "6.5\n.target sm_80", "6.3\n.target sm_75", "4.0\n.target sm_50", "3.0\n.target sm_20",
                           "9.0\n.target sm_90", "8.9\n.target sm_90", "10.0\n.target sm_90", "8.0\n.target sm_91", "8.0\n.target sm_85", "8.0\n.target sm_80a", "8.8\n.target sm_100a", "8.0\n.target compute_90"}) {
    std::string label = head;
    load("version " + label.replace(label.find('\n'), 9, ", "), ptx("", head));
  }
  for (const char* body : {"add.u32 r, r, a;", "add.f32 f, u, u;", "add.f32 f, r, r;", "add.f32 f, f, 1;", "add.u32 r, r, 1.0;", "add.b32 r, r, r;", "add.u8 h, h, h;", "and.u32 r, r, r;", "mul.u32 r, r, r;",
                           "mul.wide.u32 r, r, r;", "mad.f32 f, f, f, f;", "fma.f32 f, f, f, f;", "sqrt.f32 f, f;", "rcp.f64 d, d;", "sin.f32 f, f;", "div.approx.f64 d, d, d;", "cvt.f32.s32 f, r;",
                           "cvt.s32.f32 r, f;", "cvt.rn.s32.f32 r, f;", "cvt.f32.f64 f, d;", "cvt.rn.f64.f32 d, f;", "cvt.rn.u32.u16 r, h;", "cvt.u32.u16 a, r;", "ld.global.u32 h, [a];",
                           "ld.global.u8 r, [a];", "ld.global.f32 d, [a];", "ld.global.v2.u32 r, [a];", "st.const.u32 [a], r;", "ld.relaxed.global.u32 r, [a];", "ld.release.gpu.u32 r, [a];",
                           "mov.u32 r, a;", "mov.b64 a, {r, r};", "mov.b64 a, {r, h};", "setp.lt.b32 p, r, r;", "setp.eq.u32 r, r, r;", "selp.u32 r, r, r, r;", "shl.b64 a, a, a;", "add.u32 r, %tid.x, 1;",
                           "shfl.idx.b32 r, r, 0, 31;", "vote.all.pred p, p;", "atom.global.add.b32 r, [a], r;", "atom.local.add.u32 r, [a], r;", "bar.sync 16;", "add.foo.u32 r, r, r;", "add.u32 r, r;",
                           "add.u32 r, r, r", "@r ret;", "bra nowhere;", ".reg .b32 r;", "setmaxnreg.inc.sync.aligned.u32 64;", "add.rn.f32x2 a, a, a;"})
    load(body, ptx(body));
  for (const char* body : {"elect.sync r|p, -1;", "barrier.cluster.arrive;", "redux.sync.add.u32 r, r, -1;", "cp.async.wait_all;", "fma.rn.bf16 h, h, h, h;", "tanh.approx.f32 f, f;", "griddepcontrol.wait;"}) {
    load(std::string(body) + " for sm_75", ptx(body, "8.0\n.target sm_75"));
    load(std::string(body) + " in 7.8", ptx(body, "7.8\n.target sm_90"));
  }
  const auto sharing = [](int bytes) { return ".shared .b8 s[" + std::to_string(bytes) + "]; st.volatile.shared.u8 [s], h;"; };
  for (const int bytes : {49152, 49153, 200000, 232448, 232449, 300000}) load(std::to_string(bytes) + " bytes of static shared memory", ptx(sharing(bytes)), true);
  load("64 KiB of static shared memory for sm_90a", ptx(sharing(65536), "8.0\n.target sm_90a"), true);
  load("64 KiB of static shared memory for sm_80", ptx(sharing(65536), "8.0\n.target sm_80"), true);
  load("300000 bytes of unused shared memory", ptx(".shared .b8 s[300000];"), true);
  load("64 KiB of constants", ptx("", "8.0\n.target sm_90", ".visible .const .b8 c[65536];"));
  load("more constants", ptx("", "8.0\n.target sm_90", ".visible .const .b8 c[65537];"));
  load("5000 bytes of parameters in 8.0", ptx("", "8.0\n.target sm_90", "", "(.param .b8 x[5000])"));
  load("5000 bytes of parameters in 8.1", ptx("", "8.1\n.target sm_90", "", "(.param .b8 x[5000])"));
  load("40000 bytes of parameters", ptx("", "8.1\n.target sm_90", "", "(.param .b8 x[40000])"));
  load("both maxntid and reqntid", ptx("", "8.0\n.target sm_90", "", "() .maxntid 32 .reqntid 32"));
  load("reqntid 64", ptx("", "8.0\n.target sm_90", "", "() .reqntid 64"), true);
  load("an unused extern function", ptx("", "8.0\n.target sm_90", ".extern .func g();"));
  load("a used extern variable", ptx("ld.volatile.global.u32 r, [v];", "8.0\n.target sm_90", ".extern .global .u32 v;"));
  load("a call of __nv_missing", ptx("call __nv_missing;", "8.0\n.target sm_90", ".extern .func __nv_missing();"));
  load("an empty text", "");
  const std::string head = ".version 8.0\n.target sm_90\n.address_size 64\n", callee = head + ".visible .func g() { ret; }\n", caller = ptx("call g;", "8.0\n.target sm_90", ".extern .func g();");
  link("two parts", {caller, callee});
  link("an unresolved call", {caller});
  link("a function twice", {caller, callee, callee});
  link("broken PTX", {ptx("add.u32 r, r, a;")});
  link("no image", {"hello"});
  link("nothing", {});
  link("a cubin for sm_80", {compiled("-arch=sm_80", true)}, CU_JIT_INPUT_CUBIN);
  library("broken PTX", ptx("add.u32 r, r, a;"));
  library("a cubin for sm_80", compiled("-arch=sm_80", true));
  library("no image", "hello, this is not a module at all");

  CUmodule module;
  CUfunction one, none;
  cuModuleLoadData(&module, compiled("-arch=compute_90", false).c_str()), cuModuleGetFunction(&one, module, "k");
  cuModuleLoadData(&module, ptx("").c_str()), cuModuleGetFunction(&none, module, "k");
  struct { int* p; char spare[56]; } buffer{out};
  void* arguments[] = {&out};
  const auto packed = [&](CUfunction f, size_t size, void** also = nullptr, void* key = CU_LAUNCH_PARAM_BUFFER_SIZE) {
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &buffer, key, &size, CU_LAUNCH_PARAM_END};
    return cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, 0, also, extra);
  };
  show("8 bytes for 8", packed(one, 8));
  show("9 bytes for 8", packed(one, 9));
  show("0 bytes for none", packed(none, 0));
  show("8 bytes for none", packed(none, 8));
  show("both ways", packed(one, 8, arguments));
  show("both ways for none", packed(none, 0, arguments));
  show("an unknown key", packed(one, 8, nullptr, (void*)7));
  show("no arguments", cuLaunchKernel(one, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
  cuModuleLoadData(&module, ptx("", "8.0\n.target sm_90", "", "(.param .u64 x)").c_str()), cuModuleGetFunction(&one, module, "k");
  show("0 bytes for 8", packed(one, 0));
  show("no size", packed(one, 8, nullptr, CU_LAUNCH_PARAM_END));
  cuModuleLoadData(&module, ptx("ld.param.u64 a, [x]; mov.u32 r, %ntid.x; st.global.u32 [a], r;", "8.0\n.target sm_90", "", "(.param .u64 x) .reqntid 64").c_str());
  cuModuleGetFunction(&one, module, "k");
  for (const int threads : {1, 32, 64}) {
    int seen = 0;
    cudaMemset(out, 0, 4);
    const CUresult status = cuLaunchKernel(one, 1, 1, 1, threads, 1, 1, 0, 0, arguments, nullptr);
    cudaMemcpy(&seen, out, 4, cudaMemcpyDefault);
    printf("%d threads where 64 are required: %s, %d\n", threads, nameOf(status), seen);
  }
  show("afterwards", cuCtxSynchronize());
}
