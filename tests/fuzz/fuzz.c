/* Parses inputs into steps, and builds and saves seeds. */
#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "dataplane/lib/random.h"

#define SEPARATOR "\xfe\n"
#define SEPARATOR_BYTES 2
#define ARENA_BYTES (4 * WH_GIB)

static uint8_t seed_bytes[64 * WH_KIB];

struct wh_writer seed = { seed_bytes, seed_bytes, seed_bytes + sizeof(seed_bytes) };
void (*use_seed)(const char *name, struct wh_bytes bytes);

void fail(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fprintf(stderr, "%s:%d: ", file, line);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	abort();
}

void trace(const char *format, ...)
{
	static int verbose = -1;
	va_list arguments;

	if (verbose < 0)
		verbose = getenv("WH_FUZZ_VERBOSE") != NULL;
	if (!verbose)
		return;
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
}

bool next_step(struct wh_bytes *input, struct wh_reader *step)
{
	if (input->size == 0)
		return false;

	const uint8_t *end = memmem(input->data, input->size, SEPARATOR, SEPARATOR_BYTES);
	size_t size = end != NULL ? (size_t)(end - input->data) : input->size;

	*step = wh_reader_of(wh_bytes_of(input->data, size));
	*input = wh_bytes_from(*input, WH_MIN(size + SEPARATOR_BYTES, input->size));
	return true;
}

uint64_t take_magnitude(struct wh_reader *step)
{
	uint64_t byte = take(step);

	return byte < 8 ? byte : (8 + byte % 8) << (byte / 8 - 1);
}

uint8_t *exact_copy(struct wh_bytes bytes)
{
	uint8_t *copy = malloc(WH_MAX(bytes.size, 1));

	REQUIRE(copy != NULL, "out of memory");
	wh_copy(copy, bytes);
	return copy;
}

struct wh_bytes pattern(uint64_t offset, size_t size)
{
	static uint8_t bytes[PATTERN_PERIOD + PATTERN_BYTES_MAX];
	static struct wh_random random;

	if (random.state == 0) {
		for (size_t at = 0; at < sizeof(bytes); at++)
			bytes[at] = at < PATTERN_PERIOD ? (uint8_t)wh_random_next(&random)
							: bytes[at - PATTERN_PERIOD];
	}
	REQUIRE(size <= PATTERN_BYTES_MAX, "%zu bytes are more than were ever sent at once", size);
	return wh_bytes_of(bytes + offset % PATTERN_PERIOD, size);
}

/* The heap unpoisons what it hands out, so there is no need to pay for wh_heap_abandon. */
struct wh_heap *fresh_heap(struct arena *arena)
{
	if (arena->memory == NULL)
		arena->memory = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(arena->memory != MAP_FAILED, "no address space for a heap");
	wh_heap_init(&arena->heap, arena->memory, ARENA_BYTES);
	return &arena->heap;
}

void add_step(struct wh_bytes bytes)
{
	if (seed.at != seed.start)
		wh_write_bytes(&seed, wh_text(SEPARATOR));
	wh_write_bytes(&seed, bytes);
}

void end_seed(const char *name)
{
	REQUIRE(!seed.failed, "the seed %s is too long", name);
	use_seed(name, wh_written(&seed));
	seed.at = seed.start;
}

static void save_seed(const char *name, struct wh_bytes bytes)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("WH_FUZZ_SEEDS"), name);

	FILE *file = fopen(path, "wb");

	REQUIRE(file != NULL && fwrite(bytes.data, 1, bytes.size, file) == bytes.size &&
			fclose(file) == 0,
		"cannot write %s", path);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
	(void)count;
	(void)arguments;
	if (getenv("WH_FUZZ_SEEDS") == NULL)
		return 0;
	use_seed = save_seed;
	make_seeds();
	exit(0);
}
