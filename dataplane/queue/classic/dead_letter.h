/* How messages leave a queue other than by an ack: as dead letters, or from a delay queue when they
 * are due. Owner of every struct: the shard's core.
 *
 * A dead letter is usually sent once, at the moment its message dies. There are two exceptions:
 *
 *   deferred   While memory or the disk has no room for the dead letter, the dead message is kept
 *              as it is, out of the way of the live ones. See deferred.c.
 *   spool      A dead letter that must arrive at least once, or has more copies than can be made at
 *              once, joins a hidden queue that is stored and paged like any other. See spool.c. */
#pragma once

#include "dataplane/queue/classic/forward.h"
#include "dataplane/queue/classic/paging.h"

#define WH_BLOCKED_RETRY_US (100 * WH_MILLISECOND_US)

/* dead_letter.c */

/* A dead letter is larger than its message, so none is made from the last of memory or of the disk.
 * That is left for forwarding, which empties the spools that may have filled the rest. With a
 * store, a dead letter that finds memory full goes to the disk, and so makes room. */
static inline bool wh_dead_letter_has_room(const struct wh_shard *shard)
{
	return shard->wal.block_bytes > 0 ? shard->wal.disk_level != WH_DISK_EXHAUSTED
					  : shard->memory_level < WH_MEMORY_FULL;
}

/* Whether control cannot grant even the credit for the largest dead letter that copies its body. */
static inline bool wh_classic_is_out_of_credit(const struct wh_shard *shard)
{
	return wh_credit_refuses(shard->credit, wh_cost_of(1, WH_SMALL_CONTENT_MAX + WH_KIB, 0));
}

/* Whether dead letters have to wait for more than a moment. */
static inline bool wh_dead_letter_is_blocked(const struct wh_shard *shard)
{
	return !wh_dead_letter_has_room(shard) || wh_classic_is_out_of_credit(shard);
}

/* Whether the shard may now send, of its own accord, a copy that has this cost. */
bool wh_classic_may_send(struct wh_shard *shard, struct wh_cost cost);

/* When to try again to make a dead letter. */
uint64_t wh_dead_letter_retry_us(const struct wh_shard *shard);

/* Whether there is room and credit for the dead letter of a message of this size. */
bool wh_dead_letter_is_affordable(const struct wh_classic_queue *queue, size_t bytes);

/* Whether the queue may drop one more message in this iteration. If so, takes a step for it. */
bool wh_classic_may_drop(const struct wh_classic_queue *queue);

/* Counts a death, and sends or spools a dead letter if the queue has a dead-letter exchange. The
 * message is borrowed. Sets `shards` to those that must sync before it is acked in the WAL.
 * Returns false, having done nothing, if the heap has no room for the dead letter. */
bool wh_dead_letter_send(struct wh_classic_queue *queue, const struct wh_message *message,
			 enum wh_death reason, bool must_spool, uint64_t *shards);

/* Dead-letters and discards a taken message, or defers it if there is no room. */
void wh_classic_dead_letter(struct wh_classic_queue *queue, struct wh_message_ref ref,
			    enum wh_death reason);

/* The same for a message from the middle of its subqueue, which a purge could not tell from live
 * ones if it were deferred. Its dead letter may overdraw the core's credit. */
void wh_classic_dead_letter_now(struct wh_classic_queue *queue, struct wh_message_ref ref,
				enum wh_death reason);

/* The same for a message that a full queue has refused. Takes its reference to a blob. */
void wh_classic_dead_letter_refused(struct wh_classic_queue *queue,
				    const struct wh_message *message, bool is_dead_letter);

/* Makes the copy that a delay queue or a spool forwards. Returns NULL if the heap has no room. */
struct wh_message *wh_forward_copy(const struct wh_classic_queue *queue,
				   const struct wh_message *message);

/* Routes such a copy, which puts its target queues into the routing table's `found`. */
void wh_forward_match(const struct wh_classic_queue *queue, const struct wh_message *copy);

/* x_death.c */

/* Returns the properties of a message's dead letter. The caller frees the bytes. */
struct wh_bytes wh_x_death_add(struct wh_shard *shard, const struct wh_queue_args *args,
			       const struct wh_message *message, enum wh_death reason);

/* Whether a dead letter has died in `queue` before, and no client has failed it since. */
bool wh_x_death_would_cycle(struct wh_bytes properties, struct wh_bytes queue);

/* deferred.c */

/* Messages that lie next to each other, in a chunk or in the WAL, and died for the same reason. */
struct wh_deferred_range {
	struct wh_list link;
	struct wh_message_ref refs; /* the chunk is NULL if they are in the WAL */
	uint64_t first_seq;
	struct wh_wal_totals totals;
	enum wh_death reason;
	uint8_t priority;
};

struct wh_deferred {
	struct wh_list ranges; /* oldest first */
	struct wh_totals all;
	uint64_t not_before_us; /* after a load that failed or was postponed */
	bool is_loading;
};

static inline struct wh_totals wh_classic_deferred(const struct wh_classic_queue *queue)
{
	return queue->deferred != NULL ? queue->deferred->all : (struct wh_totals){ 0 };
}

/* Defers a taken message. */
void wh_deferred_add(struct wh_classic_queue *queue, struct wh_message_ref ref,
		     enum wh_death reason);

/* The next three are for a queue that has `deferred`. */

/* Makes the dead letters that there is room for. Returns when to try again. */
uint64_t wh_deferred_resume(struct wh_classic_queue *queue);

void wh_deferred_take_load(struct wh_classic_queue *queue, struct wh_wal_load *load);
void wh_deferred_destroy(struct wh_classic_queue *queue);

/* spool.c */

struct wh_classic_queue *wh_spool_ensure(struct wh_classic_queue *queue);

/* Takes the dead letter, which is on the heap. */
void wh_spool_add(struct wh_classic_queue *queue, struct wh_message *letter);

/* The dead letters in the queue's spool, including those that are being forwarded. */
struct wh_totals wh_classic_spooled(const struct wh_classic_queue *queue);

/* Counts the dead letters that wait only for their turn, or for room in memory or on disk. */
uint64_t wh_classic_unsent_letters(const struct wh_classic_queue *queue);
