#include "emulator/program/device.h"

#include <cstdio>

namespace cudaemu::emulator {
namespace {

/// A GPU would overwrite its oldest output at about a megabyte. Writing it early loses nothing.
constexpr size_t kMostHeldBack = 8 << 20;

}  // namespace

void Device::print(std::string_view text) {
  std::unique_lock lock(printMutex_);
  printed_ += text;
  if (printed_.size() < kMostHeldBack) return;
  lock.unlock();
  flushPrinted();
}

void Device::flushPrinted() {
  const std::scoped_lock lock(printMutex_);
  if (printed_.empty()) return;
  std::fwrite(printed_.data(), 1, printed_.size(), stdout);
  std::fflush(stdout);
  printed_.clear();
}

}  // namespace cudaemu::emulator
