/* Deduplication, for any type of queue: a cache of the ids that the queue has seen lately.
 *
 * The cache holds each id whole, so different ids never collide. The id of a persistent message is
 * stored in a note, which a crash keeps or loses together with the message. Owner of every struct:
 * the shard's core. */
#pragma once

#include "dataplane/lib/list.h"
#include "dataplane/message/message.h"

struct wh_dedup;
struct wh_queue;
struct wh_wal_log;

/* What all the caches of one shard share. */
struct wh_dedup_shard {
	size_t bytes;
	struct wh_list caches;
	struct wh_dedup
		*largest; /* of those compared lately; it gives way when `bytes` is too much */
	struct wh_dedup_stats totals;
};

/* One message's id. It is empty if the message has none, or is exempt. */
struct wh_dedup_id {
	struct wh_bytes bytes;
	uint8_t scratch[1 + sizeof(uint32_t) + WH_SHORTSTR_MAX];
};

/* Creates, shrinks or removes the queue's cache, as its arguments say. */
void wh_dedup_apply_args(struct wh_queue *queue);
void wh_dedup_destroy(struct wh_queue *queue);
void wh_dedup_restore(struct wh_queue *queue, struct wh_bytes note);
void wh_dedup_stats(const struct wh_queue *queue, struct wh_dedup_stats *stats);

/* The last two are for a queue that has `dedup`. */

/* Fills in `id`. If the queue has seen it, drops the message and returns true. The publisher's
 * confirm then waits for the sync of the original. A message that `is_persistent` in this queue is
 * no duplicate of one that was not, since its confirm promises more. */
bool wh_dedup_drops(struct wh_queue *queue, const struct wh_message *message,
		    struct wh_publisher from, bool is_persistent, struct wh_dedup_id *id);

/* Call right after queueing that message. `log` is NULL unless it was appended there as a
 * persistent one. */
void wh_dedup_remember(struct wh_queue *queue, const struct wh_dedup_id *id,
		       const struct wh_wal_log *log);
