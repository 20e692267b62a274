#include "analysis/source/host_variables.h"

#include <dwarf.h>
#include <fmt/core.h>

#include <fstream>
#include <map>
#include <mutex>

#include "analysis/common/names.h"
#include "analysis/source/host_module.h"
#include "analysis/source/sites.h"

namespace cudaemu::analysis {
namespace {

using emulator::HostRange;

struct HostVariable {
  std::string name;
  HostRange range;
  std::optional<Dwarf_Die> type{};
  bool isInScope = true;
};

std::optional<Dwarf_Die> typeOf(Dwarf_Die& die) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &type) == nullptr) return std::nullopt;
  return dwarf_peel_type(&type, &type) == 0 ? std::optional(type) : std::nullopt;
}

uint64_t sizeOfType(std::optional<Dwarf_Die> type) {
  Dwarf_Word size = 0;
  return type && dwarf_aggregate_size(&*type, &size) == 0 ? size : 0;
}

std::string nameOfDie(Dwarf_Die& die) {
  const char* name = dwarf_diename(&die);
  return name == nullptr ? "" : name;
}

template <class Visit>
void forEachChild(Dwarf_Die& parent, Visit visit) {
  Dwarf_Die child;
  for (int status = dwarf_child(&parent, &child); status == 0; status = dwarf_siblingof(&child, &child)) visit(child);
}

/// Reads the variables of one function in one of its frames.
struct FrameReader {
  /// Only the locations that stand for plain memory, of one operation.
  std::optional<uint64_t> locate(Dwarf_Die& die, unsigned name) const {
    Dwarf_Attribute attribute;
    Dwarf_Op* op = nullptr;
    size_t count = 0;
    if (dwarf_getlocation_addr(dwarf_attr(&die, name, &attribute), pc, &op, &count, 1) != 1 || count != 1) return {};
    if (op->atom == DW_OP_addr) return op->number + bias;
    if (!frame) return {};
    if (op->atom == DW_OP_call_frame_cfa) return frame->top;
    std::optional<uint64_t> base;
    if (op->atom == DW_OP_fbreg) base = frameBase;
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) base = frame->dwarfRegister(op->atom - DW_OP_breg0);
    if (name == DW_AT_frame_base && op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
      return frame->dwarfRegister(op->atom - DW_OP_reg0);
    return base ? std::optional(*base + op->number) : std::nullopt;
  }

  void read(Dwarf_Die& scope, bool isInScope) {
    forEachChild(scope, [&](Dwarf_Die& child) {
      const int tag = dwarf_tag(&child);
      if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) read(child, dwarf_haspc(&child, pc) == 1);
      if (tag != DW_TAG_variable && tag != DW_TAG_formal_parameter) return;
      if (const std::optional<uint64_t> address = locate(child, DW_AT_location)) {
        const std::optional<Dwarf_Die> type = typeOf(child);
        variables.push_back({nameOfDie(child), {*address, *address + sizeOfType(type)}, type, isInScope});
      }
    });
  }

  /// Those of the function at `address`, and with no frame those of its file too.
  void readAt(Dwfl_Module& module, uint64_t address) {
    Dwarf_Die* unit = dwfl_module_addrdie(&module, address, &bias);
    if (unit == nullptr) return;
    pc = address - bias;
    if (!frame) read(*unit, true);
    Dwarf_Die* scopes = nullptr;
    Dwarf_Die* nested = nullptr;
    const int depth = dwarf_getscopes(unit, pc, &scopes) > 0 ? dwarf_getscopes_die(scopes, &nested) : 0;
    Dwarf_Die* function = std::find_if(nested, nested + std::max(depth, 0),
                                       [](Dwarf_Die& die) { return dwarf_tag(&die) == DW_TAG_subprogram; });
    if (function != nested + std::max(depth, 0)) {
      frameBase = locate(*function, DW_AT_frame_base);
      read(*function, true);
    }
    std::free(scopes);
    std::free(nested);
  }

  std::optional<emulator::HostFrame> frame;
  Dwarf_Addr pc = 0;
  Dwarf_Addr bias = 0;
  std::optional<uint64_t> frameBase{};
  std::vector<HostVariable> variables{};
};

/// The member of a struct that is an array, in which the range starts and which it leaves.
std::optional<HostVariable> overrunMember(std::optional<Dwarf_Die> type, uint64_t start, HostRange range) {
  if (!type || (dwarf_tag(&*type) != DW_TAG_structure_type && dwarf_tag(&*type) != DW_TAG_class_type)) return {};
  std::optional<HostVariable> found;
  forEachChild(*type, [&](Dwarf_Die& member) {
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    if (dwarf_formudata(dwarf_attr(&member, DW_AT_data_member_location, &attribute), &offset) != 0) return;
    std::optional<Dwarf_Die> inner = typeOf(member);
    const HostRange own{start + offset, start + offset + sizeOfType(inner)};
    if (!own.holds(range.begin)) return;
    if (dwarf_tag(&*inner) != DW_TAG_array_type) {
      found = overrunMember(inner, own.begin, range);
    } else if (range.end > own.end) {
      found = {nameOfDie(member), own};
    }
  });
  return found;
}

