/* A cache of open descriptors by file name. Its caller does the opening and closing. */
#pragma once

#include "dataplane/io/disk.h"

#define WH_FILES_CACHED_MAX 16
#define WH_FILE_USERS_MAX 32

/* A cache entry, which is free if it has neither a descriptor nor a user. Owner: the disk. */
struct wh_open_file {
	char name[WH_DISK_NAME_BYTES]; /* empty once the name may refer to another file */
	int fd;                        /* -1 until its first user has opened it */
	unsigned users;
	uint64_t last_use;
};

/* Owner: the disk. */
struct wh_open_files {
	struct wh_open_file all[WH_FILES_CACHED_MAX + WH_FILE_USERS_MAX];
	uint64_t uses;
};

void wh_open_files_init(struct wh_open_files *files);

/* Finds or adds `name`, and increments its `users`. An entry without a descriptor is the caller's
 * alone, to open. There is always room if each user that finishes closes all that is evicted. */
struct wh_open_file *wh_open_files_use(struct wh_open_files *files, const char *name);

/* Hides `name` from later lookups. The file's current users can continue. */
void wh_open_files_forget(struct wh_open_files *files, const char *name);

/* Removes and returns an unused descriptor that is forgotten or beyond the cache's size, or -1. */
int wh_open_files_evict(struct wh_open_files *files);
