/* The file `member`, which makes a data directory part of a cluster. It is one block, and is
 * replaced atomically. Only a node that serves no client waits for that. */
#pragma once

#include "control/replica/record.h"
#include "dataplane/io/disk.h"
#include "dataplane/lib/heap.h"

/* The bytes on disk, followed by zeroes. Numbers are little-endian. Owner: the control core. */
struct wh_member {
	char magic[8];
	uint32_t crc; /* of the rest of this struct */
	uint32_t version;
	uint64_t cluster; /* 0 stands for no file */
	uint64_t id;
	uint64_t epoch, epoch_owner; /* the highest that this node has accepted, and whose id */
	uint32_t is_joining;         /* the copy is partial, and may not be a store at all */
	uint32_t is_set_aside;       /* the copy has commits that the cluster has lost */
	char name[WH_NODE_NAME_BYTES];
	char record[WH_ETCD_TEXT_BYTES]; /* as last seen, for when etcd is down or wiped */
};

/* A write of the file that does not block. Owner: the control core. All zeroes is an idle one. */
struct wh_member_writer {
	struct wh_disk *disk;
	struct wh_heap *heap;
	void (*done)(struct wh_member_writer *writer, int error);

	void *memory; /* NULL while it is idle */
	unsigned step;
	struct wh_disk_piece piece;
	struct wh_disk_request request;
};

/* Returns 0, -EBADMSG for a damaged file, -EPROTO for a later release's, or another -errno. Without
 * a file, it returns 0 and all zeroes. */
int wh_member_read(struct wh_disk *disk, struct wh_heap *heap, struct wh_member *member);

/* Returns 0 once the file is synced, or else -errno. */
int wh_member_write(struct wh_disk *disk, struct wh_heap *heap, const struct wh_member *member);

/* The same for an idle writer whose first three fields are set. `done` gets the result. */
void wh_member_start_write(struct wh_member_writer *writer, const struct wh_member *member);
