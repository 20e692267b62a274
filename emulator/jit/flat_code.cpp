#include "emulator/jit/flat_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "emulator/jit/inlining.h"
#include "emulator/jit/sites.h"
#include "emulator/memory/allocation.h"
#include "emulator/program/call_bytes.h"
#include "emulator/program/register_map.h"

namespace cudaemu::emulator::jit {

using ptx::Opcode;
using ptx::Operand;

class Flattener {
 public:
  Flattener(const Program& program, FlatCode& flat) : program_(program), flat_(flat), inlining_(program) {}

  void flatten(const DecodedRoutine& root) {
    flat_.hasFixedFrame = jit::hasFixedFrame(*root.routine);
    expand({.routine = &root}, {}, 0);
    findPieces();
    rewrite();
    placeRegisters();
  }

 private:
  using Variable = FlatCode::Variable;
  /// By offset: the bytes of a parameter that one register can stand for.
  using Pieces = std::map<int64_t, unsigned>;

  /// The time to plan or compile a block grows faster than its length.
  static constexpr size_t kLongestBlock = 256;

  /// What an instance's own numbers have become.
  struct Numbering {
    uint32_t firstRegister;
    uint32_t firstLabel;
    std::vector<uint32_t> variables;

    void apply(Operand& operand) const {
      if (operand.is(Operand::Kind::Register)) operand.index += firstRegister;
      if (operand.is(Operand::Kind::Label)) operand.index += firstLabel;
      if (operand.is(Operand::Kind::Local)) operand.index = variables[operand.index];
      for (Operand& element : operand.elements) apply(element);
    }
  };

  uint32_t here() const { return static_cast<uint32_t>(flat_.code.instructions.size()); }

  uint32_t addLabel(uint32_t position) {
    flat_.code.labels.push_back({{}, position});
    return static_cast<uint32_t>(flat_.code.labels.size() - 1);
  }

  void append(ptx::Instruction instruction, FlatCode::Source source) {
    flat_.code.instructions.push_back(std::move(instruction));
    flat_.sources.push_back(source);
  }

  ptx::Instruction branchTo(uint32_t label) const { return {branch_, {Operand::ofLabel(label)}}; }

  /// `shared` gives the callers' variables that stand for the instance's own.
  Numbering number(uint32_t instance, const std::map<uint32_t, uint32_t>& shared) {
    const FlatCode::Instance& own = flat_.instances[instance];
    const Routine& routine = *own.routine->routine;
    ptx::Function& code = flat_.code;
    Numbering numbering{
        static_cast<uint32_t>(code.registerTypes.size()), static_cast<uint32_t>(code.labels.size()), {}};
    code.registerTypes.insert(code.registerTypes.end(), routine.code.registerTypes.begin(),
                              routine.code.registerTypes.end());
    flat_.slots.insert(flat_.slots.end(), own.routine->slots.begin(), own.routine->slots.end());
    flat_.owners.resize(flat_.slots.size(), instance);
    for (ptx::Label label : routine.code.labels) {
      for (uint32_t& target : label.targets) target += numbering.firstLabel;
      code.labels.push_back(std::move(label));
    }
    for (uint32_t index = 0; index < routine.code.variables.size(); ++index) {
      numbering.variables.push_back(shared.contains(index) ? shared.at(index)
                                                           : static_cast<uint32_t>(flat_.variables.size()));
      const auto offset = static_cast<uint32_t>(routine.addresses[index]);
      const Variable::Kind kind = routine.isKernelParameter(index)    ? Variable::Kind::KernelParameter
                                  : !routine.livesInFrame(index)      ? Variable::Kind::Elsewhere
                                  : offset < routine.addressableBegin ? Variable::Kind::CallParameter
                                                                      : Variable::Kind::Addressable;
      flat_.variables.push_back({kind, instance, index, own.frameBase + offset, routine.code.variables[index].size()});
    }
    return numbering;
  }

