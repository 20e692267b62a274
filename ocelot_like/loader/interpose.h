#pragma once

#include <link.h>

#include <atomic>
#include <string_view>

#include "ocelot_like/loader/elf_file.h"

// Standing in front of a library, however the program finds it: Python clients open NVIDIA's by their full
// path. All of this may run before our constructors.

namespace cudaemu::loader {

/// A function of a library that is being loaded.
struct Export {
  /// If it is the function `wanted`, keeps its address, and has the program call `wrapper`, if any, in its place.
  template <class Function>
  void take(std::string_view wanted, Function*& original, std::type_identity_t<Function*> wrapper = nullptr) {
    if (name != wanted) return;
    original = reinterpret_cast<Function*>(theirs);
    ours = reinterpret_cast<void*>(wrapper);
  }

  std::string_view file;
  std::string_view name;
  void* theirs;
  void* ours = nullptr;
};

/// Writes a jump over the start of a function. False if the system forbids that.
bool divert(void* function, void* target);
/// New code that sets the flag and goes on to the function, whatever its arguments. Null if there is no memory for it.
void* flaggingEntry(std::atomic<bool>& flag, void* function);

/// Shows each function of a library to `intercept`. Where that sets `ours`, all who use the function, now or later, go
/// there instead. Call it before the library's `_init`.
void interpose(const ElfFile& file, const link_map& library, void (*intercept)(Export&));

}  // namespace cudaemu::loader
