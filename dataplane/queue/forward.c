/* Sends messages from a holder or a spool to their queues, as a publisher with confirms would: a
 * batch of copies, and then a mark to each shard, which comes back once they are synced. A
 * message's copies may span batches, and it is kept until the last has been taken.
 *
 * A copy that a queue refuses waits at that obstacle, behind the others that do. Each obstacle lets
 * a few try again, and more the better that goes, so a queue that stays full costs next to nothing
 * however many wait for it. */
#include "dataplane/message/publish.h"
#include "dataplane/queue/dead_letter.h"
#include "dataplane/queue/retry.h"

#define BATCH_BYTES_MAX WH_MIB
#define WINDOW_MAX 4096
#define PAUSE_US_MIN WH_MILLISECOND_US
#define PAUSE_US_MAX (250 * WH_MILLISECOND_US)

/* The obstacle of copies that no draining of a queue would help: they have no route, or are too
 * large. They all try again after a change to the routes, and now and then without one. */
#define IMPASSE UINT64_MAX
#define IMPASSE_US (5 * WH_SECOND_US)

/* A message that the forwarder holds. */
struct wh_parcel {
	struct wh_place place;
	uint64_t routes_version; /* by which its targets were found */
	uint64_t shards;         /* that it went to without a confirm */
	size_t references;       /* from the fanout, and from each copy that is sent or waits */
	size_t waits;            /* those copies that have met an obstacle */
	bool has_arrived;        /* in any queue */
};

struct wh_sent_copy {
	struct wh_parcel *parcel;
	wh_id target;
	wh_id obstacle; /* once it is refused */
	bool is_retry;
};

struct obstacle {
	struct wh_forwarder *forwarder;
	wh_id id;
	struct wh_agenda waiting; /* copies: each has its parcel, and its target or else 0 */
	struct wh_timer timer;    /* runs unless it is `probed` */
	struct wh_list probed_link;
	size_t window;
	uint64_t pause_us;
	bool has_refused;                  /* since it was last probed */
	uint64_t routes_version, tried_us; /* for an impasse */
};

static wh_id publisher_of(const struct wh_shard_queue *queue)
{
	return queue->id | WH_FORWARDER | (queue->source != NULL ? WH_FROM_SPOOL : 0);
}

/* Without the strategy, a spool has dead letters that are sent once, and may be refused. */
static bool needs_confirms(const struct wh_shard_queue *queue)
{
	return queue->source == NULL || wh_queue_args(queue->source)->at_least_once;
}

static void probe(struct obstacle *obstacle, size_t count)
{
	struct wh_forwarder *forwarder = obstacle->forwarder;
	struct wh_shard *shard = forwarder->queue->shard;

	for (; count > 0 && obstacle->waiting.count > 0; count--)
		wh_agenda_insert(&forwarder->retrying, shard->heap,
				 wh_agenda_pop(&obstacle->waiting, shard->heap));
	obstacle->has_refused = false;
	obstacle->routes_version = shard->routes->version;
	obstacle->tried_us = shard->now_us;
	wh_list_join(&forwarder->probed, &obstacle->probed_link);
}

static void on_pause_over(struct wh_timer *timer, uint64_t now_us)
{
	struct obstacle *obstacle = WH_CONTAINER_OF(timer, struct obstacle, timer);
	struct wh_shard_queue *queue = obstacle->forwarder->queue;

	if (obstacle->id == IMPASSE && obstacle->routes_version == queue->shard->routes->version &&
	    now_us < obstacle->tried_us + IMPASSE_US) {
		wh_timer_set(queue->shard->wheel, timer, now_us + PAUSE_US_MAX);
		return;
	}
	probe(obstacle, obstacle->id == IMPASSE ? SIZE_MAX : obstacle->window);
	wh_list_join(&queue->shard->stirred, &queue->stirred_link);
}

static struct obstacle *obstacle_for(struct wh_shard *shard, struct wh_forwarder *forwarder,
				     wh_id id)
{
	struct obstacle *obstacle = wh_idmap_get(&forwarder->obstacles, id);

	if (obstacle != NULL)
		return obstacle;
	obstacle = wh_heap_alloc(shard->heap, sizeof(*obstacle));
	*obstacle = (struct obstacle){ forwarder,
				       id,
				       .window = 1,
				       .pause_us = PAUSE_US_MIN,
				       .routes_version = shard->routes->version,
				       .tried_us = shard->now_us };
	wh_list_init(&obstacle->probed_link);
	wh_timer_init(&obstacle->timer, on_pause_over);
	wh_timer_set(shard->wheel, &obstacle->timer, shard->now_us + obstacle->pause_us);
	wh_idmap_put(&forwarder->obstacles, shard->heap, id, obstacle);
	return obstacle;
}

