/* A data directory, locked, as a disk that only blocks: it has `list` and `run`, and no more. */
#pragma once

#include "dataplane/io/disk.h"

/* Owner: wirehare-ctl's one thread. */
struct wh_ctl_directory {
	struct wh_disk disk;
	int fd;
	int lock; /* the lock file, or -1 */
	bool is_writable;
	int file; /* the one last used, which is kept open; or -1 */
	char file_name[WH_DISK_NAME_BYTES];

	/* If this is set, a sector that the device cannot read is reported here and reads as
	 * zeroes, so that it does not cost its neighbours. */
	void (*on_bad_sector)(void *context, const char *name, uint64_t offset);
	void *context;
};

/* These return EX_OK, or say what is wrong and return an exit status. */

/* For reading. No broker can start on it until it is closed. */
int wh_ctl_directory_open(struct wh_ctl_directory *directory, const char *path);

/* For writing. It must be new or empty, and not within `source`. */
int wh_ctl_directory_create(struct wh_ctl_directory *directory, const char *path,
			    const struct wh_ctl_directory *source);

void wh_ctl_directory_close(struct wh_ctl_directory *directory);
