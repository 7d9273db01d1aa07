/* Snapshots, from which backups are made.
 *
 * The WAL only grows, so the checkpoint and the committed part of each segment are at any moment
 * what a power cut would leave. A snapshot lists those files and keeps them unchanged, while
 * another process copies them one after another. Writes and confirms do not wait for the copy.
 *
 * A snapshot never costs the broker its disk: the store drops it when it needs the space. */
#pragma once

#include "control/store/store.h"

#define WH_SNAPSHOTS_MAX 4

/* A snapshot is dropped if it is not advanced for this long. */
#define WH_SNAPSHOT_IDLE_S 60

struct wh_snapshot_file {
	uint64_t number; /* 0 for the checkpoint */
	uint64_t bytes;  /* the part to copy; 0 for all of the checkpoint's file */
};

/* Owner: the control core. */
struct wh_snapshot {
	uint64_t id;                              /* 0 in a free slot */
	const struct wh_store_settings *settings; /* the store's, with its disk */
	uint64_t expires_us;
	uint64_t bytes; /* of all the files; the checkpoint's part is an estimate */

	/* The checkpoint, and then the segments in order. There are none while the snapshot waits
	 * for a checkpoint that is being written. */
	struct wh_snapshot_file *files;
	size_t file_count;
	size_t copied; /* so many files at the front have been released */
};

/* Returns the id of a new snapshot, or 0 if there are too many or the store is closing. */
uint64_t wh_snapshot_create(struct wh_store *store);

/* Releases the first `copied` files, and returns the snapshot as it now is. It ends once all are
 * released. A result other than NULL proves that those files did not change until now. */
const struct wh_snapshot *wh_snapshot_advance(struct wh_store *store, uint64_t id, size_t copied);

/* Ends a snapshot that its reader has given up. An unknown id is ignored. */
void wh_snapshot_cancel(struct wh_store *store, uint64_t id);
