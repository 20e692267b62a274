#include "ocelot_like/loader/elf_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "ocelot_like/loader/cubin_lines.h"
#include "ptx/ir/error.h"

namespace cudaemu::loader {
namespace {

using Kind = ptx::FatbinEntry::Kind;

constexpr size_t kFatbinHeaderSize = 16;

void addFatbins(std::vector<std::string>& texts, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto entries = ptx::readFatbin(bytes);
    if (const ptx::FatbinEntry* entry = ptx::choose(entries, Kind::Ptx, 90)) texts.push_back(entry->unpack());
    bytes = bytes.subspan(std::max(ptx::fatbinSize(bytes.data()), kFatbinHeaderSize));
    bytes = {std::ranges::find_if(bytes, [](std::byte byte) { return byte != std::byte{0}; }), bytes.end()};
  }
}

void addSections(std::vector<std::string>& texts, const ElfFile& file) {
  if (!file.isValid()) throw ptx::Error("this ELF file is damaged or cut short");
  for (const char* name : {".nv_fatbin", "__nv_relfatbin"}) {
    for (const std::span<const char> section : file.sections(name)) {
      if (section.empty()) throw ptx::Error(fmt::format("its section {} is cut short", name));
      addFatbins(texts, std::as_bytes(section));
    }
  }
}

/// Whether x86-64 code seems to hold a `call`, `jmp` or `lea` of a place in it. Each ends in the distance from its end.
bool refersTo(std::span<const char> code, uint64_t place) {
  for (size_t at = 2; at + sizeof(int32_t) <= code.size(); ++at) {
    int32_t distance = 0;
    std::memcpy(&distance, &code[at], sizeof distance);
    if (at + sizeof distance + static_cast<uint64_t>(distance) != place) continue;
    if (code[at - 1] == '\xe8' || code[at - 1] == '\xe9' || code[at - 2] == '\x8d') return true;
  }
  return false;
}

}  // namespace

ElfFile::ElfFile(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  const auto size = static_cast<size_t>(lseek(file, 0, SEEK_END));
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (start != MAP_FAILED) read({static_cast<const char*>(mapping_ = start), size});
}

ElfFile::~ElfFile() {
  if (mapping_ != nullptr) munmap(mapping_, bytes_.size());
}

void ElfFile::read(std::span<const char> bytes) {
  bytes_ = bytes;
  for (const Elf64_Ehdr header : array<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr))) {
    if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return;
    sections_ = array<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    sectionNames_ = header.e_shstrndx;
  }
}

std::string_view ElfFile::text(uint32_t section, uint32_t offset) const {
  if (section >= sections_.size()) return {};
  const Elf64_Shdr header = sections_[section];
  const auto all = slice(header.sh_offset, header.sh_size);
  return offset < all.size() ? std::string_view(&all[offset], strnlen(&all[offset], all.size() - offset)) : "";
}

std::vector<std::span<const char>> ElfFile::sections(std::string_view prefix) const {
  std::vector<std::span<const char>> found;
  for (const Elf64_Shdr section : sections_) {
    if (text(sectionNames_, section.sh_name).starts_with(prefix))
      found.push_back(slice(section.sh_offset, section.sh_size));
  }
  return found;
}

std::span<const char> ElfFile::section(std::string_view name) const {
  for (const Elf64_Shdr each : sections_) {
    if (text(sectionNames_, each.sh_name) == name) return slice(each.sh_offset, each.sh_size);
  }
  return {};
}

std::string_view ElfFile::symbolName(uint32_t index) const {
  for (const Elf64_Shdr section : sections_) {
    if (section.sh_type != SHT_SYMTAB) continue;
    const auto symbols = array<Elf64_Sym>(section.sh_offset, section.sh_size);
    return index < symbols.size() ? text(section.sh_link, Elf64_Sym(symbols[index]).st_name) : "";
  }
  return {};
}

bool ElfFile::hasSection(std::string_view name) const {
  return std::ranges::any_of(sections_, [&](Elf64_Shdr each) { return text(sectionNames_, each.sh_name) == name; });
}

