#pragma once

namespace cudaemu::model {

/// Whether this thread is in a function that a stream or graph has called.
inline constinit thread_local bool isInHostFunction = false;

}  // namespace cudaemu::model
