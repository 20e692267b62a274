// The DWARF that `-G` puts in PTX. Its addresses are PTX's labels and variables, so they are linked to numbers that
// stand for those names, and the sections are wrapped in an ELF image for libdw.

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <set>

#include "analysis/common/names.h"
#include "analysis/debug_info/debug_info.h"
#include "ptx/ir/ir.h"

namespace cudaemu::analysis {
namespace {

using Kind = Type::Kind;

constexpr unsigned kDeepest = 200;

/// A module's debug sections as an ELF file, in which address n stands for `symbols[n - 1]`.
class LinkedSections {
 public:
  explicit LinkedSections(const ptx::Module& module) : bytes(sizeof(Elf64_Ehdr), 0) {
    std::string names(1, 0);
    std::vector<Elf64_Shdr> headers(1);
    const auto append = [&](const std::string& name, uint32_t type, const std::string& contents) {
      Elf64_Shdr& header = headers.emplace_back();
      header.sh_name = static_cast<uint32_t>(names.size());
      names += name + '\0';
      header.sh_type = type;
      header.sh_offset = bytes.size();
      header.sh_size = contents.size();
      bytes += contents;
    };
    for (const char* name : {".debug_info", ".debug_abbrev", ".debug_loc", ".debug_str"}) {
      if (const ptx::DebugSection* section = module.findSection(name))
        append(name, SHT_PROGBITS, link(module, *section));
    }
    append(".shstrtab", SHT_STRTAB, names + ".shstrtab" + '\0');
    bytes.resize((bytes.size() + 7) / 8 * 8);

    Elf64_Ehdr file{};
    std::ranges::copy(std::array<unsigned char, 7>{ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                      std::begin(file.e_ident));
    file.e_type = ET_EXEC;
    file.e_version = EV_CURRENT;
    file.e_shoff = bytes.size();
    file.e_ehsize = sizeof file;
    file.e_shentsize = sizeof(Elf64_Shdr);
    file.e_shnum = static_cast<uint16_t>(headers.size());
    file.e_shstrndx = static_cast<uint16_t>(headers.size() - 1);
    std::memcpy(bytes.data(), &file, sizeof file);
    bytes.append(reinterpret_cast<const char*>(headers.data()), headers.size() * sizeof(Elf64_Shdr));
  }

  std::string bytes;
  std::vector<const ptx::DebugSection::Reference*> symbols;

 private:
  std::string link(const ptx::Module& module, const ptx::DebugSection& section) {
    const auto offsetOf = [&](const std::string& symbol) -> std::optional<uint64_t> {
      for (const ptx::DebugSection& each : module.sections) {
        if (const auto label = each.labels.find(symbol); label != each.labels.end()) return label->second;
      }
      return symbol.empty() || symbol[0] == '.' ? std::optional<uint64_t>(0) : std::nullopt;
    };
    std::string linked(section.bytes.begin(), section.bytes.end());
    for (const ptx::DebugSection::Reference& reference : section.references) {
      if (reference.size > 8 || linked.size() < reference.size || reference.offset > linked.size() - reference.size)
        continue;
      const std::optional<uint64_t> offset = offsetOf(reference.symbol);
      if (!offset) symbols.push_back(&reference);
      const uint64_t value =
          offset ? *offset - offsetOf(reference.minus).value_or(0) + static_cast<uint64_t>(reference.addend)
                 : symbols.size();
      std::memcpy(&linked[reference.offset], &value, reference.size);
    }
    return linked;
  }
};

std::optional<uint64_t> numberOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  Dwarf_Sword signedValue = 0;
  if (dwarf_attr_integrate(&die, name, &attribute) == nullptr) return std::nullopt;
  if (dwarf_whatform(&attribute) == DW_FORM_sdata && dwarf_formsdata(&attribute, &signedValue) == 0) return signedValue;
  return dwarf_formudata(&attribute, &value) == 0 ? std::optional(value) : std::nullopt;
}

std::string textOf(Dwarf_Die& die, unsigned name = DW_AT_name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text == nullptr ? "" : text;
}

std::string linkageNameOf(Dwarf_Die& die) {
  for (const unsigned attribute : {DW_AT_MIPS_linkage_name, DW_AT_linkage_name}) {
    if (std::string name = textOf(die, attribute); !name.empty()) return name;
  }
  return textOf(die);
}

/// `DW_OP_regx` spells a PTX register's name in ASCII.
std::string registerNumbered(uint64_t number) {
  std::string name;
  for (; number != 0; number >>= 8) name.insert(name.begin(), static_cast<char>(number));
  return name;
}

class Reader {
 public:
  Reader(const ptx::Module& module, const LinkedSections& sections, DebugInfo& info)
      : module_(module), sections_(sections), info_(info), budget_(4 * sections.bytes.size()) {
    for (uint32_t index = 0; index < module.functions.size(); ++index) {
      if (module.functions[index].hasBody) functions_.emplace(module.functions[index].name, index);
    }
    for (const ptx::Variable& variable : module.variables) globals_.insert(variable.name);
  }

