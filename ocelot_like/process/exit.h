#pragma once

#include <exception>

namespace cudaemu::process {

/// What to tell the user when the host refuses us memory or a thread, or our own code throws.
const char* causeOf(const std::exception& error);

/// Says why on stderr, with no memory of its own, and ends the process.
[[noreturn]] void exitUnreported(const std::exception& error, int status);
/// The system's `_exit`, for which the program gets ours.
[[noreturn]] void endProcess(int status);

}  // namespace cudaemu::process
