#pragma once

// What a tool may use to read the floats that the host has no type for.

#include "emulator/common/narrow_floats.h"