  void readUnit(Dwarf_Die unit, unsigned number) {
    suffix_ = '$' + std::to_string(number);
    readDeclarations(unit, 0);
    while (!unfilled_.empty()) {
      auto [die, type] = unfilled_.back();
      unfilled_.pop_back();
      readMembers(die, *type);
    }
  }

 private:
  /// Damaged links between siblings could lead through the same entries again and again.
  std::vector<Dwarf_Die> childrenOf(Dwarf_Die& die) {
    std::vector<Dwarf_Die> children;
    Dwarf_Die child;
    for (int status = dwarf_child(&die, &child); status == 0 && budget_ != 0;
         status = dwarf_siblingof(&child, &child)) {
      --budget_;
      children.push_back(child);
    }
    return children;
  }

  void readDeclarations(Dwarf_Die& parent, unsigned depth) {
    for (Dwarf_Die& die : childrenOf(parent)) {
      switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram: readFunction(die); break;
        case DW_TAG_variable: info_.globals.push_back(readVariable(die)); break;
        case DW_TAG_namespace:
          if (depth < kDeepest) readDeclarations(die, depth + 1);
          break;
        default: readType(die, 0);
      }
    }
  }

  void readFunction(Dwarf_Die& die) {
    if (dwarf_hasattr(&die, DW_AT_low_pc) == 0) return;
    // The linker renames a file's private symbol if another file has taken its name.
    auto found = functions_.find(linkageNameOf(die) + suffix_);
    if (found == functions_.end()) found = functions_.find(linkageNameOf(die));
    if (found == functions_.end() || info_.functions.contains(found->second)) return;
    const ptx::Function& code = module_.functions[found->second];
    for (const ptx::Label& label : code.labels)
      labels_[label.name] =
          label.position < code.instructions.size() ? code.instructions[label.position].line : UINT32_MAX;
    // It numbers the files anew too, but not in the DWARF.
    const auto declaredIn = static_cast<uint32_t>(numberOf(die, DW_AT_decl_file).value_or(0));
    firstFile_ = code.locations.empty() ? 0 : code.locations[0].file - declaredIn;

    Scope& scope = info_.scopes.emplace_back(Scope{.isFunction = true, .name = functionName(code.name)});
    if (const Type& result = typeOf(die, 0); result.size != 0) scope.result = &result;
    readScope(die, scope, 0);
    info_.functions[found->second] = &scope;
    labels_.clear();
  }

  void readScope(Dwarf_Die& parent, Scope& scope, unsigned depth) {
    for (Dwarf_Die& die : childrenOf(parent)) {
      const int tag = dwarf_tag(&die);
      if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
        if (Variable variable = readVariable(die); !variable.name.empty())
          scope.variables.push_back(std::move(variable));
      }
      if ((tag != DW_TAG_lexical_block && tag != DW_TAG_inlined_subroutine) || depth == kDeepest) continue;
      Dwarf_Attribute attribute;
      Dwarf_Addr low = 0;
      Dwarf_Addr high = 0;
      dwarf_formaddr(dwarf_attr(&die, DW_AT_low_pc, &attribute), &low);
      dwarf_formaddr(dwarf_attr(&die, DW_AT_high_pc, &attribute), &high);
      const std::optional<CodeRange> range = rangeOf(low, high);
      if (!range) continue;
      Scope& inner = info_.scopes.emplace_back(Scope{&scope, *range, tag == DW_TAG_inlined_subroutine});
      if (inner.isFunction) {
        inner.name = functionName(linkageNameOf(die));
        inner.callFile = firstFile_ + static_cast<uint32_t>(numberOf(die, DW_AT_call_file).value_or(0));
        inner.callLine = static_cast<uint32_t>(numberOf(die, DW_AT_call_line).value_or(0));
      }
      scope.children.push_back(&inner);
      readScope(die, inner, depth + 1);
    }
  }

  const ptx::DebugSection::Reference* symbolAt(uint64_t address) const {
    return address - 1 < sections_.symbols.size() ? sections_.symbols[address - 1] : nullptr;
  }

  std::optional<CodeRange> rangeOf(uint64_t low, uint64_t high) const {
    if (symbolAt(low) == nullptr || symbolAt(high) == nullptr) return std::nullopt;
    const auto begin = labels_.find(symbolAt(low)->symbol);
    const auto end = labels_.find(symbolAt(high)->symbol);
    if (begin == labels_.end() || end == labels_.end()) return std::nullopt;
    return CodeRange{begin->second, end->second};
  }

