#pragma once

#include <string>

namespace cudaemu::process {

/// A routine of BLAS or LAPACK, such as "sgemm_". Null if there is no OpenBLAS, which is loaded on first use, as it is
/// large and starts threads.
void* findBlasRoutine(const std::string& name);

}  // namespace cudaemu::process
