#pragma once

#include "ocelot_like/model/graph.h"

namespace cudaemu::runtime {

inline std::shared_ptr<model::Graph> graphOf(cudaGraph_t handle) {
  return model::find<model::Graph>(handle, cudaErrorInvalidValue);
}

inline model::Node& nodeOf(cudaGraphNode_t handle) { return *model::find<model::Node>(handle, cudaErrorInvalidValue); }

inline std::shared_ptr<model::Executable> executableOf(cudaGraphExec_t handle) {
  return model::find<model::Executable>(handle, cudaErrorInvalidValue);
}

}  // namespace cudaemu::runtime
