/* A directory in memory, with the blocking half of the disk's interface. */
#pragma once

#include "dataplane/io/disk.h"

#define FILES_MAX 8

/* Owner: its disk. */
struct memory_file {
	char name[WH_DISK_NAME_BYTES]; /* empty if the slot is free */
	uint8_t *data;
	size_t bytes;
	bool is_unsynced, is_unreadable;
};

/* Owner: the test. */
struct memory_disk {
	struct wh_disk disk;
	struct memory_file files[FILES_MAX];
	size_t requests_left; /* after which all fail */
	bool names_are_unsynced;
};

/* Makes it empty. It must be all zeroes, or have been used before. */
void disk_reset(struct memory_disk *disk);

/* A log file, or the checkpoint for 0. NULL if it is not there. */
struct memory_file *disk_file(struct memory_disk *disk, uint64_t number);
