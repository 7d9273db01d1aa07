/* Plays the seeds in batches, each in a process of its own, so that a crash names its seed. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/cmd/common/parse.h"
#include "tests/sim/cluster/cluster.h"

#define FAILURES_MAX 10
#define SEEDS_PER_BATCH 250
#define SEEDS_FOR_COVERAGE 100 /* this many must reach every counted path */
#define NO_RULE (-1)

static const char *const rule_names[] = {
#define RULE(constant, name) name,
	WH_RULES(RULE)
#undef RULE
};

static int waived = NO_RULE;

/* Owner: the batch, until it has ended. */
static struct progress {
	uint64_t seed;
	bool is_violation;
} * progress;

bool wh_rule_holds(enum wh_rule rule)
{
	return (int)rule != waived;
}

void note_violation(void)
{
	progress->is_violation = true;
}

/* Returns the first seed that fails, or else `last` + 1. */
static uint64_t first_failure(uint64_t first, uint64_t last)
{
	for (*progress = (struct progress){ first }; progress->seed <= last;) {
		pid_t child = run_fork();

		if (child == 0) {
			for (unsigned left = SEEDS_PER_BATCH; left > 0 && progress->seed <= last;
			     left--, progress->seed++)
				play(progress->seed);
			_exit(EXIT_SUCCESS);
		}
		if (!run_passed(child))
			break;
	}
	return progress->seed;
}

static bool all_pass(const char *program, uint64_t first, uint64_t last)
{
	uint64_t seed = first, failures = 0;
	bool covered = true;

	while (failures < FAILURES_MAX && (seed = first_failure(seed, last)) <= last) {
		fprintf(stderr, "seed %lu failed; to replay it: %s --verbose %lu\n", seed, program,
			seed);
		failures++;
		seed++;
	}
	if (seed - first >= SEEDS_FOR_COVERAGE)
		covered = paths_report();
	printf("%lu seeds played, %lu failed%s\n", seed - first, failures,
	       covered ? "" : ", and some path was never reached");
	return failures == 0 && covered;
}

/* A seed counts only if it passes with the rule, so that no other failure is mistaken for this. */
static bool waiver_is_caught(int rule, uint64_t first, uint64_t last)
{
	for (uint64_t seed = first; seed <= last; seed++) {
		waived = rule;
		seed = first_failure(seed, last);
		waived = NO_RULE;
		if (progress->is_violation && first_failure(seed, seed) > seed) {
			printf("seed %lu fails without the rule %s\n", seed, rule_names[rule]);
			return true;
		}
	}
	printf("no seed fails without the rule %s\n", rule_names[rule]);
	return false;
}

/* Returns the rules that a name stands for, as bits. */
static uint64_t rules_named(const char *name)
{
	uint64_t rules = 0;

	for (size_t rule = 0; rule < WH_COUNT_OF(rule_names); rule++) {
		if (strcmp(name, rule_names[rule]) == 0 || strcmp(name, "each") == 0)
			rules |= wh_bit(rule);
	}
	return rules;
}

static int usage(const char *program)
{
	fprintf(stderr, "Usage: %s [--verbose] [--waive RULE] FIRST-SEED [LAST-SEED]\nRULE is each",
		program);
	for (size_t rule = 0; rule < WH_COUNT_OF(rule_names); rule++)
		fprintf(stderr, ", %s", rule_names[rule]);
	fputc('\n', stderr);
	return 2;
}

int main(int argc, char **argv)
{
	uint64_t first, last, rules = 0;
	bool passed = true;
	int at = 1;

	for (; at + 1 < argc && argv[at][0] == '-'; at++) {
		if (strcmp(argv[at], "--verbose") == 0)
			run.verbose = true;
		else if (strcmp(argv[at], "--waive") != 0 || (rules = rules_named(argv[++at])) == 0)
			return usage(argv[0]);
	}
	if (argc - at < 1 || argc - at > 2 || !wh_parse_number(argv[at], 0, INT64_MAX, &first) ||
	    !wh_parse_number(argv[argc - 1], first, INT64_MAX, &last))
		return usage(argv[0]);
	progress = reserve_shared(sizeof(*progress));
	paths_start();
	setlinebuf(stdout);
	WH_FOR_EACH_BIT(rule, rules)
		passed &= waiver_is_caught((int)rule, first, last);
	return !(rules != 0 ? passed : all_pass(argv[0], first, last));
}
