/* What a queue knows of the messages whose deliveries have failed, and the messages that it holds
 * back until a time. It exists only while there are such. Owner of every struct: the shard's core.
 */
#pragma once

#include "dataplane/queue/timetable.h"

struct wh_attempts {
	uint64_t due_us; /* before which it is not delivered again */
	wh_id conn;      /* that holds it in isolation, or 0 */
	uint32_t count;
	uint8_t crashes;   /* of workers that held it, as far as that matters */
	uint8_t overtimes; /* isolations that ran out of time before the worker died */
	bool is_suspect;
	bool has_company;    /* it is a suspect, and its worker has been given others as well */
	bool has_overstayed; /* its latest isolation ran out of time */
	bool is_stored;
};

struct wh_retries {
	struct wh_idmap attempts;   /* by the message's number, or else its position */
	struct wh_idmap isolations; /* the suspect that each session holds alone */
	struct wh_agenda delayed;   /* by the time; these are neither ready nor unacknowledged */
	uint64_t delayed_bytes;     /* of their bodies */

	/* Consumers that may not have the next message, for as long as that is this suspect, or
	 * none. */
	struct wh_list passed_over;
	const struct wh_attempts *next_suspect;
	uint64_t patience_ends_us; /* for the first of them */
};

static inline bool wh_queue_has_delivery_limit(const struct wh_shard_queue *queue)
{
	return queue->rules != NULL && queue->rules->delivery_limit != WH_UNLIMITED;
}

/* In memory and on disk. */
static inline struct wh_tally wh_queue_delayed(const struct wh_shard_queue *queue)
{
	struct wh_tally all =
		queue->timetable != NULL ? queue->timetable->away : (struct wh_tally){ 0 };

	if (queue->retries != NULL)
		wh_tally_add(&all, (struct wh_tally){ queue->retries->delayed.count,
						      queue->retries->delayed_bytes });
	return all;
}

/* For a message that waits by itself: its chunk, its records and their spare room. */
#define WH_WAITING_OVERHEAD_BYTES 224

static inline size_t wh_waiting_bytes(const struct wh_message *message)
{
	return wh_message_weight(message) + WH_WAITING_OVERHEAD_BYTES;
}

/* Orders messages that are due together. A holder reads its own in any order, so it is their
 * numbers that tell which came first. */
static inline uint64_t wh_waiting_rank(struct wh_place place)
{
	return place.chunk->has_numbers ? wh_bit(63) | wh_message_number(wh_place_message(place))
					: wh_place_position(place);
}

/* A number that is subtracted is given negated. */
static inline void wh_shard_count_waiting(struct wh_shard *shard, size_t bytes)
{
	shard->waiting_bytes += bytes;
}

/* When the queue has to be dispatched again for their sake. */
static inline uint64_t wh_retries_due_us(const struct wh_retries *retries)
{
	return WH_MIN(wh_agenda_least_key(&retries->delayed), retries->patience_ends_us);
}

/* retry.c */

struct wh_retries *wh_queue_retries(struct wh_shard *shard, struct wh_shard_queue *queue);

/* NULL if it has not failed. */
struct wh_attempts *wh_attempts_of(const struct wh_shard_queue *queue, struct wh_place place);

/* Has the store keep only the counts that are in memory, after a purge of retries that were not. */
void wh_retries_store_anew(struct wh_shard *shard, struct wh_shard_queue *queue);

/* These are for a queue that has `retries`. */

/* These take the record of a message that has failed out of memory and put it back. The store keeps
 * its own meanwhile. */
void wh_attempts_take(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		      struct wh_attempts *copy);
void wh_attempts_put(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		     const struct wh_attempts *copy);

/* As wh_retries_forget, for a message that ends without coming back into memory. */
void wh_retries_forget_logged(struct wh_shard *shard, struct wh_shard_queue *queue, uint64_t number,
			      uint8_t priority);

/* Frees what is no longer needed, which may be all. */
void wh_retries_tidy(struct wh_shard *shard, struct wh_shard_queue *queue);

/* suspect.c */

static inline bool wh_is_suspect(const struct wh_shard_queue *queue,
				 const struct wh_attempts *attempts)
{
	return attempts != NULL && attempts->is_suspect && wh_queue_has_delivery_limit(queue);
}

/* Whether isolation lets this consumer have the next message, whose attempts may be NULL. If so,
 * the caller assigns it. */
bool wh_isolation_admit(struct wh_shard *shard, const struct wh_shard_consumer *consumer,
			struct wh_attempts *next);

/* For a consumer that has left the rotation, and is not admitted. */
void wh_isolation_pass_over(struct wh_shard_consumer *consumer);

/* Puts all those back into the rotation. */
void wh_isolation_reconsider(struct wh_shard_queue *queue);

/* The same, if what kept them out may have changed. */
void wh_isolation_review(struct wh_shard *shard, struct wh_shard_queue *queue);

/* Does nothing unless a session holds the message in isolation. */
void wh_isolation_end(struct wh_shard *shard, struct wh_shard_queue *queue,
		      struct wh_attempts *attempts);

/* For a requeue that has just been counted. Returns whether the message itself is to blame. */
bool wh_attempts_judge(const struct wh_shard_queue *queue, struct wh_attempts *attempts,
		       struct wh_return why);

/* delay.c */

/* For a message that is taken, and stays in memory. */
void wh_queue_hold_until(struct wh_shard *shard, struct wh_shard_queue *queue,
			 struct wh_place place, uint64_t due_us);

/* For one whose retry is due then, and which may wait on disk. */
void wh_queue_delay(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		    uint64_t due_us);

/* Delays the lane's front, if that has come back from the disk before its time. Returns whether. */
bool wh_queue_delay_front(struct wh_shard *shard, struct wh_shard_queue *queue,
			  struct wh_backlog *subqueue);

/* Delays the messages that a holder has in its lane. */
void wh_holder_hold_all(struct wh_shard *shard, struct wh_shard_queue *holder);

/* Sends on those that are due. Returns when to do that again.
 */
uint64_t wh_holder_forward(struct wh_shard *shard, struct wh_shard_queue *holder);

/* Makes the retries ready whose time has come. */
void wh_queue_end_delays(struct wh_shard *shard, struct wh_shard_queue *queue);

void wh_queue_purge_delayed(struct wh_shard *shard, struct wh_shard_queue *queue);
