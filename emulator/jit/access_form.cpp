#include "emulator/jit/access_form.h"

#include <algorithm>

namespace cudaemu::emulator::jit {
namespace {

using Form = AccessForm;
using Kind = ptx::Operand::Kind;
using ptx::Opcode;
using ptx::Space;
using ptx::Type;

/// Whether each element lies in one interleaved word, of a frame whose bounds are known.
bool isPlainLocal(const Plan& plan, uint32_t position) {
  const ptx::Mnemonic& mnemonic = plan.site(position).mnemonic();
  const unsigned bytes = ptx::bytesOf(mnemonic.types[0]);
  return plan.hasFixedFrame && !plan.site(position).watchesAccesses &&
         (bytes == 4 || (bytes < 4 && mnemonic.vectorSize == 1));
}

}  // namespace

std::optional<Form> formAt(const Plan& plan, uint32_t position) {
  const ptx::Instruction& instruction = plan.code.instructions[position];
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const Opcode opcode = mnemonic.opcode;
  const bool adds =
      (opcode == Opcode::Atom || opcode == Opcode::Red) && mnemonic.has("add") && mnemonic.vectorSize == 1;
  if (plan.treatment(position) != Treatment::Ordinary || (opcode != Opcode::Ld && opcode != Opcode::St && !adds) ||
      ptx::bitsOf(mnemonic.types[0]) > 64)
    return {};
  const size_t addressAt = instruction.hasDestination() ? 1 : 0;
  const ptx::Operand& data = instruction.operands[opcode == Opcode::Ld ? 0 : addressAt + 1];
  Form form{adds                   ? Form::Action::Add
            : opcode == Opcode::Ld ? Form::Action::Load
                                   : Form::Action::Store,
            Place::Global,
            Type::B64,
            mnemonic.types[0],
            &instruction.operands[addressAt],
            data.is(Kind::Vector) ? std::span(data.elements) : std::span(&data, 1),
            {}};
  form.anchor = plan.anchorOf(form.base());
  const bool isInShared = form.anchor && form.anchor->kind == Anchor::Kind::Shared;
  const Space space = mnemonic.space();
  if (space == Space::Shared || space == Space::Local) form.addressType = Type::B32;
  if (space == Space::Local) form.place = Place::Local;
  if (space == Space::Shared || (space == Space::Generic && isInShared)) form.place = Place::Shared;
  if (isInShared != (form.place == Place::Shared)) form.anchor.reset();
  const bool isKnown = space == Space::Shared || space == Space::Global || space == Space::Const ||
                       (space == Space::Local && isPlainLocal(plan, position)) ||
                       (space == Space::Generic && form.anchor && form.base().is(Kind::Register));
  if (!isKnown || (form.base().is(Kind::Register) &&
                   ptx::bitsOf(plan.code.registerTypes[form.base().index]) < ptx::bitsOf(form.addressType)))
    return {};
  if (adds && (form.place != Place::Shared || ptx::isFloat(form.type))) return {};
  const Site& site = plan.site(position);
  if (site.ordering() > ptx::Ordering::Relaxed) return {};  // The interpreter's ops have the fences.
  if (site.immediate[static_cast<size_t>(form.place)] != 0 && site.isStrong()) return {};
  return form;
}

std::vector<uint32_t> companionsOf(const Plan& plan, uint32_t position, const Form& form) {
  constexpr size_t kFarthest = 256;
  std::vector<uint32_t> found{position};
  std::vector<ptx::RegisterId> written;
  const uint32_t end = std::min<uint32_t>(plan.cfg.blocks[plan.cfg.blockAt[position]].end, position + kFarthest);
  for (uint32_t at = position; at + 1 < end && !plan.code.instructions[position].isGuarded(); ++at) {
    written.clear();
    plan.code.instructions[at].collectDefinitions(written);
    if ((form.base().is(Kind::Register) && std::ranges::count(written, form.base().index) != 0) ||
        plan.treatment(at) != Treatment::Ordinary)
      break;
    const std::optional<Form> other = formAt(plan, at + 1);
    if (!other || plan.code.instructions[at + 1].isGuarded() || other->base() != form.base() ||
        other->place != form.place || other->addressType != form.addressType)
      continue;
    const int64_t distance = other->address->value - form.address->value;
    // What a load reads must be written when the first access is tested.
    const bool followsStore = form.action == Form::Action::Store && other->action != Form::Action::Store;
    if (found.size() == kMostCompanions || (followsStore && plan.program.tracksDefinedness)) break;
    if (other->size() == form.size() && distance % form.size() == 0 && std::abs(distance) < 1 << 24)
      found.push_back(at + 1);
  }
  return found;
}

}  // namespace cudaemu::emulator::jit
