/* wirehare-sim [--verbose] FIRST [LAST]: plays each seed in a process of its own, so that a crash
 * is reported like any other failure. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control/daemon/parse.h"
#include "tests/sim/world.h"

#define FAILURES_MAX 10
#define CPU_SECONDS_PER_SEED_MAX 120 /* for a loop that never returns to the scheduler */

static bool passes(uint64_t seed, bool verbose)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		setrlimit(RLIMIT_CPU,
			  &(struct rlimit){ CPU_SECONDS_PER_SEED_MAX, CPU_SECONDS_PER_SEED_MAX });
		world_play(seed, verbose);
		_exit(EXIT_SUCCESS);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0) {
		perror("cannot run a seed");
		exit(EXIT_FAILURE);
	}
	if (WIFSIGNALED(status))
		fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
	return status == 0;
}

int main(int argc, char **argv)
{
	bool verbose = argc > 1 && strcmp(argv[1], "--verbose") == 0;
	int numbers = argc - 1 - verbose;
	uint64_t first, last, played = 0, failures = 0;

	if (numbers < 1 || numbers > 2 ||
	    !wh_parse_number(argv[1 + verbose], 0, INT64_MAX, &first) ||
	    !wh_parse_number(argv[argc - 1], first, INT64_MAX, &last)) {
		fprintf(stderr, "Usage: %s [--verbose] FIRST-SEED [LAST-SEED]\n", argv[0]);
		return 2;
	}
	for (uint64_t seed = first; seed <= last && failures < FAILURES_MAX; seed++, played++) {
		if (passes(seed, verbose))
			continue;
		fprintf(stderr, "seed %lu failed; to replay it: %s --verbose %lu\n", seed, argv[0],
			seed);
		failures++;
	}
	printf("%lu seeds played, %lu failed\n", played, failures);
	return failures > 0;
}
