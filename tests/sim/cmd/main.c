/* Plays each seed in a process of its own, so that a crash is reported like any other failure. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control/cmd/common/parse.h"
#include "tests/sim/coverage.h"
#include "tests/sim/crash/restart_loop.h"
#include "tests/sim/scenarios/scenarios.h"

#define FAILURES_MAX 10
#define SEEDS_FOR_COVERAGE 100 /* this many crash runs must reach every counted path */

static bool crashes;

static bool passes(uint64_t seed)
{
	pid_t child = run_fork();

	if (child == 0) {
		(crashes ? restart_loop_play : stress_play)(seed);
		_exit(EXIT_SUCCESS);
	}
	return run_passed(child);
}

/* Returns how many arguments were read, with the program's name. */
static int read_flags(int argc, char **argv)
{
	int at = 1;

	for (; at < argc; at++) {
		if (strcmp(argv[at], "--verbose") == 0)
			run.verbose = true;
		else if (strcmp(argv[at], "--crashes") == 0)
			crashes = true;
		else if (strcmp(argv[at], "--without-sync") == 0)
			crashes = run.without_sync = true;
		else
			break;
	}
	return at;
}

static bool all_pass(const char *program, uint64_t first, uint64_t last)
{
	uint64_t played = 0, failures = 0;
	bool covered = true;

	for (uint64_t seed = first; seed <= last && failures < FAILURES_MAX; seed++, played++) {
		if (passes(seed))
			continue;
		fprintf(stderr, "seed %lu failed; to replay it: %s%s --verbose %lu\n", seed,
			program, crashes ? " --crashes" : "", seed);
		failures++;
	}
	if (crashes && played >= SEEDS_FOR_COVERAGE)
		covered = coverage_report();
	printf("%lu seeds played, %lu failed%s\n", played, failures,
	       covered ? "" : ", and some path was never reached");
	return failures == 0 && covered;
}

/* A seed counts only if it passes with the sync, so that no other failure is mistaken for this. */
static bool missing_sync_is_caught(uint64_t first, uint64_t last)
{
	for (uint64_t seed = first; seed <= last; seed++) {
		run.without_sync = true;
		if (passes(seed))
			continue;
		run.without_sync = false;
		if (passes(seed)) {
			printf("seed %lu caught the missing sync\n", seed);
			return true;
		}
	}
	printf("no seed caught the missing sync\n");
	return false;
}

int main(int argc, char **argv)
{
	int flags = read_flags(argc, argv);
	uint64_t first, last;

	if (argc - flags < 1 || argc - flags > 2 ||
	    !wh_parse_number(argv[flags], 0, INT64_MAX, &first) ||
	    !wh_parse_number(argv[argc - 1], first, INT64_MAX, &last)) {
		fprintf(stderr,
			"Usage: %s [--verbose] [--crashes | --without-sync] FIRST-SEED "
			"[LAST-SEED]\n",
			argv[0]);
		return 2;
	}
	coverage_start();
	return !(run.without_sync ? missing_sync_is_caught(first, last)
				  : all_pass(argv[0], first, last));
}
