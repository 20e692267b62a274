#pragma once

#include <span>
#include <string_view>

namespace cudaemu::device {

/// `Gpu::choose`, by the fatbins that the process has registered.
std::string_view choosePreset(std::string_view preset, std::span<const void* const> fatbins);

}  // namespace cudaemu::device
