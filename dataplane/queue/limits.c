/* Queues that have to look at each message: for its priority, its time to live, or their length.
 * A queue without rules comes here only with messages that expire or go to the log. */
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/retry.h"
#include "dataplane/queue/stored.h"

#define THROTTLED_US (5 * WH_MILLISECOND_US) /* between looks at whether publishers may go on */

/* So that looking through what was put back takes about a hundredth of the time, or a sixth while
 * each look finds more than it may drop. */
#define LOOK_BACK_US_PER_MESSAGE 2
#define LOOK_BACK_HURRY 16

static bool exceeds(const struct wh_shard_queue *queue, uint64_t more, uint64_t more_bytes)
{
	return queue->ready + more > wh_queue_args(queue)->length_max ||
	       queue->ready_bytes + more_bytes > wh_queue_args(queue)->bytes_max;
}

bool wh_queue_overflows(const struct wh_shard_queue *queue)
{
	return wh_queue_args(queue)->overflow == WH_DROP_HEAD && exceeds(queue, 0, 0);
}

static void bury(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		 enum wh_death reason)
{
	wh_queue_count_ready(shard, queue, -1, -(uint64_t)wh_place_message(place)->body_bytes);
	wh_queue_bury(shard, queue, place, reason);
}

static bool makes_letters(const struct wh_shard_queue *queue)
{
	return wh_queue_args(queue)->dead_letters;
}

bool wh_queue_may_expire(struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	if (shard->steps_left == 0 || shard->halted ||
	    (makes_letters(queue) &&
	     (!wh_shard_has_room_for_letter(shard) || !wh_shard_may_send(shard, WH_LEAST_COST))))
		return false;
	shard->steps_left--;
	return true;
}

/* Clears the front of what cannot be delivered now. Returns false if it had to stop with an expired
 * message still there. For a consumer that waits, one without room for its letter is deferred. */
static bool expire(struct wh_shard *shard, struct wh_shard_queue *queue,
		   struct wh_backlog *subqueue, uint64_t now_us, bool is_awaited)
{
	while (subqueue->ready > 0) {
		const struct wh_message *front = wh_place_message(wh_backlog_front(subqueue));

		if (wh_message_deadline(front) >= now_us) {
			if (queue->retries == NULL || !wh_queue_delay_front(shard, queue, subqueue))
				break;
		} else if (queue->deferred == NULL && wh_queue_may_expire(shard, queue)) {
			bury(shard, queue, wh_backlog_take(subqueue, shard->heap),
			     WH_DEATH_EXPIRED);
		} else if (is_awaited && shard->steps_left > 0 && !shard->halted) {
			shard->steps_left--;
			wh_queue_defer(shard, queue, wh_queue_take(shard, queue, subqueue),
				       WH_DEATH_EXPIRED);
		} else {
			return false;
		}
	}
	return true;
}

static void expire_returned(struct wh_shard *shard, struct wh_shard_queue *queue,
			    struct wh_backlog *subqueue)
{
	struct wh_agenda expired = { 0 };
	uint64_t rest_us = subqueue->returned.count * LOOK_BACK_US_PER_MESSAGE;

	wh_backlog_take_expired_returned(subqueue, shard->heap, shard->now_us, shard->steps_left,
					 &expired);
	if (subqueue->returned_deadline_us < shard->now_us)
		rest_us /= LOOK_BACK_HURRY;
	queue->next_look_back_us = shard->now_us + rest_us;
	for (size_t left = expired.count; left > 0; left--) {
		struct wh_place place = wh_agenda_pop(&expired, shard->heap).place;

		if (wh_queue_may_expire(shard, queue))
			bury(shard, queue, place, WH_DEATH_EXPIRED);
		else
			wh_backlog_put_back(subqueue, shard->heap, place);
	}
}

/* Drops what has expired behind a front that has not, and returns when to look again. */
static uint64_t expire_behind(struct wh_shard *shard, struct wh_shard_queue *queue,
			      struct wh_backlog *subqueue)
{
	struct wh_place place;

	/* Those that are deferred died first, and their timer leads back here. */
	if (queue->deferred != NULL)
		return WH_NEVER;
	if (subqueue->returned.count > 0 && subqueue->returned_deadline_us < shard->now_us &&
	    queue->next_look_back_us <= shard->now_us && shard->steps_left > 0)
		expire_returned(shard, queue, subqueue);
	while (wh_backlog_fresh_deadline(subqueue) < shard->now_us &&
	       wh_queue_may_expire(shard, queue) &&
	       wh_backlog_take_expired(subqueue, shard->heap, shard->now_us, &place)) {
		wh_queue_count_ready(shard, queue, -1,
				     -(uint64_t)wh_place_message(place)->body_bytes);
		wh_queue_bury_at_once(shard, queue, place, WH_DEATH_EXPIRED);
	}

