// `floats NAME X Y` computes with two values. Lines that can make a NaN or an infinity are marked with their names.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <string>

__global__ void divide(const float* in, float* out) { *out = in[0] / in[1]; }  // @divide
__global__ void root(const float* in, float* out) { *out = sqrtf(*in) + 1; }   // @root
__global__ void logarithm(const float* in, float* out) {
  const float value = logf(*in);  // @logarithm
  *out = -value * in[1];
}
__global__ void wide(const float* in, float* out) {
  const double value = exp(static_cast<double>(*in));  // @wide
  *reinterpret_cast<double*>(out) = value + 1;
}
__global__ void narrow(const float* in, float* out) {
  const __half value = __float2half(*in);  // @narrow
  *reinterpret_cast<__half2*>(out) = __halves2half2(__float2half(1), value);
}
__global__ void brain(const float* in, float* out) {
  const __nv_bfloat16 value = __float2bfloat16(*in);
  const __nv_bfloat16 square = value * value;  // @brain
  *out = __bfloat162float(square);
}
__global__ void rows(const float* in, float* out, int width) {
  float power = 1;
  for (int n = 0; n < width; ++n) out[threadIdx.x * width + n] = power *= *in;  // @rows
}
__global__ void accumulate(const float* in, float* out) { atomicAdd(out, *in); }  // @accumulate

__device__ __noinline__ float squared(float value) { return value * value; }  // @relay

/// The value goes through a call, a shuffle and shared memory.
__global__ void relay(const float* in, float* out) {
  __shared__ float cells[64];
  cells[threadIdx.x] = __shfl_xor_sync(~0U, squared(threadIdx.x == 3 ? *in : 1), 1);
  __syncthreads();
  out[threadIdx.x] = cells[63 - threadIdx.x];
}

__global__ void tensor(const float* in, float* out) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, __half, row_major> a;
  fragment<matrix_b, 16, 16, 16, __half, col_major> b;
  fragment<accumulator, 16, 16, 16, __half> c;
  fill_fragment(a, __float2half(in[0]));
  fill_fragment(b, __float2half(in[1]));
  fill_fragment(c, __float2half(0));
  mma_sync(c, a, b, c);  // @tensor
  store_matrix_sync(reinterpret_cast<__half*>(out), c, 16, mem_row_major);
}

/// Infinities that are thrown away, and some that are meant.
__global__ void harmless(const float* in, float* out) {
  __shared__ float spare[32];
  const float huge = expf(in[0]);
  spare[threadIdx.x] = huge;
  __syncthreads();
  out[threadIdx.x] = 1 / (1 + spare[31 - threadIdx.x]);
  out[32 + threadIdx.x] = threadIdx.x % 2 == 0 ? -INFINITY : logf(in[0]);
  out[64 + threadIdx.x] = isfinite(huge) ? huge : INFINITY;
  out[96 + threadIdx.x] = fminf(huge, 5) + in[1];
}

__global__ void masked(const float* in, float* out) { *out = expf(in[0] - in[1]); }  // @masked

__global__ void causal(const float* in, float* out) {
  out[threadIdx.x] = threadIdx.x % 4 != 0 ? -INFINITY : in[0] * in[1];  // @causal
}

__global__ void arc(const float* in, float* out) { *out = acosf(*in); }  // @arc

/// The divisor is known before the launch.
__global__ void spread(const float* in, float* out) { *out = 1.0F / (blockDim.x - 1) + *in; }  // @spread

__global__ void modulo(const float* in, float* out) {
  *out = fmodf(in[0], in[1]);  // @modulo
}
__global__ void wideModulo(const float* in, float* out) {
  *out = static_cast<float>(fmod(static_cast<double>(in[0]), static_cast<double>(in[1])));  // @wideModulo
}

__global__ void overwritten(const float* in, float* out, int width) {
  for (int n = 0; n < width; ++n) out[n] = in[0] / in[1];  // @overwritten
  for (int n = 0; n < width; ++n) out[n] = fminf(out[n], 5) * in[1];
}

