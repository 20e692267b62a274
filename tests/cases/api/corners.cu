// Rarer members of the runtime's families, calls in the wrong place, and cuBLAS's FP8 and complex Ex forms. The output
// is a Hopper GPU's.
// expect: output api-misuse
// flags: -lcublas -lcublasLt
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_fp8.h>

#include <cstdio>

#define SHOW(call) printf("%s: %d\n", #call, int(call)), cudaGetLastError()

__global__ void dawdle() {
  for (const long long start = clock64(); clock64() - start < 100000;) continue;
}

template <class T>
T* managed(int count) {
  T* memory = nullptr;
  cudaMallocManaged(&memory, count * sizeof(T));
  return memory;
}

cudaStream_t stream;
cudaEvent_t event;
int* device;
int* pinned;

void callFromHostFunction(void*) {
  int number = 0;
  void* memory = nullptr;
  SHOW(cudaGetDeviceCount(&number));
  SHOW(cudaGetDevice(&number));
  SHOW(cudaEventQuery(event));
  SHOW(cudaMalloc(&memory, 4));
  SHOW(cudaFree(device));
  SHOW(cudaMemcpy(&number, device, 4, cudaMemcpyDeviceToHost));
  SHOW(cudaStreamQuery(stream));
  SHOW(cudaStreamSynchronize(stream));
  SHOW(cudaDeviceSynchronize());
}

void streams() {
  cudaStreamAttrValue value{};
  int priority = 0;
  value.priority = -2;
  SHOW(cudaStreamSetAttribute(stream, cudaStreamAttributePriority, &value));
  cudaStreamGetPriority(stream, &priority);
  printf("priority %d\n", priority);
  SHOW(cudaStreamSetAttribute(stream, cudaLaunchAttributeCooperative, &value));

  cudaStreamCaptureStatus status;
  cudaGraph_t graph;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  SHOW(cudaStreamIsCapturing(0, &status));
  SHOW(cudaStreamEndCapture(stream, &graph));
}

// The program may change the source as soon as the call returns.
void copyDuringCall() {
  *pinned = 7;
  dawdle<<<1, 1, 0, stream>>>();
  cudaMemcpyAttributes attributes{cudaMemcpySrcAccessOrderDuringApiCall};
  void *to = device, *from = pinned;
  size_t size = 4, first = 0;
  SHOW(cudaMemcpyBatchAsync(&to, &from, &size, 1, &attributes, &first, 1, stream));
  *pinned = 8;
  cudaMemcpy(pinned, device, 4, cudaMemcpyDeviceToHost);
  printf("copied %d\n", *pinned);
  SHOW(cudaMemcpyBatchAsync(&to, &from, &size, 1, &attributes, &first, 1, 0));
  attributes = {};
  SHOW(cudaMemcpyBatchAsync(&to, &from, &size, 1, &attributes, &first, 1, stream));
}

void discards() {
  void* memory = managed<int>(1024);
  size_t size = 4096, first = 0;
  cudaMemLocation location{cudaMemLocationTypeDevice, 0};
  SHOW(cudaMemDiscardBatchAsync(&memory, &size, 1, 0, stream));
  SHOW(cudaMemDiscardAndPrefetchBatchAsync(&memory, &size, 1, &location, &first, 1, 0, stream));
  SHOW(cudaMemDiscardBatchAsync(&memory, &size, 1, 1, stream));
  SHOW(cudaMemDiscardBatchAsync((void**)&device, &size, 1, 0, stream));
  cudaStreamSynchronize(stream);
}

void graphMemory() {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  int* memory;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&memory, 4, stream);
  cudaMemsetAsync(memory, 1, 4, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  for (int round = 0; round < 3; ++round) {
    SHOW(cudaGraphLaunch(executable, stream));
    SHOW(cudaMemcpy(pinned, memory, 4, cudaMemcpyDeviceToHost));
    printf("%x\n", *pinned);
    SHOW(round == 1 ? cudaFree(memory) : cudaFreeAsync(memory, stream));
  }
  SHOW(cudaGraphExecDestroy(executable));
  SHOW(cudaGraphDestroy(graph));
}

template <class T>
void print(const char* name, cublasStatus_t status, const T* values, int count) {
  cudaDeviceSynchronize();
  printf("%s: %d", name, status);
  for (int n = 0; n < count && status == 0; ++n) printf(" %.5g", float(values[n]));
  printf("\n");
}

