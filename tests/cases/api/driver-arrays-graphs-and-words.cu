// The driver's arrays, textures and surfaces, its generic graph nodes, and streams that wait for words; and cuRAND's
// host API. The output is a Hopper GPU's.
// expect: clean
// flags: -lcuda -lcurand
#include <cstdio>
#include <cuda.h>
#include <curand.h>

#define OK(...) do { if (int r_ = (__VA_ARGS__)) printf("UNEXPECTED %d from %s\n", r_, #__VA_ARGS__); } while (0)
#define SHOW(...) printf("%s -> %d\n", #__VA_ARGS__, int(__VA_ARGS__))

__global__ void sample(CUtexObject scaled, CUtexObject whole, CUtexObject linear, CUsurfObject surface) {
  printf("%.4f %d %.1f\n", tex2D<float2>(scaled, .5f, .75f).y, tex2D<ushort2>(whole, 3, 1).x, tex1Dfetch<float>(linear, 2));
  surf2Dwrite(make_ushort2(7, 8), surface, 4, 0);
}
__global__ void add(int *p, int amount) { *p += amount; }
__global__ void countDown(int *p, cudaGraphConditionalHandle condition) { p[1]++, cudaGraphSetConditional(condition, --*p > 0); }

static void textures() {
  unsigned short texels[2][4][2], back[2][4][2] = {};
  for (int i = 0; i < 16; i++) texels[i / 8][i / 2 % 4][i % 2] = 4000 * i;
  CUarray array, line, other;
  CUDA_ARRAY3D_DESCRIPTOR shape = {4, 2, 0, CU_AD_FORMAT_UNSIGNED_INT16, 2, CUDA_ARRAY3D_SURFACE_LDST};
  OK(cuArray3DCreate(&array, &shape));
  CUDA_MEMCPY2D in = {}, out = {};
  in.srcMemoryType = out.dstMemoryType = CU_MEMORYTYPE_HOST, in.dstMemoryType = out.srcMemoryType = CU_MEMORYTYPE_ARRAY;
  in.srcHost = texels, out.dstHost = back, in.dstArray = out.srcArray = array;
  in.srcPitch = out.dstPitch = in.WidthInBytes = 16, in.Height = out.Height = 2, out.srcXInBytes = 4, out.WidthInBytes = 8;
  OK(cuMemcpy2D(&in));
  CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_ARRAY}, flat = {CU_RESOURCE_TYPE_LINEAR};
  resource.res.array.hArray = array;
  CUDA_TEXTURE_DESC how = {};
  CUtexObject scaled, whole, linear;
  CUsurfObject surface;
  const float numbers[4] = {1, 2, 3, 4};
  flat.res.linear = {0, CU_AD_FORMAT_FLOAT, 1, 16};
  OK(cuMemAlloc(&flat.res.linear.devPtr, 16));
  OK(cuMemcpyHtoD(flat.res.linear.devPtr, numbers, 16));
  OK(cuTexObjectCreate(&linear, &flat, &how, nullptr));
  how.flags = CU_TRSF_READ_AS_INTEGER;
  OK(cuTexObjectCreate(&whole, &resource, &how, nullptr));
  how.flags = CU_TRSF_NORMALIZED_COORDINATES, how.filterMode = CU_TR_FILTER_MODE_LINEAR;
  OK(cuTexObjectCreate(&scaled, &resource, &how, nullptr));
  OK(cuSurfObjectCreate(&surface, &resource));
  sample<<<1, 1>>>(scaled, whole, linear, surface);
  OK(cuCtxSynchronize());
  OK(cuMemcpy2D(&out));
  printf("%d %d %d %d\n", back[0][0][0], back[0][0][1], back[1][1][1], back[1][2][0]);
  OK(cuTexObjectGetTextureDesc(&how, whole));
  OK(cuTexObjectGetResourceDesc(&resource, linear));
  printf("flags %u, format %d, %zu bytes\n", how.flags, resource.res.linear.format, resource.res.linear.sizeInBytes);
  OK(cuTexObjectDestroy(whole));
  OK(cuSurfObjectDestroy(surface));

  CUDA_ARRAY_DESCRIPTOR row = {4, 0, CU_AD_FORMAT_FLOAT, 1};
  float moved = 0;
  OK(cuArrayCreate(&line, &row));
  OK(cuArrayCreate(&other, &row));
  OK(cuMemcpyHtoA(line, 0, numbers, 16));
  OK(cuMemcpyAtoA(other, 4, line, 8, 8));
  OK(cuMemcpyAtoH(&moved, other, 8, 4));
  SHOW(moved);
  CUmipmappedArray pyramid;
  OK(cuMipmappedArrayCreate(&pyramid, &shape, 2));
  OK(cuMipmappedArrayGetLevel(&other, pyramid, 1));
  OK(cuArrayGetDescriptor(&row, other));
  printf("level 1: %zux%zu, format %d, %u channels\n", row.Width, row.Height, row.Format, row.NumChannels);
  row.NumChannels = 3;
  SHOW(cuArrayCreate(&other, &row));
  SHOW(cuMipmappedArrayDestroy(pyramid));
  SHOW(cuArrayDestroy(line));
}

