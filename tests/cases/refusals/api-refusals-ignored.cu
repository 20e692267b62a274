// Calls of each API are refused, and nobody looks. The host code is optimised.
// expect: api-misuse
// findings: 10
// flags: -O2 -lcuda -lcublas -lcurand
// says: cudaGraphLaunch fails with cudaErrorInvalidValue, and the program never checks\n  The call did nothing: memory that an earlier
#include <cublas_v2.h>
#include <curand.h>

#include "graph-nodes.h"

int main() {
  float *data = zeroed<float>(1024), one = 1;
  cudaStream_t stream = newStream();
  cudaGraph_t graph = newGraph();
  void* pointer;
  allocation(graph, &pointer);
  cudaGraphExec_t executable = instance(graph);
  cublasHandle_t blas;
  cublasCreate(&blas);
  curandGenerator_t generator;
  curandCreateGenerator(&generator, CURAND_RNG_QUASI_SOBOL64);
  cudaFunction_t function;
  cudaGetFuncBySymbol(&function, (void*)nothing);

  // The last error tells nothing of these three.
  cuLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, 0, nullptr, nullptr);  // FAULT
  cublasAxpyEx(blas, 4, &one, CUDA_R_32F, data, CUDA_R_16F, 1, data + 8, CUDA_R_32F, 1, CUDA_R_32F);  // FAULT
  curandGenerate(generator, (unsigned*)data, 8);  // FAULT
  cudaGetLastError();

  cudaGraphLaunch(executable, stream);
  cudaGraphLaunch(executable, stream);  // FAULT
  const cudaLaunchConfig_t config{0, 1};
  cudaLaunchKernelEx(&config, nothing);  // FAULT
  cudaMemset3D({data, 16, 16, 2}, 0, {16, 4, 2});  // FAULT
  cudaSetDevice(3);  // FAULT
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaFreeAsync(data, stream);  // FAULT
  cudaStreamEndCapture(stream, &graph);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaStreamSynchronize(stream);  // FAULT
  nothing<<<1, 1, 0, stream>>>();
  cudaStreamEndCapture(stream, &graph);
  cudaGraphLaunch(nullptr, stream);  // FAULT
  puts("done");
}
