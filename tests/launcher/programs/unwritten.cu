// Unwritten values on their ways through a kernel. With an argument, each scenario uses one, and the line that loaded
// it is marked. Without, each meets the same unwritten bytes, and discards them.
// A mark must stay on its line.
// clang-format off
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdint>
#include <cstdio>

using namespace nvcuda;

bool bug;

/// Zeros, but for `size` unwritten bytes from `begin`.
template <class T = int>
T* holed(size_t begin, size_t size, size_t total = 8192) {
  char* memory;
  cudaMalloc(&memory, total);
  cudaMemset(memory, 0, begin);
  cudaMemset(memory + begin + size, 0, total - begin - size);
  return (T*)memory;
}

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void expectBytes(uint64_t* barrier, int bytes) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(shared(barrier)) : "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared(barrier)), "r"(bytes) : "memory");
}

__device__ void await(uint64_t* barrier) {
  asm volatile("{.reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W;}" ::"r"(shared(barrier)) : "memory");
}

__device__ void fenceProxy() { asm volatile("fence.proxy.async;" ::: "memory"); }
__device__ void awaitBulk() { asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory"); }

// Word 3 is unwritten.
__global__ void zeroFill(const int* in, int* out, int bytes) {
  __shared__ alignas(16) int tile[4];
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2; cp.async.wait_all;" ::"r"(shared(tile)), "l"(in), "r"(bytes) : "memory");  // FAULT
  *out = tile[3] + 1;
}

__global__ void pagedCopy(const int* pages, const int* in, int* out, int bytes) {
  __shared__ int word;
  const int page = *pages;  // FAULT
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2; cp.async.wait_all;" ::"r"(shared(&word)), "l"(in + page), "r"(bytes) : "memory");
  *out = word + 1;
}

// Word 37 is unwritten.
__global__ void bulkLoad(const int* in, int* out, bool bug) {
  __shared__ alignas(16) int tile[64];
  __shared__ uint64_t barrier;
  expectBytes(&barrier, 256);
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];" ::"r"(shared(tile)), "l"(in), "r"(shared(&barrier)) : "memory");
  await(&barrier);
  for (int i = 0; i < 64; ++i) {
    if (i != 37 || bug) out[i] = tile[i] + 1;  // FAULT
  }
}

__global__ void bulkStore(const int* in, int* out, int bytes) {
  __shared__ alignas(16) int tile[64];
  for (int i = 0; i < 64; ++i) tile[i] = in[i] + 1;  // FAULT
  fenceProxy();
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(out), "r"(shared(tile)), "r"(bytes) : "memory");
  awaitBulk();
}

__global__ void bulkReduce(int* sums, int bytes) {
  __shared__ alignas(16) int tile[64];
  for (int i = 0; i < 64; ++i) tile[i] = i;
  fenceProxy();
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], %2;" ::"l"(sums), "r"(shared(tile)), "r"(bytes) : "memory");  // FAULT
  awaitBulk();
}

// A swizzled tile of 8 x 32 goes in and out again. Word 5 of row 3 is unwritten.
__global__ void relay(const __grid_constant__ CUtensorMap from, const __grid_constant__ CUtensorMap to, int* out, bool bug) {
  __shared__ alignas(1024) int tile[256];
  __shared__ uint64_t barrier;
  expectBytes(&barrier, 1024);
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];" ::"r"(shared(tile)), "l"(&from), "r"(shared(&barrier)) : "memory");  // FAULT
  await(&barrier);
  for (int i = 0; i < 256; ++i) {
    if (i != 3 * 32 + (5 ^ 3 * 4) || bug) out[i] = tile[i] + 1;
  }
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1];" ::"l"(&to), "r"(shared(tile)) : "memory");
  awaitBulk();
}

__global__ void afterRelay(const int* in, int* out, bool bug) {
  if (threadIdx.x != 3 * 32 + 5 || bug) out[threadIdx.x] = in[threadIdx.x] + 1;  // FAULT
}

