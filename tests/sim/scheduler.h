/* The scheduler: it picks which role or the clients' host polls next, and advances the clock. */
#pragma once

#include "tests/sim/run.h"

/* Enters a stage, and runs until it is over. `aim` describes that for the trace. */
void sim_run_stage(enum stage stage, bool (*is_over)(void), const char *aim);

bool stress_is_over(void);

/* For scripts: these run the broker and the clients for a while, or until a condition holds. */
void sim_sleep(uint64_t duration_us);

#define AWAIT(condition)                                    \
	for (uint64_t since_us = run.now_us; !(condition);) \
	sim_await(since_us, #condition)

/* One step, for AWAIT. It fails the run if `aim` has been awaited for too long. */
void sim_await(uint64_t since_us, const char *aim);
