#pragma once

#include "analysis/findings/finding.h"

namespace cudaemu::run {

/// This process. Its test is the one named in the environment that it started with, if any.
const analysis::Producer& thisProcess();

}  // namespace cudaemu::run
