/* Sends messages from a holder or a spool to their queues, as a publisher with confirms would: a
 * batch of copies, and then a mark to each shard, which comes back once they are synced.
 *
 * A message that a queue refuses waits at that obstacle, behind the others that do. Each obstacle
 * lets a few try again, and more the better that goes, so a queue that stays full costs next to
 * nothing however many wait for it. A message goes again only to the queues that do not have it. */
#include "dataplane/mail/publish.h"
#include "dataplane/shard/dead_letter.h"

#define BATCH_BYTES_MAX WH_MIB
#define WINDOW_MAX 4096
#define PAUSE_US_MIN WH_MILLISECOND_US
#define PAUSE_US_MAX (250 * WH_MILLISECOND_US)

/* The obstacle of messages that no draining of a queue would help: they have no route, or are too
 * large. They all try again after a change to the routes, and now and then without one. */
#define IMPASSE UINT64_MAX
#define IMPASSE_US (5 * WH_SECOND_US)

/* A message of a batch. */
struct wh_parcel {
	struct wh_place place;
	wh_id obstacle; /* or 0 */
	uint64_t first_sequence;
	size_t sent, count;
	/* Those that it was sent to in this batch, with 0 for each that has refused it, and then
	 * those that took it earlier. */
	wh_id targets[];
};