  Variable readVariable(Dwarf_Die& die) {
    Variable variable{demangle(textOf(die)), &typeOf(die, 0), {}, dwarf_tag(&die) == DW_TAG_formal_parameter};
    if (const auto constant = numberOf(die, DW_AT_const_value)) variable.locations.push_back({.offset = *constant});
    Dwarf_Attribute attribute;
    if (dwarf_attr(&die, DW_AT_location, &attribute) == nullptr) return variable;
    Dwarf_Addr base = 0;
    Dwarf_Addr low = 0;
    Dwarf_Addr high = 0;
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    for (ptrdiff_t next = 0;
         budget_ != 0 && (next = dwarf_getlocations(&attribute, next, &base, &low, &high, &operations, &count)) > 0;) {
      --budget_;
      std::optional<Location> location = readLocation({operations, operations + count});
      const std::optional<CodeRange> range = low == 0 ? CodeRange{} : rangeOf(low, high);
      if (!location || !range) continue;
      location->range = *range;
      variable.locations.push_back(std::move(*location));
    }
    return variable;
  }

  std::optional<Location> readLocation(const std::vector<Dwarf_Op>& operations) const {
    if (operations.empty()) return std::nullopt;
    Location location;
    const Dwarf_Op& first = operations[0];
    if (first.atom == DW_OP_regx) {
      location = {Location::Kind::Register, registerNumbered(first.number)};
    } else if (first.atom == DW_OP_bregx) {
      location = {Location::Kind::AtRegister, registerNumbered(first.number), first.number2};
    } else if (const auto* symbol = symbolAt(first.number); first.atom == DW_OP_addr && symbol != nullptr) {
      const bool isRenamed = globals_.contains(symbol->symbol + suffix_);
      location = {Location::Kind::AtSymbol, symbol->symbol + (isRenamed ? suffix_ : ""),
                  static_cast<uint64_t>(symbol->addend)};
    } else if (first.atom == DW_OP_constu || first.atom == DW_OP_consts) {
      location.offset = first.number;
    } else if (first.atom >= DW_OP_lit0 && first.atom <= DW_OP_lit31) {
      location.offset = first.atom - DW_OP_lit0;
    } else {
      return std::nullopt;
    }
    for (auto at = operations.begin() + 1; at != operations.end(); ++at) {
      if (at->atom == DW_OP_plus_uconst && !location.isIndirect && location.kind != Location::Kind::Register) {
        location.offset += at->number;
      } else if (at->atom == DW_OP_deref && !location.isIndirect) {
        location.isIndirect = true;
      } else if (at->atom != DW_OP_stack_value || location.kind != Location::Kind::Constant) {
        return std::nullopt;
      }
    }
    return location;
  }

  const Type& typeOf(Dwarf_Die& owner, unsigned depth) {
    Dwarf_Attribute attribute;
    Dwarf_Die die;
    if (dwarf_formref_die(dwarf_attr_integrate(&owner, DW_AT_type, &attribute), &die) == nullptr || depth == kDeepest)
      return *info_.types.builtIn("void");
    return readType(die, depth + 1);
  }

  const Type& readType(Dwarf_Die& die, unsigned depth) {
    // While it is being made it is `void`, which ends any cycle.
    const auto [entry, isNew] = types_.try_emplace(dwarf_dieoffset(&die), info_.types.builtIn("void"));
    if (!isNew) return *entry->second;
    const Type& type = *(entry->second = &makeType(die, depth));
    if (!type.name.empty() && !type.isQualifier) info_.namedTypes.try_emplace(type.name, &type);
    return type;
  }

  const Type& makeType(Dwarf_Die& die, unsigned depth) {
    Types& types = info_.types;
    const std::string name = demangle(textOf(die));
    const uint64_t size = numberOf(die, DW_AT_byte_size).value_or(0);
    const auto alias = [&](std::string aliasName, bool isQualifier) -> const Type& {
      const Type& target = typeOf(die, depth);
      return types.add({Kind::Alias, std::move(aliasName), target.size, &target, 0, isQualifier});
    };
    switch (dwarf_tag(&die)) {
      case DW_TAG_base_type: return makeScalar(name, size, numberOf(die, DW_AT_encoding).value_or(0));
      case DW_TAG_typedef: return alias(name, false);
      case DW_TAG_const_type: return alias("const", true);
      case DW_TAG_volatile_type: return alias("volatile", true);
      case DW_TAG_restrict_type: return typeOf(die, depth);
      case DW_TAG_pointer_type: return types.pointerTo(typeOf(die, depth));
      case DW_TAG_reference_type:
      case DW_TAG_rvalue_reference_type: return types.add({Kind::Reference, {}, 8, &typeOf(die, depth)});
      case DW_TAG_array_type: return makeArray(die, depth);
      case DW_TAG_enumeration_type: return makeEnumeration(die, name, size);
      case DW_TAG_structure_type:
      case DW_TAG_class_type:
      case DW_TAG_union_type:
        if (name == "__half" || name == "__nv_bfloat16") return *types.builtIn(name);
        return *unfilled_.emplace_back(die, &types.add({Kind::Struct, name, size})).second;
      default: return *types.builtIn("void");
    }
  }

