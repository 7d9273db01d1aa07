/* Keeps the coverage counts in memory that all seeds share. */
#include "tests/sim/cluster/coverage.h"

#include <stdio.h>

#include "tests/sim/run.h"

static uint64_t *counts;

void paths_start(void)
{
	counts = reserve_shared(PATH_COUNT * sizeof(*counts));
}

void reach(enum path path)
{
	counts[path]++;
}

bool paths_report(void)
{
	static const char *const texts[] = {
#define X(name, text) text,
		PATHS(X)
#undef X
	};
	bool complete = true;

	for (size_t at = 0; at < PATH_COUNT; at++) {
		printf("%10lu %s\n", counts[at], texts[at]);
		complete &= counts[at] > 0;
	}
	return complete;
}