CUtensorMap mapOf(int* memory) {
  CUtensorMap map;
  const cuuint64_t sizes[]{32, 8}, strides[]{128};
  const cuuint32_t box[]{32, 8}, steps[]{1, 1};
  cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, memory, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                         CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

// Word 1 is unwritten.
__global__ void __cluster_dims__(2) remoteStore(const int* in, int* out, bool bug) {
  __shared__ alignas(8) int pair[2];
  __shared__ uint64_t barrier;
  if (blockIdx.x == 0) expectBytes(&barrier, 8);
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  if (blockIdx.x == 1) {
    const int2 both = *(const int2*)in;  // FAULT
    asm volatile("{.reg .b32 a, b; mapa.shared::cluster.u32 a, %0, 0; mapa.shared::cluster.u32 b, %1, 0;"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [a], {%2, %3}, [b];}" ::"r"(shared(pair)), "r"(shared(&barrier)), "r"(both.x), "r"(both.y) : "memory");
  } else {
    await(&barrier);
    *out = pair[bug] + 1;
  }
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Word 3 is unwritten.
__global__ void quad(const int* in, uint64_t* out, bool bug) {
  uint64_t low, high;
  asm volatile("{.reg .b128 q, r; ld.global.b128 q, [%2]; mov.b128 r, q; mov.b128 {%0, %1}, r;}" : "=l"(low), "=l"(high) : "l"(in));  // FAULT
  *out = (bug ? high : low + unsigned(high)) + 1;
}

// Channel y of texel (2, 1) is unwritten.
__global__ void filter(cudaTextureObject_t image, float* out, bool bug) {
  const float2 texel = tex2D<float2>(image, 3.0f, 1.5f);  // FAULT
  *out = bug ? texel.y : texel.x + tex2D<float2>(image, 3.5f, 1.5f).y;
}

// Of an array's 4 x 4 texels, the last row is unwritten.
__global__ void gather(cudaTextureObject_t image, float* out, bool bug) {
  const float4 four = tex2Dgather<float4>(image, 1.0f, 3.0f);  // FAULT
  *out = (bug ? four.x : four.z) + four.w;
}

__global__ void surfaceLoad(cudaSurfaceObject_t image, float* out, bool bug) {
  *out = surf2Dread<float>(image, 4, bug ? 3 : 2) + 1;  // FAULT
}

__global__ void surfaceStore(const float* in, cudaSurfaceObject_t image, bool bug) {
  const float value = *in;  // FAULT
  surf2Dwrite(bug ? value + 1 : value, image, 12, 0);
}

// Element (2, 5) of 8 x 8 halves is unwritten. It is transposed three times.
__global__ void transposes(const uint32_t* in, short* out, bool bug) {
  __shared__ alignas(16) uint32_t tile[32];
  __shared__ alignas(16) short turned[64];
  uint32_t word = in[threadIdx.x];  // FAULT
  tile[threadIdx.x] = word;
  __syncwarp();
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(word) : "r"(shared(tile + threadIdx.x % 8 * 4)) : "memory");
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  asm volatile("stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%1], {%0};" ::"r"(word), "r"(shared(turned + threadIdx.x % 8 * 8)) : "memory");
  __syncwarp();
  for (int i = threadIdx.x; i < 64; i += 32) {
    if (i != 5 * 8 + 2 || bug) out[i] = turned[i] + 1;
  }
}

// As in attention, rows from 9 are junk, pass through a softmax that branches, and are not stored. So are columns from 13.
__global__ void attention(const half* q, const half* k, half* out, int rows) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
  __shared__ alignas(32) float scores[16][16];
  wmma::fill_fragment(c, 0);
  wmma::load_matrix_sync(a, q, 16);  // FAULT
  wmma::load_matrix_sync(b, k, 16);
  wmma::mma_sync(c, a, b, c);
  wmma::store_matrix_sync(scores[0], c, 16, wmma::mem_row_major);
  __syncwarp();
  const int row = threadIdx.x % 16;
  float sum = 0;
  for (int i = 0; i < 16; ++i) sum += __expf(i < 13 ? scores[row][i] : -INFINITY);
  float scale = sum == 0 || sum != sum ? 1 : sqrtf(1 / sum) / (sum + 3) + logf(sum);
  asm volatile("" : "+f"(scale));
  half2 pair = __floats2half2_rn(scale * scores[row][12], scale * scores[row][13]);
  asm volatile("" : "+r"(*(uint32_t*)&pair));
  if (threadIdx.x < rows) out[row] = pair.x;
}

