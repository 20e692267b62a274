#pragma once

#include <exception>

// What is done when the host refuses us memory or a thread, or our own code throws: the run becomes incomplete.

namespace cudaemu::model {

class Reporter;

/// Sets aside what it takes to write the reports when there is no other memory left.
void keepMemoryInReserve();
/// After an API call has failed. The program goes on.
void noteFailure(const char* call, const std::exception& error);
/// After work on the device has failed, which leaves it in no state to go on. Concludes the run and ends the process.
[[noreturn]] void abandonDeviceWork(const std::exception& error, Reporter& reporter);
/// Says why on stderr, with no memory of its own, and ends the process.
[[noreturn]] void exitUnreported(const std::exception& error, int status);
/// The system's `_exit`, for which the program gets ours.
[[noreturn]] void endProcess(int status);

}  // namespace cudaemu::model
