#pragma once

#include <string_view>

namespace cudaemu::runtime {

/// Our function for a public name of the runtime, or null. It needs no constructor to have run.
void* findEntryPoint(std::string_view name);

}  // namespace cudaemu::runtime
