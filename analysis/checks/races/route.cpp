#include "analysis/checks/races/route.h"

#include "ptx/ir/cfg.h"

namespace cudaemu::analysis {
namespace {

/// From the kernel's own instruction inward.
std::vector<const emulator::Site*> chainTo(const DevicePoint& point) {
  std::vector chain{point.site};
  for (const emulator::CallPath* path = point.path; path != nullptr; path = path->caller) chain.push_back(path->call);
  std::ranges::reverse(chain);
  return chain;
}

uint32_t firstSiteAround(const emulator::Site& site) {
  return site.id - static_cast<uint32_t>(site.instruction - site.routine->code.instructions.data());
}

/// Whether a thread can come from the site `begin` to `end`, a later one of the same function.
bool leadsForward(const emulator::Launch& launch, uint32_t begin, uint32_t end, bool avoidsBarriers) {
  const emulator::Site& first = launch.program().sites[begin];
  const ptx::Function& code = first.routine->code;
  const uint32_t base = firstSiteAround(first);
  std::vector<bool> isReached(code.instructions.size() + 1);
  isReached[begin - base] = true;
  for (uint32_t position = begin - base; position < end - base; ++position) {
    const ptx::Instruction& instruction = code.instructions[position];
    const bool bars = !instruction.isGuarded() && isWholeBarrier(launch.program().sites[base + position]);
    if (!isReached[position] || (avoidsBarriers && bars)) continue;
    // A loop that repeats is taken to end.
    if (instruction.opcode() == ptx::Opcode::Bra)
      isReached[std::max(code.labels[instruction.operands[0].index].position, position + 1)] = true;
    if (ptx::fallsThrough(instruction)) isReached[position + 1] = true;
  }
  return isReached[end - base];
}

}  // namespace

bool isWholeBarrier(const emulator::Site& site) {
  const size_t operands = site.instruction->operands.size();
  return site.instruction->opcode() == ptx::Opcode::BarSync
             ? operands == 1
             : site.instruction->opcode() == ptx::Opcode::BarRed && operands == 3;
}

Route::Route(const emulator::Launch& launch, const DevicePoint& from, const DevicePoint& to) {
  const std::vector starts = chainTo(from);
  const std::vector ends = chainTo(to);
  const auto [start, end] = std::mismatch(starts.begin(), starts.end() - 1, ends.begin(), ends.end() - 1);
  const uint32_t begin = (*start)->id;
  const uint32_t goal = (*end)->id;
  hasGaps_ = start != starts.end() - 1 || end != ends.end() - 1;
  exists_ = (*start)->routine == (*end)->routine;
  if (!exists_) return;
  if (begin < goal) {
    add(launch, begin + 1, goal);
    crossesBranches_ = !leadsForward(launch, begin, goal, false);
    isBarred_ = !crossesBranches_ && !leadsForward(launch, begin, goal, true);
    return;
  }
  const ptx::Function& code = (*start)->routine->code;
  const uint32_t base = firstSiteAround(**start);
  for (uint32_t back = begin; back - base < code.instructions.size() && !goesRound_; ++back) {
    const ptx::Instruction& jump = code.instructions[back - base];
    if (jump.opcode() != ptx::Opcode::Bra) continue;
    const uint32_t head = base + code.labels[jump.operands[0].index].position;
    goesRound_ = head <= goal;
    if (!goesRound_) continue;
    add(launch, begin + 1, back);
    add(launch, head, goal);
    isBarred_ = !leadsForward(launch, begin, back, true) || !leadsForward(launch, head, goal, true);
  }
  exists_ = goesRound_;
}

Route Route::around(const emulator::Launch& launch, const DevicePoint& point) {
  const uint32_t base = firstSiteAround(*point.site);
  Route route;
  route.add(launch, point.site->id + 1, base + static_cast<uint32_t>(point.site->routine->code.instructions.size()));
  route.add(launch, base, point.site->id);
  return route;
}

void Route::add(const emulator::Launch& launch, uint32_t begin, uint32_t end) {
  for (uint32_t id = begin; id < end; ++id) {
    const emulator::Site& site = launch.program().sites[id];
    hasGaps_ |= site.instruction->opcode() == ptx::Opcode::Call && launch.kernel().routines().size() > 1;
    sites_.push_back(&site);
  }
}

}  // namespace cudaemu::analysis
