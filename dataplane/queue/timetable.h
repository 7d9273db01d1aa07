/* Messages that wait for a time, and are on disk only: a holder's, in its one lane, and copies of a
 * queue's retries, in its swap lane. Owner of every struct: the shard's core.
 *
 * They lie in the order in which they came, and memory has no entry for any of them. It knows only
 * when the first is due in each stretch of their numbers. A stretch is read shortly before that,
 * and gives up those that are due soon. The rest stay, and the stretch waits for the first of them.
 * So whatever a stretch has that is due before its time has been taken already, and needs no mark.
 *
 * Times here are Unix times, as in the log: they must compare exactly, however the clock is set. */
#pragma once

#include "dataplane/queue/private.h"
#include "dataplane/wal/load.h"

struct wh_stretch {
	uint64_t first, end; /* equal if it is empty */
	uint64_t earliest_us, latest_us;
};

struct wh_timetable {
	struct wh_tally away;
	uint64_t latest_us; /* none of those is due later, unless they were restored */
	struct wh_agenda stretches;

	struct wh_stretch open; /* which new messages join */
	size_t open_bytes;
	uint64_t
		kept_us; /* the latest among those that have stayed in memory since it was opened */

	struct wh_stretch reading;
	bool is_loading;
	unsigned failures;
	uint64_t rests_until_us; /* on the core's clock, after a load that failed or was put off */

	struct wh_drafts swap;
	uint64_t next_swap_number;
};

/* Whether a message that is due then, on the core's clock, is to stay in memory. If so, the caller
 * keeps it there. */
bool wh_timetable_keeps(struct wh_shard *shard, struct wh_shard_queue *queue, uint64_t due_us);

/* Finds the queue's timetable, or makes it. */
struct wh_timetable *wh_queue_timetable(struct wh_shard *shard, struct wh_shard_queue *queue);

/* For a message that it does not keep, and that the caller logs under that number. */
void wh_timetable_add(struct wh_shard *shard, struct wh_shard_queue *queue, uint64_t number,
		      uint64_t due_us, const struct wh_message *message);

void wh_timetable_restore(struct wh_shard *shard, struct wh_shard_queue *holder,
			  const struct wh_msg_restore *msg);

/* Whether what is in memory and due then has to wait for an earlier message that is not. */
bool wh_timetable_has_earlier(const struct wh_shard *shard, const struct wh_shard_queue *queue,
			      uint64_t due_us);

/* How many of its retries are known to be due. They count as ready, though they are not read until
 * there is room or a consumer. */
uint64_t wh_timetable_overdue(const struct wh_shard *shard, const struct wh_shard_queue *queue);

/* Whether a load is under way that has a message whose time has come. */
bool wh_timetable_is_reading_due(const struct wh_shard *shard, const struct wh_shard_queue *queue);

/* These are for a queue that has a `timetable`. */

/* Asks for the next stretch, if it is time to. Returns when to try again. */
uint64_t wh_timetable_read(struct wh_shard *shard, struct wh_shard_queue *queue);
void wh_timetable_take_load(struct wh_shard *shard, struct wh_shard_queue *queue,
			    struct wh_load *load);

/* Forgets its messages, and drops those of the swap lane. The caller drops the others. */
void wh_timetable_purge(struct wh_shard *shard, struct wh_shard_queue *queue);

/* For one that has been purged. */
void wh_timetable_destroy(struct wh_shard *shard, struct wh_shard_queue *queue);

/* swap.c */

/* Writes a retry to the swap lane and frees it, if the disk has room. Returns whether it did. */
bool wh_swap_out(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		 uint64_t due_us);

/* Gives it back, as it was. */
struct wh_place wh_swap_in(struct wh_shard *shard, struct wh_shard_queue *queue,
			   struct wh_load *load, const struct wh_stored_message *copy);
