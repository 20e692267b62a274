// By default nvcc links NVIDIA's runtime statically, so its functions cannot be interposed. But the file's symbol
// table lists them, and a jump at the start of each leads here instead. Much of this runs before our constructors.

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "ocelot_like/runtime/api.h"
#include "ocelot_like/runtime/entry_points.h"

extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start;  // NOLINT(*-reserved-identifier)

namespace cudaemu::runtime {
namespace {

constexpr uintptr_t kPageSize = 4096;
constexpr std::string_view kAlwaysPresent = "__cudaRegisterFatBinary";
/// `jmp *0(%rip)`, which the target's address follows. Functions are 16 bytes apart or more.
constexpr std::array<uint8_t, 6> kJump{0xff, 0x25};

/// A file that the loader has accepted. Its section table may be missing or cut off all the same.
class ElfFile {
 public:
  explicit ElfFile(const char* path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    const auto size = static_cast<size_t>(lseek(file, 0, SEEK_END));
    void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (start != MAP_FAILED) bytes_ = {static_cast<char*>(start), size};
    close(file);
    for (const Elf64_Ehdr& header : array<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr))) {
      sections_ = array<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
      sectionNames_ = header.e_shstrndx;
    }
  }
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile() { munmap(bytes_.data(), bytes_.size()); }

  bool hasSection(std::string_view name) const {
    return std::ranges::any_of(sections_,
                               [&](const Elf64_Shdr& each) { return text(sectionNames_, each.sh_name) == name; });
  }

  /// Visits the name and symbol of each function in the table of that type.
  template <class Visit>
  void forEachFunction(uint32_t table, Visit visit) const {
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != table) continue;
      for (const Elf64_Sym& symbol : array<Elf64_Sym>(section.sh_offset, section.sh_size)) {
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC || symbol.st_shndx == SHN_UNDEF)
          visit(text(section.sh_link, symbol.st_name), symbol);
      }
    }
  }

 private:
  template <class T>
  std::span<const T> array(uint64_t offset, uint64_t size) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset) return {};
    return {reinterpret_cast<const T*>(bytes_.data() + offset), size / sizeof(T)};
  }

  std::string_view text(uint32_t section, uint32_t offset) const {
    if (section >= sections_.size()) return {};
    const auto all = array<char>(sections_[section].sh_offset, sections_[section].sh_size);
    return offset < all.size() ? std::string_view(&all[offset], strnlen(&all[offset], all.size() - offset)) : "";
  }

  std::span<char> bytes_;
  std::span<const Elf64_Shdr> sections_;
  uint32_t sectionNames_ = 0;
};

/// Whether the file holds the runtime, and all of its calls now come here.
bool redirect(const ElfFile& file, uintptr_t bias) {
  const auto forEachEntryPoint = [&](auto visit) {
    file.forEachFunction(SHT_SYMTAB, [&](std::string_view name, const Elf64_Sym& symbol) {
      if (symbol.st_shndx == SHN_UNDEF || !(name.starts_with("cuda") || name.starts_with("__cuda"))) return;
      if (void* ours = findEntryPoint(name)) visit(name, bias + symbol.st_value, ours);
    });
  };
  bool holdsRuntime = false;
  uintptr_t begin = UINTPTR_MAX;
  uintptr_t end = 0;
  forEachEntryPoint([&](std::string_view name, uintptr_t theirs, void* /*ours*/) {
    holdsRuntime = holdsRuntime || name == kAlwaysPresent;
    begin = std::min(begin, theirs - theirs % kPageSize);
    end = std::max(end, theirs + kJump.size() + sizeof(void*));
  });
  void* pages = reinterpret_cast<void*>(begin);
  if (!holdsRuntime || mprotect(pages, end - begin, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  forEachEntryPoint([](std::string_view /*name*/, uintptr_t theirs, void* ours) {
    std::memcpy(std::ranges::copy(kJump, reinterpret_cast<uint8_t*>(theirs)).out, &ours, sizeof ours);
  });
  mprotect(pages, end - begin, PROT_READ | PROT_EXEC);
  return true;
}

bool importsRuntime(const ElfFile& file) {
  bool found = false;
  file.forEachFunction(SHT_DYNSYM, [&](std::string_view name, const Elf64_Sym& symbol) {
    found = found || (name == kAlwaysPresent && symbol.st_shndx == SHN_UNDEF);
  });
  return found;
}

}  // namespace

void redirectProgram() {
  const ElfFile file("/proc/self/exe");
  if (redirect(file, _r_debug.r_map->l_addr) || !file.hasSection(".nvFatBinSegment") || importsRuntime(file)) return;
  call([] {
    model::giveUp(std::string(program_invocation_short_name) +
                  " holds NVIDIA's runtime without its symbols, so its calls cannot be redirected; do not strip it, "
                  "or build it with -cudart shared");
  });
}

}  // namespace cudaemu::runtime

/// Each library's `_init` calls this before its constructors, whether it was linked or opened later.
CUDAEMU_EXPORT void __gmon_start__() {  // NOLINT(*-reserved-identifier)
  Dl_info info;
  link_map* library = nullptr;
  const int error = errno;
  if (dladdr1(__builtin_return_address(0), &info, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) != 0 &&
      library->l_name[0] != 0 && info.dli_fbase != &__ehdr_start) {
    cudaemu::runtime::redirect(cudaemu::runtime::ElfFile(library->l_name), library->l_addr);
  }
  errno = error;
}
