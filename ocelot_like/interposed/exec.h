#pragma once

namespace cudaemu::interposed {

/// From now on, every program that this process starts or becomes stays in the run. False if that cannot be arranged.
bool followExec();

}  // namespace cudaemu::interposed
