/* The part of a queue that the log knows. Owner of every struct: the shard's core.
 *
 * A message is numbered and logged if it is persistent, or if its lane has outgrown its share of
 * memory. Such a lane is paged out: new messages go to the log alone, and are loaded as its front
 * drains. A front that is not needed can be paged out too, from its end: see shed.c. When little is
 * left to load they are kept in a tail as well, so that loading catches up.
 *
 *     in memory: the backlog | away: in the log | in the log and in the tail
 *                            ^away_from         ^tail_from                  ^next_number
 */
#pragma once

#include "dataplane/queue/births.h"
#include "dataplane/queue/private.h"
#include "dataplane/wal/load.h"

#define WH_MESSAGE_OVERHEAD_BYTES 64 /* roughly, in memory */

/* Strays that are away are found by reading through all that is. */
struct wh_sweep {
	uint64_t latest_deadline_us; /* of all before the next message, or later */
	uint64_t due_us;             /* of the first stray, or WH_NEVER */
	uint64_t rests_until_us;
	/* While one runs, and `from` is not 0: */
	uint64_t from, end, began_us;
	uint64_t seen_deadline_us;  /* the latest before `from` */
	uint64_t newer_deadline_us; /* the latest from `end` on */
	bool is_loading;
};

struct wh_stored_subqueue {
	struct wh_drafts drafts;
	uint64_t next_number;
	uint64_t away_from, tail_from;         /* 0 for none */
	struct wh_tally away, away_persistent; /* with the tail */
	struct wh_tally live, live_persistent; /* all that have numbers, wherever they are */
	uint64_t away_deadline_us; /* of the first that is away, or 0 if that is not known */
	struct wh_backlog tail;
	struct wh_births births;
	struct wh_sweep sweep;
	uint64_t delivered_end; /* as far as the log knows */
	uint64_t restored_end;  /* transient messages before it did not survive the restart */
	uint64_t retry_us;      /* after a load that failed or was put off */
	bool loading;
	bool was_shed; /* since the last load, which may have to wait for drops to be synced */
};

struct wh_stored_queue {
	struct wh_shard_queue *queue;
	struct wh_timer retry, shed;
	uint64_t fails_until_us;
	unsigned subqueues_away, subqueues_loading;
	struct wh_stored_subqueue subqueues[];
};

static inline size_t wh_queue_allowance(const struct wh_shard *shard,
					const struct wh_shard_queue *queue)
{
	return wh_queue_has_takers(queue) ? shard->paging.busy_bytes : shard->paging.idle_bytes;
}

/* Whether the lane has messages that are not in its backlog. */
static inline bool wh_subqueue_has_away(const struct wh_shard_queue *queue,
					const struct wh_backlog *subqueue)
{
	return queue->stored != NULL && queue->stored->subqueues[subqueue->priority].away.count > 0;
}

/* Whether it waits to read something again that the disk would not give. */
static inline bool wh_queue_cannot_read(const struct wh_shard_queue *queue)
{
	return queue->stored != NULL && queue->shard->now_us < queue->stored->fails_until_us;
}

/* stored.c */

/* Finds it, or makes it. */
struct wh_stored_subqueue *wh_queue_stored_subqueue(struct wh_shard *shard,
						    struct wh_shard_queue *queue, uint8_t priority);

/* Logs a message under the trailer's number, and takes a reference to its blob. */
void wh_subqueue_log(struct wh_shard *shard, struct wh_stored_subqueue *stored,
		     const struct wh_message *message, struct wh_trailer trailer);

/* Whether a plain queue can take these messages without the log. */
bool wh_queue_spares_log(const struct wh_shard *shard, const struct wh_shard_queue *queue,
			 struct wh_bytes messages);

/* Puts a message at the end of the lane, in memory, the log or both. Takes its reference. Returns
 * false if the queue is a holder, and the message has gone to its timetable instead. */
bool wh_queue_append(struct wh_shard *shard, struct wh_shard_queue *queue,
		     struct wh_backlog *subqueue, const struct wh_message *message,
		     uint64_t deadline_us, wh_id publisher);

/* Ends its being paged out, when all but the tail has been loaded. */
void wh_subqueue_rejoin(struct wh_shard_queue *queue, uint8_t priority);

/* Dead-letters a message that has been read and is in no backlog, and logs that it is gone. Returns
 * false if it has to wait. */
bool wh_subqueue_bury_logged(struct wh_shard *shard, struct wh_shard_queue *queue,
			     struct wh_load *load, const struct wh_stored_message *logged,
			     enum wh_death reason);

void wh_stored_destroy(struct wh_shard *shard, struct wh_shard_queue *queue);

void wh_subqueue_page_out(struct wh_shard_queue *queue, struct wh_stored_subqueue *stored,
			  uint64_t from);
void wh_subqueue_drop_tail(struct wh_shard *shard, struct wh_stored_subqueue *stored);

/* shed.c */

/* For a queue that may have come to hold more than its share. */
void wh_queue_watch_front(struct wh_shard *shard, struct wh_shard_queue *queue);

/* For a queue that has lost a consumer: what that gave back counts for an idle queue's share, even
 * while memory is not wanted. */
void wh_stored_shed_soon(struct wh_shard *shard, struct wh_shard_queue *queue);
void wh_stored_on_shed(struct wh_timer *timer, uint64_t now_us);

/* Starts or stops the visits to such queues, as `paging` says. */
void wh_shard_review_shedding(struct wh_shard *shard);
void wh_shard_on_shedding(struct wh_timer *timer, uint64_t now_us);

/* For a lane that is about to number a message. */
void wh_subqueue_leave_gap(struct wh_shard_queue *queue, struct wh_backlog *subqueue,
			   struct wh_stored_subqueue *stored);

/* purge.c */

/* Logs the drop of every ready message. The caller frees those that are fresh. If the queue had
 * any in its timetable, those too, which may have any numbers. */
void wh_stored_purge(struct wh_shard *shard, struct wh_shard_queue *queue, bool had_timetable);

/* paging.c */

/* What a lane that has consumers may read ahead. */
size_t wh_shard_read_ahead(const struct wh_shard *shard);

/* Whether anything may be read now. */
bool wh_shard_may_load(const struct wh_shard *shard);

/* Asks for whatever the queue will need next from the disk. */
void wh_queue_page_in(struct wh_shard *shard, struct wh_shard_queue *queue);

/* When a logged message is due, on this core's clock. */
uint64_t wh_stored_deadline(const struct wh_shard *shard, const struct wh_stored_message *message);

/* sweep.c */

/* For a message that is being sent away. */
void wh_sweep_note(struct wh_sweep *sweep, uint64_t deadline_us);

/* When the lane has to be read for a sweep, which may be now or never. */
static inline uint64_t wh_sweep_due_us(const struct wh_sweep *sweep)
{
	return sweep->from != 0 ? sweep->rests_until_us
				: WH_MAX(sweep->due_us, sweep->rests_until_us);
}

/* Starts one if none runs. The lane's next load is for it. */
void wh_sweep_advance(struct wh_shard *shard, struct wh_stored_subqueue *stored);

void wh_sweep_take_load(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_load *load);
