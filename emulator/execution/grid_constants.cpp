#include "emulator/execution/grid_constants.h"

#include <algorithm>
#include <cstring>

namespace cudaemu::emulator {
namespace {

using ptx::SpecialKind;

uint64_t uniformValue(const Launch& launch, ptx::SpecialRegister special) {
  const unsigned component = special.component;
  const uint64_t sharedBytes =
      roundUp(launch.kernel().shared().staticBytes() + launch.config().dynamicSharedBytes, 128);
  switch (special.kind) {
    case SpecialKind::Ntid: return launch.config().block[component];
    case SpecialKind::Nctaid: return launch.config().grid[component];
    case SpecialKind::Nclusterid: return launch.clusterGrid()[component];
    case SpecialKind::ClusterNctaid: return launch.config().cluster[component];
    case SpecialKind::ClusterNctarank: return launch.config().cluster.volume();
    case SpecialKind::IsExplicitCluster: return launch.config().hasExplicitCluster ? 1 : 0;
    case SpecialKind::Nwarpid: return launch.device().shape.warpsPerMultiprocessor;
    case SpecialKind::Nsmid: return launch.device().shape.multiprocessors;
    case SpecialKind::Gridid: return launch.gridId();
    case SpecialKind::DynamicSmemSize: return launch.config().dynamicSharedBytes;
    case SpecialKind::TotalSmemSize: return sharedBytes;
    case SpecialKind::AggrSmemSize: return sharedBytes + SharedLayout::kGranule;
    case SpecialKind::ReservedSmemOffsetEnd:
    case SpecialKind::ReservedSmemOffsetCap: return SharedLayout::kGranule;
    case SpecialKind::Envreg:
      if (component == 1) return launch.config().gridWorkspace >> 32;
      return component == 2 ? static_cast<uint32_t>(launch.config().gridWorkspace) : 0;
    default: return 0;
  }
}

}  // namespace

GridConstants::GridConstants(const Launch& launch)
    : sharedExtents_(launch.kernel().shared().extents(launch.config().dynamicSharedBytes)) {
  fillBank(launch);
  parameters_.grow(launch.config().parameters.size());
  std::ranges::copy(launch.config().parameters, parameters_.data());
  threadIndices_.resize(size_t{launch.warpsPerBlock()} * 3);
  Dim3 next{0, 0, 0};
  for (unsigned thread = 0, end = launch.warpsPerBlock() * kWarpSize; thread < end; ++thread) {
    PerLane<uint32_t>* axes = &threadIndices_[thread / kWarpSize * 3];
    axes[0][thread % kWarpSize] = next.x;
    axes[1][thread % kWarpSize] = next.y;
    axes[2][thread % kWarpSize] = next.z;
    if (++next.x == launch.config().block.x)
      next = next.y + 1 == launch.config().block.y ? Dim3{0, 0, next.z + 1} : Dim3{0, next.y + 1, next.z};
  }
}

bool GridConstants::isUniform(SpecialKind kind) {
  switch (kind) {
    case SpecialKind::Tid:
    case SpecialKind::Ctaid:
    case SpecialKind::Laneid:
    case SpecialKind::Warpid:
    case SpecialKind::Smid:
    case SpecialKind::Clusterid:
    case SpecialKind::ClusterCtaid:
    case SpecialKind::ClusterCtarank:
    case SpecialKind::LanemaskEq:
    case SpecialKind::LanemaskLe:
    case SpecialKind::LanemaskLt:
    case SpecialKind::LanemaskGe:
    case SpecialKind::LanemaskGt:
    case SpecialKind::Clock:
    case SpecialKind::ClockHi:
    case SpecialKind::Clock64:
    case SpecialKind::Globaltimer:
    case SpecialKind::GlobaltimerLo:
    case SpecialKind::GlobaltimerHi: return false;
    default: return true;
  }
}

void GridConstants::fillBank(const Launch& launch) {
  bank_.grow(launch.program().launchBankBytes);
  for (const LaunchConstant& constant : launch.program().launchConstants) {
    uint64_t value = 0;
    if (constant.special) {
      value = uniformValue(launch, *constant.special);
    } else {
      std::memcpy(&value, &launch.config().parameters[constant.parameter.begin], constant.parameter.size);
      const unsigned unused = 64 - 8 * constant.parameter.size;
      if (constant.isSigned) value = static_cast<uint64_t>(static_cast<int64_t>(value << unused) >> unused);
    }
    std::byte* slot = bank_.data() + constant.offset;
    switch (constant.width) {
      case Width::Predicate: *reinterpret_cast<Mask*>(slot) = value != 0 ? kAllLanes : 0; break;
      case Width::Word: std::fill_n(reinterpret_cast<uint32_t*>(slot), kWarpSize, static_cast<uint32_t>(value)); break;
      default: std::fill_n(reinterpret_cast<uint64_t*>(slot), kWarpSize, value);
    }
  }
}

}  // namespace cudaemu::emulator
