/* Passes a crash client's calls, replies and deliveries to its models. */
#include "tests/sim/crash/client.h"

#include "tests/sim/coverage.h"

void crash_client_call(struct crash_client *client, unsigned queue, struct wh_method method)
{
	client->calls++;
	client->call = method.id;
	client->call_queue = queue;
	peer_ask(client->peer, method);
}

void crash_client_take(struct crash_client *client, unsigned queue, enum wh_method_id how,
		       bool no_ack)
{
	struct wh_bytes name = wh_text(topology_queue_name(client->topology, queue));

	if (queue < MODELS)
		model_will_take(&client->topology->models[queue], no_ack);
	else
		client->consumes_dlq[queue - MODELS] = true;
	crash_client_call(client, queue,
			  METHOD_OF(how, .queue = name, .consumer_tag = name, .no_ack = no_ack));
}

void crash_client_cancel(struct crash_client *client, unsigned queue)
{
	crash_client_call(client, queue,
			  METHOD_OF(WH_BASIC_CANCEL, .consumer_tag = wh_text(topology_queue_name(
							     client->topology, queue))));
}

static void apply_settlements(struct crash_client *client)
{
	size_t kept = 0;

	for (size_t at = 0; at < client->held_count; at++) {
		const struct held_delivery *held_delivery = &client->held[at];
		struct wh_method settlement = { held_delivery->settlement,
						.requeue = held_delivery->requeue };

		if (settlement.id == WH_NO_METHOD)
			client->held[kept++] = *held_delivery;
		else if (held_delivery->queue < MODELS)
			model_settle(held_delivery->copy, &settlement, client->calls);
		else if (!settlement.requeue)
			held_delivery->copy->dead_letter_acked[held_delivery->queue - MODELS] =
				true;
	}
	client->held_count = kept;
}

void crash_client_settle(struct crash_client *client, size_t index, struct wh_method settlement)
{
	settlement.delivery_tag = client->held[index].tag;
	for (size_t at = settlement.multiple ? 0 : index; at <= index; at++) {
		if (client->held[at].settlement == WH_NO_METHOD) {
			client->held[at].settlement = settlement.id;
			client->held[at].requeue = settlement.requeue;
		}
	}
	if (client->mode != TRANSACTING)
		apply_settlements(client);
	peer_send(client->peer, settlement);
}

void crash_client_end_transaction(struct crash_client *client, bool commits)
{
	for (size_t at = 0; !commits && at < client->held_count; at++)
		client->held[at].settlement = WH_NO_METHOD;
	apply_settlements(client);
	for (unsigned at = 0; at < MODELS; at++) {
		if (commits)
			model_commit(&client->topology->models[at], client->calls);
		else
			model_roll_back(&client->topology->models[at]);
	}
	crash_client_call(client, 0, METHOD_OF(commits ? WH_TX_COMMIT : WH_TX_ROLLBACK));
}

static void on_confirm(void *context, size_t index, bool acked)
{
	struct crash_client *client = context;

	EXPECT(acked, "a publish was nacked");
	for (unsigned at = 0; at < MODELS; at++) {
		if (client->published[index][at] != NULL)
			copy_confirmed(client->published[index][at]);
	}
}

static void on_closed(struct crash_client *client)
{
	for (unsigned at = 0; at < MODELS; at++)
		model_close(&client->topology->models[at]);
	memset(client->consumes_dlq, 0, sizeof(client->consumes_dlq));
	client->held_count = 0;
	client->mode = CLOSED;
}

static void on_answer_about(struct queue_model *model, const struct wh_method *answer)
{
	if (answer->id == WH_QUEUE_DECLARE_OK || answer->id == WH_BASIC_GET_EMPTY ||
	    answer->id == WH_BASIC_GET_OK || answer->id == WH_BASIC_CONSUME_OK)
		model_time_retries(model);
	switch (answer->id) {
	case WH_BASIC_GET_EMPTY:
		model_found_empty(model);
		model->taking = false;
		break;
	case WH_BASIC_GET_OK:
	case WH_BASIC_CANCEL_OK:
		model->taking = false;
		break;
	case WH_QUEUE_DECLARE_OK:
		model_counted(model, answer->message_count);
		break;
	case WH_QUEUE_PURGE_OK:
		cover(EVENT_PURGE);
		model_counted(model, answer->message_count);
		model_purged(model);
		break;
	case WH_QUEUE_DELETE_OK:
		cover(EVENT_DELETE);
		model_counted_by_deletion(model, answer->message_count);
		model_deleted(model);
		break;
	case WH_EXCHANGE_DELETE_OK:
		if (model->is_delay_queue)
			model_deleted(model);
		break;
	default:
		break;
	}
}

static void on_answer(void *context, const struct wh_method *answer)
{
	struct crash_client *client = context;

	if (answer->id == WH_TX_COMMIT_OK)
		cover(EVENT_COMMIT);
	client->answered_calls = client->calls;
	client->call = WH_NO_METHOD;
	topology_note_answer(client->topology);
	for (unsigned at = 0; at < MODELS; at++)
		model_answered(&client->topology->models[at], client->answered_calls,
			       answer->id == WH_TX_COMMIT_OK);
	if (answer->id == WH_CHANNEL_CLOSE_OK)
		on_closed(client);
	else if (client->call_queue < MODELS)
		on_answer_about(&client->topology->models[client->call_queue], answer);
	else if (answer->id == WH_BASIC_CANCEL_OK)
		client->consumes_dlq[client->call_queue - MODELS] = false;
}

static unsigned queue_named(const struct crash_client *client, const char *name, unsigned count)
{
	unsigned queue = 0;

	while (queue < count && strcmp(topology_queue_name(client->topology, queue), name) != 0)
		queue++;
	EXPECT(queue < count, "a message came from '%s'", name);
	return queue;
}

static void on_received(void *context, const struct incoming *incoming)
{
	struct crash_client *client = context;
	struct queue_model *models = client->topology->models;
	unsigned queue = incoming->consumer[0] != 0
				 ? queue_named(client, incoming->consumer, QUEUES)
				 : client->call_queue;
	struct copy *copy;

	if (queue < MODELS)
		copy = model_delivered(&models[queue], incoming);
	else if (incoming->deaths == 0)
		copy = model_dead_lettered(&models[DELAY_QUEUE], queue - MODELS, incoming);
	else
		copy = model_dead_lettered(
			&models[queue_named(client, incoming->death_queue, MODELS)], queue - MODELS,
			incoming);
	if (queue < MODELS && models[queue].no_ack)
		return;
	if (client->held_count == client->held_capacity) {
		client->held_capacity = 2 * client->held_capacity + 16;
		client->held =
			reallocate(client->held, client->held_capacity * sizeof(*client->held));
	}
	client->held[client->held_count++] = (struct held_delivery){ incoming->tag, queue, copy };
}

void crash_client_start(struct crash_client *client)
{
	static const struct peer_listener listener = { on_confirm, on_answer, on_received };

	client->peer = peer_connect();
	topology_verify(client->topology, client->peer);
	client->peer->listener = &listener;
	client->peer->context = client;
	client->mode = OPENED;
	client->stuck = PICK(0, 0, 1, 3);
}
