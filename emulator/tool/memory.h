#pragma once

// What a tool sees of device memory, and of the host calls that made it.

#include "emulator/memory/address_space.h"
#include "emulator/program/device.h"
