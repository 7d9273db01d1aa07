/* The store's side of replication. With a mirror, a write that is synced on this node's disk is
 * committed only when the mirror says that the other copies have it too. The next write starts only
 * then, so no copy is ever more than one write ahead of the commit point. */
#pragma once

#include "control/store/recovery.h"
#include "control/store/store.h"

/* Owner: the control core. Its creator sets every member but `has_news`, which it only clears. */
struct wh_store_mirror {
	uint64_t epoch;
	struct wh_recovery
		*recovery; /* of the synced directory; wh_store_open takes its contents */

	uint64_t free_bytes;         /* the least on any other node of the in-sync set */
	unsigned checkpoint_readers; /* while there are any, no checkpoint begins */
	bool lacks_copies;           /* so publishers are blocked */

	bool has_news; /* what wh_store_wal returns has changed */
	void (*on_retired)(struct wh_store_mirror *mirror, uint64_t segment);
};

/* Retired segments are kept for reuse, up to this many, and only for this long after the WAL last
 * filled a segment. That goes for a standby too. */
#define WH_RETIRED_KEPT_MAX 8
#define WH_RETIRED_KEPT_US (3 * WH_SECOND_US)

/* The state of the WAL at one moment. Owner: the caller. */
struct wh_wal_state {
	uint64_t store, segment_bytes, block_bytes;
	struct wh_wal_position committed;
	struct wh_wal_position
		synced; /* on this node; if that is later, a write awaits its commit */
	struct wh_wal_position checkpoint; /* where the synced checkpoint has replay start */
	bool is_opened;                    /* the OPENED record is committed */
	bool is_checkpointing;             /* so the file `checkpoint` may change */
	bool keeps_retired;                /* for reuse; every node of the set has room for that */

	/* The write after `committed`, from its start until it fails or is committed. It has no
	 * pieces if it is too large to be in memory in its final form. */
	struct wh_wal_position write_at, write_end;
	const struct wh_disk_piece *pieces;
	unsigned piece_count;
	bool is_reused; /* it goes to a reused file, which the WAL will leave once it is at rest */
};

struct wh_wal_state wh_store_wal(const struct wh_store *store);

/* Commits the write that awaits it. */
void wh_store_commit(struct wh_store *store);

/* The synced length of a segment of the WAL, or 0 if the segment is not or no longer part of it. */
uint64_t wh_store_segment_bytes(const struct wh_store *store, uint64_t segment);

/* Returns the numbers of the WAL's segments from `first` on, sorted. The caller frees them to the
 * store's heap. */
uint64_t *wh_store_list_segments(const struct wh_store *store, uint64_t first, size_t *count);

/* Keeps a segment of the WAL from being retired while it is read. */
void wh_store_pin(struct wh_store *store, uint64_t segment);
void wh_store_unpin(struct wh_store *store, uint64_t segment);
