/* Expires messages that are on disk, behind one that has not expired. Memory has no index of them,
 * so the lane is read through, and then rests in proportion. Where deadlines rise with the order of
 * arrival, as with x-message-ttl alone, that is needed only once after a restart. */
#include "dataplane/queue/loaded.h"
#include "dataplane/queue/retry.h"
#include "dataplane/queue/stored.h"

#define REST_PER_WORK 9
#define REST_US_MIN (50 * WH_MILLISECOND_US)
#define HELD_BACK_US WH_MILLISECOND_US
#define FAILED_US WH_SECOND_US

static void note(struct wh_sweep *sweep, uint64_t *latest_us, uint64_t deadline_us)
{
	if (deadline_us >= *latest_us)
		*latest_us = deadline_us;
	else
		sweep->due_us = WH_MIN(sweep->due_us, deadline_us + 1);
}

void wh_sweep_note(struct wh_sweep *sweep, uint64_t deadline_us)
{
	note(sweep, &sweep->latest_deadline_us, deadline_us);
	sweep->newer_deadline_us = WH_MAX(sweep->newer_deadline_us, deadline_us);
}

void wh_sweep_advance(struct wh_shard *shard, struct wh_stored_subqueue *stored)
{
	struct wh_sweep *sweep = &stored->sweep;

	if (sweep->from == 0)
		*sweep = (struct wh_sweep){ sweep->latest_deadline_us, WH_NEVER,
					    .end = stored->next_number, .began_us = shard->now_us };
	sweep->from = WH_MAX(sweep->from, stored->away_from);
	sweep->is_loading = true;
}

/* Returns false if it has to wait. */
static bool expire(struct wh_shard *shard, struct wh_shard_queue *queue,
		   struct wh_stored_subqueue *stored, struct wh_load *load,
		   const struct wh_stored_message *logged)
{
	struct wh_tally tally = { 1, logged->body.size };

	if (queue->deferred != NULL ||
	    !wh_subqueue_bury_logged(shard, queue, load, logged, WH_DEATH_EXPIRED))
		return false;
	wh_tally_subtract(&stored->away, tally);
	if (logged->persistent)
		wh_tally_subtract(&stored->away_persistent, tally);
	wh_queue_count_ready(shard, queue, -1, -(uint64_t)logged->body.size);
	if (queue->retries != NULL)
		wh_retries_forget_logged(shard, queue, logged->number, stored->tail.priority);
	stored->was_shed = true;
	return true;
}

/* Returns whether it got to the end of the load. */
static bool sweep_messages(struct wh_shard *shard, struct wh_shard_queue *queue,
			   struct wh_load *load)
{
	struct wh_stored_subqueue *stored =
		&queue->stored->subqueues[(uint8_t)load->request.subqueue_key];
	struct wh_sweep *sweep = &stored->sweep;
	struct wh_load_cursor cursor = { load, sweep->end };
	struct wh_stored_message message;

	while (stored->away.count > 0 && wh_load_next(&cursor, &message)) {
		uint64_t deadline_us = wh_stored_deadline(shard, &message);

		if (message.number < sweep->from ||
		    (!message.persistent && message.number < stored->restored_end))
			continue;
		if (deadline_us >= shard->now_us)
			note(sweep, &sweep->seen_deadline_us, deadline_us);
		else if (!expire(shard, queue, stored, load, &message))
			return false;
		sweep->from = message.number + 1;
	}
	return load->damaged == NULL;
}

static void finish(struct wh_shard *shard, struct wh_stored_subqueue *stored)
{
	struct wh_sweep *sweep = &stored->sweep;

	sweep->latest_deadline_us = WH_MAX(sweep->seen_deadline_us, sweep->newer_deadline_us);
	sweep->from = 0;
	sweep->rests_until_us =
		shard->now_us +
		WH_MAX(REST_US_MIN, REST_PER_WORK * (shard->now_us - sweep->began_us));
}

void wh_sweep_take_load(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_load *load)
{
	const struct wh_backlog *subqueue = &queue->subqueues[(uint8_t)load->request.subqueue_key];
	struct wh_stored_subqueue *stored = &queue->stored->subqueues[subqueue->priority];
	struct wh_sweep *sweep = &stored->sweep;

	/* A message that expires here must not live on in the tail. */
	if (stored->tail_from != 0 && stored->tail_from < sweep->end)
		wh_subqueue_drop_tail(shard, stored);
	if (subqueue->first != NULL)
		sweep->seen_deadline_us =
			WH_MAX(sweep->seen_deadline_us, subqueue->latest_deadline_us);
	if (load->failed || load->put_off || !sweep_messages(shard, queue, load)) {
		uint64_t wait_us = load->failed || load->damaged != NULL ? FAILED_US : HELD_BACK_US;

		sweep->rests_until_us = shard->now_us + wait_us;
		return;
	}
	sweep->from = WH_MAX(sweep->from, load->end);
	if (sweep->from >= sweep->end)
		finish(shard, stored);
}
