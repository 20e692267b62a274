#pragma once

#include <elf.h>

#include <span>
#include <string>
#include <vector>

#include "ptx/containers/fatbin.h"

namespace cudaemu::loader {

/// A program, library or cubin. What is missing or damaged reads as empty. It works before constructors have run,
/// which libelf does not promise.
class ElfFile {
 public:
  /// Every copy of NVIDIA's runtime defines it, and every file with device code calls it.
  static constexpr std::string_view kRuntimeLandmark = "__cudaRegisterFatBinary";

  explicit ElfFile(const char* path);
  explicit ElfFile(std::span<const char> bytes) { read(bytes); }
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  bool isValid() const { return !sections_.empty(); }
  /// The contents of each section whose name starts so.
  std::vector<std::span<const char>> sections(std::string_view prefix) const;
  std::span<const char> section(std::string_view name) const;
  /// Empty if the symbol table has no such entry.
  std::string_view symbolName(uint32_t index) const;
  /// The names of the shared libraries that it is linked with.
  std::vector<std::string_view> libraries() const;
  /// Whether it has device code, and NVIDIA's runtime inside it without the symbols that redirection needs.
  bool hidesRuntime() const;
  /// Whether it imports a function whose name starts in one of these ways, or seems to refer to a copy of its own.
  bool uses(std::span<const std::string_view> prefixes) const;

  bool hasDeviceCode() const { return hasSection(".nv_fatbin"); }
  /// Nothing can be preloaded into one, and it would crash as NVIDIA's runtime opened our driver. Uses no heap.
  bool isStaticCudaProgram() const { return hasDeviceCode() && !hasSection(".interp"); }

  /// Visits the name and symbol of each function and each import in the table of that type.
  template <class Visit>
  void forEachFunction(uint32_t table, Visit visit) const {
    for (const Elf64_Shdr section : sections_) {
      if (section.sh_type != table) continue;
      for (const Elf64_Sym symbol : array<Elf64_Sym>(section.sh_offset, section.sh_size)) {
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC || symbol.st_shndx == SHN_UNDEF)
          visit(text(section.sh_link, symbol.st_name), symbol);
      }
    }
  }

 private:
  /// Neither an image in a program's memory nor a table in a damaged file need be aligned.
  template <class T>
  struct [[gnu::packed]] Unaligned {
    T value;
    operator T() const { return value; }
  };

  std::span<const char> slice(uint64_t offset, uint64_t size) const {
    return offset > bytes_.size() || size > bytes_.size() - offset ? bytes_.first(0) : bytes_.subspan(offset, size);
  }
  template <class T>
  std::span<const Unaligned<T>> array(uint64_t offset, uint64_t size) const {
    const std::span<const char> bytes = slice(offset, size);
    return {reinterpret_cast<const Unaligned<T>*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  bool hasSection(std::string_view name) const;
  void read(std::span<const char> bytes);
  std::string_view text(uint32_t section, uint32_t offset) const;

  void* mapping_ = nullptr;
  std::span<const char> bytes_;
  std::span<const Unaligned<Elf64_Shdr>> sections_;
  uint32_t sectionNames_ = 0;
};

/// The PTX that ptxas keeps under `-lineinfo` or `-G`, one text for each file.
std::vector<std::string> ptxInCubin(std::span<const char> cubin);

/// The PTX that a device would choose from a fatbin, or if it has none, what a cubin there keeps, unless that is for
/// an older family. The device may be unable to load it. Throws ptx::Error.
std::vector<std::string> ptxIn(std::span<const ptx::FatbinEntry> entries, unsigned architecture);

/// The PTX in the contents of a program, a fatbin, a cubin or a text file. Throws ptx::Error.
std::vector<std::string> ptxInFile(std::string file);

/// The reason and the remedy, or nothing if a device of that architecture can load such PTX.
std::string whyNotLoadable(ptx::Target target, unsigned architecture);

/// NVIDIA's cudadevrt, which a device link adds. The emulator supplies its functions itself.
bool isDeviceRuntime(std::string_view text);

}  // namespace cudaemu::loader