  const Type& makeScalar(const std::string& name, uint64_t size, uint64_t encoding) {
    Types& types = info_.types;
    if (size == 16) return types.arrayOf(types.integer(8, false), 2);
    if (size == 0 || size > 8 || (encoding == DW_ATE_float && size != 2 && size != 4 && size != 8))
      return *types.builtIn("void");
    if (encoding == DW_ATE_float || encoding == DW_ATE_boolean)
      return types.add({encoding == DW_ATE_float ? Kind::Float : Kind::Bool, name, size});
    return types.add(
        {encoding == DW_ATE_signed || encoding == DW_ATE_signed_char ? Kind::Signed : Kind::Unsigned, name, size});
  }

  const Type& makeArray(Dwarf_Die& die, unsigned depth) {
    const Type* type = &typeOf(die, depth);
    std::vector<Dwarf_Die> dimensions = childrenOf(die);
    for (auto at = dimensions.rbegin(); at != dimensions.rend(); ++at) {
      const uint64_t count =
          numberOf(*at, DW_AT_count).value_or(numberOf(*at, DW_AT_upper_bound).value_or(UINT64_MAX) + 1);
      type = &info_.types.arrayOf(*type, count == UINT64_MAX ? 0 : count);
    }
    return *type;
  }

  const Type& makeEnumeration(Dwarf_Die& die, const std::string& name, uint64_t size) {
    Type& type = info_.types.add({Kind::Enum, name, std::clamp<uint64_t>(size, 1, 8)});
    for (Dwarf_Die& child : childrenOf(die)) {
      const auto value = static_cast<int64_t>(numberOf(child, DW_AT_const_value).value_or(0));
      info_.enumerators.try_emplace(type.enumerators.emplace_back(demangle(textOf(child)), value).first, &type, value);
      if (value >> (8 * type.size - 1) == 1) type.kind = Kind::Unsigned;
    }
    return type;
  }

  void readMembers(Dwarf_Die& parent, Type& type) {
    for (Dwarf_Die& die : childrenOf(parent)) {
      const int tag = dwarf_tag(&die);
      if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf_hasattr(&die, DW_AT_declaration) != 0) continue;
      Type::Member member{textOf(die), &typeOf(die, 0)};
      // nvcc makes a base class a member with this prefix.
      member.isBase = tag == DW_TAG_inheritance || member.name.starts_with("__b_");
      Dwarf_Attribute attribute;
      Dwarf_Op* operations = nullptr;
      size_t count = 0;
      if (dwarf_getlocation(dwarf_attr(&die, DW_AT_data_member_location, &attribute), &operations, &count) == 0 &&
          count == 1)
        member.offset = operations[0].number;
      if (const uint64_t bits = numberOf(die, DW_AT_bit_size).value_or(0); bits != 0) {
        // DWARF 2 counts from the most significant bit.
        const uint64_t lowest = 8 * member.type->size - numberOf(die, DW_AT_bit_offset).value_or(0) - bits;
        if (!member.type->bare().isInteger() || bits > 64 || lowest > 8 * member.type->size - bits || lowest >= 64)
          continue;
        member.bitOffset = static_cast<uint8_t>(lowest);
        member.bitSize = static_cast<uint8_t>(bits);
      }
      type.members.push_back(std::move(member));
    }
  }

  const ptx::Module& module_;
  const LinkedSections& sections_;
  DebugInfo& info_;
  size_t budget_;
  std::map<std::string, uint32_t> functions_;
  std::set<std::string> globals_;
  std::map<Dwarf_Off, const Type*> types_;
  std::vector<std::pair<Dwarf_Die, Type*>>
      unfilled_;  ///< Structs wait for their members, which keeps recursion shallow.
  std::string suffix_;
  std::map<std::string, uint32_t> labels_;  ///< The current function's, with their PTX lines.
  uint32_t firstFile_ = 0;
};

}  // namespace

void readDwarf(const ptx::Module& module, DebugInfo& info) {
  if (module.findSection(".debug_info") == nullptr) return;
  LinkedSections sections(module);
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_memory(sections.bytes.data(), sections.bytes.size()), elf_end);
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf(elf ? dwarf_begin_elf(elf.get(), DWARF_C_READ, nullptr) : nullptr,
                                                      dwarf_end);
  if (!dwarf) return;
  Reader reader(module, sections, info);
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  for (unsigned number = 0; dwarf_get_units(dwarf.get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0; ++number) {
    if (die.addr != nullptr) reader.readUnit(die, number);
  }
}

}  // namespace cudaemu::analysis
