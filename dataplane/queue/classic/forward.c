/* Forwards messages from a delay queue or a spool to their queues, as a publisher with confirms
 * would: a batch of copies, and then a barrier to each shard, which comes back once the copies are
 * synced. A message's copies may span batches, and the message is kept until the last is accepted.
 *
 * A refused copy waits in its target queue's backoff, behind the others for that queue. A backoff
 * lets a few copies try again, and more the better that goes, so a queue that stays full costs
 * almost nothing however many copies wait for it. */
#include "dataplane/message/publish.h"
#include "dataplane/queue/classic/dead_letter.h"
#include "dataplane/queue/classic/retry.h"

#define BATCH_BYTES_MAX WH_MIB
#define WINDOW_MAX 4096
#define PAUSE_US_MIN WH_MILLISECOND_US
#define PAUSE_US_MAX (250 * WH_MILLISECOND_US)

/* The id of the backoff for copies that no draining of a queue would help: they have no route, or
 * are too large. They all try again after a change to the routes, and now and then without one. */
#define NO_ROUTE UINT64_MAX
#define NO_ROUTE_US (5 * WH_SECOND_US)

/* A message that the forwarder holds. Owner of every struct here: the shard's core. */
struct wh_held_message {
	struct wh_message_ref ref;
	uint64_t routes_version; /* of the routing table that gave its targets */
	uint64_t shards;         /* the shards that got a copy with no confirm */
	size_t references;       /* from the fanout, and from each copy that is sent or waits */
	size_t waits;            /* the copies that have been in a backoff */
	bool has_arrived;        /* in any queue */
};

struct wh_sent_copy {
	struct wh_held_message *held;
	wh_id target;
	wh_id backoff; /* the backoff's id, once the copy is refused */
	bool is_retry;
};

struct backoff {
	struct wh_forwarder *forwarder;
	wh_id id;
	struct wh_min_heap waiting; /* the item is the message, the value its target or 0 */
	struct wh_timer timer;      /* runs unless the backoff is in `probed` */
	struct wh_list probed_link;
	size_t window;
	uint64_t pause_us;
	bool has_refused;                  /* since it was last probed */
	uint64_t routes_version, tried_us; /* for NO_ROUTE */
};

static wh_id publisher_of(const struct wh_classic_queue *queue)
{
	return queue->base.id | WH_FORWARDER | (queue->source != NULL ? WH_FROM_SPOOL : 0);
}

/* Without at-least-once, a spool's dead letters are sent only once, and may be refused. */
static bool needs_confirms(const struct wh_classic_queue *queue)
{
	return queue->source == NULL || queue->source->base.args->at_least_once;
}

static void probe(struct backoff *backoff, size_t count)
{
	struct wh_forwarder *forwarder = backoff->forwarder;
	struct wh_shard *shard = forwarder->queue->base.shard;

	for (; count > 0 && backoff->waiting.count > 0; count--)
		wh_min_heap_push(&forwarder->retrying, shard->heap,
				 wh_min_heap_pop(&backoff->waiting, shard->heap));
	backoff->has_refused = false;
	backoff->routes_version = shard->routes->version;
	backoff->tried_us = shard->now_us;
	wh_list_join(&forwarder->probed, &backoff->probed_link);
}

static void on_pause_over(struct wh_timer *timer, uint64_t now_us)
{
	struct backoff *backoff = WH_CONTAINER_OF(timer, struct backoff, timer);
	struct wh_classic_queue *queue = backoff->forwarder->queue;

	if (backoff->id == NO_ROUTE &&
	    backoff->routes_version == queue->base.shard->routes->version &&
	    now_us < backoff->tried_us + NO_ROUTE_US) {
		wh_timer_set(queue->base.shard->wheel, timer, now_us + PAUSE_US_MAX);
		return;
	}
	probe(backoff, backoff->id == NO_ROUTE ? SIZE_MAX : backoff->window);
	wh_queue_make_runnable(&queue->base);
}

static struct backoff *backoff_for(struct wh_shard *shard, struct wh_forwarder *forwarder, wh_id id)
{
	struct backoff *backoff = wh_idmap_get(&forwarder->backoffs, id);