/* Once the copies that tried again have had their answers. */
static void review(struct wh_shard *shard, struct obstacle *obstacle)
{
	if (obstacle->waiting.count == 0) {
		wh_idmap_remove(&obstacle->forwarder->obstacles, shard->heap, obstacle->id);
		wh_heap_free(shard->heap, obstacle);
		return;
	}
	if (obstacle->id == IMPASSE) {
		obstacle->pause_us = PAUSE_US_MAX;
	} else if (!obstacle->has_refused) {
		obstacle->window = WH_MIN(2 * obstacle->window, WINDOW_MAX);
		obstacle->pause_us = PAUSE_US_MIN;
	} else if (obstacle->window > 1) {
		obstacle->window /= 2;
	} else {
		obstacle->pause_us = WH_MIN(2 * obstacle->pause_us, PAUSE_US_MAX);
	}
	wh_timer_set(shard->wheel, &obstacle->timer, shard->now_us + obstacle->pause_us);
}

static struct wh_forwarder *forwarder_of(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	if (queue->forwarder == NULL) {
		queue->forwarder = wh_heap_zalloc(shard->heap, sizeof(*queue->forwarder));
		queue->forwarder->queue = queue;
		wh_list_init(&queue->forwarder->probed);
	}
	return queue->forwarder;
}

static void wait_at(struct wh_shard *shard, struct wh_forwarder *forwarder, wh_id obstacle,
		    struct wh_parcel *parcel, wh_id target)
{
	if (parcel->waits++ == 0) {
		forwarder->obstructed++;
		wh_place_move_straggler(&parcel->place, shard->heap);
	}
	parcel->references++;
	wh_shard_count_waiting(shard, sizeof(struct wh_agenda_entry));

	/* A holder's messages go in the order in which they were due, and a spool's by position. */
	wh_agenda_insert(&obstacle_for(shard, forwarder, obstacle)->waiting, shard->heap,
			 (struct wh_agenda_entry){
				 wh_message_deadline(wh_place_message(parcel->place)),
				 forwarder->queue->source != NULL ? wh_place_position(parcel->place)
								  : wh_waiting_rank(parcel->place),
				 .item = parcel, .word = target });
}

/* Gives up a reference. With the last, the message is gone. */
static void let_go(struct wh_shard *shard, struct wh_forwarder *forwarder, struct wh_parcel *parcel)
{
	if (--parcel->references > 0)
		return;
	wh_tally_subtract(&forwarder->held,
			  (struct wh_tally){ 1, wh_place_message(parcel->place)->body_bytes });
	wh_shard_count_waiting(shard, -wh_waiting_bytes(wh_place_message(parcel->place)));
	wh_queue_discard(shard, forwarder->queue, parcel->place, parcel->shards);
	wh_heap_free(shard->heap, parcel);
}

/* The same for one that has been dealt with, and is counted. */
static void conclude(struct wh_shard *shard, struct wh_forwarder *forwarder,
		     struct wh_parcel *parcel)
{
	struct wh_shard_queue *queue = forwarder->queue;

	if (parcel->references == 1 && !parcel->has_arrived)
		WH_COUNT_LOSS(queue->source != NULL ? queue->source : queue, unroutable);
	else if (parcel->references == 1 && queue->source != NULL && parcel->shards == 0)
		WH_COUNT_LOSS(queue->source, confirmed);
	let_go(shard, forwarder, parcel);
}

static bool has_room(struct wh_shard *shard, const struct wh_forwarder *forwarder,
		     struct wh_cost cost)
{
	if (forwarder != NULL &&
	    (forwarder->marks_awaited > 0 || forwarder->batch_bytes >= BATCH_BYTES_MAX))
		return false;
	return shard->steps_left > 0 && !shard->halted && wh_shard_may_send(shard, cost);
}

bool wh_forward_has_room(struct wh_shard *shard, const struct wh_shard_queue *queue)
{
	return !wh_queue_has_copies_due(queue) && has_room(shard, queue->forwarder, WH_LEAST_COST);
}

