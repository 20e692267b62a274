#include "ocelot_like/run/environment.h"

#include <cstdlib>

namespace cudaemu::run {

std::vector<Variable> searchPaths(const std::string& libraries) {
  const char* standIns = std::getenv(kStandInsVariable);
  return {{"LD_PRELOAD", libraries + "/libcudaemu.so", true},
          {"LD_LIBRARY_PATH", standIns != nullptr ? standIns : libraries + "/cudaemu", true},
          {"PYTHONPATH", libraries + "/cudaemu/python", true},
          {"ASAN_OPTIONS", "verify_asan_link_order=0", true}};
}

const std::vector<Variable>& runVariables() {
  static const auto& only = *new std::vector([] {  // It is needed until the last exit handler.
    const char* libraries = std::getenv(kLibrariesVariable);
    if (libraries == nullptr) return std::vector<Variable>{};
    std::vector<Variable> all = searchPaths(libraries);
    for (const char* name : {kSettingsVariable, kRunFolderVariable, kProcessTableVariable, kLibrariesVariable,
                             kStandInsVariable, kNvccWrapperVariable, kDebugChannelVariable, kTestVariable}) {
      if (const char* value = std::getenv(name)) all.push_back({name, value});
    }
    return all;
  }());
  return only;
}

const char* runVariable(std::string_view name) {
  for (const Variable& variable : runVariables()) {
    if (variable.name == name) return variable.value.c_str();
  }
  return nullptr;
}

}  // namespace cudaemu::run
