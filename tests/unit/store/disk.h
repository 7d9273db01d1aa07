/* The in-memory disk as the store's unit tests use it. */
#pragma once

#include "control/store/recovery.h"
#include "tests/support/disk.h"
#include "tests/unit/lib/fixture.h"

/* A rename makes a file valid, so everything before it must already be safe from a power cut. */
static inline void check_rename(struct memory_disk *disk, enum disk_event event,
				struct disk_job *job)
{
	if (event == DISK_JOB_ADDED && job->request->op == WH_DISK_RENAME &&
	    disk->requests_left > 0)
		CHECK(memory_disk_is_synced(disk));
}

/* Makes the disk empty. It must be all zeroes, or have been reset before. */
static inline void disk_reset(struct memory_disk *disk)
{
	memory_disk_reset(disk, (struct disk_options){ check_rename });
}

/* The WAL segment with this number, or the checkpoint for 0. NULL if it does not exist. */
static inline struct memory_file *disk_file(const struct memory_disk *disk, uint64_t number)
{
	char name[WH_DISK_NAME_BYTES];

	wh_store_file_name(name, number);
	return memory_disk_find(disk, name);
}
