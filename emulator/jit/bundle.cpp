#include "emulator/jit/bundle.h"

#include <algorithm>

namespace cudaemu::emulator::jit {
namespace {

bool areNotedAlike(const Site& a, const Site& b) { return !a.isStrong() && !b.isStrong() && a.sorts == b.sorts; }

}  // namespace

Bundle::Bundle(const Plan& plan, uint32_t position, std::span<const uint32_t> later, int64_t widest)
    : displacement(formAt(plan, position)->address->value) {
  const auto add = [&](uint32_t member) {
    const AccessForm form = *formAt(plan, member);
    const int64_t first = std::min(displacement, form.address->value);
    const int64_t end = std::max(displacement + span(), form.address->value + form.size());
    if (end - first > std::clamp<int64_t>(widest, form.size(), 64)) return false;
    for (uint64_t& each : bytes) each <<= displacement - first;
    displacement = first;
    const unsigned way = form.action == AccessForm::Action::Load ? kReads : kWrites;
    const uint64_t own = UINT64_MAX >> (64 - form.size()) << (form.address->value - first);
    if ((own & ~bytes[way]) != 0) sites[way] = plan.site(member).id;
    bytes[way] |= own;
    return true;
  };
  add(position);
  for (const uint32_t other : later) {
    if (areNotedAlike(plan.site(position), plan.site(other)) && add(other)) others.push_back(other);
  }
}

Repeats::Repeats(const Plan& plan, uint32_t position, std::span<const uint32_t> later) {
  const auto mayBePassed = [](const ptx::Instruction& instruction) {
    return instruction.opcode() == ptx::Opcode::Ld || ptx::factsOf(instruction.opcode()).family <= ptx::Family::Move;
  };
  for (const uint32_t other : later) {
    const int64_t distance = formAt(plan, other)->address->value - formAt(plan, position)->address->value;
    if ((!others.empty() && distance != step * (std::ssize(others) + 1)) ||
        !areNotedAlike(plan.site(position), plan.site(other)) ||
        !std::all_of(&plan.code.instructions[position], &plan.code.instructions[other] + 1, mayBePassed))
      break;
    if (others.empty()) step = static_cast<int32_t>(distance);
    others.push_back(other);
  }
}

}  // namespace cudaemu::emulator::jit
