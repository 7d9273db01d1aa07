/* The data directory. All of these functions block. */
#pragma once

#include "drivers/disk/disk.h"

/* `directory_lock` is the directory opened a second time. io_uring holds a descriptor for a while
 * after its process has died, so locked descriptors are never submitted to it. Owner: the disk. */
struct wh_directory {
	int fd, directory_lock, file_lock;
};

bool wh_directory_open(struct wh_directory *directory, const struct wh_disk_settings *settings,
		       char *error, size_t error_bytes);
void wh_directory_close(struct wh_directory *directory);
int wh_directory_list(const struct wh_directory *directory, wh_disk_name_fn *found, void *context);
