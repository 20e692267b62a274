#pragma once

#include "ocelot_like/device/thread_state.h"

// This leaves NVIDIA's declarations out, so that a table can define a name that they declare.
namespace cudaemu::api {

/// Makes the run incomplete, and gives cudaErrorNotSupported.
int notSupported(const char* name, device::Api api);

}  // namespace cudaemu::api
