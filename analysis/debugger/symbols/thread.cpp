#include "analysis/debugger/symbols/thread.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "analysis/common/names.h"
#include "analysis/debugger/expressions/error.h"
#include "analysis/source/memory.h"
#include "analysis/source/registers.h"
#include "analysis/source/sites.h"
#include "emulator/tool/code.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis::debugger {
namespace {

using emulator::kLocalWindow;
using emulator::kParamWindow;
using emulator::kSharedWindow;
using emulator::Width;
using OperandKind = ptx::Operand::Kind;

constexpr const char* kOptimisedOut = "optimized out";
constexpr std::array<std::string_view, 4> kDimensions{"threadIdx", "blockIdx", "blockDim", "gridDim"};
constexpr std::array<std::string_view, 4> kDimensionRegisters{"$tid", "$ctaid", "$ntid", "$nctaid"};

Value absent(const Type& type, const char* why) { return {.type = &type, .absence = why}; }

}  // namespace

const CodeMap& KernelMap::of(const emulator::Routine& routine) {
  return maps_.try_emplace(&routine, symbols, routine.index, routine.code).first->second;
}

bool KernelMap::uses(const ptx::Variable& variable) {
  if (used_) return used_->contains(&variable);
  used_.emplace();
  for (const emulator::Routine& routine : kernel.routines()) {
    for (const ptx::Instruction& instruction : routine.code.instructions) {
      for (const ptx::Operand& whole : instruction.operands) {
        const ptx::Operand& operand = whole.elements.empty() ? whole : whole.elements[0];
        if (operand.is(OperandKind::Local)) used_->insert(&routine.code.variables[operand.index]);
        if (operand.is(OperandKind::Global)) used_->insert(&symbols.module().variables[operand.index]);
      }
    }
  }
  return used_->contains(&variable);
}

Thread::Thread(KernelMap& kernel, Types& arena, emulator::WarpView& owner, unsigned number,
               const emulator::Site* running)
    : Context(arena), warp(owner), lane(number), peers(owner.alive()), kernel_(kernel) {
  for (const emulator::Split& each : warp.splits()) {
    peers &= ~each.lanes;
    if (emulator::hasLane(each.lanes, lane)) split = &each;
  }
  if (split != nullptr) peers = split->lanes;
  if (!emulator::hasLane(peers, lane) || (split == nullptr && running == nullptr)) throw Error("the thread has exited");
  const emulator::Site* site = split != nullptr ? pointOf(warp, *split).site : running;
  for (const emulator::Frame* frame = split != nullptr ? split->frame : &warp.frame(); frame != nullptr;
       frame = frame->caller) {
    const CodeMap& map = kernel.of(*site->routine);
    const uint32_t position = site->id - frame->routine->firstSite;
    for (auto place = map.at(position).rbegin(); place != map.at(position).rend(); ++place)
      stack.push_back({frame, site, position, &map, &*place});
    if (frame->caller != nullptr) site = frame->call->site;
  }
  std::ranges::reverse(stack);
  selected = stack.size() - 1;
}

const Scope* Thread::scope() {
  const Place& place = *level().place;
  return place.scope != nullptr || place.instance != 0 ? place.scope
                                                       : &kernel_.symbols.scopeOf(level().site->routine->index);
}

std::vector<const Variable*> Thread::variables() {
  std::vector<const Variable*> all;
  for (const Scope* each = scope(); each != nullptr; each = each->isFunction ? nullptr : each->parent) {
    for (const Variable& variable : each->variables) all.push_back(&variable);
  }
  return all;
}

const Variable* Thread::variableNamed(const std::string& name) {
  for (const Scope* each = scope(); each != nullptr; each = each->isFunction ? nullptr : each->parent) {
    if (const auto found = std::ranges::find(each->variables, name, &Variable::name); found != each->variables.end())
      return &*found;
  }
  return nullptr;
}

std::optional<Value> Thread::builtIn(const std::string& name) {
  for (size_t n = 0; n < kDimensions.size(); ++n) {
    if (name != kDimensions[n] && name != kDimensionRegisters[n]) continue;
    const emulator::LaunchConfig& config = warp.launch().config();
    const emulator::Dim3 value = std::array{warp.threadIndex(lane), warp.block.index(), config.block, config.grid}[n];
    return Value{types.builtIn(n < 2 ? "uint3" : "dim3"),
                 std::string(reinterpret_cast<const char*>(&value), sizeof value)};
  }
  if (name == "warpSize") return Value::of(types.integer(4, true), emulator::kWarpSize);
  if (name == "$laneid" || name == "$warpid")
    return Value::of(types.integer(4, false), name == "$laneid" ? lane : warp.index);
  if (name[0] != '$') return std::nullopt;
  std::optional<ptx::RegisterId> id = registerNamed(level().map->code, '%' + name.substr(1));
  if (!id) id = registerNamed(level().map->code, name.substr(1));
  return id ? std::optional(registerValue(*id)) : std::nullopt;
}

