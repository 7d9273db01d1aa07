/* How messages leave a queue other than by an ack: as dead letters, or from a holder when they are
 * due. Owner of every struct: the shard's core.
 *
 * A dead letter is usually sent once, at the moment of the death. Two things can come between:
 *
 *   deferred   While memory or the disk has no room for the letter, the dead message is kept as it
 *              is, out of the way of the live ones. deferred.c
 *   spool      A letter that must arrive at least once, or has more copies than can be made at
 *              once, joins a hidden queue, which is stored and paged as any other is. spool.c
 *
 * A spool and a holder both forward: they keep each message until its targets confirm it. forward.c
 */
#pragma once

#include "dataplane/queue/private.h"
#include "dataplane/wal/load.h"

/* dead_letter.c */

/* A dead letter is larger than its message, so none is made from the last of memory or of the disk.
 * That is left for forwarding, which empties the spools that may have filled the rest. With a
 * store, a letter that finds memory full goes to the disk, and so makes room. */
static inline bool wh_shard_has_room_for_letter(const struct wh_shard *shard)
{
	return shard->journal.block_bytes > 0 ? shard->journal.disk_level != WH_DISK_EXHAUSTED
					      : shard->memory_level < WH_MEMORY_FULL;
}

/* Whether control has no room left even for the largest copy that is not in a blob. */
static inline bool wh_shard_is_refused(const struct wh_shard *shard)
{
	return wh_credit_refuses(shard->credit, wh_cost_of(1, WH_SMALL_CONTENT_MAX + WH_KIB, 0));
}

/* Whether dead letters have to wait for more than a moment. */
static inline bool wh_shard_is_starved(const struct wh_shard *shard)
{
	return !wh_shard_has_room_for_letter(shard) || wh_shard_is_refused(shard);
}

/* Whether the shard may send a copy of that cost of its own accord now. */
bool wh_shard_may_send(struct wh_shard *shard, struct wh_cost cost);

/* When to try again what it may not. */
uint64_t wh_shard_retry_us(const struct wh_shard *shard);

/* The same for forwarding, which keeps its pace while no new letter may be made. */
uint64_t wh_forward_retry_us(const struct wh_shard *shard);

/* Whether the dead letter of a message with so many bytes may be made now. */
bool wh_queue_admits_letter(struct wh_shard *shard, const struct wh_shard_queue *queue,
			    size_t bytes);

/* Counts a death, and sends or spools its dead letter if the queue has an exchange for that. The
 * message is borrowed. Stores the shards that must sync before it leaves the log. Returns false,
 * having done nothing, if the heap has no room for the letter. */
bool wh_dead_letter(struct wh_shard *shard, struct wh_shard_queue *queue,
		    const struct wh_message *message, enum wh_death reason, uint64_t *shards);

/* The same for a message that is taken, which it then discards; or defers, if it is not admitted.
 */
void wh_queue_bury(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		   enum wh_death reason);

/* For one from the middle of its lane, which a purge could not tell from the living if it were
 * deferred. Its letter may overdraw the core's credit. */
void wh_queue_bury_at_once(struct wh_shard *shard, struct wh_shard_queue *queue,
			   struct wh_place place, enum wh_death reason);

/* The same for one that a full queue has refused. It takes the reference to a blob. */
void wh_queue_bury_refused(struct wh_shard *shard, struct wh_shard_queue *queue,
			   const struct wh_message *message, bool is_dead_letter);

/* The copy to send on of a message that is in a holder or a spool. NULL if the heap has no room. */
struct wh_message *wh_onward_copy(struct wh_shard *shard, const struct wh_shard_queue *queue,
				  const struct wh_message *message);

/* Puts the targets of such a copy into the routing table's `found`. */
void wh_onward_match(struct wh_shard *shard, const struct wh_shard_queue *queue,
		     const struct wh_message *copy);

/* x_death.c */

/* The properties of a message's dead letter. The caller frees their bytes. */
struct wh_bytes wh_properties_after_death(struct wh_shard *shard, const struct wh_queue_args *rules,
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
	struct wh_tally all;
	uint64_t rests_until_us; /* after a load that failed or was put off */
	bool is_loading;
};

static inline struct wh_tally wh_queue_deferred(const struct wh_shard_queue *queue)
{
	return queue->deferred != NULL ? queue->deferred->all : (struct wh_tally){ 0 };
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

/* Those of its dead letters that wait only for their turn, or for room in memory or on disk. */
uint64_t wh_queue_unsent_letters(const struct wh_shard_queue *queue);

/* forward.c */

/* A message whose copies are being sent. */
struct wh_fanout {
	struct wh_parcel *parcel; /* NULL for none */
	struct wh_message *copy;
	wh_id *targets;
	size_t sent, count, capacity;
	bool is_retry;
};

struct wh_forwarder {
	struct wh_shard_queue *queue;
	struct wh_tally held; /* all that it has taken */
	uint64_t obstructed;  /* those of them that wait at an obstacle */
	struct wh_fanout fanout;

	/* One batch of copies is on its way at a time. */
	struct wh_sent_copy *batch;
	size_t batch_count, batch_capacity, batch_bytes;
	uint64_t shards, first_sequence;
	unsigned marks_awaited;

	struct wh_idmap obstacles; /* what copies wait for, by the id of a full queue */
	struct wh_list probed;     /* those that have let some of their copies try again */
	struct wh_agenda retrying; /* and those copies, which go in the next batch */
};

static inline struct wh_tally wh_queue_forwarding(const struct wh_shard_queue *queue)
{
	return queue->forwarder != NULL ? queue->forwarder->held : (struct wh_tally){ 0 };
}

/* Those of them that have met an obstacle. The others may be with a consumer already. */
static inline uint64_t wh_queue_obstructed(const struct wh_shard_queue *queue)
{
	return queue->forwarder != NULL ? queue->forwarder->obstructed : 0;
}

static inline bool wh_queue_has_copies_due(const struct wh_shard_queue *queue)
{
	return queue->forwarder != NULL &&
	       (queue->forwarder->retrying.count > 0 || queue->forwarder->fanout.parcel != NULL);
}

/* Whether one more message may join the next batch. */
bool wh_forward_has_room(struct wh_shard *shard, const struct wh_shard_queue *queue);

/* Adds the copies to the batch that have waited, as far as there is room. `takes_more` says that
 * further messages are about to follow them. */
void wh_forward_resume(struct wh_shard *shard, struct wh_shard_queue *queue, bool takes_more);

/* Adds a message that is taken. */
void wh_forward(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place);

/* Ends the batch. Returns whether one is on its way, whose end stirs the queue. */
bool wh_forward_flush(struct wh_shard *shard, struct wh_shard_queue *queue);

/* These are for a queue that has a `forwarder`. */

void wh_forwarder_describe(const struct wh_forwarder *forwarder, struct wh_stats *stats);

/* Discards all that it holds. Copies that are on their way still arrive. */
void wh_forwarder_purge(struct wh_shard *shard, struct wh_shard_queue *queue);
