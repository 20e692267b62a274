// The encodings are those of appendix A of volume 2 of Intel's manual.

#include "emulator/host/faulting_instruction.h"

#include <array>
#include <cstring>
#include <optional>

namespace cudaemu::emulator {
namespace {

/// All that comes before the ModRM byte.
struct Encoding {
  enum Prefix : uint8_t { kNone, k66, kF3, kF2 };

  explicit Encoding(const uint8_t* code) : next(code) {
    for (;; ++next) {
      if (*next == 0x66) {
        isNarrow = true;
        if (prefix == kNone) prefix = k66;
      } else if (*next == 0xf2 || *next == 0xf3) {
        prefix = *next == 0xf2 ? kF2 : kF3;
      } else if (*next == 0xf0) {
        isLocked = true;
      } else if (*next != 0x2e && *next != 0x3e && *next != 0x64 && *next != 0x65 && *next != 0x67) {
        break;
      }
    }
    if ((*next & 0xf0) == 0x40) rex = *next++;
    if (*next == 0xc5) {
      readVex(0xe1, next[1] & 0x7f, 2);
    } else if (*next == 0xc4) {
      readVex(next[1], next[2], 3);
    } else if (*next == 0x62) {
      const uint8_t last = next[3];
      readVex(next[1] & 0xe7, next[2], 4);
      isEvex = true;
      vector = 16U << (last >> 5 & 3);
      isMasked = (last & 0x17) != 0;  // A broadcast counts too.
    } else if (*next == 0x0f) {
      map = *++next == 0x38 ? 2 : *next == 0x3a ? 3 : 1;
      if (map != 1) ++next;
    }
    opcode = *next++;
  }

  bool isIn(uint8_t first, uint8_t last) const { return first <= opcode && opcode <= last; }
  bool isAny(auto... opcodes) const { return ((opcode == opcodes) || ...); }
  unsigned wordOrLong() const { return (rex & 8) != 0 ? 8 : 4; }
  unsigned operandSize() const { return (rex & 8) != 0 ? 8 : isNarrow ? 2 : 4; }
  unsigned byteOrOperand() const { return (opcode & 1) != 0 ? operandSize() : 1; }
  unsigned scalarOr(unsigned packed) const { return prefix == kF3 ? 4 : prefix == kF2 ? 8 : packed; }

  const uint8_t* next;
  uint8_t opcode = 0;
  uint8_t map = 0;
  uint8_t rex = 0;
  Prefix prefix = kNone;
  unsigned vector = 16;
  bool isNarrow = false;
  bool isLocked = false;
  bool isVex = false;
  bool isEvex = false;
  bool isMasked = false;

