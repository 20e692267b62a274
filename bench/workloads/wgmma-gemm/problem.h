// The problem of mma-gemm, solved by warpgroups.
#pragma once

#include "../mma-gemm/problem.h"
