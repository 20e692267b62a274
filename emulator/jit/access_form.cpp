#include "emulator/jit/access_form.h"

#include <algorithm>

#include "emulator/jit/sites.h"
#include "emulator/memory/windows.h"

namespace cudaemu::emulator::jit {
namespace {

using Form = AccessForm;
using Kind = ptx::Operand::Kind;
using ptx::Opcode;
using ptx::Space;
using ptx::Type;

std::optional<Combination::Operator> operatorOf(const Plan& plan, const ptx::Mnemonic& mnemonic) {
  constexpr std::array kNames{"add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max"};
  const auto* name = std::ranges::find_if(kNames, [&](const char* each) { return mnemonic.has(each); });
  const Type type = mnemonic.types[0];
  if (name == kNames.end() || mnemonic.vectorSize != 1 || ptx::bitsOf(type) < 32 || !isPlainType(type) ||
      (ptx::isFloat(type) && plan.flushesDenormals && (type == Type::F64 || mnemonic.space() != Space::Global)))
    return std::nullopt;
  return static_cast<Combination::Operator>(name - kNames.begin());
}

/// Nothing for a space that is never inline. A generic address with no anchor is taken to be global.
std::optional<Place> placeOf(const Plan& plan, const Form& form, Space space) {
  const FlatCode::Variable* variable = plan.flat.variableOf(form.base());
  if (variable != nullptr && variable->isInFrame()) return Place::Local;
  if (space == Space::Generic && !form.base().is(Kind::Register)) return std::nullopt;
  const auto isAnchoredIn = [&](Anchor::Kind kind) {
    return space == Space::Generic && form.anchor && form.anchor->kind == kind;
  };
  if (space == Space::Local || isAnchoredIn(Anchor::Kind::Local)) return Place::Local;
  if (space == Space::Shared || isAnchoredIn(Anchor::Kind::Shared)) return Place::Shared;
  return space == Space::Global || space == Space::Const || space == Space::Generic ? std::optional(Place::Global)
                                                                                    : std::nullopt;
}

/// Compiled code knows the bounds of frames, but not those of tagged arrays, and tells no tool of local accesses.
bool suitsLocalMemory(const Plan& plan, const Site& site, const Form& form) {
  constexpr auto kLocal = static_cast<size_t>(Place::Local);
  const bool hasTags = plan.program.kernel->localArrays().taggedIn(kLocalWindow + kLocalTagUnit) != nullptr;
  return plan.flat.hasFixedFrame && form.action != Form::Action::Update &&
         (form.isDirect || (!hasTags && (site.logged[kLocal] | site.immediate[kLocal]) == 0 && !site.isStrong()));
}

}  // namespace

std::optional<Form> formAt(const Plan& plan, uint32_t position) {
  const ptx::Instruction& instruction = plan.code.instructions[position];
  const ptx::Mnemonic& mnemonic = *instruction.mnemonic;
  const Opcode opcode = mnemonic.opcode;
  const bool updates = opcode == Opcode::Atom || opcode == Opcode::Red;
  if (plan.treatment(position) != Treatment::Ordinary || (opcode != Opcode::Ld && opcode != Opcode::St && !updates) ||
      ptx::bitsOf(mnemonic.types[0]) > 64 || (updates && !operatorOf(plan, mnemonic)))
    return {};
  const size_t addressAt = instruction.hasDestination() ? 1 : 0;
  const ptx::Operand& data = instruction.operands[opcode == Opcode::Ld ? 0 : addressAt + 1];
  Form form{updates                ? Form::Action::Update
            : opcode == Opcode::Ld ? Form::Action::Load
                                   : Form::Action::Store,
            Place::Global,
            Type::B64,
            mnemonic.types[0],
            &instruction.operands[addressAt],
            data.is(Kind::Vector) ? std::span(data.elements) : std::span(&data, 1),
            {}};
  if (updates) form.how = *operatorOf(plan, mnemonic);
  form.anchor = plan.anchorOf(form.base());
  const Space space = mnemonic.space();
  const std::optional<Place> place = placeOf(plan, form, space);
  if (!place) return {};
  form.place = *place;
  if (form.place != Place::Global && (space != Space::Generic || !form.base().is(Kind::Register)))
    form.addressType = Type::B32;
  if (form.anchor && !plan.mayLeadTo(*form.anchor, form.place, position)) form.anchor.reset();
  if (form.base().is(Kind::Register) &&
      ptx::bitsOf(plan.code.registerTypes[form.base().index]) < ptx::bitsOf(form.addressType))
    return {};
  const Site& site = plan.site(position);
  form.isDirect = plan.flat.names(form.base(), FlatCode::Variable::Kind::CallParameter) &&
                  isPlainParameterAccess(site, plan.flat.variableOf(form.base())->size);
  if (form.place == Place::Local && !suitsLocalMemory(plan, site, form)) return {};
  // The address of a narrow atomic has a tag.
  form.mayMiss = (updates && form.place == Place::Global) ||
                 (!form.anchor && !form.isDirect &&
                  (space == Space::Generic || form.place == Place::Local ||
                   (form.place == Place::Global && !plan.shapeOf(form.base(), form.addressType).isRegular())));
  if (site.ordering() > ptx::Ordering::Relaxed) return {};  // The interpreter's ops have the fences.
  if (site.immediate[static_cast<size_t>(form.place)] != 0 && site.isStrong()) return {};
  return form;
}

std::vector<uint32_t> companionsOf(const Plan& plan, uint32_t position, const Form& form) {
  constexpr size_t kFarthest = 256;
  std::vector<uint32_t> found{position};
  std::vector<ptx::RegisterId> written;
  const uint32_t end = std::min<uint32_t>(plan.cfg.blocks[plan.cfg.blockAt[position]].end, position + kFarthest);
  for (uint32_t at = position; at + 1 < end && !form.mayMiss && !plan.code.instructions[position].isGuarded(); ++at) {
    written.clear();
    plan.code.instructions[at].collectDefinitions(written);
    if ((form.base().is(Kind::Register) && std::ranges::count(written, form.base().index) != 0) ||
        plan.treatment(at) != Treatment::Ordinary)
      break;
    const std::optional<Form> other = formAt(plan, at + 1);
    if (!other || other->mayMiss || plan.code.instructions[at + 1].isGuarded() || other->base() != form.base() ||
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