struct obstacle {
	struct wh_forwarder *forwarder;
	wh_id id;
	struct wh_agenda waiting;
	struct wh_timer timer; /* runs unless it is `probed` */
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

static uint64_t identity_of(struct wh_place place)
{
	return wh_place_position(place) + 1;
}

/* A holder's messages go in the order in which they were due, and a spool's by their positions. */
static void enlist(struct wh_agenda *agenda, struct wh_heap *heap, struct wh_place place)
{
	wh_agenda_add(agenda, heap, wh_message_deadline(wh_place_message(place)), place);
}

static void on_pause_over(struct wh_timer *timer, uint64_t now_us)
{
	struct obstacle *obstacle = WH_CONTAINER_OF(timer, struct obstacle, timer);
	struct wh_forwarder *forwarder = obstacle->forwarder;
	struct wh_shard *shard = forwarder->queue->shard;
	size_t count = obstacle->id == IMPASSE ? SIZE_MAX : obstacle->window;

	if (obstacle->id == IMPASSE && obstacle->routes_version == shard->routes->version &&
	    now_us < obstacle->tried_us + IMPASSE_US) {
		wh_timer_set(shard->wheel, timer, now_us + PAUSE_US_MAX);
		return;
	}
	for (; count > 0 && obstacle->waiting.count > 0; count--)
		enlist(&forwarder->retrying, shard->heap,
		       wh_agenda_pop(&obstacle->waiting, shard->heap).place);
	obstacle->has_refused = false;
	obstacle->routes_version = shard->routes->version;
	obstacle->tried_us = now_us;
	wh_list_append(&forwarder->probed, &obstacle->probed_link);
	wh_list_join(&shard->stirred, &forwarder->queue->stirred_link);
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

/* Once the messages that tried again have had their answers. */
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

/* The end of a message that it held. */
static void let_go(struct wh_shard *shard, struct wh_forwarder *forwarder, struct wh_place place,
		   uint64_t dead_letter_shards)
{
	wh_tally_subtract(&forwarder->held,
			  (struct wh_tally){ 1, wh_place_message(place)->body_bytes });
	wh_queue_discard(shard, forwarder->queue, place, dead_letter_shards);
}

bool wh_forward_has_room(struct wh_shard *shard, const struct wh_shard_queue *queue, bool is_logged)
{
	const struct wh_forwarder *forwarder = queue->forwarder;
	size_t bytes_max = shard->memory_level == WH_MEMORY_EXHAUSTED ? 1 : BATCH_BYTES_MAX;

	if (forwarder != NULL &&
	    (forwarder->marks_awaited > 0 || forwarder->batch_bytes >= bytes_max))
		return false;
	return wh_queue_may_expire(shard, queue, is_logged);
}

/* Makes the parcel for the latest match, with the targets that took the message earlier at its end.
 * Those are taken out of the match. */
static struct wh_parcel *wrap(struct wh_shard *shard, struct wh_forwarder *forwarder,
			      struct wh_place place)
{
	struct wh_parcel *earlier = wh_idmap_get(&forwarder->partial, identity_of(place));
	size_t found = shard->routes->found.count, count = earlier != NULL ? earlier->count : 0;
	struct wh_parcel *parcel =
		wh_heap_zalloc(shard->heap, sizeof(*parcel) + (found + count) * sizeof(wh_id));

	*parcel = (struct wh_parcel){ place, 0, shard->last_forwarded + 1, .count = found };
	for (size_t at = 0; at < count; at++) {
		if (earlier->targets[at] == 0)
			continue;
		parcel->targets[parcel->count++] = earlier->targets[at];
		wh_routes_strike(shard->routes, earlier->targets[at]);
	}
	wh_idmap_remove(&forwarder->partial, shard->heap, identity_of(place));
	wh_heap_free(shard->heap, earlier);
	return parcel;
}

static void send_copies(struct wh_shard *shard, struct wh_forwarder *forwarder,
			struct wh_parcel *parcel, const struct wh_message *copy, bool is_retry)
{
	struct wh_publisher from = { publisher_of(forwarder->queue) };

	for (size_t at = 0; at < shard->routes->found.count; at++) {
		const struct wh_destination *target = wh_routes_found(shard->routes, at);

		if (wh_routes_is_struck(shard->routes, target))
			continue;
		/* It does not overtake those that wait for the same queue. */
		if (!is_retry && wh_idmap_get(&forwarder->obstacles, target->id) != NULL) {
			parcel->obstacle = target->id;
			continue;
		}
		from.sequence = ++shard->last_forwarded;
		wh_publish_copy(shard->post, target->id, from, copy);
		parcel->targets[parcel->sent++] = target->id;
		forwarder->shards |= wh_bit(wh_id_core(target->id));
		forwarder->batch_bytes += copy->bytes;
	}
}

static void send_parcel(struct wh_shard *shard, struct wh_forwarder *forwarder,
			struct wh_place place, bool is_retry)
{
	struct wh_shard_queue *queue = forwarder->queue, *source = queue->source;
	struct wh_message *copy = wh_onward_copy(shard, queue, wh_place_message(place));

	if (copy == NULL)
		shard->routes->found.count = 0;

	struct wh_parcel *parcel = wrap(shard, forwarder, place);

	/* Without the strategy, a spool has only dead letters that its source refused. */
	if (copy != NULL && source != NULL && !wh_queue_rules(source)->at_least_once) {
		wh_heap_free(shard->heap, parcel);
		let_go(shard, forwarder, place, wh_send_once(shard, source, copy));
		return;
	}
	if (copy == NULL || (parcel->count == 0 && source != NULL))
		parcel->obstacle = IMPASSE;
	if (forwarder->batch.count == 0)
		forwarder->first_sequence = parcel->first_sequence;
	wh_vector_push(&forwarder->batch, shard->heap, parcel);
	forwarder->first_tries += !is_retry;
	if (copy == NULL)
		return;
	send_copies(shard, forwarder, parcel, copy, is_retry);
	forwarder->batch_bytes += wh_message_weight(copy);
	wh_message_destroy(shard->post, copy);
}

void wh_forward_retry(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	while (wh_queue_has_retries_due(queue) && wh_forward_has_room(shard, queue, true))
		send_parcel(shard, queue->forwarder,
			    wh_agenda_pop(&queue->forwarder->retrying, shard->heap).place, true);
}

void wh_forward(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place)
{
	struct wh_forwarder *forwarder = forwarder_of(shard, queue);

	wh_tally_add(&forwarder->held, (struct wh_tally){ 1, wh_place_message(place)->body_bytes });
	send_parcel(shard, forwarder, place, false);
}

static bool has_been_taken(const struct wh_parcel *parcel)
{
	for (size_t at = 0; at < parcel->count; at++) {
		if (parcel->targets[at] != 0)
			return true;
	}
	return false;
}

/* Takes the parcel. */
static void conclude(struct wh_shard *shard, struct wh_forwarder *forwarder,
		     struct wh_parcel *parcel)
{
	struct wh_shard_queue *queue = forwarder->queue;

	if (parcel->obstacle == 0) {
		if (queue->source != NULL)
			WH_COUNT_LOSS(queue->source, confirmed);
		else if (parcel->count == 0)
			WH_COUNT_LOSS(queue, unroutable);
		let_go(shard, forwarder, parcel->place, 0);
		wh_heap_free(shard->heap, parcel);
		return;
	}
	wh_place_move_straggler(&parcel->place, shard->heap);
	enlist(&obstacle_for(shard, forwarder, parcel->obstacle)->waiting, shard->heap,
	       parcel->place);
	if (has_been_taken(parcel))
		wh_idmap_put(&forwarder->partial, shard->heap, identity_of(parcel->place), parcel);
	else
		wh_heap_free(shard->heap, parcel);
}

/* It may free the forwarder. */
static void end_batch(struct wh_shard *shard, struct wh_forwarder *forwarder)
{
	for (size_t at = 0; at < forwarder->batch.count; at++)
		conclude(shard, forwarder, forwarder->batch.items[at]);
	wh_vector_free(&forwarder->batch, shard->heap);
	forwarder->batch_bytes = forwarder->first_tries = forwarder->shards = 0;
	while (forwarder->retrying.count == 0 && !wh_list_empty(&forwarder->probed))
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
		WH_SEND(shard->post, target, WH_MAIL_MARK,
			(struct wh_mail_mark){ queue->id, publisher, forwarder->first_sequence,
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

static struct wh_parcel *parcel_with(const struct wh_vector *batch, uint64_t sequence)
{
	size_t low = 0, high = batch->count - 1;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct wh_parcel *parcel = batch->items[middle];

		if (parcel->first_sequence + parcel->sent > sequence)
			high = middle;
		else
			low = middle + 1;
	}
	return batch->items[low];
}

/* A refusal comes ahead of its shard's mark. */
void wh_shard_refused(struct wh_shard *shard, const struct wh_mail_refused *mail)
{
	struct wh_forwarder *forwarder = find(shard, mail->from.channel, mail->from.sequence);

	if (forwarder == NULL)
		return;

	struct wh_parcel *parcel = parcel_with(&forwarder->batch, mail->from.sequence);
	wh_id *target = &parcel->targets[mail->from.sequence - parcel->first_sequence];
	struct obstacle *known = wh_idmap_get(&forwarder->obstacles, *target);

	if (known != NULL)
		known->has_refused = true;
	parcel->obstacle = mail->for_good ? IMPASSE : *target;
	*target = 0;
}

void wh_shard_mark_passed(struct wh_shard *shard, const struct wh_mail_mark *mail)
{
	struct wh_forwarder *forwarder = find(shard, mail->channel, mail->sequence);

	if (forwarder == NULL || --forwarder->marks_awaited > 0)
		return;
	shard->batches--;
	wh_list_join(&shard->stirred, &forwarder->queue->stirred_link);
	end_batch(shard, forwarder);
}

void wh_forwarder_describe(const struct wh_forwarder *forwarder, struct wh_figures *figures)
{
	WH_IDMAP_FOR_EACH(slot, &forwarder->obstacles) {
		const struct obstacle *obstacle = slot->value;
		/* The few that are trying again count too, so that an obstacle always shows. */
		uint64_t count = WH_MAX(obstacle->waiting.count, 1);

		*(obstacle->id == IMPASSE ? &figures->awaiting_route : &figures->awaiting_room) +=
			count;
	}
}

static void let_all_go(struct wh_shard *shard, struct wh_forwarder *forwarder,
		       struct wh_agenda *agenda)
{
	for (size_t at = 0; at < agenda->count; at++)
		let_go(shard, forwarder, agenda->entries[at].place, 0);
	wh_agenda_keep(agenda, shard->heap, 0);
}

void wh_forwarder_purge(struct wh_shard *shard, struct wh_shard_queue *queue)
{
	struct wh_forwarder *forwarder = queue->forwarder;

	for (size_t at = 0; at < forwarder->batch.count; at++) {
		struct wh_parcel *parcel = forwarder->batch.items[at];

		let_go(shard, forwarder, parcel->place, 0);
		wh_heap_free(shard->heap, parcel);
	}
	WH_IDMAP_FOR_EACH(slot, &forwarder->obstacles) {
		struct obstacle *obstacle = slot->value;

		let_all_go(shard, forwarder, &obstacle->waiting);
		wh_timer_stop(&obstacle->timer);
		wh_heap_free(shard->heap, obstacle);
	}
	WH_IDMAP_FOR_EACH(slot, &forwarder->partial)
		wh_heap_free(shard->heap, slot->value);
	let_all_go(shard, forwarder, &forwarder->retrying);
	shard->batches -= forwarder->marks_awaited > 0;
	wh_vector_free(&forwarder->batch, shard->heap);
	wh_idmap_clear(&forwarder->obstacles, shard->heap);
	wh_idmap_clear(&forwarder->partial, shard->heap);
	wh_heap_free(shard->heap, forwarder);
	queue->forwarder = NULL;
}
