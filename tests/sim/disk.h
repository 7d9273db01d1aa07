/* The run's disk: the in-memory disk, with the latencies and faults of the run's plan. */
#pragma once

#include "tests/support/disk.h"

/* What a request is for, in the same order as the coverage events. */
enum io_kind {
	IO_APPEND,
	IO_COMPACT,
	IO_CHECKPOINT,
	IO_CREATE,
	IO_REMOVE,
	IO_READ,
	IO_KINDS
};

extern struct memory_disk disk;

/* If set, this is called before each step of each request. */
extern void (*disk_watcher)(enum io_kind io_kind);

/* When a submitted read was last reported to have failed, or 0. */
extern uint64_t disk_failed_read_us;

/* The latest time at which a fault made the disk full, or 0. It is in the future while one lasts.
 */
uint64_t disk_full_until_us(void);

/* Whether any segment's file still has a block of an earlier segment. */
bool disk_has_stale_blocks(void);

/* Applies the run's plan to the disk, which has been reset before the first fork. */
struct wh_disk *disk_start(void);

static inline size_t disk_used_bytes(void)
{
	return memory_disk_used_bytes(&disk);
}