	if (backoff != NULL)
		return backoff;
	backoff = wh_heap_alloc(shard->heap, sizeof(*backoff));
	*backoff = (struct backoff){ forwarder,
				     id,
				     .window = 1,
				     .pause_us = PAUSE_US_MIN,
				     .routes_version = shard->routes->version,
				     .tried_us = shard->now_us };
	wh_list_init(&backoff->probed_link);
	wh_timer_init(&backoff->timer, on_pause_over);
	wh_timer_set(shard->wheel, &backoff->timer, shard->now_us + backoff->pause_us);
	wh_idmap_put(&forwarder->backoffs, shard->heap, id, backoff);
	return backoff;
}

/* Adjusts the window and the pause, once the copies that tried again have been answered. */
static void adjust_backoff(struct wh_shard *shard, struct backoff *backoff)
{
	if (backoff->waiting.count == 0) {
		wh_idmap_remove(&backoff->forwarder->backoffs, shard->heap, backoff->id);
		wh_heap_free(shard->heap, backoff);
		return;
	}
	if (backoff->id == NO_ROUTE) {
		backoff->pause_us = PAUSE_US_MAX;
	} else if (!backoff->has_refused) {
		backoff->window = WH_MIN(2 * backoff->window, WINDOW_MAX);
		backoff->pause_us = PAUSE_US_MIN;
	} else if (backoff->window > 1) {
		backoff->window /= 2;
	} else {
		backoff->pause_us = WH_MIN(2 * backoff->pause_us, PAUSE_US_MAX);
	}
	wh_timer_set(shard->wheel, &backoff->timer, shard->now_us + backoff->pause_us);
}

static void block_copy(struct wh_shard *shard, struct wh_forwarder *forwarder, wh_id backoff,
		       struct wh_held_message *held, wh_id target)
{
	/* A delay queue's messages go in the order they were due, and a spool's by position. */
	uint64_t due_us = wh_message_deadline(wh_ref_message(held->ref));
	uint64_t rank = forwarder->queue->source != NULL ? wh_ref_position(held->ref)
							 : wh_waiting_rank(held->ref);

	if (held->waits++ == 0) {
		forwarder->blocked++;
		wh_ref_compact(&held->ref, shard->heap);
	}
	held->references++;
	forwarder->queue->classic->waiting_bytes += sizeof(struct wh_min_heap_entry);
	wh_min_heap_push(&backoff_for(shard, forwarder, backoff)->waiting, shard->heap,
			 (struct wh_min_heap_entry){ due_us, rank, { held }, target });
}

/* Gives up a reference. With the last one, the message is discarded. */
static void unref(struct wh_shard *shard, struct wh_forwarder *forwarder,
		  struct wh_held_message *held)
{
	if (--held->references > 0)
		return;
	wh_totals_subtract(&forwarder->all,
			   (struct wh_totals){ 1, wh_ref_message(held->ref)->body_bytes });
	forwarder->queue->classic->waiting_bytes -= wh_waiting_bytes(held->ref);
	wh_classic_discard(forwarder->queue, held->ref, held->shards);
	wh_heap_free(shard->heap, held);
}

/* The same for a copy that is done with. With the last reference, the outcome is counted. */
static void finish_copy(struct wh_shard *shard, struct wh_forwarder *forwarder,
			struct wh_held_message *held)
{
	struct wh_classic_queue *queue = forwarder->queue;

	if (held->references == 1 && !held->has_arrived)
		WH_COUNT_LOSS(queue->source != NULL ? &queue->source->base : &queue->base,
			      unroutable);
	else if (held->references == 1 && queue->source != NULL && held->shards == 0)
		WH_COUNT_LOSS(&queue->source->base, confirmed);
	unref(shard, forwarder, held);
}

static bool has_room(struct wh_shard *shard, const struct wh_forwarder *forwarder,
		     struct wh_cost cost)
{
	if (forwarder != NULL &&
	    (forwarder->barriers_awaited > 0 || forwarder->batch_bytes >= BATCH_BYTES_MAX))
		return false;
	return shard->steps_left > 0 && !shard->halted && wh_classic_may_send(shard, cost);
}

bool wh_forward_has_room(const struct wh_classic_queue *queue)
{
	return !wh_forward_has_copies_due(queue) &&
	       has_room(queue->base.shard, queue->forwarder, WH_COST_MIN);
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
		forwarder->first_sequence = forwarder->queue->classic->last_forwarded + 1;
	forwarder->batch[forwarder->batch_count++] = sent;
	forwarder->shards |= wh_bit(wh_id_core(sent.target));
	sent.held->references++;
}