 private:
  void readVex(uint8_t first, uint8_t second, unsigned length) {
    rex = static_cast<uint8_t>((~first >> 5 & 7) | (second >> 4 & 8));
    map = first & 0x1f;
    prefix = static_cast<Prefix>(second & 3);
    vector = 16U << (second >> 2 & 1);
    isVex = true;
    next += length;
  }
};

// These give the size of the memory operand, or 0.

unsigned sizeInFirstMap(const Encoding& e) {
  const unsigned extension = *e.next >> 3 & 7;
  if ((e.opcode < 0x40 && e.opcode % 8 < 4) || e.isIn(0x80, 0x8b) ||
      e.isAny(0x69, 0x6b, 0xc0, 0xc1, 0xc6, 0xc7, 0xf6, 0xf7, 0xfe) || e.isIn(0xd0, 0xd3))
    return e.byteOrOperand();
  if (e.opcode == 0xff) return extension < 2 ? e.operandSize() : 8;
  if (e.isAny(0x63, 0xd8) || (e.isAny(0xd9, 0xdb) && extension < 4)) return 4;
  if (e.opcode == 0xdc || (e.opcode == 0xdd && extension < 4)) return 8;
  return e.opcode == 0xdb ? 10 : 0;
}

unsigned sizeIn0F(const Encoding& e) {
  if (e.isAny(0x10, 0x11, 0xc2) || e.isIn(0x51, 0x53) || e.isIn(0x58, 0x59) || e.isIn(0x5c, 0x5f))
    return e.scalarOr(e.vector);
  if (e.opcode == 0x5a) return e.scalarOr(e.prefix == Encoding::k66 ? e.vector : e.vector / 2);
  if (e.isAny(0x14, 0x15, 0x28, 0x29, 0x2b, 0x5b, 0xc6) || e.isIn(0x54, 0x57)) return e.vector;
  if (e.isAny(0x12, 0x13, 0x16, 0x17, 0xd6, 0xc7) || (e.opcode == 0x7e && e.prefix == Encoding::kF3)) return 8;
  if (e.isAny(0x2a, 0x6e, 0x7e, 0xc3)) return e.wordOrLong();
  if (e.isAny(0x2c, 0x2d)) return e.scalarOr(8);
  if (e.isAny(0x2e, 0x2f)) return e.prefix == Encoding::k66 ? 8 : 4;
  if (e.opcode == 0xe6) return e.prefix == Encoding::kF3 ? e.vector / 2 : e.vector;
  if (e.isIn(0xd1, 0xd3) || e.isAny(0xe1, 0xe2) || e.isIn(0xf1, 0xf3)) return 16;
  if (e.isIn(0x60, 0x76) || e.opcode == 0x7f || (e.isIn(0xd4, 0xfe) && e.opcode != 0xf7))
    return e.prefix == Encoding::kNone ? 8 : e.vector;
  if (e.isAny(0xb7, 0xbf, 0xc4)) return 2;
  if (e.isAny(0xb0, 0xb1, 0xc0, 0xc1)) return e.byteOrOperand();
  if (e.isAny(0xb6, 0xbe)) return 1;
  return e.isIn(0x40, 0x4f) || e.isAny(0xaf, 0xb8, 0xbc, 0xbd) ? e.operandSize() : 0;
}

unsigned sizeIn0F38(const Encoding& e) {
  constexpr std::array kWidenings{2U, 4U, 8U, 2U, 4U, 2U};
  if (e.isIn(0x20, 0x25) || e.isIn(0x30, 0x35)) return e.vector / kWidenings[e.opcode % 16];
  if (e.isAny(0x18, 0x19, 0x1a, 0x58, 0x59, 0x5a)) return 4U << e.opcode % 4;
  if (e.isAny(0x78, 0x79)) return 1U << e.opcode % 2;
  if (e.opcode == 0x13) return e.vector / 2;
  if (e.isIn(0x96, 0xbf) && e.opcode % 16 >= 6)
    return e.opcode % 16 >= 9 && e.opcode % 2 != 0 ? e.wordOrLong() : e.vector;
  return e.isIn(0x00, 0x0b) || e.isIn(0x1c, 0x1e) || e.isIn(0x28, 0x2b) || e.isIn(0x36, 0x40) ? e.vector : 0;
}

unsigned sizeIn0F3A(const Encoding& e) {
  if (e.isAny(0x0a, 0x17, 0x21)) return 4;
  if (e.isAny(0x16, 0x22)) return e.wordOrLong();
  if (e.isAny(0x18, 0x19, 0x38, 0x39)) return 16;
  return e.opcode == 0x0b ? 8 : e.opcode == 0x15 ? 2 : e.opcode <= 0x0f ? e.vector : 0;
}

unsigned sizeOfOperand(const Encoding& e) {
  constexpr std::array kByMap{sizeInFirstMap, sizeIn0F, sizeIn0F38, sizeIn0F3A};
  const unsigned size = e.isMasked || e.map >= kByMap.size() ? 0 : kByMap[e.map](e);
  return size != 0 && *e.next >> 6 != 3 ? size : 0;
}

uint64_t valueOfRegister(const ucontext_t& context, unsigned number) {
  constexpr std::array kRegisters{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                  REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  return static_cast<uint64_t>(context.uc_mcontext.gregs[kRegisters[number]]);
}

/// Nothing for an address that is relative to the instruction.
std::optional<uint64_t> addressOfOperand(const Encoding& e, unsigned size, const ucontext_t& context) {
  const uint8_t* at = e.next;
  const unsigned mode = *at >> 6;
  unsigned base = *at++ & 7;
  if (mode == 0 && base == 5) return std::nullopt;
  uint64_t address = 0;
  if (base == 4) {
    const unsigned index = (*at >> 3 & 7) | (e.rex & 2U) << 2;
    if (index != 4) address = valueOfRegister(context, index) << (*at >> 6);
    base = *at++ & 7;
  }
  const bool hasBase = mode != 0 || base != 5;
  if (hasBase) address += valueOfRegister(context, base | (e.rex & 1U) << 3);
  int32_t displacement = 0;
  if (mode == 1) displacement = static_cast<int8_t>(*at) * static_cast<int32_t>(e.isEvex ? size : 1);
  if (mode == 2 || !hasBase) std::memcpy(&displacement, at, sizeof displacement);
  return address + static_cast<uint64_t>(displacement);
}

constexpr greg_t kTrapFlag = 0x100;
constexpr greg_t kDirectionFlag = 0x400;

}  // namespace

FaultingInstruction::FaultingInstruction(const ucontext_t& context, uint64_t address)
    : code(reinterpret_cast<const uint8_t*>(context.uc_mcontext.gregs[REG_RIP])) {
  const Encoding e(code);
  const bool isString = e.map == 0 && e.isAny(0xa4, 0xa5, 0xaa, 0xab);
  if (isString && e.prefix == Encoding::kF3 && (context.uc_mcontext.gregs[REG_EFL] & kDirectionFlag) == 0) {
    length_ = static_cast<unsigned>(e.next - code);
    decodeString(context, e.opcode, e.byteOrOperand());
    return;
  }
  HostRange touched{address, address + 1};
  if (const unsigned size = sizeOfOperand(e)) {
    // The fault gives the start of the access, unless that lies on the page before.
    const uint64_t start = addressOfOperand(e, size, context).value_or(address);
    if (address - start < size) touched = {start, start + size};
    isVector = size >= 16;
    hasDisplacement = *e.next >> 6 != 0;
  }
  isAtomic = e.isLocked || (e.map == 0 && e.isAny(0x86, 0x87));
  const bool writes = (context.uc_mcontext.gregs[REG_ERR] & 2) != 0;
  (writes ? written : read) = touched;
}

void FaultingInstruction::decodeString(const ucontext_t& context, uint8_t opcode, unsigned size) {
  const greg_t* registers = context.uc_mcontext.gregs;
  const uint64_t bytes = static_cast<uint64_t>(registers[REG_RCX]) * size;
  written = HostRange::of(reinterpret_cast<void*>(registers[REG_RDI]), bytes);
  if (opcode < 0xaa) read = HostRange::of(reinterpret_cast<void*>(registers[REG_RSI]), bytes);
  elementSize_ = size;
  isRepeated = true;
}

void FaultingInstruction::finishRepetition(ucontext_t& context) const {
  greg_t* registers = context.uc_mcontext.gregs;
  const auto repeat = [&context]<class Element>(Element value) {
    greg_t& to = context.uc_mcontext.gregs[REG_RDI];
    greg_t& count = context.uc_mcontext.gregs[REG_RCX];
    asm volatile("rep stos %2, (%0)" : "+D"(to), "+c"(count) : "a"(value) : "memory");
  };
  if (!read.isEmpty()) {
    registers[REG_RCX] *= elementSize_;
    asm volatile("rep movsb" : "+D"(registers[REG_RDI]), "+S"(registers[REG_RSI]), "+c"(registers[REG_RCX])::"memory");
  } else if (elementSize_ <= 2) {
    elementSize_ == 1 ? repeat(static_cast<uint8_t>(registers[REG_RAX]))
                      : repeat(static_cast<uint16_t>(registers[REG_RAX]));
  } else {
    elementSize_ == 4 ? repeat(static_cast<uint32_t>(registers[REG_RAX])) : repeat(registers[REG_RAX]);
  }
  registers[REG_RIP] += length_;
}

bool FaultingInstruction::isInTightLoop() const {
  constexpr int kReach = 40;
  const auto room = static_cast<int>(kPageSize - reinterpret_cast<uint64_t>(code) % kPageSize);
  for (int at = 2; at + 1 < std::min(kReach, room); ++at) {
    const int target = at + 2 + static_cast<int8_t>(code[at + 1]);
    if (((code[at] & 0xf0) == 0x70 || code[at] == 0xeb) && target <= 0 && target > -kReach) return true;
  }
  return false;
}

void setStepping(ucontext_t& context, bool isOn) {
  greg_t& flags = context.uc_mcontext.gregs[REG_EFL];
  flags = isOn ? flags | kTrapFlag : flags & ~kTrapFlag;
}

}  // namespace cudaemu::emulator
