/* The scheduler: who runs next, and when the run moves on to its next stage. */
#pragma once

#include "tests/sim/run.h"

/* Plays a whole run, once in a process. It returns only if all went well. */
void world_play(uint64_t seed, bool verbose);
