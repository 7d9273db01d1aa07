/* What the fuzz targets share. Each defines the two functions below, and is linked with libFuzzer
 * or else with replay.c.
 *
 * Most inputs are a series of steps: a byte that says what to do, and then operands. Steps end with
 * a separator instead of having a length, so that a mutation which adds or removes bytes does not
 * change the meaning of all that follows. Missing operands read as 0. */
#pragma once

#include "dataplane/amqp/cursor.h"
#include "dataplane/lib/heap.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Builds each of the target's seeds in `seed`, and calls end_seed. */
void make_seeds(void);

/* Where libFuzzer starts. If WH_FUZZ_SEEDS names a directory, this writes the seeds there. */
int LLVMFuzzerInitialize(int *count, char ***arguments);

_Noreturn void fail(const char *file, int line, const char *format, ...) WH_PRINTF(3, 4);

#define REQUIRE(condition, ...) ((condition) ? (void)0 : fail(__FILE__, __LINE__, __VA_ARGS__))

/* Prints a line if WH_FUZZ_VERBOSE is set. */
void trace(const char *format, ...) WH_PRINTF(1, 2);

/* Takes one step off the front of the input. Returns false at its end. */
bool next_step(struct wh_bytes *input, struct wh_reader *step);

static inline uint8_t take(struct wh_reader *step)
{
	return (uint8_t)wh_read_number(step, 1);
}

static inline uint16_t take_two(struct wh_reader *step)
{
	return (uint16_t)wh_read_number(step, 2);
}

/* Reads one byte as a number of any magnitude: 0 to 15, then 8 values for each power of two. */
uint64_t take_magnitude(struct wh_reader *step);

/* A copy of exactly this size, so that ASan catches overreads. The caller frees it. */
uint8_t *exact_copy(struct wh_bytes bytes);

#define PATTERN_PERIOD 65536
#define PATTERN_BYTES_MAX (256 * WH_KIB)

/* A part of an endless series of random bytes, which repeats after PATTERN_PERIOD. */
struct wh_bytes pattern(uint64_t offset, size_t size);

/* A heap and its address space, reused for one input after another. Owner: the target. */
struct arena {
	struct wh_heap heap;
	void *memory;
};

/* Empties the heap. The arena must be all zeroes, or have been passed to this function before. */
struct wh_heap *fresh_heap(struct arena *arena);

extern struct wh_writer seed;
extern void (*use_seed)(const char *name, struct wh_bytes bytes);

/* Starts a step. More operands may be written to `seed` after it. */
void add_step(struct wh_bytes bytes);
void end_seed(const char *name);

#define BYTES(...) wh_bytes_of((uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))
#define STEP(...) add_step(BYTES(__VA_ARGS__))

/* The operand that take_magnitude reads as this power of two, from 8 on. */
#define TWO_TO_THE(power) (8 * ((power)-2))
