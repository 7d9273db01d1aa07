/* One run: its clock, its randomness, and the plan that its seed chose. Each run has a process of
 * its own, so the simulator's state is global and is never freed. One thread owns all of it. */
#pragma once

#include <sys/types.h>

#include "dataplane/lib/bytes.h"
#include "dataplane/lib/random.h"

#define WORK_QUEUES_MAX 6
#define DATA_CORES_MAX 4
#define RUN_START_US WH_SECOND_US

enum stage {
	STAGE_STRESS,     /* clients come and go, and do anything */
	STAGE_DRAIN,      /* publishers finish, and consumers empty the work queues */
	STAGE_DISCONNECT, /* every client closes in order */
	STAGE_CLEANUP,    /* one last client deletes the queues */
	STAGE_QUIESCE,    /* the broker must come to rest, with no memory in use */
	STAGE_SCRIPTED,   /* all of a crash run: there are no clients but peers */
};

struct plan {
	unsigned data_cores;
	size_t memory_bytes;
	bool short_of_memory;
	bool exhaustible; /* WH_MEMORY_EXHAUSTED is within reach */

	bool short_of_disk;      /* as well as of memory */
	size_t queued_bytes_max; /* these two are the vhost's limits, or 0 */
	unsigned rate_max;
	unsigned loss, duplication, reordering, busy, splitting; /* percentages */
	uint16_t mtu;
	uint32_t window_bytes;
	uint64_t latency_us;
	unsigned polls_per_hiccup; /* 0 if no role is ever held up */

	unsigned clients, work_queues;
	unsigned idle_queues;    /* work queues without consumers during the stress stage */
	unsigned bad_endings;    /* the percentage of clients that do not close in order */
	unsigned large_bodies;   /* a percentage */
	size_t publish_bytes;    /* after which all bodies are small */
	uint64_t stress_actions; /* the length of the stress stage */

	bool matches_patterns; /* every check of a permission goes to the service thread */

	bool has_store;
	bool durable; /* clients use durable queues and persistent messages */
	size_t segment_bytes, subqueue_bytes_max, free_bytes_min;
	unsigned disk_delay_bits;
	unsigned requests_per_fault; /* 0 if the disk never fails */
	bool ends_at_refusal;        /* see broker_check_refusal() */
};

struct run {
	struct plan plan;
	enum stage stage;
	struct wh_random random;
	uint64_t now_us;
	uint64_t epoch_us; /* the Unix time at which `now_us` was 0 */
	bool verbose;
	bool without_sync; /* the disk ignores `then_sync`, which a crash run must notice */
};

extern struct run run;

void run_start(uint64_t seed, bool crashes);

/* The first forks a child with limited CPU time. The second waits for it, and says if it passed. */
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

void print_line(const char *format, ...) WH_PRINTF(1, 2);

#define TRACE(...) (run.verbose ? print_line(__VA_ARGS__) : (void)0)

/* Ends the run as failed. */
_Noreturn void fail(const char *format, ...) WH_PRINTF(1, 2);

#define EXPECT(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
