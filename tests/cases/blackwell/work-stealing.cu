// Blocks and pairs of blocks take over others that have not started. Each tile must be done once, and some by a thief.
// expect: clean
// flags: -gencode arch=compute_100a,code=compute_100a -std=c++17
#include <cooperative_groups.h>

#include <cstdio>
#include <cuda/ptx>

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;
constexpr int kWide = 12, kHigh = 5;

__global__ void steal(int* doers) {
  __shared__ uint4 response;
  __shared__ uint64_t done;
  const cg::cluster_group cluster = cg::this_cluster();
  if (threadIdx.x == 0) ptx::mbarrier_init(&done, 1);
  uint2 tile{blockIdx.x, blockIdx.y};
  for (unsigned phase = 0;; phase ^= 1) {
    cluster.sync();
    if (threadIdx.x == 0) {
      if (cluster.block_rank() == 0) ptx::clusterlaunchcontrol_try_cancel_multicast(&response, &done);
      ptx::mbarrier_arrive_expect_tx(ptx::sem_relaxed, ptx::scope_cluster, ptx::space_shared, &done, sizeof response);
      doers[tile.y * kWide + tile.x] += 1 + blockIdx.y * kWide + blockIdx.x + 1000;
    }
    while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, &done, phase)) {
    }
    if (!ptx::clusterlaunchcontrol_query_cancel_is_canceled(response)) break;
    tile = {ptx::clusterlaunchcontrol_query_cancel_get_first_ctaid_x<unsigned>(response) + cluster.block_rank(),
            ptx::clusterlaunchcontrol_query_cancel_get_first_ctaid_y<unsigned>(response)};
    ptx::fence_proxy_async();
  }
  cluster.sync();
}

int main() {
  int* doers;
  cudaMallocManaged(&doers, kWide * kHigh * sizeof *doers);
  for (const unsigned size : {1, 2}) {
    cudaMemset(doers, 0, kWide * kHigh * sizeof *doers);
    cudaLaunchAttribute shape{cudaLaunchAttributeClusterDimension};
    shape.val.clusterDim = {size, 1, 1};
    const cudaLaunchConfig_t config{{kWide, kHigh}, 64, 0, nullptr, &shape, 1};
    cudaLaunchKernelEx(&config, steal, doers);
    cudaDeviceSynchronize();
    int once = 0, stolen = 0;
    for (int n = 0; n < kWide * kHigh; ++n) {
      once += doers[n] / 1000 == 1;
      stolen += doers[n] != 1001 + n;
    }
    std::printf("clusters of %u: %d done once, %s stolen\n", size, once, stolen > 0 && stolen < 56 ? "some" : "none or all");
  }
}