// The last 16 of k are unwritten in B. Zeros in A cancel them.
__global__ void integers(const uint32_t* b, int* out, uint32_t tail) {
  const uint32_t b0 = b[threadIdx.x], b1 = b[32 + threadIdx.x];  // FAULT
  int d[4]{};
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%4,%5,%5}, {%6,%7}, {%0,%1,%2,%3};"
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "r"(0x01010101), "r"(tail), "r"(b0), "r"(b1));
  out[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
}

// Rows 2 and 3 of each four of B are unwritten, and the metadata chooses 0 and 1, or 0 and 2.
__global__ void sparse(const uint32_t* b, float* out, uint32_t metadata) {
  const uint32_t own = b[threadIdx.x % 2];  // FAULT
  float d[4]{};
  asm("mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%5,%5}, {%0,%1,%2,%3}, %6, 0;"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(0), "r"(own), "r"(metadata));
  out[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
}

// Column 3 of B is unwritten.
__global__ void doubles(const double* b, double* out, bool bug) {
  const double own = b[threadIdx.x];  // FAULT
  double d[2]{};
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};" : "+d"(d[0]), "+d"(d[1]) : "d"(1.0), "d"(own));
  out[threadIdx.x] = d[0] + (threadIdx.x % 4 != 1 || bug ? d[1] : 0);
}

// Row 1 of the first quad pair's A is unwritten.
__global__ void volta(const uint32_t* a, uint32_t* out, bool bug) {
  const uint32_t own = a[threadIdx.x];  // FAULT
  uint32_t d[4]{};
  asm("mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 {%0,%1,%2,%3}, {%4,%4}, {%5,%5}, {%0,%1,%2,%3};"
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "r"(own), "r"(0));
  if (threadIdx.x != 1 || bug) out[threadIdx.x] = d[0] + d[3];
}

__device__ uint64_t descriptorOf(const void* tile) { return shared(tile) >> 4 | 8ull << 16 | 16ull << 32; }

// Rows from 50 of A and columns from 13 of B are unwritten, and so are the accumulators.
template <int Operand>
__global__ void group(const float* old, float* out, bool bug) {
  __shared__ alignas(128) uint4 a[8][2][8], b[2][2][8];
  const int t = threadIdx.x;
  if (t / 2 < 50) a[t / 16][t % 2][t / 2 % 8] = {};
  if (t / 2 < 13) b[t / 16][t % 2][t / 2 % 8] = {};
  const float seed = *(const volatile float*)old;  // FAULT
  float d[8]{seed, seed, seed, seed, seed, seed, seed, seed};
  fenceProxy();
  __syncthreads();
  asm volatile("{.reg .pred p; setp.ne.s32 p, %10, 0; wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, %8, %9, p, 1, 1, 0, 0; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;}"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])
               : "l"(descriptorOf(a)), "l"(descriptorOf(b)), "r"(int(bug && Operand == 2)) : "memory");  // FAULT
  for (int n = 0; n < 8; ++n) {
    const int row = t / 32 * 16 + t % 32 / 4 + n / 2 % 2 * 8, column = n / 4 * 8 + t % 4 * 2 + n % 2;
    if (row < 50 + (bug && Operand == 0) && column < 13 + (bug && Operand == 1)) out[row * 16 + column] = d[n];
  }
}

// In the next five, the word of lane 30 is unwritten.
__global__ void ballot(const int* in, unsigned* out, bool bug) {
  const unsigned votes = __ballot_sync(~0u, in[threadIdx.x] == 0);  // FAULT
  __shared__ volatile unsigned kept;
  if (threadIdx.x != 0) return;
  kept = votes;
  *out = bug ? votes : __popc(kept & 0x3fffffff) + __ffs(votes);
}

__global__ void any(const int* in, int* out, int sure) {
  const bool is = __any_sync(~0u, in[threadIdx.x] + (threadIdx.x == sure) > 0);  // FAULT
  if (threadIdx.x == 0 && is) *out = 1;
}