  void expand(const FlatCode::Instance& own, const std::map<uint32_t, uint32_t>& shared, uint32_t stackBytes) {
    const auto instance = static_cast<uint32_t>(flat_.instances.size());
    const Routine& routine = *own.routine->routine;
    flat_.instances.push_back(own);
    flat_.instanceFor_[{own.caller, own.call}] = instance;
    flat_.frameBytes = std::max(flat_.frameBytes, own.frameBase + routine.frameBytes);
    flat_.stackBytes = std::max(flat_.stackBytes, stackBytes);
    const Numbering numbering = number(instance, shared);
    const uint32_t end = addLabel(ptx::kNone);
    std::vector<uint32_t> positions;
    for (ptx::Instruction instruction : routine.code.instructions) {
      const Site& site = program_.sites[own.routine->firstSite + positions.size()];
      positions.push_back(here());
      for (Operand& operand : instruction.operands) numbering.apply(operand);
      if (instruction.isGuarded()) instruction.guard += numbering.firstRegister;
      if (instruction.opcode() == Opcode::Ret && instance != 0)
        instruction = {branch_, {Operand::ofLabel(end)}, instruction.guard, instruction.guardNegated};
      // Such a stack cannot overflow, so inlined calls need no test.
      const bool hasRoom = flat_.hasFixedFrame && program_.kernel->staticStackBytes() <= Kernel::kMaxFrameBytes;
      const DecodedRoutine* callee =
          instruction.opcode() == Opcode::Call && hasRoom ? inlining_.calleeFor(site) : nullptr;
      append(callee == nullptr ? instruction : branchTo(addLabel(here() + 1)), {&site, instance});
      if (callee == nullptr) continue;
      const Routine& inner = *callee->routine;
      expand({callee, instance, &site, 0,
              static_cast<uint32_t>(roundUp(own.frameBase + routine.frameBytes, inner.frameAlignment))},
             variablesPassed(instruction, inner.code), stackBytes + inner.addressableBytes() + kCallBytes);
    }
    // As in the decoder, a label past the end stands for the last instruction.
    for (uint32_t label = 0; label < routine.code.labels.size(); ++label) {
      flat_.code.labels[numbering.firstLabel + label].position =
          positions[std::min<size_t>(routine.code.labels[label].position, positions.size() - 1)];
    }
    flat_.code.labels[end].position = here();
  }

  static std::map<uint32_t, uint32_t> variablesPassed(const ptx::Instruction& call, const ptx::Function& callee) {
    std::map<uint32_t, uint32_t> passed;
    for (size_t n = 0; n < callee.parameters.size(); ++n)
      passed[callee.parameters[n].index] = argumentsOf(call)[n].index;
    for (size_t n = 0; n < callee.returns.size(); ++n) passed[callee.returns[n].index] = resultsOf(call)[n].index;
    return passed;
  }

  static const Operand* addressIn(const ptx::Instruction& instruction) {
    const auto found = std::ranges::find(instruction.operands, Operand::Kind::Address, &Operand::kind);
    return found == instruction.operands.end() ? nullptr : &*found;
  }

  /// A parameter becomes registers if only inlined code uses it, and each access begins at a piece that every store
  /// fills.
  void findPieces() {
    std::set<uint32_t> refused;
    const auto refuse = [&](std::span<const Operand> operands) {
      for (const Operand& operand : operands) {
        if (operand.is(Operand::Kind::Local)) refused.insert(operand.index);
      }
    };
    refuse(flat_.instances[0].routine->routine->code.parameters);
    refuse(flat_.instances[0].routine->routine->code.returns);
    std::map<std::pair<uint32_t, int64_t>, unsigned> narrowestStores;
    for (uint32_t position = 0; position < here(); ++position) {
      const ptx::Instruction& instruction = flat_.code.instructions[position];
      const Site& site = *flat_.sources[position].site;
      const Operand* address = addressIn(instruction);
      if (address == nullptr || !flat_.names(address->elements[0], Variable::Kind::CallParameter) ||
          isUnsupported(program_, site) ||
          !isPlainParameterAccess(site, flat_.variableOf(address->elements[0])->size)) {
        for (const Operand& operand : instruction.operands) refuse(operand.elements);
        continue;
      }
      const uint32_t variable = address->elements[0].index;
      const unsigned bytes = ptx::bytesOf(site.mnemonic().types[0]);
      for (unsigned n = 0; n < site.mnemonic().vectorSize; ++n) {
        const int64_t offset = address->value + int64_t{n} * bytes;
        pieces_[variable][offset] = std::max(pieces_[variable][offset], bytes);
        if (instruction.opcode() == Opcode::Ld) continue;
        unsigned& narrowest = narrowestStores.try_emplace({variable, offset}, bytes).first->second;
        narrowest = std::min(narrowest, bytes);
      }
    }
    for (const auto& [place, bytes] : narrowestStores) {
      if (bytes != pieces_[place.first][place.second]) refused.insert(place.first);
    }
    std::erase_if(pieces_, [&](const auto& entry) { return refused.contains(entry.first) || !areApart(entry.second); });
  }

  /// Whether each begins a word of its own.
  static bool areApart(const Pieces& pieces) {
    int64_t end = 0;
    return std::ranges::all_of(pieces, [&](const auto& piece) {
      return piece.first % 4 == 0 && std::exchange(end, piece.first + piece.second) <= piece.first;
    });
  }

