#pragma once

// What a tool may use to read the floats that the host has no type for, and the flags of its arithmetic.

#include "emulator/common/narrow_floats.h"
#include "emulator/host/float_mode.h"
