#pragma once

// What a tool may use to watch the program's own threads, and their use of memory that devices share.

#include "emulator/host/access_watch.h"
#include "emulator/host/mirror.h"
#include "emulator/host/other_threads.h"
#include "emulator/host/stack_walk.h"
