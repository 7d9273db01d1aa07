/* A disk in memory, for the unit tests, the fuzzers and the simulator. It implements
 * dataplane/io/disk.h, and aborts if a request breaks the rules of that interface.
 *
 * A request takes effect, is synced and is reported in three separate steps. By default they follow
 * each other at once and nothing fails. With a random generator the steps have latencies, so
 * requests overtake each other, and faults and crashes can be injected between any two steps.
 *
 * The files are in shared memory, so they survive a forked process that uses them and exits.
 * Owner of every struct: the test's one thread. */
#pragma once

#include "dataplane/io/disk.h"
#include "dataplane/lib/heap.h"
#include "dataplane/lib/random.h"

#define DISK_JOBS_MAX 4096

struct memory_file {
	char name[WH_DISK_NAME_BYTES], synced_name[WH_DISK_NAME_BYTES]; /* empty for none */
	uint8_t *data;
	size_t bytes, synced_bytes;
	bool is_unreadable;  /* reads fail with EIO */
	struct wh_list undo; /* what each write since the last sync replaced, newest first */
	struct wh_list link;
};

/* The part of a disk that is in shared memory. */
struct disk_medium {
	struct wh_heap heap;
	struct wh_list files;   /* a removed file stays, nameless, until the directory is synced */
	struct wh_list renames; /* since the directory was synced, oldest first */
	bool is_hogged;         /* another program takes all space that is or becomes free */
};

/* A request in flight. */
struct disk_job {
	struct wh_disk_request *request;
	bool is_blocking; /* it came through `run`, not `submit` */
	unsigned label;   /* for the observer's own use */
	enum {
		JOB_APPLY,
		JOB_SYNC,
		JOB_REPORT
	} step;
	uint64_t due_us; /* WH_NEVER until a poll starts the job */
	uint64_t digest;
	int64_t result;
};

enum disk_event {
	DISK_JOB_ADDED,
	DISK_JOB_STEP, /* before each step */
	DISK_JOB_DONE,
	DISK_JOB_ABANDONED, /* in a crash */

	/* These come without a job. */
	DISK_FAULT_INJECTED,
	DISK_FOUND_FULL,
	DISK_SECTOR_LOST,
	DISK_RENAME_LOST,
};

struct memory_disk;

/* All are optional, and may be changed at any time. */
struct disk_options {
	void (*observe)(struct memory_disk *disk, enum disk_event event, struct disk_job *job);
	void (*trace)(const char *format, ...) WH_PRINTF(1, 2);
	size_t capacity_bytes;  /* 0 for 512 MiB */
	size_t files_max;       /* more files than this abort the test */
	bool is_basic;          /* it cannot exchange two names, or tell a file's length */
	bool ignores_then_sync; /* a deliberate bug, to test that crash tests notice it */

	struct wh_random *random; /* needed by all that follow */
	const uint64_t *now_us;
	unsigned latency_bits;       /* a step takes up to 2^bits microseconds, and rarely 2^19 */
	unsigned requests_per_fault; /* on average; 0 for no faults */
	size_t squeeze_bytes;        /* a fault that takes the free space leaves less than this */
};

/* A fault is one error, a period of errors, or a period in which another program takes the free
 * space. Every fault passes. */
struct disk_faults {
	uint64_t count, errors; /* faults begun, and requests failed */
	uint64_t failing_until_us, squeezed_until_us;
	unsigned failing_percent;
	size_t squeezed_capacity_bytes;
	bool takes_freed_space;
};

struct memory_disk {
	struct wh_disk disk;
	struct disk_options options;
	struct disk_faults faults;
	size_t requests_left;          /* after which every request fails with ENOSPC */
	size_t changes;                /* requests that were neither reads nor syncs */
	bool is_hung;                  /* submitted requests make no progress */
	struct wh_disk_space measured; /* with a generator, `measure` is one call behind */
	struct disk_medium *medium;
	size_t job_count;
	struct disk_job jobs[DISK_JOBS_MAX];
};

/* disk.c */

/* Makes the disk empty. It must be all zeroes, or have been reset before. */
void memory_disk_reset(struct memory_disk *disk, struct disk_options options);

/* When a poll will next make progress, or WH_NEVER. Requests that were submitted since the last
 * poll do not count, because the interface requires their submitter to poll again. */
uint64_t memory_disk_due_us(struct memory_disk *disk);

/* The disk's user has died. Each request in flight takes effect wholly, in part or not at all, and
 * without a random generator not at all. */
void memory_disk_abandon(struct memory_disk *disk);

/* files.c. These bypass requests, so that a test can prepare, inspect or damage the files. */

/* NULL if there is no such file. */
struct memory_file *memory_disk_find(const struct memory_disk *disk, const char *name);

struct memory_file *memory_disk_create(struct memory_disk *disk, const char *name, size_t bytes);
size_t memory_disk_used_bytes(const struct memory_disk *disk);
size_t memory_disk_file_count(const struct memory_disk *disk);

/* Whether a power cut would lose nothing. */
bool memory_disk_is_synced(const struct memory_disk *disk);

void memory_disk_sync(struct memory_disk *disk);

/* Reads the file as it was at its last sync. Returns how many bytes there were. */
size_t memory_file_read_synced(const struct memory_file *file, size_t offset, uint8_t *buffer,
			       size_t bytes);

/* Keeps, loses or garbles each unsynced sector, and keeps or loses each unsynced length and change
 * of name. */
void memory_disk_cut_power(struct memory_disk *disk);

void memory_file_write(struct memory_disk *disk, struct memory_file *file, size_t offset,
		       struct wh_bytes bytes);

/* Appends zeroes if the file is shorter than `bytes`. */
void memory_file_extend(struct memory_disk *disk, struct memory_file *file, size_t bytes);

/* faults.c */

size_t memory_disk_capacity_bytes(const struct memory_disk *disk);

/* From now on no new fault begins. */
void memory_disk_stop_faults(struct memory_disk *disk);

/* From now on the disk has this capacity, and no faults at all. */
void memory_disk_fix_capacity(struct memory_disk *disk, size_t bytes);
