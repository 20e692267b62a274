#pragma once

// What a tool sees of a module: its kernels, their instructions and their layouts in memory.

#include "emulator/program/image.h"
#include "emulator/program/program.h"
#include "emulator/program/register_map.h"
