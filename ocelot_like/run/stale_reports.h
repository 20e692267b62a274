#pragma once

#include <filesystem>
#include <string>
#include <vector>

// A run that is refused for a bad option or configuration must not leave the last run's verdict to be read as its own.

namespace cudaemu::run {

/// The names in `"files": [...]`, in a text that need not be valid JSON.
std::vector<std::string> reportsNamedIn(std::string_view text);
/// The names in the configuration file at `path`, or else in the usual places, even if that file is at fault.
std::vector<std::string> configuredReports(const std::string& path);

/// Makes each of the files say why the run did not start. The names are guesses from faulty input, so it touches only
/// what is a report of ours, and was written before `start`.
void replaceStaleReports(const std::vector<std::string>& names, std::string_view why,
                         std::filesystem::file_time_type start);

}  // namespace cudaemu::run