static void graphs(CUcontext context, int *p) {
  CUgraph graph;
  CUgraphExec executable;
  CUgraphConditionalHandle condition;
  CUgraphNode fill, kernel, loop, step, copy;
  int amount = 3, *host;
  OK(cuMemAllocHost((void **)&host, 8));
  OK(cuGraphCreate(&graph, 0));
  OK(cuGraphConditionalHandleCreate(&condition, graph, context, 1, CU_GRAPH_COND_ASSIGN_DEFAULT));
  CUgraphNodeParams f = {CU_GRAPH_NODE_TYPE_MEMSET}, k = {CU_GRAPH_NODE_TYPE_KERNEL}, l = {CU_GRAPH_NODE_TYPE_CONDITIONAL}, c = {CU_GRAPH_NODE_TYPE_MEMCPY};
  f.memset = {CUdeviceptr(p), 0, 0, 4, 2, 1, context};
  OK(cuGraphAddNode(&fill, graph, nullptr, nullptr, 0, &f));
  void *arguments[] = {&p, &amount}, *stepArguments[] = {&p, &condition};
  k.kernel = {nullptr, 1, 1, 1, 1, 1, 1, 0, arguments};
  OK(cudaGetFuncBySymbol(&k.kernel.func, (void *)add));
  OK(cuGraphAddNode(&kernel, graph, &fill, nullptr, 1, &k));
  l.conditional = {condition, CU_GRAPH_COND_TYPE_WHILE, 1, nullptr, context};
  OK(cuGraphAddNode(&loop, graph, &kernel, nullptr, 1, &l));
  CUgraphNodeParams s = k;
  s.kernel.kernelParams = stepArguments;
  OK(cudaGetFuncBySymbol(&s.kernel.func, (void *)countDown));
  OK(cuGraphAddNode(&step, l.conditional.phGraph_out[0], nullptr, nullptr, 0, &s));
  CUDA_MEMCPY3D &m = c.memcpy.copyParams, asked;
  m.srcMemoryType = CU_MEMORYTYPE_DEVICE, m.srcDevice = CUdeviceptr(p), m.dstMemoryType = CU_MEMORYTYPE_HOST, m.dstHost = host;
  m.WidthInBytes = 8, m.Height = m.Depth = 1, c.memcpy.copyCtx = context;
  OK(cuGraphAddNode(&copy, graph, &loop, nullptr, 1, &c));
  OK(cuGraphMemcpyNodeGetParams(copy, &asked));
  printf("copy from %d to %d, %zu bytes\n", asked.srcMemoryType, asked.dstMemoryType, asked.WidthInBytes);
  OK(cuGraphInstantiate(&executable, graph, 0));
  for (amount = 3; amount <= 5; amount += 2) {
    OK(cuGraphExecNodeSetParams(executable, kernel, &k));
    OK(cuGraphLaunch(executable, 0));
    OK(cuCtxSynchronize());
    printf("%d rounds\n", host[1]);
  }
}

