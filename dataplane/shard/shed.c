/* An idle queue frees all that is ready at once, if the log has it. */
#include "dataplane/shard/retry.h"
#include "dataplane/shard/stored.h"

/* Long enough for a client that polls with basic.get to come back. */
#define IDLE_US WH_SECOND_US

/* The front, unless a suspect has been put behind others. */
static struct wh_place oldest_of(const struct wh_backlog *lane)
{
	struct wh_place oldest = wh_backlog_front(lane);

	for (size_t at = 0; at < lane->returned.count; at++) {
		if (lane->returned.entries[at].position < wh_place_position(oldest))
			oldest = lane->returned.entries[at].place;
	}
	return oldest;
}

/* Nothing is unacknowledged, delayed or deferred, so all that is live from its front on is ready.
 */
static void shed(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_backlog *lane)
{
	struct wh_stored_lane *stored = &queue->stored->lanes[lane->priority];

	if (lane->ready == 0 || stored->live.count != lane->ready + stored->away.count ||
	    !wh_place_message(oldest_of(lane))->has_number ||
	    stored->live.body_bytes - stored->away.body_bytes +
			    lane->ready * WH_MESSAGE_OVERHEAD_BYTES <=
		    shard->paging.idle_bytes)
		return;
	stored->sweep.latest_deadline_us = WH_NEVER;
	if (queue->expires) {
		stored->sweep.from = 0;
		stored->sweep.due_us = 0;
	}
	wh_lane_page_out(queue, stored, wh_message_number(wh_place_message(oldest_of(lane))));
	stored->away = stored->live;
	stored->away_persistent = stored->live_persistent;
	stored->was_shed = true;
	wh_lane_drop_tail(shard, stored);
	wh_backlog_purge(lane, shard->post);
}

void wh_stored_on_shed(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_shard_queue *queue = WH_CONTAINER_OF(timer, struct wh_stored_queue, shed)->queue;

	(void)now_us;
	if (!wh_list_empty(&queue->consumers) || wh_queue_holds_delayed(queue))
		return;
	if (queue->stored->lanes_loading > 0 || wh_queue_delayed(queue).count > 0 ||
	    queue->deferred != NULL || queue->shard->now_us < queue->peeked_until_us) {
		wh_stored_shed_soon(queue->shard, queue);
		return;
	}
	for (uint16_t priority = 0; priority < queue->lane_count; priority++)
		shed(queue->shard, queue, &queue->lanes[priority]);
	wh_queue_page_in(queue->shard, queue);
}

void wh_stored_shed_soon(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	wh_timer_set(shard->wheel, &queue->stored->shed, shard->now_us + IDLE_US);
}
