/* The data directory itself: making it, locking it, and looking at it. All of this blocks. */
#pragma once

#include "drivers/disk/disk.h"

/* `directory_lock` is the same directory as `fd`, opened again. A ring holds on to a descriptor for
 * a while after its process has died, so those with a lock stay out of it. Owner: the disk. */
struct wh_directory {
	int fd, directory_lock, file_lock;
};

bool wh_directory_open(struct wh_directory *directory, const struct wh_disk_settings *settings,
		       char *error, size_t error_bytes);
void wh_directory_close(struct wh_directory *directory);
int wh_directory_list(const struct wh_directory *directory, wh_disk_name_fn *found, void *context);
