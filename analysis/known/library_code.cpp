#include "analysis/known/library_code.h"

#include <algorithm>

#include "emulator/tool/launch.h"
#include "ptx/ir/cfg.h"

namespace cudaemu::analysis {
namespace {

using ptx::Instruction;
using Kind = ptx::Operand::Kind;

bool hasLines(const DevicePoint& point) { return !point.site->routine->code.locations.empty(); }

Stack stackOf(const AccessPair& pair, const DevicePoint& point) {
  return deviceStack(pair.launch.kernel(), *point.site, point.path);
}

/// Only the innermost frames count, since a library calls its user's functors.
bool areBothIn(const AccessPair& pair, std::initializer_list<std::string_view> files) {
  return std::ranges::all_of(std::array{pair.earlier, pair.later}, [&](const DevicePoint& point) {
    const std::string own = stackOf(pair, point).front().file;
    return std::ranges::any_of(files, [&](std::string_view file) { return own.ends_with(file); });
  });
}

auto isSpelt(std::string_view spelling) {
  return [=](const Instruction& instruction) { return instruction.mnemonic->spelling == spelling; };
}

/// What accesses memory or meets other lanes next after `start`, on each path.
std::vector<const Instruction*> stepsAfter(const ptx::Function& code, const Instruction& start) {
  std::vector<const Instruction*> steps;
  std::vector<bool> isSeen(code.instructions.size());
  std::vector<size_t> pending{static_cast<size_t>(&start - code.instructions.data()) + 1};
  while (!pending.empty()) {
    const size_t position = pending.back();
    pending.pop_back();
    if (position >= isSeen.size() || isSeen[position]) continue;
    isSeen[position] = true;
    const Instruction& instruction = code.instructions[position];
    const ptx::Family family = ptx::factsOf(instruction.opcode()).family;
    if (instruction.hasEffect(ptx::kReads | ptx::kWrites) || family == ptx::Family::Synchronise ||
        family == ptx::Family::Collective) {
      steps.push_back(&instruction);
      continue;
    }
    if (instruction.opcode() == ptx::Opcode::Bra) {
      for (const uint32_t label : ptx::branchTargets(code, instruction)) pending.push_back(code.labels[label].position);
    }
    if (ptx::fallsThrough(instruction)) pending.push_back(position + 1);
  }
  return steps;
}

/// Whether a thread can take just these steps after `start`.
bool isFollowedBy(const ptx::Function& code, const Instruction& start, std::span<const std::string_view> spellings) {
  return spellings.empty() || std::ranges::any_of(stepsAfter(code, start), [&](const Instruction* step) {
           return isSpelt(spellings[0])(*step) && isFollowedBy(code, *step, spellings.subspan(1));
         });
}

/// The variable's address from which a pointer is made by moves, conversions and sums.
std::optional<uint64_t> variableUnder(const emulator::Kernel& kernel, const emulator::Routine& routine,
                                      const ptx::Operand& pointer, const Instruction& user) {
  if (pointer.is(Kind::Local) || pointer.is(Kind::Global)) return kernel.addressOf(routine, pointer);
  if (!pointer.is(Kind::Register)) return std::nullopt;
  for (const Instruction* at = &user; at-- != routine.code.instructions.data();) {
    if (!at->hasDestination() || at->operands[0] != pointer) continue;
    return at->operands.size() < 2 ? std::nullopt : variableUnder(kernel, routine, at->operands[1], *at);
  }
  return std::nullopt;
}

/// Before sm_80 the scratch is a `block_tile_memory` of the user's, which holds the tile's barrier too.
bool isInTileMemory(const AccessPair& pair, uint32_t offset) {
  constexpr uint32_t kLargest = 288;
  const emulator::Kernel& kernel = pair.launch.kernel();
  const auto* variable = kernel.shared().nearest(offset, pair.launch.config().dynamicSharedBytes);
  if (variable == nullptr || variable->extent.size == 0 || variable->extent.size > kLargest) return false;
  const emulator::Routine& routine = *pair.later.site->routine;
  return std::ranges::any_of(routine.code.instructions, [&](const Instruction& release) {
    return (isSpelt("red.and.release.cta.b32")(release) || isSpelt("red.or.release.cta.b32")(release)) &&
           !release.operands[0].elements.empty() &&
           variableUnder(kernel, routine, release.operands[0].elements[0], release) == variable->extent.begin;
  });
}

}  // namespace

bool useScratchOfTile(const AccessPair& pair) {
  const auto offset = static_cast<uint32_t>(pair.address % emulator::kSharedLimit);
  if (pair.launch.kernel().shared().usesReserved()) return offset < emulator::SharedLayout::kGranule;
  if (isInTileMemory(pair, offset)) return true;
  const auto hasWideTile = [](const emulator::Routine& routine) {
    return std::ranges::any_of(routine.code.instructions, isSpelt("atom.or.acq_rel.cta.b32"));
  };
  return std::ranges::any_of(pair.launch.kernel().routines(), hasWideTile) &&
         areBothIn(pair, {"/cooperative_groups.h", "/cooperative_groups/details/reduce.h",
                          "/cooperative_groups/details/scan.h"});
}

bool clearsMatchMask(const AccessPair& pair) {
  if (hasLines(pair.later)) return areBothIn(pair, {"/cub/block/block_radix_rank.cuh"});
  constexpr std::array<std::string_view, 6> kSteps{"bar.warp.sync",     "ld.shared.u32", "atom.shared.add.u32",
                                                   "shfl.sync.idx.b32", "st.shared.u32", "bar.warp.sync"};
  const ptx::Function& code = pair.earlier.site->routine->code;
  return isFollowedBy(code, *pair.earlier.site->instruction, std::span(kSteps).subspan(2)) &&
         std::ranges::any_of(code.instructions, [&](const Instruction& match) {
           return isSpelt("atom.shared.or.b32")(match) && isFollowedBy(code, match, kSteps);
         });
}

bool isCopyOfMemcpyAsync(const AccessPair& pair) {
  if (hasLines(pair.later)) {
    return std::ranges::any_of(stackOf(pair, pair.later), [](const StackFrame& frame) {
      return frame.file.ends_with("/__memcpy_async/cp_async_bulk_shared_global.h");
    });
  }
  // It announces its bytes only after it has started, and without arriving.
  constexpr std::array<std::string_view, 1> kSteps{"mbarrier.expect_tx.relaxed.cta.shared::cta.b64"};
  const emulator::Site& copy = *pair.later.site;
  return isSpelt("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes")(*copy.instruction) &&
         isFollowedBy(copy.routine->code, *copy.instruction, kSteps);
}

bool passesTensorAddress(const AccessPair& pair) {
  const emulator::Site& site = *pair.earlier.site;
  const ptx::Function& code = site.routine->code;
  if (site.instruction->location == ptx::kNone) return false;
  const ptx::SourceLocation& place = code.locations[site.instruction->location];
  const auto& files = pair.launch.kernel().image().module().files;
  const auto allocatesThere = [&](const ptx::Instruction& each) {
    return each.opcode() == ptx::Opcode::Tcgen05Alloc && each.location != ptx::kNone &&
           code.locations[each.location] == place;
  };
  return files.contains(place.file) && files.at(place.file).ends_with(".py") &&
         std::ranges::any_of(code.instructions, allocatesThere);
}

bool hasUnusedMatrixLoad(const AccessPair& pair) {
  return std::ranges::any_of(std::array{pair.earlier.site, pair.later.site}, [](const emulator::Site* site) {
    if (site->instruction->opcode() != ptx::Opcode::Ldmatrix) return false;
    std::vector<ptx::RegisterId> loaded;
    std::vector<ptx::RegisterId> used;
    site->instruction->collectDefinitions(loaded);
    for (const Instruction& each : site->routine->code.instructions) each.collectUses(used);
    return std::ranges::find_first_of(used, loaded) == used.end();
  });
}

bool isOfTritonOrCute(const AccessPair& pair) {
  if (!hasLines(pair.later)) return false;
  const std::string file = stackOf(pair, pair.later).front().file;
  return file.ends_with(".py") || file.find("/cute/arch/") != std::string::npos;
}

}  // namespace cudaemu::analysis
