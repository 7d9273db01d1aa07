/* A forwarded copy that is refused waits in its target queue's backoff, behind the others for that
 * queue. A backoff probes: it lets a few copies try again, and more the better that goes. So a
 * queue that stays full costs almost nothing, however many copies wait for it. */
#include "dataplane/queue/classic/forward.h"
#include "dataplane/queue/classic/retry.h"

#define WINDOW_MAX 4096
#define INTERVAL_US_MIN WH_MILLISECOND_US
#define INTERVAL_US_MAX (250 * WH_MILLISECOND_US)
#define NO_ROUTE_US (5 * WH_SECOND_US)

void wh_backoff_probe(struct wh_backoff *backoff, size_t count)
{
	struct wh_forwarder *forwarder = backoff->forwarder;
	struct wh_shard *shard = forwarder->shard;

	for (; count > 0 && backoff->waiting.count > 0; count--)
		wh_min_heap_push(&forwarder->retrying, shard->heap,
				 wh_min_heap_pop(&backoff->waiting, shard->heap));
	backoff->has_refused = false;
	backoff->routes_version = shard->routes->version;
	backoff->probed_us = shard->now_us;
	wh_timer_stop(&backoff->timer);
	wh_list_join(&forwarder->probed, &backoff->probed_link);
}

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_backoff *backoff = WH_CONTAINER_OF(timer, struct wh_backoff, timer);
	struct wh_shard *shard = backoff->forwarder->shard;

	if (backoff->id == WH_NO_ROUTE_BACKOFF &&
	    backoff->routes_version == shard->routes->version &&
	    now_us < backoff->probed_us + NO_ROUTE_US) {
		wh_timer_set(shard->wheel, timer, now_us + INTERVAL_US_MAX);
		return;
	}
	wh_backoff_probe(backoff, backoff->id == WH_NO_ROUTE_BACKOFF ? SIZE_MAX : backoff->window);
	wh_queue_make_runnable(&backoff->forwarder->queue->base);
}

void wh_backoff_end_probe(struct wh_backoff *backoff)
{
	struct wh_shard *shard = backoff->forwarder->shard;

	if (backoff->waiting.count == 0) {
		wh_idmap_remove(&backoff->forwarder->backoffs, shard->heap, backoff->id);
		wh_heap_free(shard->heap, backoff);
		return;
	}
	if (backoff->id == WH_NO_ROUTE_BACKOFF) {
		backoff->interval_us = INTERVAL_US_MAX;
	} else if (!backoff->has_refused) {
		backoff->window = WH_MIN(2 * backoff->window, WINDOW_MAX);
		backoff->interval_us = INTERVAL_US_MIN;
	} else if (backoff->window > 1) {
		backoff->window /= 2;
	} else {
		backoff->interval_us = WH_MIN(2 * backoff->interval_us, INTERVAL_US_MAX);
	}
	wh_timer_set(shard->wheel, &backoff->timer, shard->now_us + backoff->interval_us);
}

void wh_backoff_add(struct wh_forwarder *forwarder, wh_id id, struct wh_held_message *held,
		    wh_id target)
{
	struct wh_shard *shard = forwarder->shard;
	struct wh_backoff *backoff = wh_idmap_get(&forwarder->backoffs, id);
	/* A delay queue's messages go in the order they were due, and a spool's by position. */
	uint64_t due_us = wh_message_deadline(wh_ref_message(held->ref));
	uint64_t rank = forwarder->queue->source != NULL ? wh_ref_position(held->ref)
							 : wh_waiting_rank(held->ref);

	if (backoff == NULL) {
		backoff = wh_heap_alloc(shard->heap, sizeof(*backoff));
		*backoff = (struct wh_backoff){ forwarder,
						id,
						.window = 1,
						.interval_us = INTERVAL_US_MIN,
						.routes_version = shard->routes->version,
						.probed_us = shard->now_us };
		wh_list_init(&backoff->probed_link);
		wh_timer_init(&backoff->timer, on_timer);
		wh_timer_set(shard->wheel, &backoff->timer, shard->now_us + backoff->interval_us);
		wh_idmap_put(&forwarder->backoffs, shard->heap, id, backoff);
	}
	if (held->waits++ == 0) {
		forwarder->in_backoff++;
		wh_ref_compact(&held->ref, shard->heap);
	}
	held->references++;
	forwarder->queue->classic->waiting_bytes += sizeof(struct wh_min_heap_entry);
	wh_min_heap_push(&backoff->waiting, shard->heap,
			 (struct wh_min_heap_entry){ due_us, rank, { held }, target });
}
