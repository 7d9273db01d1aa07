/* How whoever puts a broker together gives it a disk. */
#pragma once

#include "control/core/control.h"
#include "dataplane/io/disk.h"

#define WH_STORE_ERROR_BYTES 1024

/* A size that is 0 is chosen to suit the memory budget and the file system.
 * Owner: whoever holds it. */
struct wh_store_settings {
	struct wh_disk *disk;
	struct wh_heap *heap; /* the store's alone, on the control core */
	uint64_t random;      /* names a new store */

	uint64_t free_bytes_min;   /* publishers are blocked while the disk has less */
	size_t file_bytes;         /* of a log file; the other sizes follow from it */
	size_t subqueue_bytes_max; /* that one queue may keep in memory, however much is free */
};

/* Reads the store, or makes one in an empty directory, and restores what it holds. Call it after
 * wh_control_init and before the first poll. It blocks. From then on, wh_control_poll polls the
 * disk, and the admin role's stop command ends with all synced. */
bool wh_store_open(struct wh_control *control, const struct wh_store_settings *settings,
		   uint64_t now_us, char error[WH_STORE_ERROR_BYTES]);
