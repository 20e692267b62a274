// Modules, the linker, functions and launches.

#include <algorithm>

#include "ocelot_like/api/driver/api.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/kernels.h"
#include "ocelot_like/device/linker.h"
#include "ocelot_like/device/state.h"

using namespace cudaemu::device;
using namespace cudaemu::driver;

namespace {

JitLog logOf(unsigned count, CUjit_option* options, void** values) {
  return {listOf(reinterpret_cast<const cudaJitOption*>(options), count), listOf(values, count)};
}

cudaLaunchConfig_t convert(const CUlaunchConfig& c) {
  return {{c.gridDimX, c.gridDimY, c.gridDimZ},
          {c.blockDimX, c.blockDimY, c.blockDimZ},
          c.sharedMemBytes,
          c.hStream,
          reinterpret_cast<cudaLaunchAttribute*>(c.attrs),
          c.numAttrs};
}

int attributeOf(LoadedKernel& kernel, CUfunction_attribute which) {
  if (which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK || which == CU_FUNC_ATTRIBUTE_NUM_REGS)
    kernel.withExactRegisters();
  const cudaFuncAttributes& a = kernel.attributes;
  const std::array inOrder{a.maxThreadsPerBlock,
                           static_cast<int>(a.sharedSizeBytes),
                           static_cast<int>(a.constSizeBytes),
                           static_cast<int>(a.localSizeBytes),
                           a.numRegs,
                           a.ptxVersion,
                           a.binaryVersion,
                           a.cacheModeCA,
                           a.maxDynamicSharedSizeBytes,
                           a.preferredShmemCarveout,
                           a.clusterDimMustBeSet,
                           a.requiredClusterWidth,
                           a.requiredClusterHeight,
                           a.requiredClusterDepth,
                           a.nonPortableClusterSizeAllowed,
                           a.clusterSchedulingPolicyPreference};
  require(static_cast<size_t>(which) < inOrder.size());
  return inOrder[which];
}

}  // namespace

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned numOptions, CUjit_option* options,
                            void** optionValues) {
  return call([&] {
    Context& context = Context::current();
    require(module != nullptr);
    *module = std::make_shared<Module>(image, logOf(numOptions, options, optionValues), &context)->publish();
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

CUresult cuModuleLoad(CUmodule* module, const char* fname) {
  return call([&] { check(cuModuleLoadData(module, readImage(fname).c_str())); });
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return call([&] { at(mode) = CU_MODULE_LAZY_LOADING; });
}

CUresult cuLibraryGetModule(CUmodule* pMod, CUlibrary library) {
  return call([&] { at(pMod) = find<Module>(library)->handle(); });
}

CUresult cuFuncGetModule(CUmodule* hmod, CUfunction hfunc) {
  return call([&] { at(hmod) = Function::of(hfunc).module.handle(); });
}

CUresult cuLinkCreate_v2(unsigned numOptions, CUjit_option* options, void** optionValues, CUlinkState* stateOut) {
  return call([&] {
    require(stateOut != nullptr);
    *stateOut = std::make_shared<Linker>(logOf(numOptions, options, optionValues))->publish();
  });
}

CUresult cuLinkAddData_v2(CUlinkState state, CUjitInputType type, void* data, size_t size, const char* /*name*/,
                          unsigned /*numOptions*/, CUjit_option* /*options*/, void** /*optionValues*/) {
  return call([&] {
    const auto linker = find<Linker>(state);
    if (type > CU_JIT_INPUT_LIBRARY) giveUp("cuLinkAddData is given LTO IR; link that with nvJitLink");
    linker->add({&at(static_cast<const char*>(data)), size});
  });
}

CUresult cuLinkAddFile_v2(CUlinkState state, CUjitInputType type, const char* path, unsigned numOptions,
                          CUjit_option* options, void** optionValues) {
  return call([&] {
    std::string image = readImage(path);
    check(cuLinkAddData_v2(state, type, image.data(), image.size(), path, numOptions, options, optionValues));
  });
}

CUresult cuLinkComplete(CUlinkState state, void** cubinOut, size_t* sizeOut) {
  return call([&] {
    const std::string& text = find<Linker>(state)->complete();
    at(cubinOut) = const_cast<char*>(text.c_str());
    setIfAsked(sizeOut, text.size() + 1);
  });
}

CUresult cuLinkDestroy(CUlinkState state) {
  return call([&] { find<Linker>(state)->retire(); });
}

CUresult cuFuncGetAttribute(int* pi, CUfunction_attribute attrib, CUfunction hfunc) {
  return call([&] { at(pi) = attributeOf(*LoadedKernel::of(hfunc), attrib); });
}

CUresult cuKernelGetAttribute(int* pi, CUfunction_attribute attrib, CUkernel kernel, CUdevice dev) {
  return call([&] { at(pi) = attributeOf(*LoadedKernel::of(kernel, Context::primary(dev)), attrib); });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attrib, int val, CUkernel kernel, CUdevice dev) {
  return call([&] {
    Context::primary(dev);
    for (Context* context : Context::all()) {
      if (context->device.ordinal == dev && !context->isDestroyed)
        LoadedKernel::of(kernel, *context)->setAttribute(static_cast<cudaFuncAttribute>(attrib), val);
    }
  });
}

CUresult cuFuncLoad(CUfunction function) {
  return call([&] { LoadedKernel::of(function); });
}

CUresult cuFuncIsLoaded(CUfunctionLoadingState* state, CUfunction function) {
  return call([&] {
    const bool isLoaded = Context::current().kernels.contains(&Function::of(function));
    at(state) = isLoaded ? CU_FUNCTION_LOADING_STATE_LOADED : CU_FUNCTION_LOADING_STATE_UNLOADED;
  });
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX,
                        unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
                        void** kernelParams, void** extra) {
  return call([&] {
    launch(f, {{gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, sharedMemBytes}, kernelParams, extra,
           hStream);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction f, void** kernelParams, void** extra) {
  return call([&] { launch(f, LaunchShape::of(convert(at(config))), kernelParams, extra, at(config).hStream); });
}

CUresult cuLaunchCooperativeKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                                   unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes,
                                   CUstream hStream, void** kernelParams) {
  return call([&] {
    check(cudaLaunchCooperativeKernel(f, {gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ},
                                      kernelParams, sharedMemBytes, hStream));
  });
}

CUresult cuOccupancyMaxPotentialBlockSizeWithFlags(int* minGridSize, int* blockSize, CUfunction func,
                                                   CUoccupancyB2DSize blockSizeToDynamicSMemSize,
                                                   size_t dynamicSMemSize, int blockSizeLimit, unsigned /*flags*/) {
  return call([&] {
    const auto kernel = LoadedKernel::of(func);
    require(blockSizeLimit >= 0);
    kernel->withExactRegisters();
    const int most = std::min(blockSizeLimit == 0 ? INT32_MAX : blockSizeLimit, kernel->attributes.maxThreadsPerBlock);
    int blocks = at(minGridSize) = at(blockSize) = 0;
    for (int size = most; size > 0; size = (size - 1) / 32 * 32) {
      const size_t shared = blockSizeToDynamicSMemSize != nullptr ? blockSizeToDynamicSMemSize(size) : dynamicSMemSize;
      if (const int resident = kernel->occupancy(static_cast<uint64_t>(size), shared);
          resident * size > blocks * *blockSize) {
        blocks = resident;
        *blockSize = size;
      }
    }
    *minGridSize = blocks * gpu().attribute(cudaDevAttrMultiProcessorCount);
  });
}

CUresult cuOccupancyMaxPotentialBlockSize(int* minGridSize, int* blockSize, CUfunction func,
                                          CUoccupancyB2DSize blockSizeToDynamicSMemSize, size_t dynamicSMemSize,
                                          int blockSizeLimit) {
  return cuOccupancyMaxPotentialBlockSizeWithFlags(minGridSize, blockSize, func, blockSizeToDynamicSMemSize,
                                                   dynamicSMemSize, blockSizeLimit, 0);
}

CUresult cuOccupancyMaxPotentialClusterSize(int* clusterSize, CUfunction func, const CUlaunchConfig* config) {
  return call([&] {
    const cudaLaunchConfig_t converted = convert(at(config));
    check(cudaOccupancyMaxPotentialClusterSize(clusterSize, func, &converted));
  });
}

CUresult cuOccupancyMaxActiveClusters(int* numClusters, CUfunction func, const CUlaunchConfig* config) {
  return call([&] {
    const cudaLaunchConfig_t converted = convert(at(config));
    check(cudaOccupancyMaxActiveClusters(numClusters, func, &converted));
  });
}
