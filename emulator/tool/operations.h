#pragma once

// The operations beside launches of which `Tool::onSubmit` tells.

#include "emulator/scheduling/computation.h"
#include "emulator/scheduling/device_work.h"
#include "emulator/scheduling/host_call.h"
#include "emulator/scheduling/scheduler.h"
#include "emulator/scheduling/value_wait.h"
