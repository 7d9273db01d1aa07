/* A directory in memory that never fails. What is submitted is done at the next poll. */
#pragma once

#include "dataplane/io/disk.h"
#include "dataplane/lib/bytes.h"

#define DISK_FILES_MAX 256

/* Owner: its disk. */
struct disk_file {
	char name[WH_DISK_NAME_BYTES];
	uint8_t *data;
	size_t bytes;
};

/* Owner: the target. */
struct disk {
	struct wh_disk disk;
	struct wh_list submitted;
	size_t changes; /* requests that were neither reads nor syncs */
	size_t file_count;
	struct disk_file files[DISK_FILES_MAX];
};

/* Makes it empty. It must be all zeroes, or have been used before. */
void disk_erase(struct disk *disk);

/* Finds the file, or makes an empty one. NULL if there are too many. */
struct disk_file *disk_open(struct disk *disk, const char *name);

void disk_write(struct disk_file *file, size_t offset, struct wh_bytes bytes);

/* Adds zeroes if it is shorter. */
void disk_lengthen(struct disk_file *file, size_t bytes);