static void add_to_batch(struct wh_shard *shard, struct wh_forwarder *forwarder,
			 struct wh_sent_copy sent)
{
	if (forwarder->batch_count == forwarder->batch_capacity) {
		forwarder->batch_capacity = 2 * forwarder->batch_capacity + 8;
		forwarder->batch = wh_heap_resize(shard->heap, forwarder->batch,
						  forwarder->batch_count * sizeof(sent),
						  forwarder->batch_capacity * sizeof(sent));
	}
	if (forwarder->batch_count == 0)
		forwarder->first_sequence = shard->last_forwarded + 1;
	forwarder->batch[forwarder->batch_count++] = sent;
	forwarder->shards |= wh_bit(wh_id_core(sent.target));
	sent.parcel->references++;
}

static void send_copy(struct wh_shard *shard, struct wh_forwarder *forwarder, wh_id target)
{
	struct wh_fanout *fanout = &forwarder->fanout;
	struct wh_publisher from = { 0 };

	if (!needs_confirms(forwarder->queue)) {
		fanout->parcel->shards |= wh_bit(wh_id_core(target));
		fanout->parcel->has_arrived = true;
	} else if (!fanout->is_retry && wh_idmap_get(&forwarder->obstacles, target) != NULL) {
		/* It does not overtake those that wait for the same queue. */
		wait_at(shard, forwarder, target, fanout->parcel, target);
		return;
	} else {
		add_to_batch(shard, forwarder,
			     (struct wh_sent_copy){ fanout->parcel, target,
						    .is_retry = fanout->is_retry });
		fanout->parcel->waits += fanout->is_retry;
		from = (struct wh_publisher){ publisher_of(forwarder->queue),
					      ++shard->last_forwarded };
	}
	wh_publish_copy(shard->ipc, shard->credit, target, from, fanout->copy);
	forwarder->batch_bytes += wh_message_weight(fanout->copy);
}

/* Returns the parcel, with the fanout's reference. */
static struct wh_parcel *end_fanout(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	struct wh_fanout *fanout = &forwarder->fanout;
	struct wh_parcel *parcel = fanout->parcel;

	if (fanout->copy != NULL)
		wh_message_destroy(shard->ipc, fanout->copy);
	if (fanout->is_retry)
		forwarder->obstructed -= --parcel->waits == 0;
	*fanout = (struct wh_fanout){ .targets = fanout->targets, .capacity = fanout->capacity };
	return parcel;
}

static void continue_fanout(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	struct wh_fanout *fanout = &forwarder->fanout;

	for (; fanout->sent < fanout->count; fanout->sent++, shard->steps_left--) {
		if (!has_room(shard, forwarder, wh_copy_cost(fanout->copy)))
			return;
		send_copy(shard, forwarder, fanout->targets[fanout->sent]);
	}
	conclude(shard, forwarder, end_fanout(shard, forwarder));
}

static void set_targets(struct wh_shard *shard, struct wh_fanout *fanout, size_t count)
{
	if (count > fanout->capacity) {
		fanout->targets =
			wh_heap_resize(shard->heap, fanout->targets, 0, count * sizeof(wh_id));
		fanout->capacity = count;
	}
	fanout->count = count;
}

/* Gives the fanout the queues that are found. A dead letter that must arrive waits for any. */
static void aim_at_found(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	struct wh_fanout *fanout = &forwarder->fanout;
	const struct wh_shard_queue *queue = forwarder->queue;

	fanout->parcel->routes_version = shard->routes->version;
	set_targets(shard, fanout, shard->routes->found.count);
	for (size_t at = 0; at < fanout->count; at++)
		fanout->targets[at] = wh_routes_found(shard->routes, at)->id;
	if (fanout->count == 0 && queue->source != NULL && needs_confirms(queue))
		wait_at(shard, forwarder, IMPASSE, fanout->parcel, 0);
}

static bool is_found(const struct wh_routes *routes, wh_id target)
{
	for (size_t at = 0; at < routes->found.count; at++) {
		if (wh_routes_found(routes, at)->id == target)
			return true;
	}
	return false;
}

/* Once the routes have changed, a message that has nothing but this copy is routed anew. Of any
 * other, the copy is dropped if its queue is no longer a target. */