void complexForms(cublasHandle_t handle) {
  const auto N = CUBLAS_OP_N, C = CUBLAS_OP_C;
  const auto c32 = CUDA_C_32F, c8 = CUDA_C_8I, r32 = CUDA_R_32F;
  const auto lower = CUBLAS_FILL_MODE_LOWER;
  float *x = managed<float>(32), *y = managed<float>(32), result[2];
  auto* small = managed<signed char>(32);
  for (int n = 0; n < 32; ++n) x[n] = small[n] = n % 7 - 3, y[n] = n % 5;
  const cuComplex alpha{2, -1}, beta{0, 1};
  const float two = 2, half = 0.5;
  auto* z = reinterpret_cast<cuComplex*>(y);
  print("dot", cublasDotEx(handle, 4, x, c32, 1, y, c32, 2, result, c32, c32), result, 2);
  print("dotc", cublasDotcEx(handle, 4, x, c32, -1, y, c32, 1, result, c32, c32), result, 2);
  print("nrm2", cublasNrm2Ex(handle, 4, x, c32, 1, result, r32, r32), result, 1);
  print("axpy", cublasAxpyEx(handle, 4, &alpha, c32, x, c32, 1, y, c32, 1, c32), y, 8);
  print("scal", cublasScalEx(handle, 4, &beta, c32, y, c32, 1, c32), y, 8);
  print("rot", cublasRotEx(handle, 2, x, c32, 1, y, c32, 1, &two, &half, r32, c32), y, 4);
  print("gemm", cublasCgemmEx(handle, C, N, 4, 4, 4, &alpha, small, c8, 4, small, c8, 4, &beta, y, c32, 4), y, 12);
  print("syrk", cublasCsyrkEx(handle, lower, N, 4, 4, &alpha, x, c32, 4, &beta, y, c32, 4), y, 12);
  print("herk", cublasCherkEx(handle, lower, C, 4, 4, &two, x, c32, 4, &half, z, c32, 4), y, 12);
  const float zero = 0;
  print("geam", cublasSgeam(handle, CUBLAS_OP_T, CUBLAS_OP_T, 2, 2, &two, x, 2, &zero, y, 2, y, 2), y, 4);
}

template <class Output>
void fp8(cublasHandle_t handle, cudaDataType outputType) {
  constexpr int n = 16;
  auto *a = managed<__nv_fp8_e4m3>(n * n), *b = managed<__nv_fp8_e4m3>(n * n);
  auto* c = managed<__half>(n * n);
  auto* d = managed<Output>(n * n);
  for (int i = 0; i < n * n; ++i) a[i] = __nv_fp8_e4m3(i % 5 - 2), b[i] = __nv_fp8_e4m3(i % 7 - 3), c[i] = i % 3;
  float* scales = managed<float>(20);
  scales[0] = 2, scales[4] = 4, scales[8] = 3, scales[12] = 0.25, scales[16] = 0;
  const float alpha = 1, beta = 2;
  const auto transposed = CUBLAS_OP_T;
  cublasLtMatrixLayout_t input, added, output;
  cublasLtMatrixLayoutCreate(&input, CUDA_R_8F_E4M3, n, n, n);
  cublasLtMatrixLayoutCreate(&added, CUDA_R_16F, n, n, n);
  cublasLtMatrixLayoutCreate(&output, outputType, n, n, n);
  for (int last = 1; last < 5; ++last) {  // A's and B's scales, and then with C's, D's, or D's largest value.
    cublasLtMatmulDesc_t product;
    cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed);
    for (const int which : {0, 1, last, last == 4 && sizeof(Output) == 1 ? 3 : 0}) {
      const float* pointer = scales + 4 * which;
      const auto attribute = cublasLtMatmulDescAttributes_t(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER + which);
      cublasLtMatmulDescSetAttribute(product, attribute, &pointer, sizeof pointer);
    }
    print("fp8",
          cublasLtMatmul(cublasLtHandle_t(handle), product, &alpha, a, input, b, input, &beta, c, added, d, output,
                         nullptr, nullptr, 0, 0),
          d, 8);
    printf("largest %g\n", scales[16]);
  }
}

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cudaStreamCreate(&stream);
  cudaEventCreate(&event);
  cudaMalloc(&device, 4096);
  cudaMallocHost(&pinned, 8);
  streams();
  discards();
  graphMemory();
  cublasHandle_t handle;
  cublasCreate(&handle);
  complexForms(handle);
  fp8<__half>(handle, CUDA_R_16F);
  fp8<__nv_fp8_e4m3>(handle, CUDA_R_8F_E4M3);
  cudaLaunchHostFunc(stream, callFromHostFunction, nullptr);
  cudaDeviceSynchronize();
  copyDuringCall();
}
