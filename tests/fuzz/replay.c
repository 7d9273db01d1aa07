/* Stands in for libFuzzer in an ordinary build. It plays the files named, or else each seed and a
 * fixed series of random mutations of it. */
#include <stdio.h>
#include <stdlib.h>

#include "dataplane/lib/random.h"
#include "tests/fuzz/fuzz.h"

#define MUTANTS_PER_SEED 100
#define EDITS_MAX 4

static uint8_t input[WH_MIB];

static void play(const char *name, struct wh_bytes bytes)
{
	uint8_t *copy = exact_copy(bytes);

	fprintf(stderr, "%s\n", name);
	LLVMFuzzerTestOneInput(copy, bytes.size);
	free(copy);
}

/* Changes, deletes or repeats a few bytes of `input`, and returns its new size. */
static size_t edit(struct wh_random *random, size_t size)
{
	size_t at = wh_random_below(random, size);
	size_t count = 1 + wh_random_below(random, WH_MIN(size - at, 16));

	switch (wh_random_below(random, 4)) {
	case 0:
		input[at] ^= 1 << wh_random_below(random, 8);
		return size;
	case 1:
		input[at] = (uint8_t)wh_random_next(random);
		return size;
	case 2:
		memmove(input + at, input + at + count, size - at - count);
		return size - count;
	default:
		memmove(input + at + count, input + at, size - at);
		return size + count;
	}
}

static void play_with_mutants(const char *name, struct wh_bytes bytes)
{
	struct wh_random random = { bytes.size };

	play(name, bytes);
	for (int mutant = 0; mutant < MUTANTS_PER_SEED; mutant++) {
		size_t size = WH_MIN(bytes.size, sizeof(input) / 2);
		char title[128];

		memcpy(input, bytes.data, size);
		for (int edits = 0; edits <= mutant % EDITS_MAX && size > 0; edits++)
			size = edit(&random, size);
		snprintf(title, sizeof(title), "%s, mutant %d", name, mutant);
		play(title, wh_bytes_of(input, size));
	}
}

int main(int count, char **paths)
{
	use_seed = play_with_mutants;
	if (count == 1)
		make_seeds();
	for (int at = 1; at < count; at++) {
		FILE *file = fopen(paths[at], "rb");

		REQUIRE(file != NULL, "cannot read %s", paths[at]);
		play(paths[at], wh_bytes_of(input, fread(input, 1, sizeof(input), file)));
		fclose(file);
	}
	return 0;
}
