/* Stands in for libFuzzer in an ordinary build: plays the files named, or else the seeds. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

static void play(const char *name, struct wh_bytes bytes)
{
	uint8_t *copy = exact_copy(bytes);

	fprintf(stderr, "%s\n", name);
	LLVMFuzzerTestOneInput(copy, bytes.size);
	free(copy);
}

int main(int count, char **paths)
{
	static uint8_t input[WH_MIB];

	use_seed = play;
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