bool ElfFile::hidesRuntime() const {
  bool isNamed = false;
  const auto look = [&](std::string_view name, const Elf64_Sym& /*symbol*/) {
    isNamed = isNamed || name == kRuntimeLandmark;
  };
  if (sections(".nvFatBinSegment").empty()) return false;
  forEachFunction(SHT_DYNSYM, look);
  forEachFunction(SHT_SYMTAB, look);
  return !isNamed;
}

bool ElfFile::uses(std::span<const std::string_view> prefixes) const {
  const auto isMeant = [&](std::string_view name) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
  };
  bool isUsed = false;
  forEachFunction(SHT_DYNSYM, [&](std::string_view name, const Elf64_Sym& symbol) {
    isUsed = isUsed || (symbol.st_shndx == SHN_UNDEF && isMeant(name));
  });
  forEachFunction(SHT_SYMTAB, [&](std::string_view name, const Elf64_Sym& symbol) {
    if (isUsed || symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= sections_.size() || !isMeant(name)) return;
    const Elf64_Shdr section = sections_[symbol.st_shndx];
    isUsed = refersTo(slice(section.sh_offset, section.sh_size), symbol.st_value - section.sh_addr);
  });
  return isUsed;
}

std::vector<std::string_view> ElfFile::libraries() const {
  std::vector<std::string_view> names;
  for (const Elf64_Shdr section : sections_) {
    if (section.sh_type != SHT_DYNAMIC) continue;
    for (const Elf64_Dyn entry : array<Elf64_Dyn>(section.sh_offset, section.sh_size)) {
      if (entry.d_tag == DT_NEEDED) names.push_back(text(section.sh_link, static_cast<uint32_t>(entry.d_un.d_val)));
    }
  }
  return names;
}

std::vector<std::string> ptxInCubin(std::span<const char> cubin) {
  std::vector<std::string> texts;
  const ElfFile file(cubin);
  const CubinLines lines(file);
  for (const std::span<const char> section : file.sections(".nv_debug_ptx_txt")) texts.push_back(lines.textOf(section));
  return texts;
}

std::vector<std::string> ptxIn(std::span<const ptx::FatbinEntry> entries, unsigned architecture) {
  if (const ptx::FatbinEntry* entry = ptx::choose(entries, Kind::Ptx, architecture)) {
    std::vector<std::string> texts;
    texts.push_back(entry->unpack());  // A list in braces would copy it.
    return texts;
  }
  const ptx::FatbinEntry* cubin = ptx::choose(entries, Kind::Cubin, architecture);
  if (cubin == nullptr || cubin->target.architecture / 10 < architecture / 10) return {};
  return ptxInCubin(cubin->unpack());
}

std::vector<std::string> ptxInFile(std::string file) {
  std::vector<std::string> texts;
  if (file.starts_with(ELFMAG)) {
    texts = ptxInCubin(file);
    addSections(texts, ElfFile(std::span<const char>(file)));
  } else if (file.starts_with("\x50\xed\x55\xba")) {
    addFatbins(texts, std::as_bytes(std::span(file)));
  } else {
    texts.push_back(std::move(file));
  }
  return texts;
}

std::string whyNotLoadable(ptx::Target target, unsigned architecture) {
  if (target.loadsOn(architecture)) return {};
  const char* device = target.loadsOn(90)    ? "h100"
                       : target.loadsOn(100) ? "b200"
                       : target.loadsOn(120) ? "rtx5090"
                                             : nullptr;
  const std::string advice = device == nullptr ? "" : fmt::format(", or run it with --device {}", device);
  return fmt::format("its PTX is for {}, which an sm_{} device cannot load; build it with -arch=sm_{}{}", target.name(),
                     architecture, architecture, advice);
}

bool isDeviceRuntime(std::string_view text) {
  constexpr std::string_view kMark = "__CNPRT_VERSION_NUMBER__";
  return memmem(text.data(), text.size(), kMark.data(), kMark.size()) != nullptr;
}

}  // namespace cudaemu::loader
