#include "ocelot_like/device/closed_libraries.h"

#include <fmt/core.h>

#include "analysis/findings/collector.h"
#include "ocelot_like/device/failure.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::device {
namespace {

std::string reasonFor(std::string_view file) {
  return fmt::format("the program calls {}, a closed library of NVIDIA's that cannot run here; avoid it in this build",
                     file);
}

}  // namespace

ClosedLibraries::Library& ClosedLibraries::named(std::string_view file) {
  const std::scoped_lock lock(mutex_);
  return libraries_[std::string(file)];
}

void ClosedLibraries::refuse(std::string_view file) {
  named(file).isRefused = true;
  giveUp(reasonFor(file));
}

void ClosedLibraries::repeatRefusals() {
  const std::scoped_lock lock(mutex_);
  for (auto& [file, library] : libraries_) {
    if (library.isCalled.exchange(false) && library.isRefused) collector().addIncomplete(reasonFor(file));
  }
}

}  // namespace cudaemu::device
