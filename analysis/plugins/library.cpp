#include "analysis/plugins/library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <stdexcept>

namespace cudaemu::analysis {

PluginEntry loadPlugin(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(fmt::format("cannot load a plugin: {}", dlerror()));
  const auto version = reinterpret_cast<decltype(&cudaemu_plugin_version)>(dlsym(library, "cudaemu_plugin_version"));
  const auto entry = reinterpret_cast<PluginEntry>(dlsym(library, "cudaemu_plugin_init"));
  if (version == nullptr || entry == nullptr)
    throw std::runtime_error(fmt::format("{} is not a plugin: it must define its entry with CUDAEMU_PLUGIN", path));
  if (version() == 0 || version() > CUDAEMU_PLUGIN_VERSION) {
    throw std::runtime_error(fmt::format("the plugin {} is of version {}, and this cudaemu knows up to {}; rebuild it",
                                         path, version(), CUDAEMU_PLUGIN_VERSION));
  }
  return entry;
}

}  // namespace cudaemu::analysis
