/* One run: its clock, its randomness, and the conditions that its seed chose. Each run has a
 * process of its own, so the simulator's state is global and is never taken down. */
#pragma once

#include <sys/types.h>

#include "dataplane/lib/bytes.h"

#define WORK_QUEUES_MAX 6
#define DATA_CORES_MAX 4

enum stage {
	STORM,    /* clients come and go, and do anything */
	CALM,     /* publishers finish, and consumers empty the work queues */
	LEAVING,  /* every client closes in order */
	TIDYING,  /* one last client deletes the queues */
	SETTLING, /* the broker must come to rest, with no memory in use */
	SCRIPTED, /* all of a crash run: there are no clients but peers */
};

struct plan {
	unsigned data_cores;
	size_t memory_bytes;
	bool short_of_memory;
	bool exhaustible; /* the second memory threshold is within reach */

	bool short_of_disk;      /* as well as of memory */
	size_t queued_bytes_max; /* the limits of the virtual host, or 0 */
	unsigned rate_max;
	unsigned loss, duplication, reordering, busy, cutting; /* percentages */
	uint16_t mtu;
	uint32_t window_bytes;
	uint64_t latency_us;
	unsigned turns_per_hitch; /* 0 if no role is ever held up */

	unsigned clients, work_queues;
	unsigned depots;        /* work queues that nobody takes from during the storm */
	unsigned mishaps;       /* the percentage of clients that come to a bad end */
	unsigned large_bodies;  /* a percentage */
	size_t publish_bytes;   /* after which all bodies are small */
	uint64_t storm_actions; /* how long the storm lasts */

	bool has_store;
	bool durable; /* the crowd and the scenes use durable queues and persistent messages */
	size_t file_bytes, subqueue_bytes_max, free_bytes_min;
	unsigned disk_delay_bits;
	unsigned requests_per_trouble; /* 0 if the disk never fails */
};

struct run {
	struct plan plan;
	enum stage stage;
	uint64_t now_us;
	uint64_t epoch_us; /* the Unix time at which `now_us` was 0 */
	bool verbose;
	bool without_sync; /* the disk ignores `then_sync`, which a crash run must notice */
};

extern struct run run;

void run_start(uint64_t seed, bool crashes);

/* A child with a bounded CPU time, and whether it came to a good end. */
pid_t run_fork(void);
bool run_passed(pid_t child);

/* A number below `bound`. */
uint64_t draw(uint64_t bound);

/* A number below 2^bits, with every order of magnitude equally likely. */
uint64_t draw_magnitude(unsigned bits);

bool chance(unsigned percent);

/* One of the arguments, at random. */
#define PICK(...) ((const uint64_t[]){ __VA_ARGS__ }[draw(sizeof((uint64_t[]){ __VA_ARGS__ }) / 8)])

void *allocate(size_t bytes) __attribute__((returns_nonnull));
void *reallocate(void *memory, size_t bytes) __attribute__((returns_nonnull));

/* Zeroed address space for a heap. */
void *reserve(size_t bytes);

/* The same, but shared with the processes that are forked later. */
void *reserve_shared(size_t bytes);

uint64_t digest_bytes(struct wh_bytes bytes);

void say(const char *format, ...) WH_PRINTF(1, 2);

#define TRACE(...) (run.verbose ? say(__VA_ARGS__) : (void)0)

/* Ends the run as failed. */
_Noreturn void fail(const char *format, ...) WH_PRINTF(1, 2);

#define EXPECT(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
