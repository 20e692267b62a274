#pragma once

#include "analysis/checks/floats/float_code.h"
#include "emulator/tool/views.h"

// The CPU raises a flag whenever its own arithmetic makes a NaN or an infinity, in either engine. A *silent*
// instruction can make one in another way.

namespace cudaemu::analysis {

/// Sets `Step::silence` in one of the kernel's functions.
void findSilentMakers(const emulator::Kernel& kernel, const ptx::Function& code, std::span<FloatCode::Step> steps);

/// For a silent instruction that the warp is about to execute. False means that it raises a flag for all that it makes.
bool mayMakeSilently(const FloatCode& code, const emulator::WarpView& warp, const emulator::Site& site);

}  // namespace cudaemu::analysis
