/* A locked data directory as a blocking wh_disk. It implements only `list`, and `run` for the
 * requests that control/fsck and backup.c make. A created file is sparse. */
#pragma once

#include "dataplane/io/disk.h"

/* Owner: wirehare-ctl's one thread. */
struct wh_ctl_directory {
	struct wh_disk disk;
	int fd;
	int lock; /* the lock file, or -1 */
	bool is_writable, is_new;
	int file; /* the file last used, which is kept open; or -1 */
	char file_name[WH_DISK_NAME_BYTES];

	/* If this is set, an unreadable sector is reported to it and reads as zeroes, so that the
	 * sectors around it are not lost. */
	void (*on_bad_sector)(void *context, const char *name, uint64_t offset);
	void *context;
};

/* These two return EX_OK, or print what is wrong and return an exit status. */

/* Opens a directory for reading. No broker can start on it until it is closed. */
int wh_ctl_directory_open(struct wh_ctl_directory *directory, const char *path);

/* Opens a directory for writing. It must be new or empty, and not within `source`. */
int wh_ctl_directory_create(struct wh_ctl_directory *directory, const char *path,
			    const char *source);

void wh_ctl_directory_close(struct wh_ctl_directory *directory);

/* Closes a directory from wh_ctl_directory_create, and removes all that was put there. The file
 * `last` goes after the others, and the directory itself if it was new. */
void wh_ctl_directory_discard(struct wh_ctl_directory *directory, const char *last);
