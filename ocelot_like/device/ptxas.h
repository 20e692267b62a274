#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cudaemu::device {

/// What NVIDIA's PTX compiler prints of the text, for the emulated device. Nothing if it is not installed or cannot
/// run. Its answers are kept in the user's cache folder.
std::optional<std::string> askPtxas(std::string_view text, std::vector<std::string> options);

}  // namespace cudaemu::device
