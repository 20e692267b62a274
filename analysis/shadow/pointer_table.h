#pragma once

#include <atomic>
#include <cstdlib>
#include <memory>

#include "emulator/tool/host.h"

namespace cudaemu::analysis {

/// Null pointers, one for each part of an allocation. A large table costs only the pages that are touched, so a small
/// launch is as quick in a huge allocation as in a small one.
template <class T>
class PointerTable {
 public:
  explicit PointerTable(size_t count) : slots_(nullptr, Release{count * sizeof(T*)}) {
    const Release& size = slots_.get_deleter();
    void* zeros = size.isMapped() ? emulator::mapZeros(size.bytes) : std::calloc(1, size.bytes);
    if (zeros == nullptr) throw std::bad_alloc();
    slots_.reset(static_cast<T**>(zeros));
  }

  std::atomic_ref<T*> operator[](size_t index) const { return std::atomic_ref(slots_.get()[index]); }

 private:
  struct Release {
    /// `calloc` would clear tables of up to 32 MB by hand.
    bool isMapped() const { return bytes > (128 << 10); }
    void operator()(T** slots) const {
      isMapped() ? emulator::unmapPages(static_cast<void*>(slots), bytes) : std::free(static_cast<void*>(slots));
    }

    size_t bytes;
  };

  std::unique_ptr<T*, Release> slots_;
};

}  // namespace cudaemu::analysis
