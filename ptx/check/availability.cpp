#include "ptx/check/availability.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "ptx/check/forms.h"
#include "ptx/isa/target.h"

namespace cudaemu::ptx {
namespace {

struct Since {
  unsigned architecture;
  unsigned version;
  bool isSpecific = false;   ///< It needs an `a` or `f` target.
  unsigned last = UINT_MAX;  ///< The last architecture that has it.
};

struct Feature {
  std::string_view start;  ///< Of the spelling, in whole words. Empty for any instruction.
  std::string_view suffixes;
  Since since;
};

// clang-format off
constexpr Feature kFeatures[] = {
    {"", "bf16|bf16x2", {80, 70}}, {"", "tf32", {80, 70}}, {"", "e4m3x2|e5m2x2", {89, 78}}, {"", "f32x2", {100, 86}},
    {"", "u16x2|s16x2", {90, 80}}, {"", "b128", {70, 83}}, {"", "cluster|shared::cluster", {90, 78}},
    {"", "shared::cta", {30, 78}}, {"", "L2::cache_hint|L2::256B", {80, 74}}, {"", "L2::64B|L2::128B", {75, 74}},
    {"", "L1::evict_first|L1::evict_last|L1::evict_normal|L1::evict_unchanged|L1::no_allocate", {70, 74}},
    {"", "mmio", {70, 82}}, {"", "relaxed|acquire|release|acq_rel", {70, 60}}, {"", "xorsign", {86, 72}},
    {"", "NaN", {80, 70}}, {"", "relu", {80, 70}}, {"", "oob", {90, 81}}, {"", "expect_tx", {90, 80}},
    {"add", "bf16|bf16x2", {90, 78}}, {"sub", "bf16|bf16x2", {90, 78}}, {"mul", "bf16|bf16x2", {90, 78}},
    {"add", "f32 f16|bf16", {100, 86}}, {"sub", "f32 f16|bf16", {100, 86}}, {"fma", "f32 f16|bf16", {100, 86}},
    {"add", "Half", {53, 42}}, {"sub", "Half", {53, 42}}, {"mul", "Half", {53, 42}}, {"fma", "Half", {53, 42}},
    {"setp", "bf16|bf16x2", {90, 78}}, {"set", "bf16|bf16x2", {90, 78}}, {"ex2", "bf16|bf16x2", {90, 78}},
    {"ex2", "Half", {75, 70}}, {"tanh", "", {75, 70}}, {"tanh", "bf16|bf16x2", {90, 78}},
    {"min", "Half", {80, 70}}, {"max", "Half", {80, 70}}, {"min", "relu", {90, 80}}, {"max", "relu", {90, 80}},
    {"dp2a", "", {61, 50}}, {"dp4a", "", {61, 50}}, {"bmsk", "", {70, 76}}, {"szext", "", {70, 76}},
    {"cvt", "f16x2 f32", {80, 70}}, {"cvt", "bf16 f16|f64|Int|u8|s8", {90, 78}}, {"cvt", "rn|rz tf32", {90, 78}},
    {"cvt", "satfinite Half|tf32 f32", {30, 81}}, {"cvt.pack", "", {72, 65}}, {"cvta", "param", {70, 77}},
    {"ld", "v8 b32|u32|s32|f32", {100, 88}}, {"st", "v8 b32|u32|s32|f32", {100, 88}},
    {"ld", "v4 b64|u64|s64|f64", {100, 88}}, {"st", "v4 b64|u64|s64|f64", {100, 88}},
    {"atom", "f64", {60, 50}}, {"red", "f64", {60, 50}}, {"atom", "b128", {90, 83}},
    {"atom", "bf16|bf16x2", {90, 78}}, {"red", "bf16|bf16x2", {90, 78}},
    {"atom", "v2|v4|v8", {90, 81}}, {"red", "v2|v4|v8", {90, 81}},
    {"st.async", "", {90, 81}}, {"red.async", "", {90, 81}}, {"st.bulk", "", {100, 86}}, {"multimem", "", {90, 81}},
    {"cp.async", "", {80, 70}}, {"cp.async.bulk", "", {90, 80}}, {"cp.reduce", "", {90, 80}},
    {"createpolicy", "", {80, 74}}, {"applypriority", "", {80, 74}}, {"discard", "", {80, 74}},
    {"prefetch", "tensormap", {90, 80}}, {"tensormap", "", {90, 83}}, {"tensormap.replace", "", {90, 83, true}},
    {"mapa", "", {90, 78}}, {"getctarank", "", {90, 78}}, {"griddepcontrol", "", {90, 78}},
    {"mbarrier", "", {80, 70}}, {"mbarrier", "try_wait", {90, 78}}, {"mbarrier", "complete_tx", {90, 80}},
    {"fence", "", {70, 60}}, {"fence", "async", {90, 80}}, {"fence", "mbarrier_init", {90, 80}},
    {"match", "", {70, 60}}, {"redux", "", {80, 70}}, {"redux", "f32", {100, 86, true, 103}}, {"elect", "", {90, 80}},
    {"nanosleep", "", {70, 62}}, {"alloca", "", {52, 73}}, {"stacksave", "", {52, 73}}, {"stackrestore", "", {52, 73}},
    {"wmma", "", {70, 60}}, {"wmma", "f64", {80, 70}}, {"mma", "", {70, 64}}, {"mma", "m16n8k8", {75, 65}},
    {"mma", "f64|m16n8k16|m16n8k32|m16n8k64|m16n8k128|m16n8k256", {80, 70}}, {"mma", "e4m3|e5m2", {89, 84}},
    {"mma", "f64 m16n8k4|m16n8k8|m16n8k16", {90, 78}},
    {"ldmatrix", "", {75, 65}}, {"movmatrix", "", {75, 78}}, {"stmatrix", "", {90, 78}},
    {"wgmma", "", {90, 80, true, 90}}, {"setmaxnreg", "", {90, 80, true}},
    {"fence", "tensormap::generic", {90, 83}}, {"lop3", "and|or", {70, 82}}, {"mma", "sp::ordered_metadata", {80, 85}},
    {"wgmma", "sp", {90, 82, true}}, {"atom", "f16|b16", {70, 63}}, {"mma", "m8n8k16|m8n8k32|m8n8k128", {75, 65}},
    {"tcgen05", "", {100, 86, true, 110}}, {"cp.async", "cta_group::2", {100, 86, true, 110}},
    {"clusterlaunchcontrol", "", {100, 86}}, {"", "multicast::cluster::all", {100, 86, true}},
    {"cvt", "e2m1x2|e2m3x2|e3m2x2|ue8m0x2", {100, 86, true}}, {"cvt", "rs", {100, 87, true, 103}},
    {"st.async", "release", {100, 87}}, {"red.async", "release", {100, 87}},
    {"ldmatrix", "m8n16|m16n16", {100, 86, true}}, {"stmatrix", "m16n8", {100, 86, true}},
    {"cp.async", "tile::gather4", {100, 86}}, {"cp.async", "tile::scatter4", {100, 86, true, 110}},
    {"mma", "kind::f8f6f4", {100, 86, true}}, {"mma", "e2m1|e2m3|e3m2|block_scale", {120, 87, true}},
};

/// Those that a device of ours can load.
constexpr Since kTargets[] = {
    {10, 10}, {11, 10}, {12, 12}, {13, 12}, {20, 20}, {21, 20}, {30, 30}, {32, 40}, {35, 31}, {37, 41}, {50, 40},
    {52, 41}, {53, 42}, {60, 50}, {61, 50}, {62, 50}, {70, 51}, {72, 61}, {75, 63}, {80, 70}, {82, 62}, {86, 71},
    {87, 74}, {88, 73}, {89, 78}, {90, 78}, {90, 80, true}, {100, 86}, {100, 86, true}, {101, 86}, {101, 86, true},
    {103, 88}, {103, 88, true}, {110, 90}, {110, 90, true}, {120, 87}, {120, 87, true},
};
// clang-format on

std::string versionText(unsigned version) { return fmt::format("{}.{}", version / 10, version % 10); }

std::string lackOf(const Module& module, Since since) {
  const Target target = Target::of(module.targets);
  const bool isOutside = target.architecture < since.architecture || target.architecture > since.last;
  if (since.isSpecific && (target.variant == Target::Variant::Portable || isOutside))
    return fmt::format("needs .target sm_{}a, not {}", since.architecture, target.name());
  if (target.architecture < since.architecture)
    return fmt::format("needs .target sm_{} or later, not {}", since.architecture, target.name());
  if (module.version < since.version)
    return fmt::format("needs .version {} or later, not {}", versionText(since.version), versionText(module.version));
  return {};
}

bool startsWithWords(std::string_view spelling, std::string_view start) {
  return start.empty() ||
         (spelling.starts_with(start) && (spelling.size() == start.size() || spelling[start.size()] == '.'));
}

}  // namespace

std::string whyUnavailable(const Module& module) {
  const Target target = Target::of(module.targets);
  if (target.architecture > std::end(kTargets)[-1].architecture) return {};
  const Since* since = std::ranges::find_if(kTargets, [&](Since each) {
    return each.architecture == target.architecture && each.isSpecific == (target.variant != Target::Variant::Portable);
  });
  return since == std::end(kTargets) ? "does not exist" : lackOf(module, *since);
}

std::string whyUnavailable(const Module& module, const Mnemonic& mnemonic) {
  for (const Feature& feature : kFeatures) {
    if (!startsWithWords(mnemonic.spelling, feature.start) || !hasSuffixes(mnemonic, feature.suffixes)) continue;
    if (std::string lack = lackOf(module, feature.since); !lack.empty()) return lack;
  }
  const bool isCollective = mnemonic.opcode == Opcode::Shfl || mnemonic.opcode == Opcode::Vote;
  if (isCollective && !mnemonic.has("sync") && module.version >= 64 && module.architecture() >= 70)
    return "needs .sync from sm_70 on";
  return {};
}

std::string whyUnavailable(const Module& module, SpecialKind special) {
  const bool isOfCluster = special >= SpecialKind::IsExplicitCluster && special <= SpecialKind::ClusterNctarank;
  if (special == SpecialKind::AggrSmemSize) return lackOf(module, {90, 81});
  return isOfCluster ? lackOf(module, {90, 78}) : "";
}

}  // namespace cudaemu::ptx
