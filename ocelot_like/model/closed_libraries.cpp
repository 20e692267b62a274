#include "ocelot_like/model/closed_libraries.h"

#include <fmt/core.h>

#include <map>

#include "analysis/findings/collector.h"
#include "ocelot_like/model/failure.h"
#include "ocelot_like/model/process.h"

namespace cudaemu::model {
namespace {

struct Library {
  std::atomic<bool> isCalled = false;
  std::atomic<bool> isRefused = false;
};

using Libraries = std::map<std::string, Library>;

constinit std::mutex mutex;

Library& libraryNamed(std::string_view file) {
  const std::scoped_lock lock(mutex);
  return immortal<Libraries>()[std::string(file)];
}

std::string reasonFor(std::string_view file) {
  return fmt::format("the program calls {}, a closed library of NVIDIA's that cannot run here; avoid it in this build",
                     file);
}

}  // namespace

void refuseClosedLibrary(std::string_view file) {
  libraryNamed(file).isRefused = true;
  giveUp(reasonFor(file));
}

std::atomic<bool>& callFlagOf(std::string_view file) { return libraryNamed(file).isCalled; }

void repeatRefusals() {
  const std::scoped_lock lock(mutex);
  for (auto& [file, library] : immortal<Libraries>()) {
    if (library.isCalled.exchange(false) && library.isRefused) collector().addIncomplete(reasonFor(file));
  }
}

}  // namespace cudaemu::model
