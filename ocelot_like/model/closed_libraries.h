#pragma once

#include <atomic>
#include <string>

// NVIDIA's libraries that cannot run here. One finds that out once, and then fails each call without a word to us.

namespace cudaemu::model {

/// Makes the run incomplete, and fails.
[[noreturn]] void refuseClosedLibrary(std::string_view file);

/// What each call of that library must set. It lasts for ever.
std::atomic<bool>& callFlagOf(std::string_view file);
/// Says again of each refused library that it cannot run, if it was called since the last time.
void repeatRefusals();

}  // namespace cudaemu::model