	uint64_t deadline_us = wh_backlog_fresh_deadline(subqueue);

	if (subqueue->returned.count == 0)
		return deadline_us;

	uint64_t front_us = wh_message_deadline(wh_place_message(wh_backlog_front(subqueue)));
	uint64_t behind_us = WH_MAX(subqueue->returned_deadline_us, queue->next_look_back_us);

	return WH_MIN(deadline_us, WH_MIN(front_us, behind_us));
}

struct wh_backlog *wh_queue_next_subqueue(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (queue->high_streak == WH_HIGH_STREAK_MAX && wh_queue_alternates(queue) &&
	    expire(shard, queue, queue->subqueues, shard->now_us, true) &&
	    queue->subqueues->ready > 0)
		return queue->subqueues;
	for (struct wh_backlog *subqueue = &queue->subqueues[queue->subqueue_count];
	     subqueue-- > queue->subqueues;) {
		if (!expire(shard, queue, subqueue, shard->now_us, true))
			return NULL;
		if (subqueue->ready > 0)
			return subqueue;
		if (wh_subqueue_has_away(queue, subqueue))
			return NULL;
	}
	return NULL;
}

/* A queue stays over its limit while its dead letters have no room. */
static bool postpones_overflow(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	return (queue->durable && shard->halted) ||
	       (makes_letters(queue) && !wh_shard_has_room_for_letter(shard));
}

/* What a lowered limit drops goes at the pace of expiries. */
static bool may_overflow(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	queue->is_trimming &= wh_queue_overflows(queue);
	return queue->is_trimming ? wh_queue_may_expire(shard, queue) : wh_queue_overflows(queue);
}

/* Returns when it has to be done again. */
static uint64_t enforce_limits(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	bool may_drop = !postpones_overflow(shard, queue);
	uint64_t deadline_us =
		queue->deferred != NULL ? wh_deferred_resume(shard, queue) : WH_NEVER;

	if (!may_drop && wh_queue_overflows(queue))
		deadline_us = WH_MIN(deadline_us, wh_shard_retry_us(shard));
	for (struct wh_backlog *subqueue = &queue->subqueues[queue->subqueue_count];
	     subqueue-- > queue->subqueues;) {
		if (!expire(shard, queue, subqueue, shard->now_us, false))
			deadline_us = WH_MIN(deadline_us, shard->now_us);

		uint64_t subqueue_us =
			queue->expires ? expire_behind(shard, queue, subqueue) : WH_NEVER;

		while (may_drop && subqueue->ready > 0 && may_overflow(shard, queue))
			bury(shard, queue, wh_backlog_take(subqueue, shard->heap), WH_DEATH_MAXLEN);
		may_drop &= !wh_subqueue_has_away(queue, subqueue);
		if (queue->is_trimming && subqueue->ready > 0)
			subqueue_us = shard->now_us;
		deadline_us = WH_MIN(deadline_us, subqueue_us);
	}
	if (deadline_us <= shard->now_us)
		return makes_letters(queue) ? wh_shard_retry_us(shard) : shard->now_us + 1;
	return deadline_us != WH_NEVER ? deadline_us + 1 : WH_NEVER;
}

void wh_queue_enforce(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	uint64_t due_us;

	if (wh_queue_args(queue)->is_holder) {
		due_us = wh_holder_forward(shard, queue);
	} else if (queue->source != NULL) {
		due_us = wh_spool_forward(shard, queue);
	} else {
		due_us = enforce_limits(shard, queue);
		if (queue->retries != NULL)
			due_us = WH_MIN(due_us, wh_retries_due_us(queue->retries));
	}
	if (queue->timetable != NULL) {
		uint64_t reading_us = wh_timetable_read(shard, queue);

		due_us = WH_MIN(due_us, reading_us);
	}
	if (queue->throttled != NULL)
		wh_queue_unthrottle_if_even(shard, queue);
	if (queue->throttled != NULL)
		due_us = WH_MIN(due_us, shard->now_us + THROTTLED_US);
	wh_queue_recharge(shard, queue);
	if (due_us != WH_NEVER)
		wh_timer_set(shard->wheel, &queue->expiry, due_us);
	wh_queue_page_in(shard, queue);
}

