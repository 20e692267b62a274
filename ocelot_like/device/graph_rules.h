#pragma once

#include "ocelot_like/device/graph.h"

// What a graph may hold. Each function fails as a GPU would.

namespace cudaemu::device {

/// A stream skips a copy or a memset of nothing, but a node may not have one.
void requireNotEmpty(const Work& work);
void requireValidEdge(const Work& from, const Work& to, const cudaGraphEdgeData& data);

/// For the work of a new node. Its condition or its memory then counts as used by this graph.
void admit(Graph& graph, const Work& work);

/// Says in `parameters` what is wrong, and at which node.
void requireInstantiable(const Graph& graph, cudaGraphInstantiateParams& parameters);

}  // namespace cudaemu::device
