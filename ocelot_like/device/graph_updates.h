#pragma once

#include "ocelot_like/device/graph.h"

// What may change in an executable graph.

namespace cudaemu::device {

/// Whether the parameters of a node may change so. The two are of one kind.
bool mayReplace(const Work& old, const Work& fresh);

/// Pairs the nodes of a copy with those of an executable graph. If it may take that one's place, each of its nodes gets
/// the identity of its twin, by which the program goes on naming it.
cudaGraphExecUpdateResultInfo takePlaceOf(const Graph& old, const Graph& fresh, unsigned long long instantiationFlags);

}  // namespace cudaemu::device
