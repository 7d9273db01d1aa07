/* The interface to one flat directory of files, which drivers/disk and the simulator implement.
 *
 * It promises what POSIX does and no more. Requests run in any order. What was written may be lost,
 * in part or whole, until its file is synced; and a name that was made, changed or removed, until
 * the directory is. */
#pragma once

#include <errno.h>

#include "dataplane/lib/list.h"

/* Of every buffer, length and offset that is read or written. */
#define WH_DISK_ALIGNMENT (4 * WH_KIB)
#define WH_DISK_NAME_BYTES 32
#define WH_DISK_PIECES_MAX 64

/* An empty file, which whoever uses a real directory locks with flock(2). It is not listed. */
#define WH_DISK_LOCK_NAME "lock"

/* The first aligned address in memory that is WH_DISK_ALIGNMENT larger than needed. */
static inline void *wh_disk_align(void *memory)
{
	return (uint8_t *)memory + -(uintptr_t)memory % WH_DISK_ALIGNMENT;
}

enum wh_disk_verb {
	WH_DISK_CREATE, /* a file of `bytes` reserved zeroes, in place of any other */
	WH_DISK_READ,   /* one piece; short only at the end of the file */
	WH_DISK_WRITE,  /* all the pieces, which may lengthen the file */
	WH_DISK_SYNC,
	WH_DISK_RENAME, /* to `new_name`, in place of any other */
	WH_DISK_REMOVE,
	WH_DISK_SYNC_DIRECTORY,
	WH_DISK_EXCHANGE, /* two files' names, at once; -EINVAL where that cannot be done */
};

struct wh_disk_piece {
	uint8_t *data;
	size_t bytes;
};

/* Owner: the disk, with the pieces, from its submission until `done` is called. */
struct wh_disk_request {
	enum wh_disk_verb verb;
	char name[WH_DISK_NAME_BYTES], new_name[WH_DISK_NAME_BYTES];
	uint64_t offset, bytes;
	const struct wh_disk_piece *pieces;
	unsigned piece_count;
	bool then_sync; /* a write is done only once fdatasync has followed it */

	void (*done)(struct wh_disk_request *request); /* may submit this or any other */
	int64_t result;                                /* -errno, or the bytes read, or 0 */
	struct wh_list link;                           /* the disk's to use */
};

static inline bool wh_disk_is_full(int64_t result)
{
	return result == -ENOSPC || result == -EDQUOT;
}

/* What a file system that does not know its size is taken to have. */
#define WH_DISK_UNKNOWN_BYTES (WH_KIB * WH_GIB)

struct wh_disk_space {
	uint64_t free_bytes, total_bytes;
	bool is_stale; /* it is what was found the time before */
};

typedef void wh_disk_name_fn(void *context, const char *name);

struct wh_disk;

struct wh_disk_ops {
	/* Never refuses, and never calls `done`. The request may not start before the next poll. */
	void (*submit)(struct wh_disk *disk, struct wh_disk_request *request);

	/* Calls `done` for what has finished, and starts what was submitted. Returns whether there
	 * was either. With nothing to do it makes no system call. */
	bool (*poll)(struct wh_disk *disk);

	/* These return 0 or -errno. */
	int (*measure)(struct wh_disk *disk, struct wh_disk_space *space);

	/* These block, and are for start-up. `run` carries out one request and sets its result,
	 * without calling `done`. */
	int (*list)(struct wh_disk *disk, wh_disk_name_fn *found, void *context);
	void (*run)(struct wh_disk *disk, struct wh_disk_request *request);
	/* Of a file, or 0 if that is not known. It may be NULL. */
	uint64_t (*length)(struct wh_disk *disk, const char *name);
};

/* Starts each implementation's own struct. Owner: the control core, once it runs. */
struct wh_disk {
	const struct wh_disk_ops *ops;
	const char *path; /* for messages */
};
