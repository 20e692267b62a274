#pragma once

#include "ptx/ir/ir.h"

namespace cudaemu::ptx {

/// Joins the modules of a program built with `-rdc=true`. An `.extern` name finds its `.visible` definition, or else
/// the first `.weak` one; what none defines stays `.extern`. A private name that clashes gains a suffix. Throws
/// ptx::Error if two modules define one visible name.
Module link(std::vector<Module> modules);

}  // namespace cudaemu::ptx
