/* The store: one write-ahead log (WAL) for all queues, and an index of what is live in it. It holds
 * messages, by subqueue and sequence number, and definitions, whose text it never interprets.
 *
 * Blocks come from shards, from wh_store_append and from the compactor. Each gets its position in
 * the WAL in append_block(), and is acknowledged in commit_block() once it is synced and indexed.
 * Both are in writer.c. In a cluster, mirror.h comes between them. Only the control core calls
 * these functions. */
#pragma once

#include "control/base/completion.h"
#include "dataplane/wal/format.h"

#define WH_STORE_ERROR_BYTES 1024

struct wh_store;
struct wh_store_mirror;

/* A size that is 0 is chosen to suit the memory budget and the file system. Owner: the caller. */
struct wh_store_settings {
	struct wh_disk *disk;
	struct wh_heap *heap;      /* for the store alone, on the control core */
	uint64_t random;           /* identifies a new store */
	uint64_t free_bytes_min;   /* publishers are blocked while the disk has less */
	size_t segment_bytes;      /* block and step sizes are derived from this */
	size_t subqueue_bytes_max; /* not for the store, but for wh_paging_start; 0 for no limit */
	struct wh_store_mirror *mirror; /* NULL for a lone broker */
};

/* Turns an empty directory into an empty store, whose checkpoint files have `file_bytes`. It
 * blocks, and returns 0 or -errno. */
int wh_store_format(struct wh_disk *disk, struct wh_heap *heap, uint64_t store_id,
		    uint64_t file_bytes);

/* Recovers the store, or creates one in an empty directory. Blocks. On failure, returns NULL. */
struct wh_store *wh_store_open(struct wh_control_base *base,
			       const struct wh_store_settings *settings,
			       char error[WH_STORE_ERROR_BYTES]);

/* Returns whether there was anything to do. */
bool wh_store_poll(struct wh_store *store);

/* Makes the shards flush, and commits everything. No connection may be left. Call this until it
 * returns true. Nothing may be appended once wh_store_is_closed, which holds a little earlier. */
bool wh_store_close(struct wh_store *store);
bool wh_store_is_closed(const struct wh_store *store);

/* Append and commit */

/* Returns a store id that no queue or definition has had. */
uint64_t wh_store_new_id(struct wh_store *store);

/* Appends a record of the control core's own. `text` must be empty except for a DEFINE. Returns the
 * record's log sequence number (LSN). The records in shards' blocks have no LSN. */
uint64_t wh_store_append(struct wh_store *store, enum wh_record_type type, uint64_t store_id,
			 struct wh_bytes text);
uint64_t wh_store_last_lsn(const struct wh_store *store);
bool wh_store_is_committed(const struct wh_store *store, uint64_t lsn);

/* Calls `then` once every LSN so far is committed, which may be at once. */
void wh_store_await_commit(struct wh_store *store, struct wh_completion *completion,
			   wh_completion_fn *then);

/* Appends a shard's block. The shard gets SYNCED once the block is committed. */
void wh_store_on_block(struct wh_store *store, const struct wh_msg_block *msg);

/* Replay and reads, which see only what is committed */

/* Visits each live definition, oldest first. Stops and returns false as soon as `visit` does. */
bool wh_store_replay(const struct wh_store *store,
		     bool (*visit)(void *context, uint64_t store_id, struct wh_bytes text),
		     void *context);

/* Sends the queue's shard a RESTORE for this subqueue, if the store knows the subqueue. */
void wh_store_replay_subqueue(const struct wh_store *store, wh_id queue, uint64_t subqueue_id);

/* Sends the queue's shard a RESTORE_NOTE for each of the queue's notes, oldest first. */
void wh_store_replay_notes(const struct wh_store *store, wh_id queue, uint64_t store_id);

/* The persistent messages of all queues. It visits each subqueue, so it is for the start. */
uint64_t wh_store_count_messages(const struct wh_store *store);

bool wh_store_is_empty(const struct wh_store *store);
bool wh_store_has_definition(const struct wh_store *store, uint64_t store_id);
bool wh_store_has_message(const struct wh_store *store, uint64_t subqueue_id, uint64_t seq);

/* A shard sends LOAD to have messages read, gets LOADED, and returns its buffer with LOAD_DONE. If
 * a large body stays in that buffer, DROP_STORE_BLOB releases the body's reference later. */
void wh_store_on_load(struct wh_store *store, const struct wh_msg_load *msg);
void wh_store_on_load_done(struct wh_store *store, const struct wh_msg_loaded *msg);
void wh_store_on_drop_blob(struct wh_store *store, const struct wh_msg_drop_blob *msg);

/* Status, for back-pressure and for the operator */

/* Owner: the caller. */
struct wh_store_status {
	const char *path;
	uint64_t free_bytes, free_bytes_min, used_bytes, block_bytes;
	uint64_t syncs, reads, damages; /* counts since the start */
	uint64_t unresponsive_us;       /* how long the disk has left a request unanswered */
	bool is_low, is_hung; /* low: below free_bytes_min, or out of room for new segments */
	bool is_failing;      /* the disk is hung, or gives errors */
	bool is_replicated;
	bool lacks_copies; /* too few nodes of the cluster take the writes */
};

struct wh_store_status wh_store_status(const struct wh_store *store);

/* Replaces the setting of that name, for as long as the store is open. */
void wh_store_set_free_bytes_min(struct wh_store *store, uint64_t bytes);

/* A cheap, conservative estimate of the disk space that new messages may take: the free space as
 * last measured, less what has been written since and what the store is about to write. */
uint64_t wh_store_free_bytes(const struct wh_store *store);

/* Whether the index has outgrown its share of memory and the compactor is merging records to shrink
 * it. Publishers have to wait meanwhile. */
bool wh_store_index_is_full(const struct wh_store *store);

/* Whether the checkpoint files have room for more definitions, or the disk can give them that. */
bool wh_store_accepts_definitions(const struct wh_store *store);

/* Whether the disk has space, writes succeed, and few LSNs are uncommitted. Work that can wait
 * checks this before it appends. */
bool wh_store_keeps_up(const struct wh_store *store);
