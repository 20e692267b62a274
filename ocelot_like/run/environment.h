#pragma once

#include <string>
#include <vector>

// How a launcher tells its processes of the run.

namespace cudaemu::run {

/// Holds the launcher's whole configuration, which a process then uses in place of any file.
inline constexpr const char* kSettingsVariable = "CUDAEMU_SETTINGS";
/// Names the folder in which each process keeps its report up to date, for the launcher to merge.
inline constexpr const char* kRunFolderVariable = "CUDAEMU_RUN_FOLDER";
/// Names the file of the outermost launcher's `ProcessTable`.
inline constexpr const char* kProcessTableVariable = "CUDAEMU_PROCESS_TABLE";
/// Names the folder of libcudaemu.so.
inline constexpr const char* kLibrariesVariable = "CUDAEMU_LIBRARIES";
/// Names the folder of the links that stand in for NVIDIA's libraries, if the installation could not hold them.
inline constexpr const char* kStandInsVariable = "CUDAEMU_STAND_INS";
/// Names the launcher, to which the library hands any nvcc that starts. Empty within that nvcc.
inline constexpr const char* kNvccWrapperVariable = "CUDAEMU_NVCC_WRAPPER";
/// Names the nvcc that `cudaemu nvcc` runs, in place of the one on the path.
inline constexpr const char* kNvccVariable = "CUDAEMU_NVCC";
/// The debugger's launcher, and its descriptors of the input, the output, the requests and the history.
inline constexpr const char* kDebugChannelVariable = "CUDAEMU_DEBUG_CHANNEL";
/// Names the test that a process belongs to.
inline constexpr const char* kTestVariable = "CUDAEMU_TEST";

struct Variable {
  const char* name;
  std::string value;
  bool isList = false;  ///< The value is then one entry, among others that colons separate.
};

/// What leads a process to the libraries in that folder.
std::vector<Variable> searchPaths(const std::string& libraries);

/// What makes this process part of a launcher's run; nothing without one. The library's first look fixes it, so the
/// program may do what it likes with its environment.
const std::vector<Variable>& runVariables();
/// Null if it is not among those.
const char* runVariable(std::string_view name);

}  // namespace cudaemu::run
