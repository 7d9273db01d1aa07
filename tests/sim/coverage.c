/* Keeps the coverage counts in memory that all seeds share. */
#include "tests/sim/coverage.h"

#include <stdio.h>

#include "tests/sim/run.h"

static uint64_t *counts;

void coverage_start(void)
{
	counts = reserve_shared(EVENT_COUNT * sizeof(*counts));
}

void cover(enum event event)
{
	counts[event]++;
}

bool coverage_report(void)
{
	static const char *const texts[] = {
#define X(name, text) text,
		EVENTS(X)
#undef X
	};
	bool complete = true;

	for (size_t at = 0; at < EVENT_COUNT; at++) {
		printf("%10lu %s\n", counts[at], texts[at]);
		complete &= counts[at] > 0;
	}
	return complete;
}
