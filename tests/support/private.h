/* What the files of the in-memory disk share. */
#pragma once

#include <err.h>
#include <stdlib.h>

#include "tests/support/disk.h"

#define SECTOR_BYTES 512

#define REQUIRE(condition, ...) ((condition) ? (void)0 : (warnx(__VA_ARGS__), abort()))
#define TRACE(disk, ...) \
	((disk)->options.trace != NULL ? (disk)->options.trace(__VA_ARGS__) : (void)0)

/* One of the arguments, at random. */
#define PICK(disk, ...)      \
	((const unsigned[]){ \
		__VA_ARGS__ }[draw(disk, sizeof((unsigned[]){ __VA_ARGS__ }) / sizeof(unsigned))])

/* A number below `bound`. Without a generator it is the highest, so only a 100% chance is taken. */
static inline uint64_t draw(const struct memory_disk *disk, uint64_t bound)
{
	return disk->options.random != NULL ? wh_random_below(disk->options.random, bound)
					    : bound - 1;
}

static inline bool chance(const struct memory_disk *disk, unsigned percent)
{
	return draw(disk, 100) < percent;
}

static inline uint64_t now_us(const struct memory_disk *disk)
{
	return disk->options.now_us != NULL ? *disk->options.now_us : 0;
}

static inline void notify(struct memory_disk *disk, enum disk_event event, struct disk_job *job)
{
	if (disk->options.observe != NULL)
		disk->options.observe(disk, event, job);
}

/* files.c */
void files_reset(struct memory_disk *disk);
void files_list(const struct memory_disk *disk, wh_disk_name_fn *found, void *context);
void files_sync(struct memory_disk *disk, struct memory_file *file);
void files_sync_directory(struct memory_disk *disk);
void files_exchange(struct memory_disk *disk, struct memory_file *file, struct memory_file *other);

/* An empty name removes the file. */
void files_rename(struct memory_disk *disk, struct memory_file *file, const char *name);

/* faults.c: 0, -EIO or -ENOSPC for a request that runs now and needs this much more space. */
int faults_draw(struct memory_disk *disk, size_t needed_bytes);