static void aim(struct wh_shard *shard, struct wh_forwarder *forwarder, wh_id target)
{
	struct wh_fanout *fanout = &forwarder->fanout;
	struct wh_parcel *parcel = fanout->parcel;
	bool is_current = target != 0 && parcel->routes_version == shard->routes->version;

	if (!is_current)
		wh_onward_match(shard, forwarder->queue, fanout->copy);
	if (!is_current && !parcel->has_arrived && parcel->references == 1) {
		aim_at_found(shard, forwarder);
	} else if (is_current || is_found(shard->routes, target)) {
		set_targets(shard, fanout, 1);
		fanout->targets[0] = target;
	}
}

/* Takes a reference. Without a target, the message goes to all that it is routed to. */
static void start_fanout(struct wh_shard *shard, struct wh_forwarder *forwarder,
			 struct wh_parcel *parcel, wh_id target)
{
	struct wh_fanout *fanout = &forwarder->fanout;

	wh_shard_take_steps(shard, 1);
	fanout->parcel = parcel;
	fanout->copy = wh_onward_copy(shard, forwarder->queue, wh_place_message(parcel->place));
	if (fanout->copy != NULL)
		aim(shard, forwarder, target);
	else
		wait_at(shard, forwarder, IMPASSE, parcel, target);
	continue_fanout(shard, forwarder);
}

/* Once a route may have come, the copies of an impasse go ahead of those that were trying again
 * behind them, and of further messages. */
static void restart_impasse(struct wh_shard *shard, struct wh_forwarder *forwarder, bool takes_more)
{
	struct obstacle *impasse = wh_idmap_get(&forwarder->obstacles, IMPASSE);

	if (impasse == NULL || impasse->routes_version == shard->routes->version ||
	    !(takes_more || wh_list_linked(&impasse->probed_link)))
		return;
	wh_timer_stop(&impasse->timer);
	probe(impasse, SIZE_MAX);
}

void wh_forward_resume(struct wh_shard *shard, struct wh_shard_queue *queue, bool takes_more)
{
	struct wh_forwarder *forwarder = queue->forwarder;

	if (forwarder == NULL)
		return;
	restart_impasse(shard, forwarder, takes_more);
	if (forwarder->fanout.parcel != NULL)
		continue_fanout(shard, forwarder);
	while (forwarder->fanout.parcel == NULL && forwarder->retrying.count > 0 &&
	       has_room(shard, forwarder, WH_LEAST_COST)) {
		struct wh_agenda_entry copy = wh_agenda_pop(&forwarder->retrying, shard->heap);

		/* It counts as obstructed until a queue has taken it. */
		wh_shard_count_waiting(shard, -sizeof(copy));
		forwarder->fanout.is_retry = true;
		start_fanout(shard, forwarder, copy.item, copy.word);
	}
}

void wh_forward(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place)
{
	struct wh_forwarder *forwarder = forwarder_of(shard, queue);
	struct wh_parcel *parcel = wh_heap_alloc(shard->heap, sizeof(*parcel));

	*parcel = (struct wh_parcel){ place, .references = 1 };
	wh_tally_add(&forwarder->held, (struct wh_tally){ 1, wh_place_message(place)->body_bytes });
	wh_shard_count_waiting(shard, wh_waiting_bytes(wh_place_message(place)));
	start_fanout(shard, forwarder, parcel, 0);
}

static void clear_batch(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	wh_heap_free(shard->heap, forwarder->batch);
	forwarder->batch = NULL;
	forwarder->batch_count = forwarder->batch_capacity = forwarder->batch_bytes = 0;
	forwarder->shards = 0;
}

/* It may free the forwarder. */
static void end_batch(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	for (size_t at = 0; at < forwarder->batch_count; at++) {
		struct wh_sent_copy sent = forwarder->batch[at];

		if (sent.obstacle != 0)
			wait_at(shard, forwarder, sent.obstacle, sent.parcel, sent.target);
		if (sent.is_retry)
			forwarder->obstructed -= --sent.parcel->waits == 0;
		sent.parcel->has_arrived |= sent.obstacle == 0;
		conclude(shard, forwarder, sent.parcel);
	}
	clear_batch(shard, forwarder);
	while (!wh_queue_has_copies_due(forwarder->queue) && !wh_list_empty(&forwarder->probed))
		review(shard, WH_LIST_POP(&forwarder->probed, struct obstacle, probed_link));
	if (forwarder->held.count == 0)
		wh_forwarder_purge(shard, forwarder->queue);
}