static void send_copy(struct wh_shard *shard, struct wh_forwarder *forwarder, wh_id target)
{
	struct wh_fanout *fanout = &forwarder->fanout;
	struct wh_publisher from = { 0 };

	if (!needs_confirms(forwarder->queue)) {
		fanout->held->shards |= wh_bit(wh_id_core(target));
		fanout->held->has_arrived = true;
	} else if (!fanout->is_retry && wh_idmap_get(&forwarder->backoffs, target) != NULL) {
		/* The copy must not overtake those that wait for the same queue. */
		block_copy(shard, forwarder, target, fanout->held, target);
		return;
	} else {
		add_to_batch(shard, forwarder,
			     (struct wh_sent_copy){ fanout->held, target,
						    .is_retry = fanout->is_retry });
		fanout->held->waits += fanout->is_retry;
		from = (struct wh_publisher){ publisher_of(forwarder->queue),
					      ++forwarder->queue->classic->last_forwarded };
	}
	wh_publish_copy(shard->ipc, shard->credit, target, from, fanout->copy);
	forwarder->batch_bytes += wh_message_total_bytes(fanout->copy);
}

/* Returns the fanout's message, and passes its reference to the caller. */
static struct wh_held_message *end_fanout(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	struct wh_fanout *fanout = &forwarder->fanout;
	struct wh_held_message *held = fanout->held;

	if (fanout->copy != NULL)
		wh_message_destroy(shard->ipc, fanout->copy);
	if (fanout->is_retry)
		forwarder->blocked -= --held->waits == 0;
	*fanout = (struct wh_fanout){ .targets = fanout->targets, .capacity = fanout->capacity };
	return held;
}

