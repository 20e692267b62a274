// The result is in eax. It is discarded if every path overwrites that register, or leaves for another library, before
// anything reads it. An instruction that is not known here counts as a read, so a gap in the table accuses nobody.

#include "emulator/host/discarded_result.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

namespace cudaemu::emulator {
namespace {

using Code = const uint8_t*;

/// What an instruction does with the general register that a field of its ModRM byte names.
enum class Role : uint8_t { None, Reads, ReadsByte, Overwrites };

struct RegisterUse {
  bool isEscaped;  ///< Its opcode follows 0x0f.
  std::string_view opcodes;
  Role reg;
  Role rm;
  unsigned immediateBytes = 0;
};

constexpr RegisterUse kRegisterUses[] = {
    {false, "\x89", Role::Reads, Role::Overwrites},
    {false, "\x8b\x8d\x63", Role::Overwrites, Role::Reads},
    {false, "\xc7", Role::None, Role::Overwrites, 4},
    {false, "\x01\x03\x09\x0b\x21\x23\x29\x2b\x31\x33\x39\x3b\x85", Role::Reads, Role::Reads},
    {false, "\x38\x3a\x84\x88\x8a", Role::ReadsByte, Role::ReadsByte},
    {false, "\x80\xc6", Role::None, Role::ReadsByte, 1},
    {false, "\x83\xc1", Role::None, Role::Reads, 1},
    {false, "\x81", Role::None, Role::Reads, 4},
    {false, "\xd1\xff", Role::None, Role::Reads},
    {false, "\x6b", Role::Overwrites, Role::Reads, 1},  // imul
    {false, "\x69", Role::Overwrites, Role::Reads, 4},
    {true, "\xaf", Role::Reads, Role::Reads},
    {true, "\x40\x41\x42\x43\x44\x45\x46\x47\x48\x49\x4a\x4b\x4c\x4d\x4e\x4f", Role::Reads, Role::Reads},     // cmov
    {true, "\x90\x91\x92\x93\x94\x95\x96\x97\x98\x99\x9a\x9b\x9c\x9d\x9e\x9f", Role::None, Role::ReadsByte},  // setcc
    {true, "\x70", Role::None, Role::None, 1},                                                                // pshufd
    {true, "\xb6\xbe", Role::Overwrites, Role::ReadsByte},
    {true, "\xb7\xbf", Role::Overwrites, Role::Reads},
    {true, "\x2a\x6e\x7e", Role::None, Role::Reads},
    {true, "\x10\x11\x14\x1e\x28\x29\x2e\x2f\x57\x58\x59\x5a\x5c\x5e\x6c\x6f\x7f\xd6\xef", Role::None, Role::None},
    {true, "\x1f", Role::None, Role::None},
};

struct Step {
  enum class Kind : uint8_t { Reads, Discards, Passes, Branches, Jumps, Calls, Returns };

  Kind kind;
  Code next = nullptr;
  Code target = nullptr;
};

struct Prefixes {
  uint8_t rex = 0;
  bool isNarrow = false;  ///< The operands have 16 bits.

