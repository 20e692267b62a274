#pragma once

#include "ocelot_like/loader/interpose.h"

namespace cudaemu::preload {

/// If libraries.def names the library, puts our functions in front of its own. It needs no constructor to have run.
void interceptLibrary(const loader::ElfFile& file, const link_map& library);

}  // namespace cudaemu::preload