/// The text of the call, as far as its semicolon, without spaces.
std::string statementOf(const emulator::HostStack& call) {
  constexpr uint32_t kMostLines = 4;
  std::string text;
  for (const StackFrame& frame : hostStack(call)) {
    if (frame.file.empty() || frame.file.ends_with("/cuda_runtime.h")) continue;
    std::ifstream file(frame.file);
    std::string line;
    for (uint32_t number = 1; number < frame.line + kMostLines && !text.ends_with(';') && std::getline(file, line);
         ++number) {
      if (number >= frame.line) text += line.substr(0, line.find("//"));
      std::erase_if(text, [](char c) { return std::isspace(static_cast<unsigned char>(c)) != 0; });
    }
    break;
  }
  return text;
}

/// A pointer to a struct is also one to its first member, so only the source can tell which is meant. Several members
/// are meant too if the size is worked out from a struct or from more than one member.
bool meansOnlyMember(const std::string& statement, const HostVariable& variable, const HostVariable& member,
                     HostRange range) {
  const auto has = [&](const std::string& part) { return statement.find(part) != std::string::npos; };
  const auto names = [&](const std::string& owner) {
    return std::ranges::any_of(std::string_view(",)[+"), [&](char next) { return has(owner + member.name + next); });
  };
  // A wrapper that copies a whole struct may have a member of that name itself.
  if (range == variable.range ? !names(variable.name + ".") : !names(".") && !names("->")) return false;
  std::optional<Dwarf_Die> type = variable.type;
  const size_t size = statement.find("sizeof");
  return !has("offsetof") && (size == std::string::npos || statement.find("sizeof", size + 1) == std::string::npos) &&
         std::ranges::none_of(
             std::array{variable.name, "*" + variable.name, nameOfDie(*type)},
             [&](const std::string& whole) { return has("sizeof(" + whole + ")") || has("sizeof" + whole + ","); });
}

std::optional<HostOverrun> lookUpOverrun(HostRange range, const std::optional<emulator::HostFrame>& frame,
                                         const emulator::HostStack& call) {
  std::optional<HostVariable> holder;
  if (!frame) {
    inspectHostModule(range.begin, [&](Dwfl_Module& module) {
      GElf_Off offset = 0;
      GElf_Sym symbol{};
      const char* name = dwfl_module_addrinfo(&module, range.begin, &offset, &symbol, nullptr, nullptr, nullptr);
      if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && offset < symbol.st_size)
        holder = {variableName(name), {range.begin - offset, range.begin - offset + symbol.st_size}};
    });
    if (!holder) return {};
  }
  std::optional<HostVariable> member;
  const uint64_t code = (frame ? frame->returnAddress : reinterpret_cast<uint64_t>(call.returnAddresses[0])) - 1;
  inspectHostModule(code, [&](Dwfl_Module& module) {
    FrameReader reader{frame};
    reader.readAt(module, code);
    // An optimiser gives one place to variables that are never alive together.
    for (const HostVariable& each : reader.variables) {
      if (each.range.holds(range.begin) && (!holder || each.range.end >= holder->range.end)) holder = each;
    }
    const auto isHere = [&](const HostVariable& each) { return each.isInScope && each.range.holds(range.begin); };
    if (frame && std::ranges::none_of(reader.variables, isHere)) holder.reset();
    if (holder && holder->isInScope) member = overrunMember(holder->type, holder->range.begin, range);
  });
  if (!holder) return {};
  if (range.end > holder->range.end)
    return HostOverrun{fmt::format("the {} variable {}", frame ? "local" : "static", holder->name),
                       holder->range.end - range.begin};
  if (!member || !meansOnlyMember(statementOf(call), *holder, *member, range)) return {};
  return HostOverrun{fmt::format("the array {} in {}", member->name, holder->name), member->range.end - range.begin,
                     false};
}

}  // namespace

std::optional<HostOverrun> findHostOverrun(HostRange range, const emulator::HostStack& call) {
  // Reading debug information takes long, and a loop may copy many pieces of one array.
  constexpr size_t kMostForOneCall = 16;
  const bool isOnStack = emulator::stackOfThisThread().holds(range.begin);
  if (call.depth == 0 || (!isOnStack && !emulator::isInLoadedFile(range.begin))) return {};
  static constinit std::mutex mutex;
  static auto& known = *new std::map<decltype(call.returnAddresses), std::map<HostRange, std::optional<HostOverrun>>>;
  const std::scoped_lock lock(mutex);
  auto& ofCall = known[call.returnAddresses];
  if (const auto entry = ofCall.find(range); entry != ofCall.end()) return entry->second;
  const std::optional<emulator::HostFrame> frame = isOnStack ? emulator::frameHolding(range.begin) : std::nullopt;
  if (isOnStack && (!frame || emulator::isOwnCode(frame->returnAddress))) return {};
  if (ofCall.size() >= kMostForOneCall && range.end <= ofCall.rbegin()->first.end) return {};
  if (ofCall.size() >= kMostForOneCall * kMostForOneCall) return {};
  return ofCall[range] = lookUpOverrun(range, frame, call);
}

}  // namespace cudaemu::analysis