  unsigned extend(unsigned number, unsigned rexBit) const { return (number & 7) + ((rex & rexBit) != 0 ? 8 : 0); }
};

template <class Distance>
Step transfer(Step::Kind kind, Code at) {
  Distance distance = 0;
  std::memcpy(&distance, at, sizeof distance);
  return {kind, at + sizeof distance, at + sizeof distance + distance};
}

Step decodeOperands(const RegisterUse& use, uint8_t opcode, Prefixes prefixes, Code at) {
  using enum Step::Kind;
  const unsigned modRm = *at++;
  const unsigned mode = modRm >> 6;
  const unsigned reg = prefixes.extend(modRm >> 3, 4);
  const unsigned rm = prefixes.extend(modRm, 1);
  bool reads = false;
  if (mode != 3) {
    const bool hasIndex = (rm & 7) == 4;
    const unsigned base = hasIndex ? prefixes.extend(*at, 1) : rm;
    const bool isPadding = use.isEscaped && opcode == 0x1f;
    reads = !isPadding && (base == 0 || (hasIndex && prefixes.extend(*at >> 3, 2) == 0));
    at += (hasIndex ? 1 : 0) + (mode == 1 ? 1 : mode == 2 || (base & 7) == 5 ? 4 : 0);
  }
  if (!use.isEscaped && opcode == 0x31 && mode == 3 && reg == 0 && rm == 0) return {Discards};  // xor eax, eax
  bool overwrites = false;
  for (const auto& [role, number] : {std::pair(use.reg, reg), std::pair(mode == 3 ? use.rm : Role::None, rm)}) {
    if (role == Role::None || !(number == 0 || (role == Role::ReadsByte && number == 4 && prefixes.rex == 0))) continue;
    (role == Role::Overwrites && !prefixes.isNarrow ? overwrites : reads) = true;
  }
  if (reads || overwrites) return {reads ? Reads : Discards};
  if (!use.isEscaped && opcode == 0xff) {
    const bool isToLibrary = (reg & 7) == 4 && mode == 0 && (rm & 7) == 5;  // Any other jump may be a `switch`.
    if ((reg & 7) == 2 || isToLibrary) return {Discards};
    if ((reg & 7) == 4) return {Reads};
  }
  return {Passes, at + (use.immediateBytes == 4 && prefixes.isNarrow ? 2 : use.immediateBytes)};
}

Step decodeStep(Code at) {
  using enum Step::Kind;
  Prefixes prefixes;
  for (; std::string_view("\x2e\x3e\x64\x66\xf2\xf3").find(static_cast<char>(*at)) != std::string_view::npos; ++at)
    prefixes.isNarrow = prefixes.isNarrow || *at == 0x66;
  if ((*at & 0xf0) == 0x40) prefixes.rex = *at++;
  const bool isEscaped = *at == 0x0f;
  at += isEscaped ? 1 : 0;
  const uint8_t opcode = *at++;
  for (const RegisterUse& use : kRegisterUses) {
    if (use.isEscaped == isEscaped && use.opcodes.find(static_cast<char>(opcode)) != std::string_view::npos)
      return decodeOperands(use, opcode, prefixes, at);
  }
  if (isEscaped) return (opcode & 0xf0) == 0x80 ? transfer<int32_t>(Branches, at) : Step{Reads};
  if ((opcode & 0xf0) == 0x70) return transfer<int8_t>(Branches, at);
  const bool namesResult = prefixes.extend(opcode, 1) == 0;
  switch (opcode & 0xf8) {
    case 0x50: return {namesResult ? Reads : Passes, at};     // push
    case 0x58: return {namesResult ? Discards : Passes, at};  // pop
    case 0xb8:                                                // mov of a constant
      return {prefixes.isNarrow ? Reads : namesResult ? Discards : Passes, at + ((prefixes.rex & 8) != 0 ? 8 : 4)};
    default: break;
  }
  switch (opcode) {
    case 0x90: return {namesResult ? Passes : Reads, at};  // nop, or an exchange
    case 0xc9: return {Passes, at};                        // leave
    case 0x6a: return {Passes, at + 1};                    // push of a constant
    case 0x68: return {Passes, at + 4};
    case 0xc3: return {Returns};
    case 0xe8: return transfer<int32_t>(Calls, at);  // A compiler may keep a value in eax across a function of its own.
    case 0xe9: return transfer<int32_t>(Jumps, at);
    case 0xeb: return transfer<int8_t>(Jumps, at);
    default: return {Reads};
  }
}

}  // namespace

bool discardsResult(const HostStack& stack) {
  constexpr size_t kMostSteps = 500;
  using Path = std::vector<Code>;  // Where each frame goes on, the innermost last.
  std::vector<Path> open(1);
  for (size_t n = stack.depth; n-- != 0;) {
    const bool isOfPython = reinterpret_cast<intptr_t>(stack.returnAddresses[n]) < 0;
    if (!isOfPython) open[0].push_back(static_cast<Code>(stack.returnAddresses[n]));
  }
  for (std::set<Path> seen; !open.empty();) {
    Path path = std::move(open.back());
    open.pop_back();
    if (path.empty() || seen.size() > kMostSteps) return false;
    if (!seen.insert(path).second) continue;
    const Step step = decodeStep(path.back());
    path.back() = step.next;
    switch (step.kind) {
      case Step::Kind::Reads: return false;
      case Step::Kind::Discards: continue;
      case Step::Kind::Passes: break;
      case Step::Kind::Branches: open.push_back(path); [[fallthrough]];
      case Step::Kind::Jumps: path.back() = step.target; break;
      case Step::Kind::Calls: path.push_back(step.target); break;
      case Step::Kind::Returns: path.pop_back(); break;
    }
    open.push_back(std::move(path));
  }
  return true;
}

}  // namespace cudaemu::emulator
