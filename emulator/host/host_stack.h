#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace cudaemu::emulator {

/// The return addresses of a host call, innermost first. They get names only if a finding needs them.
struct HostStack {
  static constexpr unsigned kMaxFrames = 28;  ///< Unoptimised, Thrust puts about twenty before the user's.

  const char* call = nullptr;  ///< The API function, such as "cudaMalloc".
  std::array<void*, kMaxFrames> returnAddresses{};
  uint8_t depth = 0;
  const HostStack* graphLaunch = nullptr;  ///< If the call only made a graph's node: what has launched that graph.

  std::span<void* const> frames() const { return {returnAddresses.data(), depth}; }
};

}  // namespace cudaemu::emulator
