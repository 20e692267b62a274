// Wide and bulk accesses, matrices of bytes, and the new tensor copies. Each kernel asserts what the manual's text, or
// for the transposed matrices CuTe's copy atoms, say that it must see.
// expect: clean
// flags: -gencode arch=compute_100a,code=compute_100a -lcuda
#include <cuda.h>

#include <cassert>
#include <cstdint>
#include <cstdio>

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

__device__ unsigned at(const void* variable) { return static_cast<unsigned>(__cvta_generic_to_shared(variable)); }
__host__ __device__ uint8_t byteAt(unsigned n) { return n * 37 + n / 256; }

__global__ void wide(uint64_t* words) {
  __shared__ alignas(8) unsigned cleared[64];
  if (threadIdx.x == 0) PTX("st.bulk.weak.shared::cta [%0], 256, 0;", "r"(at(cleared)));
  __syncwarp();
  assert(cleared[2 * threadIdx.x + 1] == 0);
  uint64_t* own = words + 4 * threadIdx.x;
  PTX("st.global.v8.b32 [%0], {1, 0, 2, 0, 3, 0, %1, 0};", "l"(own), "r"(threadIdx.x));
  uint64_t a = reinterpret_cast<uint64_t>(own), b, c, d;
  asm volatile("ld.global.v4.b64 {%0, %1, %2, %3}, [%0];" : "+l"(a), "=l"(b), "=l"(c), "=l"(d)::"memory");
  assert(a == 1 && b == 2 && c == 3 && d == threadIdx.x);
  PTX("st.async.release.gpu.global.u64 [%0], 7;", "l"(own));
  PTX("red.async.release.gpu.global.add.u64 [%0], 5;", "l"(own + 1));
}

// The bytes that the mask leaves out are unwritten in the source, and another thread writes them in the destination.
__global__ void masked(uint8_t* bytes) {
  __shared__ alignas(16) uint8_t source[32];
  const unsigned n = threadIdx.x;
  constexpr uint16_t kMask = 0x80f6;
  const bool isCopied = kMask >> n % 16 & 1;
  (isCopied ? source : bytes)[n] = isCopied ? n : 99;
  PTX("fence.proxy.async; bar.sync 0;");
  if (n == 0) {
    PTX("cp.async.bulk.global.shared::cta.bulk_group.cp_mask [%0], [%1], 32, %2;", "l"(bytes), "r"(at(source)), "h"(kMask));
    PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
  }
  __syncthreads();
  assert(bytes[n] == (isCopied ? n : 99));
}

