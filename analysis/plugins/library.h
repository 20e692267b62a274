#pragma once

#include <cudaemu/plugin.h>

#include <string>

namespace cudaemu::analysis {

using PluginEntry = decltype(&cudaemu_plugin_init);

/// Loads a plugin for good, and gives its entry. Throws std::runtime_error if it is missing or does not match.
PluginEntry loadPlugin(const std::string& path);

}  // namespace cudaemu::analysis
