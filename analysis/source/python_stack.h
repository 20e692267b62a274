#pragma once

#include "analysis/findings/finding.h"
#include "emulator/tool/memory.h"

// Where a Python program is when it calls CUDA.

namespace cudaemu::analysis {

/// If this thread is running Python code, ends the stack with one entry that stands for its Python frames. Equal frames
/// give equal entries, so stacks can still be compared. The thread need not hold the GIL.
void addPythonFrames(emulator::HostStack& stack);

/// Empty for a return address.
Stack pythonFramesOf(const void* entry);

}  // namespace cudaemu::analysis