// These store a mask of infinities too, beside something that the CPU's flags might miss.

__device__ float withMask(float score) { return threadIdx.x % 4 != 0 ? -INFINITY : score; }

__global__ void maskedLog(const float* in, float* out) {
  const float value = logf(*in);  // @maskedLog
  out[threadIdx.x] = withMask(value + in[1]);
}
__global__ void maskedQuickLog(const float* in, float* out) {
  out[threadIdx.x] = withMask(__log2f(*in));  // @maskedQuickLog
}
__global__ void maskedExp(const float* in, float* out) {
  const float value = in[0] * in[0];  // @maskedExp
  out[threadIdx.x] = withMask(value + expf(-fminf(value, 3)));
}
__global__ void maskedHalf(const float* in, float* out) {
  const __half score = __float2half(withMask(in[0]));
  reinterpret_cast<__half*>(out)[threadIdx.x] = score * __float2half(in[1]);  // @maskedHalf
}
__global__ void maskedCall(const float* in, float* out) { out[threadIdx.x] = withMask(squared(*in)); }

/// One statement has many products and a constant infinity, as a math function does.
__global__ void maskedRow(const float* in, float* out) {
#pragma unroll
  for (int n = 0; n < 8; ++n) out[8 * threadIdx.x + n] = n <= threadIdx.x ? (in[n % 2] + n) * 0.125F : -INFINITY;
}

__global__ void halve(float* data) { *data /= 2; }

int main(int, char** argv) {
  const std::string name = argv[1];
  const float values[] = {std::stof(argv[2]), std::stof(argv[3])};
  float *in, *out;
  cudaMalloc(&in, sizeof values);
  cudaMalloc(&out, 1024);
  cudaMemcpy(in, values, sizeof values, cudaMemcpyHostToDevice);
  cudaMemset(out, 0, 1024);
  if (name == "divide") divide<<<1, 1>>>(in, out);
  if (name == "root") root<<<1, 1>>>(in, out);
  if (name == "logarithm") logarithm<<<1, 1>>>(in, out);
  if (name == "wide") wide<<<1, 1>>>(in, out);
  if (name == "narrow") narrow<<<1, 1>>>(in, out);
  if (name == "brain") brain<<<1, 1>>>(in, out);
  if (name == "accumulate") accumulate<<<1, 32>>>(in, out);
  if (name == "rows") rows<<<1, 32>>>(in, out, 7);
  if (name == "relay") relay<<<1, 64>>>(in, out);
  if (name == "tensor") tensor<<<1, 32>>>(in, out);
  if (name == "harmless") harmless<<<1, 32>>>(in, out);
  if (name == "masked") masked<<<1, 1>>>(in, out);
  if (name == "causal") causal<<<1, 64>>>(in, out);
  if (name == "arc") arc<<<1, 1>>>(in, out);
  if (name == "spread") spread<<<1, static_cast<unsigned>(values[1])>>>(in, out);
  if (name == "modulo") modulo<<<1, 1>>>(in, out);
  if (name == "wideModulo") wideModulo<<<1, 1>>>(in, out);
  if (name == "overwritten") overwritten<<<1, 1>>>(in, out, 7);
  if (name == "maskedLog") maskedLog<<<1, 64>>>(in, out);
  if (name == "maskedQuickLog") maskedQuickLog<<<1, 64>>>(in, out);
  if (name == "maskedExp") maskedExp<<<1, 64>>>(in, out);
  if (name == "maskedHalf") maskedHalf<<<1, 64>>>(in, out);
  if (name == "maskedCall") maskedCall<<<1, 64>>>(in, out);
  if (name == "maskedRow") maskedRow<<<1, 32>>>(in, out);
  // What it is handed is no new bug.
  halve<<<1, 1>>>(out);
  cudaDeviceSynchronize();
}
