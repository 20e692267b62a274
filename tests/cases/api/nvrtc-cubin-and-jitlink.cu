// A program that asks NVRTC and nvJitLink for machine code only, whether it binds them at start or looks them up.
// expect: clean
// flags: -lcuda -lnvrtc -lnvJitLink -Xlinker -z,now
#include <cstdio>
#include <string>
#include <vector>
#include <dlfcn.h>
#include <cuda.h>
#include <nvJitLink.h>
#include <nvrtc.h>

#define OK(...) do { if (int r_ = (__VA_ARGS__)) printf("UNEXPECTED %d from %s\n", r_, #__VA_ARGS__); } while (0)

static const char *caller = R"(__device__ int twice(int); extern "C" __global__ void k(int *p) { *p = twice(*p) + 1; })";
static const char *callee = "__device__ int twice(int x) { return 2 * x; }";

template <class Size, class Get> std::string compile(std::string source, std::vector<const char *> options, Size sizeOf, Get get) {
  nvrtcProgram program;
  size_t size;
  OK(nvrtcCreateProgram(&program, source.c_str(), "k.cu", 0, nullptr, nullptr));
  OK(nvrtcCompileProgram(program, options.size(), options.data()));
  OK(sizeOf(program, &size));
  std::string image(size, 0);
  if (size) OK(get(program, &image[0]));
  OK(nvrtcDestroyProgram(&program));
  return image;
}

static int run(const std::string &image) {
  CUmodule module;
  CUfunction k;
  CUdeviceptr p;
  int value = 20;
  void *arguments[] = {&p};
  OK(cuModuleLoadData(&module, image.data()));
  OK(cuModuleGetFunction(&k, module, "k"));
  OK(cuMemAlloc(&p, 4));
  OK(cuMemcpyHtoD(p, &value, 4));
  OK(cuLaunchKernel(k, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
  OK(cuMemcpyDtoH(&value, p, 4));
  return value;
}

static std::string link(nvJitLinkInputType type, std::vector<std::string> inputs, std::string cubin = "") {
  const char *options[] = {"-arch=sm_90", "-lto"};
  nvJitLinkHandle handle;
  size_t size;
  OK(nvJitLinkCreate(&handle, type == NVJITLINK_INPUT_LTOIR ? 2 : 1, options));
  if (!cubin.empty()) OK(nvJitLinkAddData(handle, NVJITLINK_INPUT_CUBIN, cubin.data(), cubin.size(), "cubin"));
  for (auto &input : inputs) OK(nvJitLinkAddData(handle, type, input.data(), input.size(), "input"));
  const bool failed = nvJitLinkComplete(handle) != NVJITLINK_SUCCESS;
  OK(failed ? nvJitLinkGetErrorLogSize(handle, &size) : nvJitLinkGetLinkedCubinSize(handle, &size));
  std::string result(size, 0);
  OK(failed ? nvJitLinkGetErrorLog(handle, &result[0]) : nvJitLinkGetLinkedCubin(handle, &result[0]));
  OK(nvJitLinkDestroy(&handle));
  return result;
}

int main() {
  CUcontext context;
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  const std::string whole = std::string(callee) + caller;
  printf("cubin: %d\n", run(compile(whole, {"-arch=sm_90"}, nvrtcGetCUBINSize, nvrtcGetCUBIN)));
  printf("cubin of a virtual target: %zu bytes\n", compile(whole, {"-arch=compute_90"}, nvrtcGetCUBINSize, nvrtcGetCUBIN).size());

  Dl_info nvrtc;
  dladdr(dlsym(RTLD_DEFAULT, "nvrtcVersion"), &nvrtc);
  void *library = dlopen(nvrtc.dli_fname, RTLD_NOW);
  printf("looked up: %d\n", run(compile(whole, {"-arch=sm_90"}, (decltype(&nvrtcGetCUBINSize))dlsym(library, "nvrtcGetCUBINSize"),
                                       (decltype(&nvrtcGetCUBIN))dlsym(library, "nvrtcGetCUBIN"))));

  std::vector<std::string> cubins, intermediates;
  for (const char *source : {caller, callee}) {
    cubins.push_back(compile(source, {"-arch=sm_90", "-rdc=true"}, nvrtcGetCUBINSize, nvrtcGetCUBIN));
    intermediates.push_back(compile(source, {"-arch=sm_90", "-rdc=true", "-dlto"}, nvrtcGetLTOIRSize, nvrtcGetLTOIR));
  }
  printf("linked cubins: %d\n", run(link(NVJITLINK_INPUT_CUBIN, cubins)));
  printf("linked LTO IR: %d\n", run(link(NVJITLINK_INPUT_LTOIR, intermediates)));
  printf("a cubin calls LTO IR: %d\n", run(link(NVJITLINK_INPUT_LTOIR, {intermediates[1]}, cubins[0])));
  printf("LTO IR calls a cubin: %d\n", run(link(NVJITLINK_INPUT_LTOIR, {intermediates[0]}, cubins[1])));
  printf("the log names what is missing: %d\n", link(NVJITLINK_INPUT_CUBIN, {cubins[0]}).find("twice") != std::string::npos);
}
