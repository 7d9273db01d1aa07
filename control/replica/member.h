/* The file `member`, which makes a data directory part of a cluster. It is one block, and is
 * replaced atomically. Reading and writing it block, and are rare. */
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

/* Returns 0, -EBADMSG for a damaged file, -EPROTO for a later release's, or another -errno. Without
 * a file, it returns 0 and all zeroes. */
int wh_member_read(struct wh_disk *disk, struct wh_heap *heap, struct wh_member *member);

/* Returns 0 once the file is synced, or else -errno. */
int wh_member_write(struct wh_disk *disk, struct wh_heap *heap, const struct wh_member *member);
