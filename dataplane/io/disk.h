/* The interface to one flat directory of files, which drivers/disk and the simulator implement.
 *
 * It promises no more than POSIX does. Requests run in any order. A crash may lose all or part of a
 * write until its file is synced, and may lose a file's creation, renaming or removal until the
 * directory is synced. */
#pragma once

#include <errno.h>

#include "dataplane/lib/list.h"

/* The alignment of every buffer, length and offset that is read or written. */
#define WH_DISK_ALIGNMENT (4 * WH_KIB)
#define WH_DISK_NAME_BYTES 32
#define WH_DISK_PIECES_MAX 64

/* An empty file that every user of a real directory locks with flock(2). `list` leaves it out. */
#define WH_DISK_LOCK_NAME "lock"

/* The first aligned address in a buffer that is WH_DISK_ALIGNMENT larger than needed. */
static inline void *wh_disk_align(void *memory)
{
	return (uint8_t *)memory + -(uintptr_t)memory % WH_DISK_ALIGNMENT;
}

enum wh_disk_op {
	WH_DISK_CREATE, /* a file of `bytes` preallocated zeroes; replaces any of that name */
	WH_DISK_READ,   /* one piece; short only at the end of the file */
	WH_DISK_WRITE,  /* all the pieces, which may lengthen the file */
	WH_DISK_SYNC,
	WH_DISK_RENAME, /* to `new_name`; replaces any file of that name */
	WH_DISK_REMOVE,
	WH_DISK_SYNC_DIRECTORY,
	WH_DISK_EXCHANGE, /* swaps two names atomically; -EINVAL if that is unsupported */
	WH_DISK_COMPUTE,  /* calls `compute` on one of the driver's threads; it never fails */
};

struct wh_disk_piece {
	uint8_t *data;
	size_t bytes;
};

struct wh_disk_request;

typedef void wh_disk_request_fn(struct wh_disk_request *request);

/* Owner: the disk, from submission until it calls `done`. The same goes for the pieces. */
struct wh_disk_request {
	enum wh_disk_op op;
	char name[WH_DISK_NAME_BYTES], new_name[WH_DISK_NAME_BYTES];
	uint64_t offset, bytes;
	const struct wh_disk_piece *pieces;
	unsigned piece_count;
	bool then_sync; /* a write is done only once fdatasync has followed it */

	/* For work on a file's bytes that would hold up the caller. It must not block or allocate,
	 * and may touch only memory that the caller has lent with the request. */
	wh_disk_request_fn *compute;

	wh_disk_request_fn *done; /* may submit requests, this one too */
	int64_t result;           /* -errno, or the bytes read, or 0 */
	struct wh_list link;      /* for the driver's own use */
};

static inline bool wh_disk_is_full(int64_t result)
{
	return result == -ENOSPC || result == -EDQUOT;
}

/* The size that is assumed for a file system that reports none. */
#define WH_DISK_UNKNOWN_BYTES (WH_KIB * WH_GIB)

struct wh_disk_space {
	uint64_t free_bytes, total_bytes;
	bool is_stale;    /* the values were measured just after the last call that was no repeat */
	bool is_repeated; /* no measurement has finished since the last call */
};

typedef void wh_disk_name_fn(void *context, const char *name);

struct wh_disk;

struct wh_disk_ops {
	/* Never fails, and never calls `done`. The request might start only at the next poll. */
	void (*submit)(struct wh_disk *disk, struct wh_disk_request *request);

	/* Calls `done` for finished requests, and starts submitted ones. Returns whether there were
	 * any of either. When idle, it makes no system call. */
	bool (*poll)(struct wh_disk *disk);

	/* `measure` and `list` return 0 or -errno. `measure` does not wait for the file system. */
	int (*measure)(struct wh_disk *disk, struct wh_disk_space *space);

	/* The next three block, so they are for start-up and for a node that changes its role.
	 * Other requests may be in flight. `run` carries out one request, which is no computation,
	 * and sets its result. It may wait for those that have started, but starts no other, and
	 * calls no `done`. */
	int (*list)(struct wh_disk *disk, wh_disk_name_fn *found, void *context);
	void (*run)(struct wh_disk *disk, struct wh_disk_request *request);
	/* Returns a file's length, or 0 if that is unknown. This pointer may be NULL. */
	uint64_t (*length)(struct wh_disk *disk, const char *name);
};

/* The first member of each driver's own struct. Owner: the control core, once it runs. */
struct wh_disk {
	const struct wh_disk_ops *ops;
	const char *path;       /* for log and error texts */
	uint64_t device, inode; /* by which another process can recognise the directory */
};
