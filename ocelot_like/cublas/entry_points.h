#pragma once

#include <string_view>

namespace cudaemu::cublas {

/// Our function for a public name of cuBLAS or cuBLASLt, or null. It needs no constructor to have run.
void* findEntryPoint(std::string_view name);

}  // namespace cudaemu::cublas
