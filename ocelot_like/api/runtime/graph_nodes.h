#pragma once

#include "ocelot_like/device/graph.h"

namespace cudaemu::runtime {

inline std::shared_ptr<device::Graph> graphOf(cudaGraph_t handle) {
  return device::find<device::Graph>(handle, cudaErrorInvalidValue);
}

inline device::Node& nodeOf(cudaGraphNode_t handle) {
  return *device::find<device::Node>(handle, cudaErrorInvalidValue);
}

inline std::shared_ptr<device::Executable> executableOf(cudaGraphExec_t handle) {
  return device::find<device::Executable>(handle, cudaErrorInvalidValue);
}

}  // namespace cudaemu::runtime
