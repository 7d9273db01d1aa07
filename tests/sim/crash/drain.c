/* The end of the last boot: a crash client empties its queues and deletes them. */
#include "tests/sim/broker.h"
#include "tests/sim/crash/client.h"

#define DEAD_LETTER_US_MAX (60 * WH_SECOND_US)
#define STUCK_PERCENT 3
#define OVERHEAD_BYTES 256 /* of a message in a record of its own, and in the checkpoint */

static void await_answer(const struct crash_client *client)
{
	AWAIT(client->call == WH_NO_METHOD);
}

static void call(struct crash_client *client, unsigned queue, struct wh_method method)
{
	crash_client_call(client, queue, method);
	await_answer(client);
}

void crash_client_ack_all(struct crash_client *client)
{
	if (client->held_count > 0)
		crash_client_settle(client, client->held_count - 1,
				    METHOD_OF(WH_BASIC_ACK, .multiple = true));
}

static void ack_most(struct crash_client *client)
{
	while (client->held_count > client->stuck) {
		if (client->held[client->stuck].queue < MODELS && chance(STUCK_PERCENT))
			client->stuck++;
		else
			crash_client_settle(client, client->stuck, METHOD_OF(WH_BASIC_ACK));
	}
}

static void await_empty(struct crash_client *client, unsigned queue)
{
	for (uint64_t pause_us = 100;; pause_us *= 2) {
		call(client, QUEUES, topology_count_method(client->topology, queue));
		if (client->peer->answer.message_count == 0)
			return;
		sim_sleep(pause_us);
	}
}

static void empty_queue(struct crash_client *client, unsigned queue)
{
	crash_client_take(client, queue, WH_BASIC_CONSUME, false);
	await_answer(client);
	await_empty(client, queue);
	crash_client_cancel(client, queue);
	await_answer(client);
	ack_most(client);
}

static void empty_modelled_queue(struct crash_client *client, unsigned queue)
{
	struct queue_model *model = &client->topology->models[queue];

	if (model->is_delay_queue) {
		await_empty(client, queue);
		return;
	}
	if (model->retry_ms_max > 0) {
		model_snapshot(model);
		call(client, queue, topology_count_method(client->topology, queue));
		sim_sleep(model->retry_ms_max * WH_MILLISECOND_US + 1);
	}
	empty_queue(client, queue);
	for (;;) {
		crash_client_take(client, queue, WH_BASIC_GET, false);
		await_answer(client);
		EXPECT(client->peer->answer.id == WH_BASIC_GET_EMPTY,
		       "%s held more than it counted", model->name);
		if (model_found_empty(model))
			return;
		sim_sleep(WH_SECOND_US);
	}
}

/* Nothing tells a client when a dead letter has arrived. */
static void empty_dlqs(struct crash_client *client, const struct queue_model *model)
{
	for (uint64_t pause_us = 1000;; pause_us *= 2) {
		const struct copy *copy = model_missing_dead_letter(model);

		if (copy == NULL)
			return;
		EXPECT(pause_us < DEAD_LETTER_US_MAX,
		       "message %lx, published to %s in boot %u, is gone without its dead letter",
		       copy->id, model->name, copy->boot);
		sim_sleep(pause_us);
		for (unsigned dlq = 0; dlq < DLQS; dlq++)
			empty_queue(client, MODELS + dlq);
	}
}

/* Dead letters that the model does not insist on would otherwise come late, and stay on the disk.
 * Those of other clients may wait for the room that only their own drain makes. */
static void await_other_dead_letters(struct crash_client *client)
{
	for (uint64_t pause_us = WH_SECOND_US;
	     broker_waiting_dead_letters() > 0 && pause_us < DEAD_LETTER_US_MAX; pause_us *= 2) {
		sim_sleep(pause_us);
		for (unsigned dlq = 0; dlq < DLQS; dlq++)
			empty_queue(client, MODELS + dlq);
	}
}

size_t crash_client_drain(struct crash_client *client)
{
	struct queue_model *models = client->topology->models;
	size_t stuck_bytes = 0;

	await_answer(client);
	if (client->mode != CLOSED)
		call(client, 0, METHOD_OF(WH_CHANNEL_CLOSE, .reply_code = WH_REPLY_SUCCESS));
	peer_forget_channel(client->peer);
	call(client, 0, METHOD_OF(WH_CHANNEL_OPEN));
	client->mode = PLAIN;
	client->stuck = 0;
	for (unsigned queue = 0; queue < MODELS; queue++) {
		if (models[queue].exists.is_true)
			empty_modelled_queue(client, queue);
	}
	for (unsigned queue = 0; queue < MODELS; queue++)
		empty_dlqs(client, &models[queue]);
	await_other_dead_letters(client);
	/* Duplicates, and dead letters of unconfirmed messages, may still be in a delayed ring. */
	sim_sleep(WH_SECOND_US);
	for (unsigned dlq = 0; dlq < DLQS; dlq++)
		empty_queue(client, MODELS + dlq);
	for (size_t at = 0; at < client->held_count; at++)
		stuck_bytes += message_body(client->held[at].copy->id).size + OVERHEAD_BYTES;
	return stuck_bytes;
}

void crash_client_delete_topology(struct crash_client *client)
{
	struct topology *topology = client->topology;

	for (unsigned at = 0; at < MODELS; at++)
		call(client, QUEUES, topology_delete(topology, &topology->models[at]));
	for (unsigned at = 0; at < DLQS; at++)
		call(client, QUEUES,
		     METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(topology->dlqs[at])));
	call(client, QUEUES,
	     METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(topology->exchange)));
	call(client, QUEUES, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(topology->dlx)));
	call(client, QUEUES,
	     METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(topology->second_dlx)));
	peer_close(client->peer);
}
