#pragma once

#include <elfutils/libdwfl.h>

#include <functional>

namespace cudaemu::analysis {

/// Shows the file of this process that holds an address, if there is one. libdw is locked meanwhile.
void inspectHostModule(Dwarf_Addr address, const std::function<void(Dwfl_Module&)>& inspect);

}  // namespace cudaemu::analysis
