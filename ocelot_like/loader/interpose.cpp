// A library's code is left whole, so that a wrapper can call it. What changes is its symbol table, which serves
// `dlsym` and every later binding, and the addresses that other files have bound already.

#include "ocelot_like/loader/interpose.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <utility>

namespace cudaemu::loader {
namespace {

constexpr uintptr_t kPageSize = 4096;

/// `movabs $address, %r11`, and an instruction that uses it. No call passes anything in that register.
template <uint8_t... kBytes>
struct [[gnu::packed]] ThroughR11 {
  uint16_t load = 0xbb49;
  void* address = nullptr;
  std::array<uint8_t, sizeof...(kBytes)> use{kBytes...};
};
using Jump = ThroughR11<0x41, 0xff, 0xe3>;           // jmp *%r11
using SetFlag = ThroughR11<0x41, 0xc6, 0x03, 0x01>;  // movb $1, (%r11)

uintptr_t dynamicValue(const link_map& file, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = file.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

/// The page stays open to everything, as it may hold code, and data that the program writes.
/// TSan would take it for read-only still, and crash.
[[gnu::no_sanitize("thread")]] void overwrite(uintptr_t& word, uintptr_t value) {
  auto* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(&word) / kPageSize * kPageSize);
  if (mprotect(page, kPageSize, PROT_READ | PROT_WRITE | PROT_EXEC) == 0) word = value;
}

void rebind(const link_map& file, const std::map<uintptr_t, uintptr_t>& replacements) {
  for (const auto& [table, size] : {std::pair(DT_RELA, DT_RELASZ), std::pair(DT_JMPREL, DT_PLTRELSZ)}) {
    const auto* first = reinterpret_cast<const Elf64_Rela*>(dynamicValue(file, table));
    for (const Elf64_Rela& relocation : std::span(first, dynamicValue(file, size) / sizeof(Elf64_Rela))) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64) continue;
      auto& bound = *reinterpret_cast<uintptr_t*>(file.l_addr + relocation.r_offset);
      if (const auto found = replacements.find(bound); found != replacements.end()) overwrite(bound, found->second);
    }
  }
}

}  // namespace

bool divert(void* function, void* target) {
  const Jump jump{.address = target};
  const size_t offset = reinterpret_cast<uintptr_t>(function) % kPageSize;
  void* page = static_cast<char*>(function) - offset;
  if (mprotect(page, offset + sizeof jump, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  std::memcpy(function, &jump, sizeof jump);
  mprotect(page, offset + sizeof jump, PROT_READ | PROT_EXEC);
  return true;
}

// The loader's lock guards the room.
void* flaggingEntry(std::atomic<bool>& flag, void* function) {
  struct Entry {
    SetFlag set;
    Jump jump;
  };
  static constinit std::span<Entry> room;
  if (room.empty()) {
    void* page = mmap(nullptr, kPageSize, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return nullptr;
    room = {static_cast<Entry*>(page), kPageSize / sizeof(Entry)};
  }
  return &(std::exchange(room, room.subspan(1))[0] = {{.address = &flag}, {.address = function}});
}

void interpose(const ElfFile& file, const link_map& library, void (*intercept)(Export&)) {
  const std::string_view name = basename(library.l_name);
  const auto tables = file.sections(".dynsym");
  if (tables.empty()) return;

  const auto* names = reinterpret_cast<const char*>(dynamicValue(library, DT_STRTAB));
  auto* symbols = reinterpret_cast<Elf64_Sym*>(dynamicValue(library, DT_SYMTAB));
  std::map<uintptr_t, uintptr_t> replacements;
  for (Elf64_Sym& symbol : std::span(symbols, tables[0].size() / sizeof(Elf64_Sym))) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    Export function{name, names + symbol.st_name, reinterpret_cast<void*>(library.l_addr + symbol.st_value)};
    intercept(function);
    if (function.ours == nullptr) continue;
    const auto ours = reinterpret_cast<uintptr_t>(function.ours);
    replacements[library.l_addr + symbol.st_value] = ours;
    overwrite(symbol.st_value, ours - library.l_addr);
  }
  for (const link_map* user = _r_debug.r_map; user != nullptr; user = user->l_next) {
    if (user != &library) rebind(*user, replacements);
  }
}

}  // namespace cudaemu::loader