/* Dead letters that must arrive count against the limits, which is what bounds them. But they
 * do not keep out others that must, or queues that dead-letter into each other would lock up. */
static bool is_full(const struct wh_shard_queue *queue, const struct wh_message *next,
		    struct wh_publisher from)
{
	struct wh_tally more = { 1, next->body_bytes };

	if (wh_queue_args(queue)->at_least_once && (from.channel & WH_FROM_SPOOL) == 0)
		wh_tally_add(&more, wh_queue_spooled(queue));
	return exceeds(queue, more.count, more.body_bytes);
}

static void refuse(struct wh_shard *shard, struct wh_shard_queue *queue,
		   const struct wh_message *message, struct wh_publisher from)
{
	const struct wh_queue_args *rules = queue->rules;
	bool comes_again = (from.channel & WH_FORWARDER) != 0;

	/* It must not dilute what is charged for those that stay. */
	queue->charge.other_bytes -=
		WH_MIN(wh_message_weight(message) - message->body_bytes, queue->charge.other_bytes);
	queue->charge.other_count -= queue->charge.other_count > 0;
	if (from.channel != 0)
		WH_SEND(shard->ipc, wh_id_core(from.channel), WH_MSG_REFUSED,
			(struct wh_msg_refused){ from, message->body_bytes > rules->bytes_max });
	if (from.channel != 0 && !comes_again)
		WH_COUNT_LOSS(queue, refused);
	if (rules->overflow == WH_REJECT_PUBLISH_DLX && !comes_again) {
		wh_queue_bury_refused(shard, queue, message, from.channel == 0);
		return;
	}
	if (from.channel == 0)
		WH_COUNT_LOSS(queue, deaths[WH_STRATEGY_DISABLED][WH_DEATH_MAXLEN]);
	wh_message_drop(shard->ipc, message);
}

static struct wh_backlog *subqueue_for(struct wh_shard_queue *queue,
				       const struct wh_properties *properties)
{
	if (queue->subqueue_count == 1 || !wh_has_property(properties, WH_PROPERTY_PRIORITY))
		return queue->subqueues;

	uint8_t priority = wh_property(properties, WH_PROPERTY_PRIORITY).data[0];

	return &queue->subqueues[wh_queue_alternates(queue)
					 ? priority >= WH_HIGH_PRIORITY_MIN
					 : WH_MIN(priority, queue->subqueue_count - 1)];
}

static uint64_t ttl_of(const struct wh_queue_args *rules, const struct wh_properties *properties)
{
	uint64_t ttl_ms = WH_UNLIMITED;

	if (rules->is_holder)
		return WH_MAX(wh_properties_delay_ms(properties), 1);
	if (wh_has_property(properties, WH_PROPERTY_EXPIRATION))
		wh_expiration_read(wh_property(properties, WH_PROPERTY_EXPIRATION), &ttl_ms);
	return WH_MIN(ttl_ms, rules->ttl_ms);
}

void wh_queue_admit(struct wh_shard *shard, struct wh_shard_queue *queue,
		    const struct wh_message *message, struct wh_publisher from)
{
	const struct wh_queue_args *rules = wh_queue_args(queue);
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));
	struct wh_backlog *subqueue = subqueue_for(queue, &properties);
	uint64_t ttl_ms = ttl_of(rules, &properties);

	/* Waiting consumers take what they can before anything is refused or dropped. */
	if (rules->overflow != WH_DROP_HEAD && is_full(queue, message, from)) {
		wh_queue_dispatch(shard, queue);
		if (is_full(queue, message, from)) {
			refuse(shard, queue, message, from);
			return;
		}
	}
	queue->expires |= ttl_ms != WH_UNLIMITED && !rules->is_holder;
	queue->governed |= queue->expires;
	if (wh_queue_append(shard, queue, subqueue, message,
			    ttl_ms != WH_UNLIMITED ? shard->now_us + ttl_ms * WH_MILLISECOND_US
						   : WH_NEVER,
			    from.channel))
		wh_queue_count_ready(shard, queue, 1, message->body_bytes);
	wh_queue_meter(shard, queue, WH_PUBLISHED, 1);
	if (rules->is_holder) {
		wh_holder_hold_all(shard, queue);
		return;
	}
	if (ttl_ms == 0 || exceeds(queue, 0, 0))
		wh_queue_dispatch(shard, queue);
	if (ttl_ms == 0)
		expire(shard, queue, subqueue, shard->now_us + 1, false);
	wh_queue_stir(shard, queue);
}
