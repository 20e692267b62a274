// By default nvcc links NVIDIA's runtime statically, so its functions cannot be interposed. But the file's symbol
// table lists them, and a jump at the start of each leads here instead. Much of this runs before our constructors.

#include "ocelot_like/preload/redirect.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/api/runtime/entry_points.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/loader/elf_file.h"
#include "ocelot_like/preload/libraries.h"

extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start;

namespace cudaemu::preload {
namespace {

using loader::ElfFile;

constexpr uintptr_t kPageSize = 4096;
/// `jmp *0(%rip)`, which the target's address follows. Functions are 16 bytes apart or more.
constexpr std::array<uint8_t, 6> kJump{0xff, 0x25};

/// Whether the file holds the runtime, and all of its calls now come here.
bool redirect(const ElfFile& file, uintptr_t bias) {
  const auto forEachEntryPoint = [&](auto visit) {
    file.forEachFunction(SHT_SYMTAB, [&](std::string_view name, const Elf64_Sym& symbol) {
      if (symbol.st_shndx == SHN_UNDEF || !(name.starts_with("cuda") || name.starts_with("__cuda"))) return;
      if (void* ours = runtime::findEntryPoint(name)) visit(name, bias + symbol.st_value, ours);
    });
  };
  bool holdsRuntime = false;
  uintptr_t begin = UINTPTR_MAX;
  uintptr_t end = 0;
  forEachEntryPoint([&](std::string_view name, uintptr_t theirs, void* /*ours*/) {
    holdsRuntime = holdsRuntime || name == ElfFile::kRuntimeLandmark;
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

/// A non-blocking stream need not follow launches that were made before it was, so those must be watched in full too.
void foreseeStreams(const ElfFile& file) {
  using namespace std::string_view_literals;
  static constexpr std::array kMakers{"cudaStreamCreateWith"sv, "cuStreamCreate"sv};
  if (file.uses(kMakers)) device::state().hasConcurrency = true;
}

}  // namespace

void redirectProgram() {
  // A program has no interpreter of its own if the user has run the dynamic loader, and named the program to that.
  const ElfFile file(getauxval(AT_BASE) == 0 ? program_invocation_name : "/proc/self/exe");
  foreseeStreams(file);
  if (redirect(file, _r_debug.r_map->l_addr) || !file.hidesRuntime()) return;
  api::call([] {
    device::giveUp(std::string(program_invocation_short_name) +
                   " holds NVIDIA's runtime without its symbols, so its calls cannot be redirected; do not strip it, "
                   "or build it with -cudart shared");
  });
}

}  // namespace cudaemu::preload

/// Each library's `_init` calls this before its constructors, whether it was linked or opened later.
CUDAEMU_EXPORT void __gmon_start__() {
  Dl_info info;
  link_map* library = nullptr;
  const int error = errno;
  if (dladdr1(__builtin_return_address(0), &info, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) != 0 &&
      library->l_name[0] != 0 && info.dli_fbase != &__ehdr_start) {
    const cudaemu::loader::ElfFile file(library->l_name);
    cudaemu::preload::foreseeStreams(file);
    cudaemu::preload::redirect(file, library->l_addr);
    cudaemu::preload::interceptLibrary(file, *library);
  }
  errno = error;
}