/// A lambda's captures are members too.
std::optional<Value> Thread::memberOfThis(const std::string& name) {
  if (variableNamed("this") == nullptr) return std::nullopt;
  try {
    return evaluate({Expression::Kind::Member, name, {{Expression::Kind::Name, "this"}}}, *this);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Only some have their namespace and their type in their names.
std::optional<Value> Thread::enumerator(const std::string& name) const {
  const auto& all = kernel_.symbols.info().enumerators;
  auto found = all.find(name);
  if (found == all.end())
    found = std::ranges::find_if(all, [&](const auto& each) { return isSameName(each.first, name); });
  if (found == all.end()) found = all.find(variableName(name));
  if (found == all.end()) return std::nullopt;
  return Value::of(*found->second.first, static_cast<uint64_t>(found->second.second));
}

/// A lambda uses the shared variables around it without capturing them.
std::optional<Value> Thread::sharedOfCallers(const std::string& name) {
  for (Thread caller = *this; caller.selected-- > 0;) {
    const Variable* variable = caller.variableNamed(name);
    if (variable == nullptr) continue;
    Value value = caller.valueOf(*variable);
    if (value.home == Value::Home::Memory && emulator::inWindow(value.address, kSharedWindow)) return value;
  }
  return std::nullopt;
}

std::optional<Value> Thread::find(const std::string& name) {
  if (const Variable* local = variableNamed(name)) return valueOf(*local);
  if (std::optional<Value> value = builtIn(name)) return value;
  if (std::optional<Value> value = memberOfThis(name)) return value;
  std::optional<Value> best;
  for (const Variable& global : kernel_.symbols.globals()) {
    if (!isSameName(global.name, name)) continue;
    if (Value value = valueOf(global); !best || best->absence != nullptr || global.name == name)
      best = std::move(value);
  }
  if (!best) best = enumerator(name);
  return best ? best : sharedOfCallers(name);
}

std::vector<std::string> Thread::names() {
  std::vector<std::string> all;
  for (const Variable* variable : variables()) all.push_back(variable->name);
  for (const Variable& global : kernel_.symbols.globals()) all.push_back(variableName(global.name));
  all.insert(all.end(), kDimensions.begin(), kDimensions.end());
  all.emplace_back("warpSize");
  return all;
}

std::string Thread::lack() const {
  if (kernel_.symbols.describes(level().site->routine->index)) return {};
  if (kernel_.symbols.module().isDebugBuild())
    return "the debug data of this function is missing or damaged, so its local variables are not known";
  return level().place->file.empty() ? "-lineinfo would add source lines, and -G local variables and their types"
                                     : "-G would add local variables and their types";
}

std::string Thread::explainUnknown(const std::string& name) {
  std::vector<std::string> known = names();
  if (name[0] == '$') {
    known.clear();
    for (ptx::RegisterId id = 0; id < level().map->code.registerTypes.size(); ++id)
      known.push_back('$' + level().map->code.registerName(id).substr(1));
  }
  const std::string why = name[0] == '$' || lack().empty() ? "" : fmt::format(" ({})", lack());
  return fmt::format("there is no {} in {}(){}{}", name, level().place->function, why, nearestOf(name, known));
}

const Type* Thread::findType(const std::string& name) {
  const auto& named = kernel_.symbols.info().namedTypes;
  const auto found = named.find(named.contains(name) ? name : variableName(name));
  return found != named.end() && found->second->size != 0 ? found->second : types.builtIn(name);
}

Value Thread::valueOf(const Variable& variable) {
  const Type& type = *variable.type;
  const auto location = std::ranges::find_if(
      variable.locations, [&](const Location& each) { return each.range.contains(level().site->instruction->line); });
  if (location == variable.locations.end()) return absent(type, kOptimisedOut);
  if (location->kind == Location::Kind::Constant) return Value::of(type, location->offset);
  Value value = absent(type, kOptimisedOut);
  if (location->kind == Location::Kind::AtSymbol) {
    value = atSymbol(variable, *location);
  } else if (const std::optional<ptx::RegisterId> id = registerNamed(level().map->code, location->name)) {
    value = registerValue(*id);
    if (location->kind == Location::Kind::AtRegister && value.absence == nullptr)
      value = Value::at(type, integerOf(value, *this) + location->offset);
  }
  if (value.absence != nullptr) return absent(type, value.absence);
  value.type = location->isIndirect                  ? &types.integer(8, false)
               : value.home == Value::Home::Register ? &type
                                                     : value.type;
  if (value.home == Value::Home::Register) {
    if (value.type->size > 16) return absent(type, kOptimisedOut);
    value.bytes.resize(value.type->size);
  }
  return location->isIndirect ? Value::at(type, integerOf(value, *this)) : value;
}

Value Thread::atSymbol(const Variable& variable, const Location& location) {
  const emulator::Routine& routine = *level().site->routine;
  const auto own = std::ranges::find(routine.code.variables, location.name, &ptx::Variable::name);
  const bool isLocal = own != routine.code.variables.end();
  const std::vector<ptx::Variable>& all = isLocal ? routine.code.variables : kernel_.symbols.module().variables;
  const auto declared = isLocal ? own : std::ranges::find(all, location.name, &ptx::Variable::name);
  if (declared == all.end()) return absent(*variable.type, kOptimisedOut);
  const auto index = static_cast<uint32_t>(declared - all.begin());
  if (isLocal && declared->space == ptx::Space::Param && location.offset == 0) {
    if (const auto copy = copyOfParameter(index, variable.type->size)) return registerValue(*copy);
  }
  if (isLocal && routine.livesInFrame(index)) {
    const uint64_t tag = kernel_.kernel.localArrays().tagFor(routine, index, location.offset);
    return Value::at(*variable.type,
                     kLocalWindow + tag + level().frame->base + routine.addresses[index] + location.offset);
  }
  if (declared->space == ptx::Space::Shared && !kernel_.uses(*declared))
    return absent(*variable.type, "not used by this kernel");

  const auto address =
      kernel_.kernel.addressOf(routine, {.kind = isLocal ? OperandKind::Local : OperandKind::Global, .index = index});
  if (!address) return absent(*variable.type, kOptimisedOut);
  const Type* type = variable.type;
  const Type& array = type->bare();
  if (declared->space == ptx::Space::Shared && array.kind == Type::Kind::Array && array.count == 0 &&
      array.target->size != 0)
    type = &types.arrayOf(*array.target, warp.launch().config().dynamicSharedBytes / array.target->size);
  return Value::at(*type, emulator::windowOf(declared->space) + *address + location.offset);
}

/// Once a parameter has been loaded, the code reads only the register, so that is where setting it has an effect.
std::optional<ptx::RegisterId> Thread::copyOfParameter(uint32_t variable, uint64_t size) const {
  if (warp.launch().program().isPacked) return std::nullopt;
  const ptx::Function& code = level().map->code;
  const ptx::Operand address{.kind = OperandKind::Address,
                             .elements = {{.kind = OperandKind::Local, .index = variable}}};
  const auto loads = [&](const ptx::Instruction& each) {
    return each.opcode() == ptx::Opcode::Ld && each.operands.size() == 2 && each.operands[1] == address;
  };
  for (uint32_t position = 0; position < level().position; ++position) {
    const ptx::Instruction& instruction = code.instructions[position];
    if (instruction.hasEffect(ptx::kJumps) || instruction.isGuarded()) break;
    if (!loads(instruction)) continue;
    const ptx::Operand& copy = instruction.operands[0];
    const auto defines = [&](const ptx::Instruction& each) {
      return each.hasDestination() && !each.operands.empty() && each.operands[0] == copy;
    };
    const bool isWhole = copy.is(OperandKind::Register) && ptx::bytesOf(code.registerTypes[copy.index]) >= size &&
                         !instruction.mnemonic->types.empty() && ptx::bytesOf(instruction.mnemonic->types[0]) >= size;
    if (isWhole && std::ranges::count_if(code.instructions, defines) == 1) return copy.index;
  }
  return std::nullopt;
}

std::byte* Thread::slotOf(ptx::RegisterId id) const {
  const emulator::Slot slot = level().frame->routine->slots[id];
  if (slot.isConstant()) return warp.lanes<std::byte>(slot);
  return const_cast<std::byte*>(level().frame->registers.data()) + slot.offset();
}

Value Thread::registerValue(ptx::RegisterId id) {
  const ptx::Type declared = level().map->code.registerTypes[id];
  const uint64_t size = ptx::bytesOf(declared);
  const Width width = emulator::widthOf(declared);
  const Type& type = width == Width::Predicate ? types.boolean()
                     : width == Width::Quad    ? types.arrayOf(types.integer(8, false), 2)
                     : declared == ptx::Type::F32 || declared == ptx::Type::F64
                         ? *types.builtIn(size == 4 ? "float" : "double")
                         : types.integer(size, size < 8);
  const bool isConstant = level().frame->routine->slots[id].isConstant();
  if (!level().map->isSetBefore(id, level().position) && !level().map->isLive(id, level().position))
    return absent(type, "not set yet");
  if (warp.launch().program().isPacked && !isConstant && !level().map->isLive(id, level().position))
    return absent(type, kOptimisedOut);

  const char* slot = reinterpret_cast<const char*>(slotOf(id));
  Value value{&type, {}, Value::Home::Register, id};
  if (width == Width::Predicate) {
    value.bytes.assign(1, emulator::hasLane(*reinterpret_cast<const emulator::Mask*>(slot), lane) ? 1 : 0);
  } else {
    value.bytes.assign(slot + size_t{lane} * (width == Width::Word ? 4 : 8), std::min<size_t>(size, 8));
    if (width == Width::Quad) value.bytes.append(slot + emulator::slotBytes(Width::Double) + size_t{lane} * 8, 8);
  }
  return value;
}

void Thread::writeRegister(uint64_t id, uint64_t bits) {
  const auto index = static_cast<ptx::RegisterId>(id);
  if (level().frame->routine->slots[index].isConstant())
    throw Error("that register has been optimized into a constant");
  std::byte* slot = slotOf(index);
  switch (emulator::widthOf(level().map->code.registerTypes[index])) {
    case Width::Predicate: {
      auto& mask = *reinterpret_cast<emulator::Mask*>(slot);
      mask = bits != 0 ? mask | emulator::laneBit(lane) : mask & ~emulator::laneBit(lane);
      break;
    }
    case Width::Word: reinterpret_cast<uint32_t*>(slot)[lane] = static_cast<uint32_t>(bits); break;
    default: reinterpret_cast<uint64_t*>(slot)[lane] = bits;
  }
}

/// Tests all `size` bytes. In local memory, only the rest of its word follows the first.
std::byte* Thread::byteAt(uint64_t address, size_t size) {
  const emulator::ValidRange stackRange{kLocalWindow, stack.back().frame->end, warp.localMemory(), nullptr,
                                        emulator::Place::Local};
  const emulator::ValidRange range = emulator::inWindow(address, kLocalWindow) ? stackRange : warp.rangeAt(address);
  const bool hasStack = stack.back().frame->end <= emulator::Kernel::kMaxFrameBytes;
  const uint64_t plain =
      kernel_.kernel.localArrays().taggedIn(address) != nullptr ? emulator::untagged(address) : address;
  if (range.contains(plain, size) && (hasStack || range.place != emulator::Place::Local))
    return range.locate(address, lane);
  std::string why = "is in no memory that the device has";
  if (range.allocation != nullptr && range.allocation->isFreed) {
    why = fmt::format("is in or near {}, which has been freed", describe(*range.allocation));
  } else if (range.size != 0) {
    why = describePosition(static_cast<int64_t>(plain - range.base), size, range.size,
                           range.allocation != nullptr              ? describe(*range.allocation)
                           : range.place == emulator::Place::Shared ? "a shared variable"
                           : range.place == emulator::Place::Local  ? "the thread's stack"
                                                                    : "the kernel's parameters");
  } else if (emulator::inWindow(address, kSharedWindow)) {
    why = "is in no shared variable";
  }
  throw Error(fmt::format("cannot access memory at {:#x}: it {}", address, why));
}

void Thread::read(uint64_t address, std::span<char> bytes) {
  const std::byte* first = byteAt(address, bytes.size());
  std::ranges::copy_n(reinterpret_cast<const char*>(first),
                      emulator::inWindow(address, kLocalWindow) ? 0 : std::ssize(bytes), bytes.begin());
  for (size_t n = 0; emulator::inWindow(address, kLocalWindow) && n < bytes.size(); ++n)
    bytes[n] = static_cast<char>(*byteAt(address + n, 1));
}

void Thread::write(uint64_t address, std::span<const char> bytes) {
  if (emulator::inWindow(address, kParamWindow))
    throw Error("a kernel's parameter can be set only once the kernel has loaded it, as it does at once with -G");
  byteAt(address, bytes.size());
  for (size_t n = 0; n < bytes.size(); ++n) *byteAt(address + n, 1) = static_cast<std::byte>(bytes[n]);
  warp.markWritten(address, bytes.size());
}

std::optional<Value> Thread::result() {
  const emulator::Routine& routine = *level().site->routine;
  const Type* type = kernel_.symbols.scopeOf(routine.index).result;
  if (type == nullptr || routine.code.returns.empty() ||
      type->size > routine.code.variables[routine.code.returns[0].index].size())
    return std::nullopt;
  return Value{type, load(Value::at(*type, kLocalWindow + level().frame->base +
                                               routine.addresses[routine.code.returns[0].index]),
                          *this)
                         .bytes};
}

}  // namespace cudaemu::analysis::debugger