  Operand registerFor(uint32_t variable, int64_t offset) {
    const auto [known, isNew] =
        registers_.try_emplace({variable, offset}, static_cast<ptx::RegisterId>(flat_.slots.size()));
    if (isNew) {
      flat_.code.registerTypes.push_back(pieces_[variable][offset] == 8 ? ptx::Type::B64 : ptx::Type::B32);
      flat_.slots.emplace_back();
      flat_.owners.push_back(flat_.variables[variable].instance);
      flat_.homes[known->second] = flat_.variables[variable].offset + static_cast<uint32_t>(offset);
    }
    return Operand::ofRegister(known->second);
  }

  void appendMoves(const ptx::Instruction& access, const Operand& address, FlatCode::Source source) {
    const ptx::Type type = access.mnemonic->types[0];
    const bool loads = access.opcode() == Opcode::Ld;
    int64_t offset = address.value;
    for (const Operand& data : access.operands[loads ? 0 : 1].members()) {
      const Operand piece = registerFor(address.elements[0].index, std::exchange(offset, offset + ptx::bytesOf(type)));
      const bool fillsPiece = !loads || data.is(Operand::Kind::Sink);
      append({ptx::Mnemonic::parse(fmt::format("mov.{}", nameOf(type))),
              {fillsPiece ? piece : data, loads ? piece : data},
              access.guard,
              access.guardNegated},
             source);
      source.isFirst = false;
    }
  }

  /// Turns the accesses to pieces into moves, and cuts long blocks.
  void rewrite() {
    std::vector<ptx::Instruction> instructions = std::exchange(flat_.code.instructions, {});
    const std::vector<FlatCode::Source> sources = std::exchange(flat_.sources, {});
    const size_t labels = flat_.code.labels.size();
    std::vector<uint32_t> positions;
    size_t blockLength = 0;
    for (ptx::Instruction& instruction : instructions) {
      const FlatCode::Source source = sources[positions.size()];
      blockLength = instruction.hasEffect(ptx::kJumps) ? 0 : (blockLength + 1) % (kLongestBlock + 1);
      if (blockLength == kLongestBlock) append(branchTo(addLabel(here() + 1)), {source.site, source.instance, false});
      positions.push_back(here());
      const Operand* address = addressIn(instruction);
      if (address != nullptr && address->elements[0].is(Operand::Kind::Local) &&
          pieces_.contains(address->elements[0].index)) {
        appendMoves(instruction, *address, source);
      } else {
        append(std::move(instruction), source);
      }
    }
    positions.push_back(here());
    for (ptx::Label& label : std::span(flat_.code.labels).first(labels)) label.position = positions[label.position];
  }

  /// An instance's registers follow its caller's, and its parameters' follow those.
  void placeRegisters() {
    std::vector<uint32_t> sizes;
    for (const FlatCode::Instance& instance : flat_.instances) sizes.push_back(instance.routine->registerBytes);
    for (const auto& [id, home] : flat_.homes) {
      uint32_t& size = sizes[flat_.owners[id]];
      flat_.slots[id] = {Slot::Bank::Registers, size};
      size += slotBytes(widthOf(flat_.code.registerTypes[id]));
    }
    for (size_t n = 0; n < sizes.size(); ++n) {
      FlatCode::Instance& instance = flat_.instances[n];
      if (n != 0) instance.slotBase = flat_.instances[instance.caller].slotBase + sizes[instance.caller];
      flat_.registerBytes = std::max(flat_.registerBytes, instance.slotBase + sizes[n]);
    }
    for (ptx::RegisterId id = 0; id < flat_.slots.size(); ++id) {
      Slot& slot = flat_.slots[id];
      if (!slot.isConstant()) slot = {slot.bank(), slot.offset() + flat_.instances[flat_.owners[id]].slotBase};
    }
  }

  const Program& program_;
  FlatCode& flat_;
  Inlining inlining_;
  const std::shared_ptr<const ptx::Mnemonic> branch_ = ptx::Mnemonic::parse("bra");
  std::map<uint32_t, Pieces> pieces_;  ///< By variable.
  std::map<std::pair<uint32_t, int64_t>, ptx::RegisterId> registers_;
};

FlatCode::FlatCode(const Program& program, const DecodedRoutine& root) { Flattener(program, *this).flatten(root); }

bool FlatCode::encloses(uint32_t outer, uint32_t instance) const {
  while (instance > outer) instance = instances[instance].caller;
  return instance == outer;
}

uint32_t FlatCode::instanceFor(uint32_t caller, const Site* call) const {
  const auto found = instanceFor_.find({caller, call});
  return found == instanceFor_.end() ? ptx::kNone : found->second;
}

}  // namespace cudaemu::emulator::jit
