/* The open descriptors, by name. This only keeps the books: its caller opens and closes. */
#pragma once

#include "dataplane/io/disk.h"

#define WH_FILES_KEPT 16
#define WH_FILE_USERS_MAX 32

/* It is free while it has neither a descriptor nor a user. Owner: the disk. */
struct wh_open_file {
	char name[WH_DISK_NAME_BYTES]; /* empty once the name may mean another file */
	int fd;                        /* -1 until its first user has opened it */
	unsigned users;
	uint64_t last_use;
};

/* Owner: the disk. */
struct wh_open_files {
	struct wh_open_file all[WH_FILES_KEPT + WH_FILE_USERS_MAX];
	uint64_t uses;
};

void wh_open_files_init(struct wh_open_files *files);

/* If the file has no descriptor, it is the caller's alone, to open. There is always room, provided
 * that each user, once it has left, takes all that is unwanted. */
struct wh_open_file *wh_open_files_use(struct wh_open_files *files, const char *name);

static inline void wh_open_file_leave(struct wh_open_file *file)
{
	file->users--;
}

/* Those who use the file now may go on, but nobody else finds it. */
void wh_open_files_forget(struct wh_open_files *files, const char *name);

/* Gives up a descriptor that is unused and either forgotten or one too many, or returns -1. */
int wh_open_files_take_unwanted(struct wh_open_files *files);