__global__ void match(const int* in, int* out, unsigned kept) {
  const unsigned same = __match_any_sync(~0u, in[threadIdx.x]);  // FAULT
  if (threadIdx.x == 0) *out = __popc(same & kept);
}

__global__ void reduceHalves(const int* in, int* out, int reader) {
  const int most = __reduce_max_sync(threadIdx.x < 16 ? 0xffff : 0xffff0000, in[threadIdx.x]);  // FAULT
  if (threadIdx.x == reader) *out = most;
}

__global__ void blockVote(const int* in, int* out, int sure) {
  const int is = __syncthreads_or(in[threadIdx.x] + (threadIdx.x == sure) > 0);  // FAULT
  const int count = __syncthreads_count(1);
  if (threadIdx.x == 63) *out = is + count;
}

__global__ void throughMapping(int* data) { data[threadIdx.x] += 1; }  // FAULT
__global__ void fromPool(int* data) { data[threadIdx.x] += 1; }        // FAULT
__global__ void fromGraph(int* data) { data[threadIdx.x] += 1; }       // FAULT

int* map(CUmemGenericAllocationHandle memory) {
  CUdeviceptr address;
  cuMemAddressReserve(&address, 2 << 20, 0, 0, 0);
  cuMemMap(address, 2 << 20, 0, memory, 0);
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  cuMemSetAccess(address, 2 << 20, &access, 1);
  return (int*)address;
}

void allocators() {
  CUmemAllocationProp where{CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle memory;
  cuMemCreate(&memory, 2 << 20, &where, 0);
  int* first = map(memory);
  cudaMemset(first, 0, 124);
  cudaDeviceSynchronize();
  cuMemUnmap((CUdeviceptr)first, 2 << 20);
  throughMapping<<<1, 31 + bug>>>(map(memory));

  cudaStream_t stream;
  cudaStreamCreate(&stream);
  int* data;
  for (int round = 0; round < 2; ++round) {
    cudaMallocAsync(&data, 128, stream);
    if (round == 0 || !bug) cudaMemsetAsync(data, 0, 128, stream);
    fromPool<<<1, 32, 0, stream>>>(data);
    cudaFreeAsync(data, stream);
  }
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&data, 128, stream);
  cudaMemsetAsync(data, 0, bug ? 124 : 128, stream);
  fromGraph<<<1, 32, 0, stream>>>(data);
  cudaFreeAsync(data, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, stream);
}

void images(float* out) {
  cudaResourceDesc resource{cudaResourceTypePitch2D};
  resource.res.pitch2D = {holed(512 + 2 * 8 + 4, 4), cudaCreateChannelDesc<float2>(), 8, 4, 512};
  cudaTextureDesc how{};
  how.filterMode = cudaFilterModeLinear;
  cudaTextureObject_t texture;
  cudaCreateTextureObject(&texture, &resource, &how, nullptr);
  filter<<<1, 1>>>(texture, out, bug);

  resource = {cudaResourceTypeArray};
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaMallocArray(&resource.res.array.array, &format, 4, 4, cudaArraySurfaceLoadStore | cudaArrayTextureGather);
  const float rows[12]{};
  cudaMemcpy2DToArray(resource.res.array.array, 0, 0, rows, 16, 16, 3, cudaMemcpyHostToDevice);
  cudaSurfaceObject_t surface;
  cudaCreateTextureObject(&texture, &resource, &how, nullptr);
  cudaCreateSurfaceObject(&surface, &resource);
  gather<<<1, 1>>>(texture, out, bug);
  surfaceLoad<<<1, 1>>>(surface, out, bug);
  surfaceStore<<<1, 1>>>(holed<float>(0, 4), surface, bug);
}

void library() {
  cublasHandle_t handle;
  cublasCreate(&handle);
  float *ones = holed<float>(0, 0), *fresh = holed<float>(0, 64), alpha = 1, beta = bug;
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &alpha, ones, 4, ones, 4, &beta, fresh, 4);  // FAULT
  float* copy = holed<float>(0, 0);
  cublasScopy(handle, 8, holed<float>(28, 4), 1, copy, 1);
  cublasSaxpy(handle, 7 + bug, &alpha, copy, 1, ones, 1);  // FAULT
}

