/* How messages leave a queue other than by an ack: as dead letters, or from a holder when they are
 * due. Owner of every struct: the shard's core.
 *
 * A dead letter is usually sent once, at the moment of the death. Two things can come between:
 *
 *   deferred   While memory or the disk has no room for the letter, the dead message is kept as it
 *              is, out of the way of the live ones. deferred.c
 *   spool      A letter that must arrive at least once joins a hidden queue, which is stored and
 *              paged as any other is. spool.c
 *
 * A spool and a holder both forward: they keep each message until its targets confirm it. forward.c
 */
#pragma once

#include "dataplane/log/load.h"
#include "dataplane/shard/private.h"

/* dead_letter.c */

/* Whether the shard may make a dead letter of its own accord. */
bool wh_shard_has_room_for_letter(const struct wh_shard *shard, bool is_logged);

/* Counts a death, and sends or spools its dead letter if the queue has an exchange for that. The
 * message is borrowed. Stores the shards that must sync before it leaves the log. Returns false,
 * having done nothing, if memory has no room for the letter. */
bool wh_dead_letter(struct wh_shard *shard, struct wh_shard_queue *queue,
		    const struct wh_message *message, enum wh_death reason, uint64_t *shards);

/* The same for a message that is taken, which it then discards or defers. */
void wh_queue_bury(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		   enum wh_death reason);

/* The same for one that a full queue has refused. It takes the reference to a blob. */
void wh_queue_bury_refused(struct wh_shard *shard, struct wh_shard_queue *queue,
			   const struct wh_message *message, bool is_dead_letter);

/* The copy to send on of a message that is in a holder or a spool, whose targets are then in the
 * routing table's `found`. NULL if memory has no room for it. */
struct wh_message *wh_onward_copy(struct wh_shard *shard, const struct wh_shard_queue *queue,
				  const struct wh_message *message);

/* Takes a dead letter of the queue's, and sends it to those targets without asking for a confirm.
 * Returns their shards. */
uint64_t wh_send_once(struct wh_shard *shard, struct wh_shard_queue *queue,
		      struct wh_message *letter);

/* x_death.c */

/* The properties of a message's dead letter. The caller frees their bytes. */
struct wh_bytes wh_properties_after_death(struct wh_shard *shard,
					  const struct wh_queue_rules *rules,
					  const struct wh_message *message, enum wh_death reason);

/* Whether a dead letter has died in that queue before, and no client has had a hand in it since. */
bool wh_would_cycle(struct wh_bytes properties, struct wh_bytes queue);

/* deferred.c */

/* Messages that lie next to each other, in a chunk or else in the log, and died for one reason. */
struct wh_deferred_run {
	struct wh_list link;
	struct wh_place places; /* without a chunk if they are in the log */
	uint64_t first_number;
	struct wh_tally all, persistent;
	enum wh_death reason;
	uint8_t priority;
};

struct wh_deferred {
	struct wh_list runs; /* oldest first */
	uint64_t count;
	uint64_t rests_until_us; /* after a load that failed or was put off */
	bool is_loading;
};

static inline uint64_t wh_queue_deferred(const struct wh_shard_queue *queue)
{
	return queue->deferred != NULL ? queue->deferred->count : 0;
}

/* For a message that is taken. */
void wh_queue_defer(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		    enum wh_death reason);

/* These are for a queue that has `deferred`. */

/* Makes the dead letters that there is room for. Returns when to try again. */
uint64_t wh_deferred_resume(struct wh_shard *shard, struct wh_shard_queue *queue);

void wh_deferred_take_load(struct wh_shard *shard, struct wh_shard_queue *queue,
			   struct wh_load *load);
void wh_deferred_destroy(struct wh_shard *shard, struct wh_shard_queue *queue);

/* spool.c */

/* Finds the queue's spool, or makes it. */
struct wh_shard_queue *wh_queue_spool(struct wh_shard *shard, struct wh_shard_queue *queue);

/* Takes the letter. */
void wh_spool_add(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_message *letter);

/* Sends what it can. Returns when to try again. */
uint64_t wh_spool_forward(struct wh_shard *shard, struct wh_shard_queue *spool);

/* The dead letters in the queue's spool, also those that are on their way. */
struct wh_tally wh_queue_spooled(const struct wh_shard_queue *queue);

/* forward.c */

struct wh_forwarder {
	struct wh_shard_queue *queue;
	struct wh_tally held; /* all that it has taken */

	/* One batch is on its way at a time. */
	struct wh_vector batch; /* of struct wh_parcel */
	size_t batch_bytes, first_tries;
	uint64_t shards, first_sequence;
	unsigned marks_awaited;

	struct wh_idmap obstacles; /* what messages wait for, by the id of a full queue */
	struct wh_list probed;     /* those that have let some of their messages try again */
	struct wh_agenda retrying; /* and those messages, which go in the next batch */
	struct wh_idmap partial;   /* by position: the parcels that some of their targets took */
};

static inline struct wh_tally wh_queue_forwarding(const struct wh_shard_queue *queue)
{
	return queue->forwarder != NULL ? queue->forwarder->held : (struct wh_tally){ 0 };
}

/* Those of them that have met an obstacle. The others may be with a consumer already. */
static inline uint64_t wh_queue_obstructed(const struct wh_shard_queue *queue)
{
	return queue->forwarder != NULL
		       ? queue->forwarder->held.count - queue->forwarder->first_tries
		       : 0;
}

static inline bool wh_queue_has_retries_due(const struct wh_shard_queue *queue)
{
	return queue->forwarder != NULL && queue->forwarder->retrying.count > 0;
}

/* Whether one more message may join the next batch, which is then counted against this turn. */
bool wh_forward_has_room(struct wh_shard *shard, const struct wh_shard_queue *queue,
			 bool is_logged);

/* Adds those to the batch whose time has come to try again. */
void wh_forward_retry(struct wh_shard *shard, struct wh_shard_queue *queue);

/* Adds a message that is taken. */
void wh_forward(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place);

/* Ends the batch. Returns whether one is on its way, whose end stirs the queue. */
bool wh_forward_flush(struct wh_shard *shard, struct wh_shard_queue *queue);

/* These are for a queue that has a `forwarder`. */

void wh_forwarder_describe(const struct wh_forwarder *forwarder, struct wh_figures *figures);

/* Discards all that it holds. Copies that are on their way still arrive. */
void wh_forwarder_purge(struct wh_shard *shard, struct wh_shard_queue *queue);
