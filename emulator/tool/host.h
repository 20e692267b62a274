#pragma once

// What a tool may use of the host, so that its own fast paths need no code for one CPU or system.

#include "emulator/host/cache.h"
#include "emulator/host/lane_offsets.h"
#include "emulator/host/pages.h"
#include "emulator/host/per_thread.h"
#include "emulator/host/threads.h"