struct Padded {  // It has three holes of one size.
  char a;
  int b;
  char c;
  double d;
  char e;
  int f;
  char g;
  int h;
};

__global__ void fill(Padded* all) {
  volatile Padded& own = all[threadIdx.x];
  own.a = 0, own.b = 0, own.c = 0, own.d = 0, own.e = 0, own.f = 0, own.g = 0, own.h = 0;
}

void downloads() {
  static char host[8192];
  Padded* structs = holed<Padded>(0, 8192);
  fill<<<1, 100>>>(structs);
  cudaMemcpy(host, structs, 100 * sizeof(Padded), cudaMemcpyDeviceToHost);
  cudaMemcpy(host, holed(100, 12), bug ? 260 : 256, cudaMemcpyDeviceToHost);  // FAULT

  char* ends = holed<char>(0, 4000);
  cudaMemset(ends + 4 * bug, 0, 4000 - 8 * bug);
  cudaMemcpy(host, ends, 4000, cudaMemcpyDeviceToHost);  // FAULT

  char* rows = holed<char>(0, 8192);
  size_t pitch = 512;
  if (!bug) cudaMallocPitch(&rows, &pitch, 400, 16);
  cudaMemset2D(rows, pitch, 0, 400, 16);
  cudaMemcpy(host, rows, 16 * pitch, cudaMemcpyDeviceToHost);  // FAULT
}

int main(int count, char**) {
  bug = count > 1;
  int* out = holed(0, 0);
  zeroFill<<<1, 1>>>(holed(12, 4), out, bug ? 16 : 12);
  pagedCopy<<<1, 1>>>(holed(0, 4), holed(0, 0), out, 4 * bug);
  bulkLoad<<<1, 1>>>(holed(37 * 4, 4), out, bug);
  bulkStore<<<1, 1>>>(holed(37 * 4, 4), out, bug ? 160 : 144);
  bulkReduce<<<1, 1>>>(holed(37 * 4, 4), bug ? 160 : 144);
  int* relayed = holed(0, 0);
  relay<<<1, 1>>>(mapOf(holed((3 * 32 + 5) * 4, 4)), mapOf(relayed), out, bug);
  afterRelay<<<1, 256>>>(relayed, out, bug);
  remoteStore<<<2, 1>>>(holed(4, 4), out, bug);
  quad<<<1, 1>>>(holed(12, 4), (uint64_t*)out, bug);
  images((float*)out);
  transposes<<<1, 32>>>(holed<uint32_t>((2 * 8 + 5) * 2, 2), (short*)out, bug);
  attention<<<1, 32>>>(holed<half>(9 * 32, 7 * 32), holed<half>(13 * 32, 3 * 32), (half*)out, 9 + bug);
  integers<<<1, 32>>>(holed<uint32_t>(128, 128), out, bug);
  sparse<<<1, 32>>>(holed<uint32_t>(4, 4), (float*)out, bug ? 0x88888888 : 0x44444444);
  doubles<<<1, 32>>>(holed<double>(3 * 32, 32), (double*)out, bug);
  volta<<<1, 32>>>(holed<uint32_t>(4, 4), (uint32_t*)out, bug);
  group<0><<<1, 128>>>(holed<float>(0, 4), (float*)out, bug);
  group<1><<<1, 128>>>(holed<float>(0, 4), (float*)out, bug);
  group<2><<<1, 128>>>(holed<float>(0, 4), (float*)out, bug);
  const int* lanes = holed(30 * 4, 4);
  ballot<<<1, 32>>>(lanes, (unsigned*)out, bug);
  any<<<1, 32>>>(lanes, out, bug ? -1 : 7);
  match<<<1, 32>>>(lanes, out, bug ? ~0u : 0xffff);
  reduceHalves<<<1, 32>>>(lanes, out, bug ? 16 : 15);
  blockVote<<<1, 64>>>(lanes, out, bug ? -1 : 7);
  allocators();
  library();
  downloads();
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
