/* The random actions of a crash client. */
#include <stdio.h>

#include "dataplane/message/message.h"
#include "tests/sim/client.h"
#include "tests/sim/crash/client.h"

#define BURST_MAX 24
#define HUGE_BODY_BYTES (300 * WH_KIB) /* more than a usual record */
#define BYTES_PER_BOOT_MAX WH_MIB      /* after which all bodies are small */

static size_t draw_body_bytes(void)
{
	static size_t published_bytes;
	size_t bytes = draw_magnitude(11);

	if (published_bytes >= BYTES_PER_BOOT_MAX)
		return draw(100);
	if (draw(400) < run.plan.large_bodies)
		bytes = chance(90) ? WH_SMALL_CONTENT_MAX - 200 + draw(PICK(220, 30000))
				   : draw(HUGE_BODY_BYTES);
	published_bytes += bytes;
	return bytes;
}

static bool may_send(const struct crash_client *client)
{
	return client->peer->conn->state == CLIENT_OPEN && client->mode >= PLAIN &&
	       client->call != WH_TX_COMMIT && client->call != WH_CHANNEL_CLOSE &&
	       client->call != WH_TX_SELECT && client->call != WH_CONFIRM_SELECT;
}

/* Publishes to one queue, or with `target` NULL to all that are bound. */
static void publish(struct crash_client *client, const struct queue_model *target,
		    unsigned persistent_percent)
{
	struct topology *topology = client->topology;
	uint32_t ttl_ms = chance(8) ? PICK(0, 3, 100, 2000, 50000) : NO_LIMIT;
	char expiration[NAME_BYTES];
	struct outgoing message = {
		.id = message_new_id(draw_body_bytes()),
		.exchange = target == NULL ? topology->exchange : NULL,
		.key = target == NULL ? "all" : target->name,
		.expiration = ttl_ms != NO_LIMIT ? expiration : NULL,
		.reply_to = chance(10) ? topology->dlx : NULL,
		.priority = PICK(0, 0, 1, 2, 9),
		.persistent = chance(persistent_percent),
	};

	if (target != NULL && target->is_delay_queue) {
		message.exchange = topology->delayed_exchange;
		message.key = "due";
		message.expiration = NULL;
		message.delay_ms = ttl_ms = PICK(1, 5, 200, 3000, 50000);
	}
	snprintf(expiration, sizeof(expiration), "%u", ttl_ms);
	for (unsigned at = 0; at < MODELS; at++) {
		if (topology->models[at].count == COPIES_MAX)
			return;
	}
	for (unsigned at = 0; at < MODELS; at++) {
		struct queue_model *model = &topology->models[at];
		bool reached = target == NULL ? model->bound.is_true : model == target;

		client->published[client->peer->published][at] =
			reached ? model_publish(model, &message, ttl_ms, client->calls,
						client->mode == TRANSACTING)
				: NULL;
	}
	peer_publish(client->peer, message);
}

static void publish_some(struct crash_client *client)
{
	const struct queue_model *model = &client->topology->models[draw(MODELS)];
	bool fans_out = chance(30);
	unsigned persistent_percent = PICK(0, 50, 90, 100, 100);

	if (!(fans_out ? client->topology->exchange_exists : model->exists).is_true)
		return;
	for (uint64_t left = 1 + draw(PICK(2, BURST_MAX));
	     left > 0 && may_send(client) && client->peer->published < MESSAGES_MAX; left--)
		publish(client, fans_out ? NULL : model, persistent_percent);
}

static void settle_some(struct crash_client *client)
{
	for (uint64_t left = 1 + draw(BURST_MAX); left > 0 && client->held_count > client->stuck;
	     left--) {
		size_t index = client->stuck + draw(2) * draw(client->held_count - client->stuck);
		struct wh_method settlement = { WH_BASIC_ACK };
		unsigned queue = client->held[index].queue;
		bool fails_often =
			queue < MODELS && counts_deliveries(&client->topology->models[queue]);

		if (chance(fails_often ? 75 : 30))
			settlement = METHOD_OF(PICK(WH_BASIC_NACK, WH_BASIC_REJECT),
					       .requeue = chance(fails_often ? 90 : 35));
		settlement.multiple =
			settlement.id != WH_BASIC_REJECT && client->stuck == 0 && chance(15);
		if (client->held[index].settlement == WH_NO_METHOD)
			crash_client_settle(client, index, settlement);
	}
}

static void call_about(struct crash_client *client, unsigned queue)
{
	struct topology *topology = client->topology;
	struct queue_model *model = &topology->models[queue];
	uint64_t choice = draw(100);

	if (model->taking) {
		if (choice < 30)
			crash_client_cancel(client, queue);
	} else if (!model->exists.is_true || choice < 10) {
		model_snapshot(model);
		crash_client_call(client, queue,
				  model->is_delay_queue && model->exists.is_true
					  ? topology_count_method(topology, queue)
					  : topology_declare(topology, model));
	} else if (choice < 14) {
		model_will_purge(model);
		crash_client_call(client, queue,
				  METHOD_OF(WH_QUEUE_PURGE, .queue = wh_text(model->name)));
	} else if (choice < 17) {
		crash_client_call(client, queue, topology_delete(topology, model));
	} else if (choice < 40) {
		if (topology->exchange_exists.is_true && !model->is_delay_queue)
			crash_client_call(client, queue,
					  topology_bind(topology, model, chance(70)));
	} else if (!model->idle) {
		crash_client_take(client, queue, choice < 75 ? WH_BASIC_GET : WH_BASIC_CONSUME,
				  chance(15));
	}
}

static void call(struct crash_client *client)
{
	unsigned dlq = draw(DLQS);

	if (client->mode == TRANSACTING && chance(45))
		crash_client_end_transaction(client, chance(85));
	else if (client->peer->published == MESSAGES_MAX || chance(2))
		crash_client_call(client, 0,
				  METHOD_OF(WH_CHANNEL_CLOSE, .reply_code = WH_REPLY_SUCCESS));
	else if (chance(client->topology->exchange_exists.is_true ? 1 : 30))
		crash_client_call(client, 0, topology_toggle_exchange(client->topology));
	else if (chance(6))
		crash_client_call(client, 0,
				  METHOD_OF(WH_BASIC_QOS, .prefetch_count = draw_magnitude(6)));
	else if (client->consumes_dlq[dlq] && chance(10))
		crash_client_cancel(client, MODELS + dlq);
	else if (!client->consumes_dlq[dlq] && chance(2))
		crash_client_take(client, MODELS + dlq, WH_BASIC_CONSUME, false);
	else
		call_about(client, draw(MODELS));
}

static void prepare_channel(struct crash_client *client)
{
	if (client->mode == CLOSED) {
		peer_forget_channel(client->peer);
		client->mode = OPENED;
		crash_client_call(client, 0, METHOD_OF(WH_CHANNEL_OPEN));
		return;
	}
	client->mode = PICK(PLAIN, CONFIRMING, CONFIRMING, CONFIRMING, TRANSACTING, TRANSACTING);
	if (client->mode != PLAIN)
		crash_client_call(
			client, 0,
			METHOD_OF(client->mode == CONFIRMING ? WH_CONFIRM_SELECT : WH_TX_SELECT));
}

void crash_client_act(struct crash_client *client)
{
	bool may_call = client->peer->conn->state == CLIENT_OPEN && client->call == WH_NO_METHOD;

	if (may_call && client->mode < PLAIN)
		prepare_channel(client);
	else if (may_call && chance(60))
		call(client);
	else if (may_send(client) && chance(may_call ? 100 : 25))
		(chance(50) ? publish_some : settle_some)(client);
}
