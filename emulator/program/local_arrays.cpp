#include "emulator/program/local_arrays.h"

#include <algorithm>

#include "emulator/memory/windows.h"
#include "emulator/program/kernel.h"

namespace cudaemu::emulator {
namespace {

using ptx::Instruction;
using ptx::Opcode;
using ptx::Operand;

bool takesAsSource(const Instruction& instruction, const Operand& source) {
  return instruction.operands.size() > 1 && std::ranges::count(std::span(instruction.operands).subspan(1), source) != 0;
}

/// The only instruction that takes `source`, if there is one and it has this opcode.
const Instruction* soleReaderOf(const ptx::Function& code, const Operand& source, Opcode opcode) {
  const auto reads = [&](const Instruction& instruction) { return takesAsSource(instruction, source); };
  if (std::ranges::count_if(code.instructions, reads) != 1) return nullptr;
  const Instruction& reader = *std::ranges::find_if(code.instructions, reads);
  return reader.opcode() == opcode ? &reader : nullptr;
}

/// Unoptimised code makes the variable's address generic once, and makes each pointer by adding to that the place where
/// an array begins. These are those places. None if the code does anything else, since then two pointers into one array
/// might get different tags.
std::vector<Operand*> addressesTaken(ptx::Function& code, std::span<const LocalArray> arrays) {
  const Instruction* local =
      soleReaderOf(code, {.kind = Operand::Kind::Local, .index = arrays[0].variable}, Opcode::Mov);
  const Instruction* generic = local == nullptr ? nullptr : soleReaderOf(code, local->operands[0], Opcode::Cvta);
  if (generic == nullptr) return {};
  std::vector<Operand*> places;
  for (Instruction& instruction : code.instructions) {
    if (!takesAsSource(instruction, generic->operands[0])) continue;
    Operand& place = instruction.operands.back();
    const auto isInside = [&](const LocalArray& array) {
      return place.value > array.begin && place.value < int64_t{array.begin} + array.size;
    };
    if (instruction.opcode() != Opcode::Add || !place.is(Operand::Kind::Integer) ||
        std::ranges::any_of(arrays, isInside))
      return {};
    places.push_back(&place);
  }
  return places;
}

}  // namespace

uint64_t TaggedArray::offsetInFrame() const { return routine->addresses[declared.variable] + declared.begin; }

void TaggedArrays::add(Routine& routine, std::span<const LocalArray> arrays) {
  if (arrays.empty()) return;
  const std::vector<Operand*> places = addressesTaken(routine.code, arrays);
  for (const LocalArray& array : arrays) {
    const auto isOwn = [&](const Operand* place) { return place->value == array.begin; };
    if (array.variable != arrays[0].variable || arrays_.size() == kMostLocalTags || std::ranges::none_of(places, isOwn))
      continue;
    arrays_.push_back({&routine, array});
    for (Operand* place : places)
      place->value += isOwn(place) ? static_cast<int64_t>(arrays_.size() * kLocalTagUnit) : 0;
  }
}

const TaggedArray* TaggedArrays::taggedIn(uint64_t address) const {
  const uint64_t index = localTagOf(address) - 1;
  return index < arrays_.size() ? &arrays_[index] : nullptr;
}

uint64_t TaggedArrays::tagFor(const Routine& routine, uint32_t variable, uint64_t begin) const {
  const auto found = std::ranges::find_if(arrays_, [&](const TaggedArray& array) {
    return array.routine == &routine && array.declared.variable == variable && array.declared.begin == begin;
  });
  return found == arrays_.end() ? 0 : static_cast<uint64_t>(found - arrays_.begin() + 1) * kLocalTagUnit;
}

}  // namespace cudaemu::emulator
