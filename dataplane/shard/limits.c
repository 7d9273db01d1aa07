/* Queues that have to look at each message: for its priority, its time to live, or their length.
 * A queue without rules comes here only with messages that expire or go to the log. */
#include "dataplane/shard/stored.h"

/* With the timer, this lets some millions a second go without holding up the core. */
#define EXPIRIES_PER_PASS 4096

#define POSTPONED_US (20 * WH_MILLISECOND_US)

static const struct wh_queue_rules no_rules = { WH_UNLIMITED, WH_UNLIMITED, WH_UNLIMITED };

static const struct wh_queue_rules *rules_of(const struct wh_shard_queue *queue)
{
	return queue->rules != NULL ? queue->rules : &no_rules;
}

static bool exceeds(const struct wh_shard_queue *queue, uint64_t more, uint64_t more_bytes)
{
	return queue->ready + more > rules_of(queue)->length_max ||
	       queue->ready_bytes + more_bytes > rules_of(queue)->bytes_max;
}

bool wh_queue_overflows(const struct wh_shard_queue *queue)
{
	return rules_of(queue)->overflow == WH_DROP_HEAD && exceeds(queue, 0, 0);
}

static void drop_front(struct wh_shard *shard, struct wh_shard_queue *queue,
		       struct wh_backlog *lane, enum wh_death reason)
{
	struct wh_place place = wh_queue_take(shard, queue, lane);

	wh_queue_discard(shard, queue, place,
			 wh_dead_letter(shard, queue, wh_place_message(place), reason));
}

/* A dead letter is larger than its message, so it has to wait for memory and for disk space. But
 * one from the log goes back to the log, which frees memory if they go one at a time. */
static bool has_no_room_for_dead_letter(const struct wh_shard *shard,
					const struct wh_shard_queue *queue, bool is_logged)
{
	if (!rules_of(queue)->dead_letters)
		return false;
	return shard->journal.disk_level == WH_DISK_EXHAUSTED ||
	       (shard->memory_level == WH_MEMORY_EXHAUSTED &&
		(!is_logged || wh_journal_has_late_drops(&shard->journal)));
}

/* Returns false if it had to stop with an expired message still at the front. */
static bool expire(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_backlog *lane,
		   uint64_t now_us)
{
	while (lane->ready > 0 && wh_message_deadline(wh_backlog_front(lane)) < now_us) {
		if (shard->expiries_left == 0 ||
		    has_no_room_for_dead_letter(shard, queue, wh_backlog_front(lane)->has_number))
			return false;
		shard->expiries_left--;
		drop_front(shard, queue, lane, WH_DEATH_EXPIRED);
	}
	return true;
}

void wh_shard_allow_expiries(struct wh_shard *shard)
{
	bool allowed = shard->post->congested == 0 && !shard->halted &&
		       !wh_journal_is_swamped(&shard->journal);

	shard->expiries_left = allowed ? EXPIRIES_PER_PASS : 0;
}

struct wh_backlog *wh_queue_next_lane(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	for (struct wh_backlog *lane = &queue->lanes[queue->lane_count]; lane-- > queue->lanes;) {
		if (!expire(shard, queue, lane, shard->now_us))
			return NULL;
		if (lane->ready > 0)
			return lane;
		if (wh_lane_has_away(queue, lane))
			return NULL;
	}
	return NULL;
}

/* Rather than have a dead letter dropped for want of memory, a durable queue stays over its limit.
 */
static bool postpones_overflow(const struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	return queue->durable &&
	       (shard->halted || has_no_room_for_dead_letter(shard, queue, false));
}

/* What a lowered limit drops goes at the pace of expiries. */
static bool may_overflow(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	queue->is_trimming &= wh_queue_overflows(queue);
	if (!queue->is_trimming)
		return wh_queue_overflows(queue);
	if (shard->expiries_left == 0 || has_no_room_for_dead_letter(shard, queue, false))
		return false;
	shard->expiries_left--;
	return true;
}

void wh_queue_enforce(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	bool may_drop = !postpones_overflow(shard, queue);
	uint64_t deadline_us = may_drop ? WH_NEVER : shard->now_us + POSTPONED_US;

	for (struct wh_backlog *lane = &queue->lanes[queue->lane_count]; lane-- > queue->lanes;) {
		expire(shard, queue, lane, shard->now_us);
		while (may_drop && lane->ready > 0 && may_overflow(shard, queue))
			drop_front(shard, queue, lane, WH_DEATH_MAXLEN);
		may_drop &= !wh_lane_has_away(queue, lane);
		if (queue->is_trimming && lane->ready > 0)
			deadline_us = shard->now_us;
		if (lane->ready > 0)
			deadline_us =
				WH_MIN(deadline_us, wh_message_deadline(wh_backlog_front(lane)));
	}
	if (deadline_us != WH_NEVER)
		wh_timer_set(shard->wheel, &queue->expiry, deadline_us + 1);
	wh_queue_page_in(shard, queue);
}

static void refuse(struct wh_shard *shard, struct wh_shard_queue *queue,
		   const struct wh_message *message, struct wh_publisher from)
{
	if (from.channel != 0)
		WH_SEND(shard->post, wh_id_core(from.channel), WH_MAIL_REFUSED, from);
	if (queue->rules->overflow == WH_REJECT_PUBLISH_DLX)
		wh_dead_letter(shard, queue, message, WH_DEATH_MAXLEN);
	wh_message_drop(shard->post, message);
}

static uint64_t ttl_of(const struct wh_queue_rules *rules, const struct wh_properties *properties)
{
	uint64_t ttl_ms = WH_UNLIMITED;

	if (wh_has_property(properties, WH_PROPERTY_EXPIRATION))
		wh_expiration_read(wh_property(properties, WH_PROPERTY_EXPIRATION), &ttl_ms);
	return WH_MIN(ttl_ms, rules->ttl_ms);
}

void wh_queue_admit(struct wh_shard *shard, struct wh_shard_queue *queue,
		    const struct wh_message *message, struct wh_publisher from)
{
	const struct wh_queue_rules *rules = rules_of(queue);
	struct wh_properties properties = wh_properties_trusted(wh_message_properties(message));
	struct wh_bytes priority = rules->priority_max > 0
					   ? wh_property(&properties, WH_PROPERTY_PRIORITY)
					   : wh_text("");
	struct wh_backlog *lane =
		&queue->lanes[priority.size > 0 ? WH_MIN(priority.data[0], rules->priority_max)
						: 0];
	uint64_t ttl_ms = ttl_of(rules, &properties);

	/* Waiting consumers take what they can before anything is refused or dropped. */
	if (rules->overflow != WH_DROP_HEAD && exceeds(queue, 1, message->body_bytes)) {
		wh_queue_dispatch(shard, queue);
		if (exceeds(queue, 1, message->body_bytes)) {
			refuse(shard, queue, message, from);
			return;
		}
	}
	queue->expires |= ttl_ms != WH_UNLIMITED;
	queue->governed |= queue->expires;
	wh_queue_append(shard, queue, lane, message,
			ttl_ms != WH_UNLIMITED ? shard->now_us + ttl_ms * WH_MILLISECOND_US
					       : WH_NEVER,
			from.channel);
	wh_queue_count_ready(shard, queue, 1, message->body_bytes);
	wh_queue_meter(shard, queue, WH_PUBLISHED, 1);
	if (ttl_ms == 0 || exceeds(queue, 0, 0))
		wh_queue_dispatch(shard, queue);
	if (ttl_ms == 0)
		expire(shard, queue, lane, shard->now_us + 1);
	wh_queue_stir(shard, queue);
}