static void words(int *p) {
  CUstream first, second;
  CUdeviceptr flag;
  volatile unsigned long long *host;
  int result;
  OK(cuStreamCreate(&first, CU_STREAM_NON_BLOCKING));
  OK(cuStreamCreate(&second, CU_STREAM_NON_BLOCKING));
  OK(cuMemAlloc(&flag, 8));
  OK(cuMemsetD32(flag, 0, 2));
  OK(cuMemAllocHost((void **)&host, 8));
  OK(cuCtxSynchronize());
  *host = 0;
  OK(cuStreamWaitValue64(first, CUdeviceptr(host), 1ull << 40, CU_STREAM_WAIT_VALUE_AND));
  add<<<1, 1, 0, first>>>(p, 10);
  OK(cuStreamWriteValue32(first, flag, 5, 0));
  CUstreamBatchMemOpParams steps[2] = {};
  steps[0].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, flag, {4}, CU_STREAM_WAIT_VALUE_GEQ};
  steps[1].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, flag + 4, {9}};
  OK(cuStreamBatchMemOp(second, 2, steps, 0));
  add<<<1, 1, 0, second>>>(p, 100);
  SHOW(cuStreamQuery(second));
  *host = 3ull << 40;
  OK(cuStreamSynchronize(second));
  OK(cuMemcpyDtoH(&result, CUdeviceptr(p), 4));
  SHOW(result);
  OK(cuMemcpyDtoH(&result, flag + 4, 4));
  SHOW(result);
  CUcontext context;
  CUevent all;
  CUDA_MEMCPY3D_PEER copy = {};
  OK(cuCtxGetCurrent(&context));
  OK(cuEventCreate(&all, 0));
  add<<<1, 1, 0, first>>>(p, 1000);
  OK(cuCtxRecordEvent(context, all));
  OK(cuStreamWaitEvent(second, all, 0));
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_DEVICE, copy.srcContext = copy.dstContext = context;
  copy.srcDevice = CUdeviceptr(p), copy.dstDevice = flag, copy.WidthInBytes = 4, copy.Height = copy.Depth = 1;
  OK(cuMemcpy3DPeerAsync(&copy, second));
  OK(cuStreamSynchronize(second));
  copy.srcDevice = flag, copy.dstDevice = flag + 4;
  OK(cuMemcpy3DPeer(&copy));
  OK(cuMemcpyDtoH(&result, flag + 4, 4));
  SHOW(result);
  SHOW(cuStreamWriteValue32(first, flag + 1, 5, 0));
}

static void random(curandRngType_t type) {
  curandGenerator_t generator;
  float *numbers;
  OK(cudaMallocManaged(&numbers, 40000 * 4));
  OK(curandCreateGenerator(&generator, type));
  if (type != CURAND_RNG_QUASI_SOBOL32) OK(curandSetPseudoRandomGeneratorSeed(generator, 7));
  OK(curandGenerateUniform(generator, numbers, 20000));
  OK(curandGenerateNormal(generator, numbers + 20000, 20000, 1, 2));
  OK(cudaDeviceSynchronize());
  printf("generator %d: %.4f %.4f %.3f %.3f\n", type, numbers[1], numbers[19999], numbers[20001], numbers[39999]);
  OK(curandDestroyGenerator(generator));
}

int main() {
  int *p;
  CUcontext context;
  OK(cudaMalloc(&p, 8));
  OK(cuCtxGetCurrent(&context));
  textures();
  graphs(context, p);
  words(p);
  for (auto type : {CURAND_RNG_PSEUDO_XORWOW, CURAND_RNG_PSEUDO_MRG32K3A, CURAND_RNG_PSEUDO_MTGP32, CURAND_RNG_PSEUDO_MT19937,
                    CURAND_RNG_PSEUDO_PHILOX4_32_10, CURAND_RNG_QUASI_SOBOL32})
    random(type);
}
