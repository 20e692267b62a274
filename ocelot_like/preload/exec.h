#pragma once

namespace cudaemu::preload {

/// From now on, every program that this process starts or becomes stays in the run. False if that cannot be arranged.
bool followExec();

}  // namespace cudaemu::preload
