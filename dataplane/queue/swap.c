/* A retry that has no room in memory waits as a transient copy in its queue's swap lane. The copy
 * has all that memory knew of it, ahead of its route, so it comes back to its old place and count.
 * If the message has a number in its own lane, it stays live there, and that is what a start finds.
 */
#include "dataplane/queue/loaded.h"
#include "dataplane/queue/retry.h"
#include "dataplane/queue/timetable.h"

/* Only the process that wrote it reads it. */
struct origin {
	struct wh_trailer trailer;
	uint64_t position;
	struct wh_attempts attempts;
	uint8_t priority, returns;
};

static void describe(struct origin *origin, struct wh_place place)
{
	const struct wh_message *message = wh_place_message(place);

	origin->trailer.deadline_us = wh_message_deadline(message);
	origin->trailer.number = message->has_number ? wh_message_number(message) : 0;
	origin->trailer.born_us = place.chunk->born_us;
	origin->trailer.persistent = message->persistent;
	origin->position = wh_place_position(place);
	origin->priority = place.chunk->priority;
	origin->returns = message->returns;
}

bool wh_swap_out(struct wh_shard *shard, struct wh_shard_queue *queue, struct wh_place place,
		 uint64_t due_us)
{
	const struct wh_message *message = wh_place_message(place);
	struct wh_cost cost = { .disk = (int64_t)(wh_message_weight(message) +
						  sizeof(struct origin)) };

	if (shard->journal.disk_level == WH_DISK_EXHAUSTED ||
	    !wh_credit_stretches_to(shard->credit, cost))
		return false;
	wh_credit_use(shard->credit, cost);

	struct wh_timetable *table = wh_queue_timetable(shard, queue);
	uint8_t route[sizeof(struct origin) + WH_ROUTE_BYTES_MAX];
	struct origin origin;

	memset(&origin, 0, sizeof(origin));
	describe(&origin, place);
	wh_attempts_take(shard, queue, place, &origin.attempts);
	wh_copy(wh_copy(route, wh_bytes_of(&origin, sizeof(origin))), wh_message_route(message));
	if (message->in_blob)
		wh_blob_hold(wh_message_blob(message));
	wh_journal_message(
		&shard->journal, &table->swap,
		&(struct wh_stored_message){
			.number = table->next_swap_number,
			.deadline_unix_us = due_us + shard->epoch_us,
			.route = wh_bytes_of(route, sizeof(origin) + message->route_bytes),
			.properties = wh_message_properties(message),
			.body = wh_message_body(message),
		},
		message->in_blob ? wh_message_blob(message) : NULL);
	wh_timetable_add(shard, queue, table->next_swap_number++, due_us, message);
	wh_place_discard(place, shard->ipc);
	return true;
}

struct wh_place wh_swap_in(struct wh_shard *shard, struct wh_shard_queue *queue,
			   struct wh_load *load, const struct wh_stored_message *copy)
{
	struct wh_stored_message original = *copy;
	struct origin origin;

	memcpy(&origin, copy->route.data, sizeof(origin));
	original.route = wh_bytes_from(copy->route, sizeof(origin));

	struct wh_backlog alone = { .priority = origin.priority,
				    .next_position = origin.position,
				    .burst_position = origin.position };
	struct wh_message *message =
		wh_load_place(load, shard->ipc, &original, &alone, origin.trailer);

	message->redelivered = true;
	message->returns = origin.returns;

	struct wh_place place = wh_backlog_take(&alone, shard->heap);

	wh_attempts_put(shard, queue, place, &origin.attempts);
	wh_journal_drop(&shard->journal, &queue->timetable->swap,
			(struct wh_number_run){ copy->number, 1 }, (struct wh_tally){ 0 });
	return place;
}
