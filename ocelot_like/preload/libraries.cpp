#include "ocelot_like/preload/libraries.h"

#include <algorithm>
#include <array>
#include <cstring>

#define WRAPPED(start, folder)              \
  namespace cudaemu::folder {               \
  void intercept(loader::Export& function); \
  }
#define REPLACED WRAPPED
#define CLOSED(start) WRAPPED(start, closed)
#include "ocelot_like/loader/libraries.def"
#undef WRAPPED
#undef REPLACED
#undef CLOSED

namespace cudaemu::preload {
namespace {

struct Library {
  std::string_view start;
  void (*intercept)(loader::Export&);
  /// A wrapper knows one original, so it leaves a second copy of the library alone.
  bool knowsOriginal = false;
  const link_map* wrapped = nullptr;
};

constexpr std::string_view withoutVersion(std::string_view file) { return file.substr(0, file.find('.') + 1); }

constinit std::array libraries{
#define REPLACED(file, folder) Library{withoutVersion(file), folder::intercept},
#define WRAPPED(start, folder) Library{start, folder::intercept, true},
#define CLOSED(start) Library{start, closed::intercept},
#include "ocelot_like/loader/libraries.def"
};

bool wrapsAnotherCopy(const Library& known, const link_map& library) {
  for (const link_map* file = _r_debug.r_map; file != nullptr; file = file->l_next) {
    if (file == known.wrapped && file != &library)
      return std::string_view(basename(file->l_name)).starts_with(known.start);
  }
  return false;
}

}  // namespace

void interceptLibrary(const loader::ElfFile& file, const link_map& library) {
  const std::string_view name = basename(library.l_name);
  const auto known = std::ranges::find_if(libraries, [&](const Library& each) { return name.starts_with(each.start); });
  if (known == libraries.end() || wrapsAnotherCopy(*known, library)) return;
  if (known->knowsOriginal) known->wrapped = &library;
  loader::interpose(file, library, known->intercept);
}

}  // namespace cudaemu::preload
