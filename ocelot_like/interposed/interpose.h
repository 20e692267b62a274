#pragma once

#include <link.h>

#include <atomic>
#include <string_view>

#include "ocelot_like/model/elf_file.h"

// NVIDIA's libraries that we stand in front of, however the program finds them: Python clients open them by their full
// path. All of this may run before our constructors.

namespace cudaemu::interposed {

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

void wrapCurand(Export& function);
void wrapNvrtc(Export& function);
void wrapJitLink(Export& function);
void wrapCupti(Export& function);
void wrapNccl(Export& function);
void wrapClosed(Export& function);

/// Writes a jump over the start of a function. False if the system forbids that.
bool divert(void* function, void* target);
/// New code that sets the flag and goes on to the function, whatever its arguments. Null if there is no memory for it.
void* flaggingEntry(std::atomic<bool>& flag, void* function);

/// If the library is one of those, sends all who use its functions, now or later, to ours. Call it before its `_init`.
void interpose(const model::ElfFile& file, const link_map& library);

}  // namespace cudaemu::interposed