__global__ void matrices() {
  __shared__ alignas(16) uint8_t rows[32][16], padded[32][16], stored[16][16];
  const unsigned lane = threadIdx.x, g = lane / 4, t = lane % 4;
  for (unsigned n = 0; n < 16; ++n) rows[lane][n] = byteAt(16 * lane + n);
  for (unsigned n = 0; n < 8; ++n) padded[lane][n] = rows[lane][n];  // The padding stays unwritten.
  __syncwarp();
  uchar4 r[4];
  auto* w = reinterpret_cast<unsigned*>(r);
  asm volatile("ldmatrix.sync.aligned.m16n16.x2.trans.shared.b8 {%0, %1, %2, %3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "r"(at(rows[lane])) : "memory");
  assert(r[0].x == rows[4 * t][g] && r[1].w == rows[4 * t + 3][g + 8] && r[2].y == rows[17 + 4 * t][g]);
  asm volatile("ldmatrix.sync.aligned.m8n16.x2.shared.b8x16.b4x16_p64 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "r"(at(padded[lane])) : "memory");
  assert(r[0].x == rows[g][2 * t] % 16 && r[1].w == rows[8 + g][2 * t + 1] / 16);
  asm volatile("ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b6x16_p32 {%0}, [%1];" : "=r"(w[0]) : "r"(at(padded[lane])) : "memory");
  assert(t > 1 || r[0].x == rows[g][3 * t] % 64);  // The other threads hold unwritten elements, and do not use them.
  asm volatile("ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b6x16_p32 {%0}, [%1];" : "=r"(w[0]) : "r"(at(rows[lane])) : "memory");
  assert(r[0].y == (rows[g][3 * t] / 64 | rows[g][3 * t + 1] % 16 * 4) && r[0].w == rows[g][3 * t + 2] / 4);
  PTX("stmatrix.sync.aligned.m16n8.x2.trans.shared.b8 [%0], {%1, %2};", "r"(at(stored[lane % 16])), "r"(w[0]), "r"(w[1]));
  __syncwarp();
  assert(stored[2 * t + 1][g] == r[0].y && stored[2 * t][g + 8] == r[0].z && stored[9 + 2 * t][g + 8] == r[1].w);
}

enum Form { kGather, kPackedU4, kPaddedU4, kPaddedU6, kWideAtoms };

// The tensor has rows of 384 bytes.
__global__ void copyBox(const __grid_constant__ CUtensorMap map, Form form, unsigned bytes) {
  __shared__ alignas(1024) uint8_t tile[4][128];
  __shared__ uint64_t done;
  PTX("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;", "r"(at(&done)));
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(at(&done)), "r"(bytes));
  if (form == kGather)
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.tile::gather4.mbarrier::complete_tx::bytes [%0], [%1, {128, 5, 1, 99, 2}], [%2];", "r"(at(tile)), "l"(&map), "r"(at(&done)));
  else
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {128, 2}], [%2];", "r"(at(tile)), "l"(&map), "r"(at(&done)));
  PTX("{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again;}", "r"(at(&done)));
  for (unsigned row = 0; row < 4; ++row) {
    const unsigned first = (2 + row) * 384;
    for (unsigned n = 0; n < 128; ++n) {
      if (form == kGather) assert(tile[row][n] == (row == 2 ? 0 : byteAt((0x2015 >> 4 * row & 15) * 384 + 128 + n)));
      if (form == kPackedU4) assert(tile[row][n] == byteAt(first + 64 + n));
      if (form == kPaddedU4 && n % 16 < 8) assert(tile[row][n ^ row << 4] == byteAt(first + 64 + n / 16 * 8 + n % 16));
      if (form == kPaddedU6 && n % 16 < 12) assert(tile[row][n] == byteAt(first + 96 + n / 16 * 12 + n % 16));
      if (form == kWideAtoms) assert(tile[row][n ^ row << 5] == byteAt(first + 128 + n));
    }
  }
  if (form == kPaddedU6) {
    for (unsigned n = 0; n < 512; ++n) tile[n / 128][n % 128] = 0xc0 | n % 4 * 21;
    PTX("fence.proxy.async; cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {384, 0}], [%1];", "l"(&map), "r"(at(tile)));
    PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
  }
  if (form != kGather) return;
  PTX("cp.async.bulk.tensor.2d.global.shared::cta.tile::scatter4.bulk_group [%0, {0, 7, 6, 4, 3}], [%1];", "l"(&map), "r"(at(tile)));
  PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
}

int main() {
  uint64_t* words;
  uint8_t* tensor;
  cudaMallocManaged(&words, 1024 + 32);
  cudaMallocManaged(&tensor, 8 * 384);
  for (unsigned n = 0; n < 8 * 384; ++n) tensor[n] = byteAt(n);
  wide<<<1, 32>>>(words);
  masked<<<1, 32>>>(reinterpret_cast<uint8_t*>(words + 128));
  matrices<<<1, 32>>>();
  const auto copy = [&](Form form, CUtensorMapDataType type, unsigned bits, cuuint32_t width, CUtensorMapSwizzle swizzle) {
    CUtensorMap map;
    const cuuint64_t sizes[] = {384 * 8 / bits, 8}, strides[] = {384};
    const cuuint32_t box[] = {width, form == kGather ? 1U : 4U}, steps[] = {1, 1};
    const CUresult made = cuTensorMapEncodeTiled(&map, type, 2, tensor, sizes, strides, box, steps, {}, swizzle, {}, {});
    assert(made == CUDA_SUCCESS);
    copyBox<<<1, 1>>>(map, form, 4 * width * bits / 8);
  };
  copy(kPackedU4, CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B, 4, 256, CU_TENSOR_MAP_SWIZZLE_NONE);
  copy(kPaddedU4, CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B, 4, 128, CU_TENSOR_MAP_SWIZZLE_128B);
  copy(kPaddedU6, CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B, 6, 128, CU_TENSOR_MAP_SWIZZLE_NONE);
  copy(kWideAtoms, CU_TENSOR_MAP_DATA_TYPE_UINT8, 8, 128, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B);
  copy(kGather, CU_TENSOR_MAP_DATA_TYPE_UINT8, 8, 128, CU_TENSOR_MAP_SWIZZLE_NONE);
  std::printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  std::printf("%d %d %d\n", int(words[124]), int(words[125]), tensor[6 * 384 + 3] == byteAt(384 + 131));
  std::printf("%02x%02x%02x\n", tensor[383], tensor[382], tensor[381]);  // 63, 42, 21 and 0, in six bits each.
}
