/* The scheduler: who runs next, and when the run moves on to its next stage. */
#pragma once

#include "tests/sim/run.h"

/* Plays a whole run, once in a process. It returns only if all went well. */
void world_play(uint64_t seed);

/* The rest is for scenes. It lets the world run for a while, or until a condition holds. */
void world_pause(uint64_t duration_us);

#define AWAIT(condition)                                    \
	for (uint64_t since_us = run.now_us; !(condition);) \
	world_await(since_us, #condition)

/* One step, for AWAIT. It fails the run if `aim` has been awaited for too long. */
void world_await(uint64_t since_us, const char *aim);
