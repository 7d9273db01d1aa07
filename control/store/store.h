/* The store, as the rest of control sees it. It writes one log for all queues, keeps a catalog of
 * what is live in it, and reads messages back for the shards. docs/persistence.md has the design.
 */
#pragma once

#include "control/base/completion.h"
#include "dataplane/wal/format.h"

struct wh_attempts;
struct wh_catalog;

/* Owner: the caller. */
struct wh_store_status {
	const char *path;
	uint64_t free_bytes, free_bytes_min, used_bytes;
	uint64_t syncs, damages;
	uint64_t silence_us; /* for which the disk has not answered a request */
	bool is_low, is_hung;
	bool is_failing; /* it is hung, or gives errors */
};

/* Returns whether there was anything to do. */
bool wh_store_poll(struct wh_store *store);

/* A safe figure for what new messages may take of the disk: what was last measured, less what has
 * been written since and what the store itself is about to write. It is cheap. */
uint64_t wh_store_free_bytes(const struct wh_store *store);

/* Whether the index has outgrown its share of memory, and publishers are to wait while the cleaner
 * merges records. It is true only while that goes on. */
bool wh_store_is_behind(const struct wh_store *store);

struct wh_heap *wh_store_heap(const struct wh_store *store);
size_t wh_store_memory_used(const struct wh_store *store);
enum wh_disk_level wh_store_disk_level(const struct wh_store *store);
struct wh_store_status wh_store_status(const struct wh_store *store);

/* All that is synced. */
const struct wh_catalog *wh_store_catalog(const struct wh_store *store);

struct wh_attempts *wh_store_attempts(struct wh_store *store);

/* A key that no queue or definition has had. */
uint64_t wh_store_new_key(struct wh_store *store);

/* Logs one of control's own records, with a text if it is a DEFINE. Returns its serial number. */
uint64_t wh_store_add(struct wh_store *store, enum wh_record_type type, uint64_t key,
		      struct wh_bytes text);

/* Whether the checkpoint has room for more definitions, or the disk to give it that. */
bool wh_store_takes_definitions(const struct wh_store *store);

/* Whether it has room, and few of those records are waiting. */
bool wh_store_keeps_up(const struct wh_store *store);

/* Whether it takes no more of them. */
bool wh_store_is_closed(const struct wh_store *store);

bool wh_store_is_synced(const struct wh_store *store, uint64_t serial);

/* Calls `then` once all of those records are synced, which may be at once. */
void wh_store_await(struct wh_store *store, struct wh_completion *completion,
		    wh_completion_fn *then);

/* For when no connection is left. Syncs all, and starts nothing more. Calling it again does no
 * harm. Returns whether that is done. */
bool wh_store_close(struct wh_store *store);

void wh_store_on_block(struct wh_store *store, const struct wh_msg_block *msg);
void wh_store_on_load(struct wh_store *store, const struct wh_msg_load *msg);
void wh_store_on_load_done(struct wh_store *store, const struct wh_msg_loaded *msg);
void wh_store_on_drop_blob(struct wh_store *store, const struct wh_msg_drop_blob *msg);
