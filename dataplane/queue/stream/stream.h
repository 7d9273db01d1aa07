/* The stream type: an append-only log, which each consumer reads from an offset of its own. Only
 * retention removes messages. private.h describes how it works. */
#pragma once

#include "dataplane/queue/shard.h"

/* What the streams of one shard share. Owner: the shard's core. */
struct wh_stream_shard {
	struct wh_queue_type type;
	struct wh_shard *shard;
	struct wh_msg_paging limits;
	struct wh_idmap positions;
	uint64_t overtaken; /* the sum over all streams */

	struct wh_list chunks; /* of all the caches, oldest first */
	size_t cached_bytes;

	struct wh_list loads;   /* that readers hold, oldest first */
	struct wh_list waiting; /* readers that want a load, for which there is no room yet */
	size_t loaded_bytes;    /* including loads that were only requested */
	size_t loading_readers; /* those that have or want a load */
	struct wh_timer timer;
};

void wh_streams_init(struct wh_stream_shard *streams, struct wh_shard *shard);

/* Returns false if the position does not exist. */
bool wh_stream_position_stats(const struct wh_stream_shard *streams, wh_id id,
			      struct wh_stats *stats);

/* The handlers of IPC messages that only streams get. */
void wh_stream_on_synced(struct wh_shard *shard, const struct wh_msg_stream_synced *msg);
void wh_stream_on_set_position(struct wh_shard *shard, const struct wh_msg_position *msg);
void wh_stream_on_drop_position(struct wh_shard *shard, const struct wh_msg_position *msg);
