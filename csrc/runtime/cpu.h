// Optional instructions that kernels ask for at run time, so that they need no build of their own.
#pragma once

#include <stdbool.h>

// Returns whether the CPU has VPOPCNTDQ, which counts the bits of each lane in AVX-512.
bool cpu_has_lane_popcount(void);