bool wh_forward_flush(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_forwarder *forwarder = queue->forwarder;
	wh_id publisher = publisher_of(queue);

	if (forwarder == NULL || forwarder->marks_awaited > 0)
		return forwarder != NULL;
	if (forwarder->shards == 0) {
		end_batch(shard, forwarder);
		return false;
	}
	WH_FOR_EACH_BIT(target, forwarder->shards) {
		WH_SEND(shard->ipc, target, WH_MSG_BARRIER,
			(struct wh_msg_barrier){ queue->id, publisher, forwarder->first_sequence,
						 publisher });
		forwarder->marks_awaited++;
	}
	shard->batches++;
	return true;
}

/* The one whose batch has that sequence. NULL if a purge or a deletion has ended the batch. */
static struct wh_forwarder *find(const struct wh_shard *shard, wh_id publisher, uint64_t sequence)
{
	const struct wh_shard_queue *queue =
		wh_idmap_get(&shard->queues, publisher & ~(WH_FORWARDER | WH_FROM_SPOOL));

	if (queue == NULL)
		return NULL;

	struct wh_forwarder *forwarder = (queue->spool != NULL ? queue->spool : queue)->forwarder;

	return forwarder != NULL && forwarder->marks_awaited > 0 &&
			       sequence >= forwarder->first_sequence
		       ? forwarder
		       : NULL;
}

/* A refusal comes ahead of its shard's mark. */
void wh_shard_on_refused(struct wh_shard *shard, const struct wh_msg_refused *msg)
{
	struct wh_forwarder *forwarder = find(shard, msg->from.channel, msg->from.sequence);

	if (forwarder == NULL)
		return;

	struct wh_sent_copy *sent =
		&forwarder->batch[msg->from.sequence - forwarder->first_sequence];
	struct obstacle *known = wh_idmap_get(&forwarder->obstacles, sent->target);

	if (known != NULL)
		known->has_refused = true;
	sent->obstacle = msg->for_good ? IMPASSE : sent->target;
}

void wh_shard_on_barrier_done(struct wh_shard *shard, const struct wh_msg_barrier *msg)
{
	struct wh_forwarder *forwarder = find(shard, msg->channel, msg->sequence);

	if (forwarder == NULL || --forwarder->marks_awaited > 0)
		return;
	shard->batches--;
	wh_list_join(&shard->stirred, &forwarder->queue->stirred_link);
	end_batch(shard, forwarder);
}

void wh_forwarder_describe(const struct wh_forwarder *forwarder, struct wh_stats *stats)
{
	WH_IDMAP_FOR_EACH(slot, &forwarder->obstacles) {
		const struct obstacle *obstacle = slot->value;
		/* The few that are trying again count too, so that an obstacle always shows. */
		uint64_t count = WH_MAX(obstacle->waiting.count, 1);

		*(obstacle->id == IMPASSE ? &stats->awaiting_route : &stats->awaiting_room) +=
			count;
	}
}

static void let_all_go(struct wh_shard *shard, struct wh_forwarder *forwarder,
		       struct wh_agenda *copies)
{
	for (size_t at = 0; at < copies->count; at++)
		let_go(shard, forwarder, copies->entries[at].item);
	wh_shard_count_waiting(shard, -(copies->count * sizeof(copies->entries[0])));
	wh_agenda_keep(copies, shard->heap, 0);
}

void wh_forwarder_purge(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_forwarder *forwarder = queue->forwarder;

	if (forwarder->fanout.parcel != NULL)
		let_go(shard, forwarder, end_fanout(shard, forwarder));
	for (size_t at = 0; at < forwarder->batch_count; at++)
		let_go(shard, forwarder, forwarder->batch[at].parcel);
	WH_IDMAP_FOR_EACH(slot, &forwarder->obstacles) {
		struct obstacle *obstacle = slot->value;

		let_all_go(shard, forwarder, &obstacle->waiting);
		wh_timer_stop(&obstacle->timer);
		wh_heap_free(shard->heap, obstacle);
	}
	let_all_go(shard, forwarder, &forwarder->retrying);
	shard->batches -= forwarder->marks_awaited > 0;
	clear_batch(shard, forwarder);
	wh_idmap_clear(&forwarder->obstacles, shard->heap);
	wh_heap_free(shard->heap, forwarder->fanout.targets);
	wh_heap_free(shard->heap, forwarder);
	queue->forwarder = NULL;
}
