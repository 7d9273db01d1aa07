/* Sets a connection up and takes it down. Methods are pipelined, and their replies counted. */
#include <stdio.h>

#include "dataplane/amqp/table.h"
#include "perf/load/private.h"

static void send_request(struct wh_load_client *client, const struct wh_writer *writer)
{
	client->load->awaiting += client->replies_awaited++ == 0;
	wh_sendq_commit(&client->transport->out, writer->at);
	client->transport->ops->flush(client->transport);
}

static void call(struct wh_load_client *client, struct wh_method method)
{
	struct wh_writer writer =
		wh_load_reserve(client, 2 * WH_PLAIN_METHOD_FRAME_MAX + method.arguments.size);

	wh_method_encode(&writer, method.id == WH_CONNECTION_CLOSE ? 0 : WH_LOAD_CHANNEL, &method);
	send_request(client, &writer);
}

/* Calls the method for each of the client's queues, with its consumer tag and binding key. */
static void call_for_queues(struct wh_load_client *client, struct wh_method method)
{
	struct wh_load *load = client->load;
	char name[WH_SHORTSTR_MAX + 1], key[WH_SHORTSTR_MAX + 1], tag[16];

	WH_FOR_EACH_QUEUE(queue, load, client->index, load->consumers) {
		snprintf(tag, sizeof(tag), "c%u", queue);
		method.consumer_tag = wh_text(tag);
		method.queue = wh_load_queue_name(load, queue, name);
		method.routing_key = wh_routing_key(load->workload, method.queue, true, key);
		call(client, method);
	}
}

static void answer_handshake(struct wh_load_client *client, const struct wh_method *received)
{
	const struct wh_workload *workload = client->load->workload;
	struct wh_writer writer = wh_load_reserve(client, WH_AMQP_HANDSHAKE_BYTES_MAX);
	struct wh_amqp_login login = { workload->user,
				       workload->password,
				       wh_text(workload->virtual_host),
				       .product = "wirehare-perf",
				       .channel_max = WH_LOAD_CHANNEL,
				       .capabilities = { "authentication_failure_close",
							 "consumer_cancel_notify" } };

	login.frame_max = client->frame_max =
		received->frame_max >= WH_FRAME_MAX_LOWEST
			? WH_MIN(received->frame_max, WH_FRAME_MAX_HIGHEST)
			: WH_FRAME_MAX_HIGHEST;
	wh_amqp_write_answer(&writer, &login, received->id);
	send_request(client, &writer);
}

/* Each queue is declared, and deleted, by the first of its consumers. */
static bool manages_queues(const struct wh_load_client *client)
{
	return !client->is_producer && client->index < client->load->queues;
}

/* The exchange is auto-delete, so it goes with the last of the queues. */
static void prepare_exchange(struct wh_load_client *client)
{
	const struct wh_workload *workload = client->load->workload;
	char name[WH_SHORTSTR_MAX + 1], key[WH_SHORTSTR_MAX + 1], idle[16];
	char exchange[WH_SHORTSTR_MAX + 1];
	struct wh_method bind = { WH_QUEUE_BIND, .queue = wh_load_queue_name(client->load, 0, name),
				  .exchange = wh_load_exchange_name(client->load, exchange) };

	call(client, (struct wh_method){ WH_EXCHANGE_DECLARE, .exchange = bind.exchange,
					 .type = wh_text(workload->exchange_type),
					 .durable = workload->durable, .auto_delete = true });
	call_for_queues(client, bind);
	for (uint32_t at = 0; client->index == 0 && at < workload->idle_bindings; at++) {
		snprintf(idle, sizeof(idle), "idle-%u", at);
		bind.routing_key = wh_routing_key(workload, wh_text(idle), true, key);
		call(client, bind);
	}
}

static void prepare_channel(struct wh_load_client *client)
{
	const struct wh_workload *workload = client->load->workload;

	if (client->is_producer && workload->confirm_window > 0)
		call(client, (struct wh_method){ WH_CONFIRM_SELECT });
	if (!client->is_producer && workload->prefetch > 0)
		call(client, (struct wh_method){ WH_BASIC_QOS,
						 .prefetch_count = (uint16_t)workload->prefetch });
	if (!manages_queues(client))
		return;
	call_for_queues(client, (struct wh_method){ WH_QUEUE_DECLARE, .durable = workload->durable,
						    .arguments = workload->queue_arguments });
	if (workload->exchange_type != NULL)
		prepare_exchange(client);
}

void wh_load_subscribe(struct wh_load_client *client)
{
	const struct wh_workload *workload = client->load->workload;
	bool replays = workload->half == WH_CONSUMING_HALF || workload->backlog > 0;
	uint8_t table[32];
	struct wh_writer arguments = wh_writer_of(table, sizeof(table));

	if (workload->is_stream)
		wh_write_string(wh_entry(&arguments, "x-stream-offset"),
				wh_text(replays ? "first" : "next"));
	if (workload->half != WH_PUBLISHING_HALF)
		call_for_queues(client,
				(struct wh_method){ WH_BASIC_CONSUME, .no_ack = workload->auto_ack,
						    .arguments = wh_written(&arguments) });
}

void wh_load_disconnect(struct wh_load_client *client)
{
	if (manages_queues(client) && !client->load->workload->keep_queues)
		call_for_queues(client, (struct wh_method){ WH_QUEUE_DELETE });
	call(client, (struct wh_method){ WH_CHANNEL_CLOSE, .reply_code = WH_REPLY_SUCCESS });
}

static void on_reply(struct wh_load_client *client, const struct wh_method *reply)
{
	if (reply->id == WH_CONNECTION_START || reply->id == WH_CONNECTION_TUNE) {
		answer_handshake(client, reply);
	} else if (reply->id == WH_CONNECTION_OPEN_OK) {
		call(client, (struct wh_method){ WH_CHANNEL_OPEN });
	} else if (reply->id == WH_CHANNEL_OPEN_OK) {
		prepare_channel(client);
	} else if (reply->id == WH_CHANNEL_CLOSE_OK) {
		call(client,
		     (struct wh_method){ WH_CONNECTION_CLOSE, .reply_code = WH_REPLY_SUCCESS });
	} else if (reply->id == WH_CONNECTION_CLOSE_OK) {
		client->transport->ops->close(client->transport);
		client->transport = NULL;
		client->load->connected--;
	}
	if (client->replies_awaited == 0)
		wh_load_fail(client->load, "the broker sent %s unasked", wh_method_name(reply->id));
	else
		client->load->awaiting -= --client->replies_awaited == 0;
}

void wh_load_on_method(struct wh_load_client *client, struct wh_bytes payload)
{
	struct wh_method method;
	const char *problem = wh_method_decode(payload, &method), *name = wh_method_name(method.id);

	if (problem != NULL) {
		wh_load_fail(client->load, "cannot decode a method from the broker: %s", problem);
	} else if (method.id == WH_CONNECTION_CLOSE || method.id == WH_CHANNEL_CLOSE) {
		wh_load_fail(client->load, "the broker sent %s: %u %.*s", name, method.reply_code,
			     WH_BYTES_ARGS(method.reply_text));
	} else if (method.id == WH_BASIC_NACK || method.id == WH_BASIC_CANCEL) {
		if (client->load->phase != WH_LOAD_CLOSING)
			wh_load_fail(client->load, "the broker sent %s", name);
	} else if (method.id != WH_CONNECTION_BLOCKED && method.id != WH_CONNECTION_UNBLOCKED) {
		on_reply(client, &method);
	}
}
