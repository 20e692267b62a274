#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cudaemu::ptx {

// X(enumerator, spelling, shape). A shape is 0 for a scalar, -1 for x, y and z, and otherwise how many are numbered.
// clang-format off
#define CUDAEMU_PTX_SPECIAL_REGISTERS(X) \
  X(Tid, "%tid", -1) X(Ntid, "%ntid", -1) X(Ctaid, "%ctaid", -1) \
  X(Nctaid, "%nctaid", -1) X(Laneid, "%laneid", 0) X(Warpid, "%warpid", 0) \
  X(Nwarpid, "%nwarpid", 0) X(Smid, "%smid", 0) X(Nsmid, "%nsmid", 0) \
  X(Gridid, "%gridid", 0) X(IsExplicitCluster, "%is_explicit_cluster", 0) \
  X(Clusterid, "%clusterid", -1) X(Nclusterid, "%nclusterid", -1) \
  X(ClusterCtaid, "%cluster_ctaid", -1) X(ClusterNctaid, "%cluster_nctaid", -1) \
  X(ClusterCtarank, "%cluster_ctarank", 0) X(ClusterNctarank, "%cluster_nctarank", 0) \
  X(LanemaskEq, "%lanemask_eq", 0) X(LanemaskLe, "%lanemask_le", 0) \
  X(LanemaskLt, "%lanemask_lt", 0) X(LanemaskGe, "%lanemask_ge", 0) \
  X(LanemaskGt, "%lanemask_gt", 0) X(Clock, "%clock", 0) \
  X(ClockHi, "%clock_hi", 0) X(Clock64, "%clock64", 0) \
  X(Pm, "%pm#", 8) X( Pm64, "%pm#_64", 8) \
  X(Envreg, "%envreg#", 32) X(Globaltimer, "%globaltimer", 0) \
  X(GlobaltimerLo, "%globaltimer_lo", 0) X(GlobaltimerHi, "%globaltimer_hi", 0) \
  X(ReservedSmemOffsetBegin, "%reserved_smem_offset_begin", 0) X(ReservedSmemOffsetEnd, "%reserved_smem_offset_end", 0) \
  X(ReservedSmemOffsetCap, "%reserved_smem_offset_cap", 0) X(ReservedSmemOffset, "%reserved_smem_offset_#", 2) \
  X(TotalSmemSize, "%total_smem_size", 0) X(AggrSmemSize, "%aggr_smem_size", 0) \
  X(DynamicSmemSize, "%dynamic_smem_size", 0) X(CurrentGraphExec, "%current_graph_exec", 0)
// clang-format on

enum class SpecialKind : uint8_t {
#define X(name, spelling, shape) name,
  CUDAEMU_PTX_SPECIAL_REGISTERS(X)
#undef X
};

/// A special register (PTX ISA chapter 10). `component` is the axis of `%tid.y`, or the number of `%envreg3`.
struct SpecialRegister {
  SpecialKind kind;
  unsigned component;
};

std::optional<SpecialRegister> specialRegisterNamed(std::string_view name);
std::string nameOf(SpecialRegister special);

}  // namespace cudaemu::ptx
