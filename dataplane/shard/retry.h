/* What a queue knows of the messages whose deliveries have failed, and the messages that it holds
 * back until a time. It exists only while there are such. Owner of every struct: the shard's core.
 *
 * When a worker dies with several messages, any of them may be why. All become suspects, and a
 * suspect goes only to a connection that holds nothing else of its queue, and gets nothing else
 * meanwhile. So a later death can be blamed on one. */
#pragma once

#include "dataplane/shard/private.h"

struct wh_attempts {
	uint64_t due_us; /* before which it is not delivered again */
	wh_id session;   /* that holds it, as a suspect; or 0 */
	uint32_t count;
	bool is_suspect, is_stored;
};

struct wh_retries {
	struct wh_idmap attempts;    /* by the message's number, or else its position */
	struct wh_idmap quarantines; /* the sessions that hold a suspect */
	struct wh_agenda delayed;    /* by the time; these are neither ready nor unacknowledged */
	wh_id busy_session;          /* known, within one dispatch, to hold something */
};

static inline size_t wh_queue_delayed(const struct wh_shard_queue *queue)
{
	return queue->retries != NULL ? queue->retries->delayed.count : 0;
}

/* retry.c */

struct wh_retries *wh_queue_retries(struct wh_shard *shard, struct wh_shard_queue *queue);

/* NULL if it has not failed. */
struct wh_attempts *wh_attempts_of(const struct wh_shard_queue *queue, struct wh_place place);

/* These are for a queue that has `retries`. */

/* Whether the lane's front may go to this consumer now. If so, the caller assigns it. */
bool wh_retries_admit(struct wh_shard *shard, const struct wh_shard_consumer *consumer,
		      const struct wh_backlog *lane);

/* As wh_retries_forget, for a message that ends without coming back into memory. */
void wh_retries_forget_logged(struct wh_shard *shard, struct wh_shard_queue *queue, uint64_t number,
			      uint8_t priority);

/* Frees what is no longer needed, which may be all. */
void wh_retries_tidy(struct wh_shard *shard, struct wh_shard_queue *queue);

/* delay.c */

/* For a message that is taken. */
void wh_queue_delay(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		    uint64_t due_us);

/* Delays the lane's front, if that has come back from the disk before its time. Returns whether. */
bool wh_queue_delay_front(struct wh_shard *shard, struct wh_shard_queue *queue,
			  struct wh_backlog *lane);

/* Makes those ready whose time has come; a holder sends them on instead. */
void wh_queue_end_delays(struct wh_shard *shard, struct wh_shard_queue *queue);

void wh_queue_purge_delayed(struct wh_shard *shard, struct wh_shard_queue *queue);