static void continue_fanout(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	struct wh_fanout *fanout = &forwarder->fanout;

	for (; fanout->sent < fanout->count; fanout->sent++, shard->steps_left--) {
		if (!has_room(shard, forwarder, wh_copy_cost(fanout->copy)))
			return;
		send_copy(shard, forwarder, fanout->targets[fanout->sent]);
	}
	finish_copy(shard, forwarder, end_fanout(shard, forwarder));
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

/* Targets all queues in `found`. An at-least-once dead letter with none waits for a route. */
static void target_all_found(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	struct wh_fanout *fanout = &forwarder->fanout;
	const struct wh_classic_queue *queue = forwarder->queue;

	fanout->held->routes_version = shard->routes->version;
	set_targets(shard, fanout, shard->routes->found.count);
	for (size_t at = 0; at < fanout->count; at++)
		fanout->targets[at] = wh_routes_found(shard->routes, at)->id;
	if (fanout->count == 0 && queue->source != NULL && needs_confirms(queue))
		block_copy(shard, forwarder, NO_ROUTE, fanout->held, 0);
}

static bool is_found(const struct wh_routes *routes, wh_id target)
{
	for (size_t at = 0; at < routes->found.count; at++) {
		if (wh_routes_found(routes, at)->id == target)
			return true;
	}
	return false;
}

/* After the routes have changed, a message that has only this copy, and has arrived nowhere, is
 * routed again. For any other message, the copy is dropped if its queue is no longer a target. */
static void select_targets(struct wh_shard *shard, struct wh_forwarder *forwarder, wh_id target)
{
	struct wh_fanout *fanout = &forwarder->fanout;
	struct wh_held_message *held = fanout->held;
	bool is_current = target != 0 && held->routes_version == shard->routes->version;

	if (!is_current)
		wh_forward_match(forwarder->queue, fanout->copy);
	if (!is_current && !held->has_arrived && held->references == 1) {
		target_all_found(shard, forwarder);
	} else if (is_current || is_found(shard->routes, target)) {
		set_targets(shard, fanout, 1);
		fanout->targets[0] = target;
	}
}

/* Takes a reference. If `target` is 0, the message goes to all queues that it is routed to. */
static void start_fanout(struct wh_shard *shard, struct wh_forwarder *forwarder,
			 struct wh_held_message *held, wh_id target)
{
	struct wh_fanout *fanout = &forwarder->fanout;

	wh_shard_take_steps(shard, 1);
	fanout->held = held;
	fanout->copy = wh_forward_copy(forwarder->queue, wh_ref_message(held->ref));
	if (fanout->copy != NULL)
		select_targets(shard, forwarder, target);
	else
		block_copy(shard, forwarder, NO_ROUTE, held, target);
	continue_fanout(shard, forwarder);
}

/* Once a route may have appeared, the copies that had none go first: ahead of later copies that are
 * trying again, and of new messages. */
static void retry_unrouted(struct wh_shard *shard, struct wh_forwarder *forwarder, bool takes_more)
{
	struct backoff *no_route = wh_idmap_get(&forwarder->backoffs, NO_ROUTE);

	if (no_route == NULL || no_route->routes_version == shard->routes->version ||
	    !(takes_more || wh_list_linked(&no_route->probed_link)))
		return;
	wh_timer_stop(&no_route->timer);
	probe(no_route, SIZE_MAX);
}

void wh_forward_resume(struct wh_classic_queue *queue, bool takes_more)
{
	struct wh_shard *shard = queue->base.shard;
	struct wh_forwarder *forwarder = queue->forwarder;

	if (forwarder == NULL)
		return;
	retry_unrouted(shard, forwarder, takes_more);
	if (forwarder->fanout.held != NULL)
		continue_fanout(shard, forwarder);
	while (forwarder->fanout.held == NULL && forwarder->retrying.count > 0 &&
	       has_room(shard, forwarder, WH_COST_MIN)) {
		struct wh_min_heap_entry copy = wh_min_heap_pop(&forwarder->retrying, shard->heap);

		/* The message counts as blocked until a queue has accepted it. */
		queue->classic->waiting_bytes -= sizeof(copy);
		forwarder->fanout.is_retry = true;
		start_fanout(shard, forwarder, copy.item, copy.value);
	}
}

void wh_forward(struct wh_classic_queue *queue, struct wh_message_ref ref)
{
	struct wh_shard *shard = queue->base.shard;

	if (queue->forwarder == NULL) {
		queue->forwarder = wh_heap_zalloc(shard->heap, sizeof(*queue->forwarder));
		queue->forwarder->queue = queue;
		wh_list_init(&queue->forwarder->probed);
	}

	struct wh_forwarder *forwarder = queue->forwarder;
	struct wh_held_message *held = wh_heap_alloc(shard->heap, sizeof(*held));

	*held = (struct wh_held_message){ ref, .references = 1 };
	wh_totals_add(&forwarder->all, (struct wh_totals){ 1, wh_ref_message(ref)->body_bytes });
	queue->classic->waiting_bytes += wh_waiting_bytes(ref);
	start_fanout(shard, forwarder, held, 0);
}

static void clear_batch(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	wh_heap_free(shard->heap, forwarder->batch);
	forwarder->batch = NULL;
	forwarder->batch_count = forwarder->batch_capacity = forwarder->batch_bytes = 0;
	forwarder->shards = 0;
}

/* May free the forwarder. */
static void end_batch(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	for (size_t at = 0; at < forwarder->batch_count; at++) {
		struct wh_sent_copy sent = forwarder->batch[at];

		if (sent.backoff != 0)
			block_copy(shard, forwarder, sent.backoff, sent.held, sent.target);
		if (sent.is_retry)
			forwarder->blocked -= --sent.held->waits == 0;
		sent.held->has_arrived |= sent.backoff == 0;
		finish_copy(shard, forwarder, sent.held);
	}
	clear_batch(shard, forwarder);
	while (!wh_forward_has_copies_due(forwarder->queue) && !wh_list_empty(&forwarder->probed))
		adjust_backoff(shard, WH_LIST_POP(&forwarder->probed, struct backoff, probed_link));
	if (forwarder->all.count == 0)
		wh_forwarder_purge(forwarder->queue);
}

bool wh_forward_flush(struct wh_classic_queue *queue)
{
	struct wh_shard *shard = queue->base.shard;
	struct wh_forwarder *forwarder = queue->forwarder;
	wh_id publisher = publisher_of(queue);

	if (forwarder == NULL || forwarder->barriers_awaited > 0)
		return forwarder != NULL;
	if (forwarder->shards == 0) {
		end_batch(shard, forwarder);
		return false;
	}
	WH_FOR_EACH_BIT(target, forwarder->shards) {
		WH_SEND(shard->ipc, target, WH_MSG_BARRIER,
			(struct wh_msg_barrier){ queue->base.id, publisher,
						 forwarder->first_sequence, publisher });
		forwarder->barriers_awaited++;
	}
	queue->classic->batches++;
	return true;
}

/* Returns the forwarder whose batch has that sequence number, or NULL if a purge or a deletion has
 * ended the batch. */
static struct wh_forwarder *find(const struct wh_shard *shard, wh_id publisher, uint64_t sequence)
{
	const struct wh_classic_queue *queue =
		wh_idmap_get(&shard->queues, publisher & ~(WH_FORWARDER | WH_FROM_SPOOL));

	if (queue == NULL)
		return NULL;

	struct wh_forwarder *forwarder = (queue->spool != NULL ? queue->spool : queue)->forwarder;

	return forwarder != NULL && forwarder->barriers_awaited > 0 &&
			       sequence >= forwarder->first_sequence
		       ? forwarder
		       : NULL;
}

/* A refusal arrives before its shard's answer to the barrier. */
void wh_classic_on_refused(struct wh_shard *shard, const struct wh_msg_refused *msg)
{
	struct wh_forwarder *forwarder = find(shard, msg->from.channel, msg->from.sequence);

	if (forwarder == NULL)
		return;

	struct wh_sent_copy *sent =
		&forwarder->batch[msg->from.sequence - forwarder->first_sequence];
	struct backoff *known = wh_idmap_get(&forwarder->backoffs, sent->target);

	if (known != NULL)
		known->has_refused = true;
	sent->backoff = msg->is_permanent ? NO_ROUTE : sent->target;
}

void wh_classic_on_barrier_done(struct wh_shard *shard, const struct wh_msg_barrier *msg)
{
	struct wh_forwarder *forwarder = find(shard, msg->channel, msg->sequence);

	if (forwarder == NULL || --forwarder->barriers_awaited > 0)
		return;
	forwarder->queue->classic->batches--;
	wh_queue_make_runnable(&forwarder->queue->base);
	end_batch(shard, forwarder);
}

void wh_forwarder_get_stats(const struct wh_forwarder *forwarder, struct wh_stats *stats)
{
	WH_IDMAP_FOR_EACH(slot, &forwarder->backoffs) {
		const struct backoff *backoff = slot->value;
		/* The few copies that are trying again count too, so a backoff always shows. */
		uint64_t count = WH_MAX(backoff->waiting.count, 1);

		*(backoff->id == NO_ROUTE ? &stats->awaiting_route : &stats->awaiting_room) +=
			count;
	}
}

static void unref_all(struct wh_shard *shard, struct wh_forwarder *forwarder,
		      struct wh_min_heap *copies)
{
	for (size_t at = 0; at < copies->count; at++)
		unref(shard, forwarder, copies->entries[at].item);
	forwarder->queue->classic->waiting_bytes -= copies->count * sizeof(copies->entries[0]);
	wh_min_heap_keep(copies, shard->heap, 0);
}

void wh_forwarder_purge(struct wh_classic_queue *queue)
{
	struct wh_shard *shard = queue->base.shard;
	struct wh_forwarder *forwarder = queue->forwarder;

	if (forwarder->fanout.held != NULL)
		unref(shard, forwarder, end_fanout(shard, forwarder));
	for (size_t at = 0; at < forwarder->batch_count; at++)
		unref(shard, forwarder, forwarder->batch[at].held);
	WH_IDMAP_FOR_EACH(slot, &forwarder->backoffs) {
		struct backoff *backoff = slot->value;

		unref_all(shard, forwarder, &backoff->waiting);
		wh_timer_stop(&backoff->timer);
		wh_heap_free(shard->heap, backoff);
	}
	unref_all(shard, forwarder, &forwarder->retrying);
	queue->classic->batches -= forwarder->barriers_awaited > 0;
	clear_batch(shard, forwarder);
	wh_idmap_clear(&forwarder->backoffs, shard->heap);
	wh_heap_free(shard->heap, forwarder->fanout.targets);
	wh_heap_free(shard->heap, forwarder);
	queue->forwarder = NULL;
}
