#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cudaemu::device {

/// What NVIDIA's PTX compiler prints of the text, for the emulated device. Nothing if it is not installed, takes
/// too long, or fails without blaming the text. Its answers are kept in the user's cache folder.
std::optional<std::string> askPtxas(std::string_view text, std::vector<std::string> options);

}  // namespace cudaemu::device
