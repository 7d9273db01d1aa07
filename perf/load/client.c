/* Setting a connection up and taking it down. Methods are pipelined, and their replies counted. */
#include <stdio.h>

#include "dataplane/amqp/table.h"
#include "perf/load/private.h"

#define REPLY_SUCCESS 200
#define TEXT_BYTES 600

static void send_method(struct wh_client *client, uint16_t channel, const struct wh_method *method)
{
	struct wh_sendq *out = &client->transport->out;
	size_t room = 2 * WH_PLAIN_METHOD_FRAME_MAX + method->arguments.size;
	struct wh_writer writer = wh_writer_of(wh_sendq_reserve(out, room), room);

	wh_method_encode(&writer, channel, method);
	wh_sendq_commit(out, writer.at);
	client->transport->ops->flush(client->transport);
}

static void await_reply(struct wh_client *client)
{
	client->load->busy += client->replies_awaited++ == 0;
}

static void call(struct wh_client *client, uint16_t channel, const struct wh_method *method)
{
	await_reply(client);
	send_method(client, channel, method);
}

void wh_client_dial(struct wh_client *client)
{
	struct wh_load *load = client->load;

	client->transport = load->host.connect(load->host.context, client);
	if (client->transport == NULL) {
		wh_load_fail(load, "cannot open connection %u: no route, port or file for it",
			     load->dialled);
		return;
	}
	load->connected++;
	await_reply(client);
}

static void log_in(struct wh_client *client)
{
	const struct wh_workload *workload = client->load->workload;
	uint8_t table[TEXT_BYTES], secret[TEXT_BYTES];
	struct wh_writer properties = wh_writer_of(table, sizeof(table));
	struct wh_writer plain = wh_writer_of(secret, sizeof(secret));

	wh_write_string(wh_entry(&properties, "product"), wh_text("wirehare-perf"));

	uint8_t *capabilities = wh_write_table_begin(wh_entry(&properties, "capabilities"));

	wh_write_boolean(wh_entry(&properties, "authentication_failure_close"), true);
	wh_write_boolean(wh_entry(&properties, "consumer_cancel_notify"), true);
	wh_write_sized_end(&properties, capabilities);
	wh_write_number(&plain, 0, 1);
	wh_write_bytes(&plain, wh_text(workload->user));
	wh_write_number(&plain, 0, 1);
	wh_write_bytes(&plain, wh_text(workload->password));
	call(client, 0,
	     &(struct wh_method){ WH_CONNECTION_START_OK, .properties = wh_written(&properties),
				  .mechanism = wh_text("PLAIN"), .secret = wh_written(&plain),
				  .locale = wh_text("en_US") });
}

static void tune(struct wh_client *client, const struct wh_method *offer)
{
	client->frame_max = offer->frame_max >= WH_FRAME_MAX_LOWEST
				    ? WH_MIN(offer->frame_max, WH_FRAME_MAX_HIGHEST)
				    : WH_FRAME_MAX_HIGHEST;
	send_method(client, 0,
		    &(struct wh_method){ WH_CONNECTION_TUNE_OK, .channel_max = WH_LOAD_CHANNEL,
					 .frame_max = client->frame_max });
	call(client, 0,
	     &(struct wh_method){ WH_CONNECTION_OPEN,
				  .virtual_host = wh_text(client->load->workload->virtual_host) });
}

/* Each queue is declared, and deleted, by the first of its consumers. */
static bool manages_queues(const struct wh_client *client)
{
	return !client->is_producer && client->index < client->load->queues;
}

static void bind(struct wh_client *client, uint32_t queue, struct wh_bytes as)
{
	const struct wh_workload *workload = client->load->workload;
	char name[WH_SHORTSTR_MAX + 1], key[WH_SHORTSTR_MAX + 1];

	call(client, WH_LOAD_CHANNEL,
	     &(struct wh_method){ WH_QUEUE_BIND, .queue = wh_queue_name(client->load, queue, name),
				  .exchange = wh_text(workload->queue_prefix),
				  .routing_key = wh_routing_key(workload, as, true, key) });
}

/* The exchange goes with the last of the queues. */
static void prepare_exchange(struct wh_client *client)
{
	struct wh_load *load = client->load;
	const struct wh_workload *workload = load->workload;
	char name[WH_SHORTSTR_MAX + 1];

	call(client, WH_LOAD_CHANNEL,
	     &(struct wh_method){ WH_EXCHANGE_DECLARE, .exchange = wh_text(workload->queue_prefix),
				  .type = wh_text(workload->exchange_type),
				  .durable = workload->durable, .auto_delete = true });
	WH_FOR_EACH_QUEUE(queue, load, client->index, load->consumers)
		bind(client, queue, wh_queue_name(load, queue, name));
	for (uint32_t idle = 0; client->index == 0 && idle < workload->idle_bindings; idle++) {
		snprintf(name, sizeof(name), "idle-%u", idle);
		bind(client, 0, wh_text(name));
	}
}

static void prepare_channel(struct wh_client *client)
{
	struct wh_load *load = client->load;
	const struct wh_workload *workload = load->workload;
	char name[WH_SHORTSTR_MAX + 1];

	if (client->is_producer && workload->confirm_window > 0)
		call(client, WH_LOAD_CHANNEL, &(struct wh_method){ WH_CONFIRM_SELECT });
	if (!client->is_producer && workload->prefetch > 0)
		call(client, WH_LOAD_CHANNEL,
		     &(struct wh_method){ WH_BASIC_QOS,
					  .prefetch_count = (uint16_t)workload->prefetch });
	if (!manages_queues(client))
		return;
	WH_FOR_EACH_QUEUE(queue, load, client->index, load->consumers)
		call(client, WH_LOAD_CHANNEL,
		     &(struct wh_method){ WH_QUEUE_DECLARE,
					  .queue = wh_queue_name(load, queue, name),
					  .durable = workload->durable,
					  .arguments = workload->queue_arguments });
	if (workload->exchange_type != NULL)
		prepare_exchange(client);
}

void wh_client_subscribe(struct wh_client *client)
{
	struct wh_load *load = client->load;
	char name[WH_SHORTSTR_MAX + 1], tag[16];

	if (load->workload->half == WH_PUBLISHING_HALF)
		return;
	WH_FOR_EACH_QUEUE(queue, load, client->index, load->consumers) {
		snprintf(tag, sizeof(tag), "c%u", queue);
		call(client, WH_LOAD_CHANNEL,
		     &(struct wh_method){
			     WH_BASIC_CONSUME, .queue = wh_queue_name(load, queue, name),
			     .consumer_tag = wh_text(tag), .no_ack = load->workload->auto_ack });
	}
}

static void close_connection(struct wh_client *client)
{
	call(client, 0, &(struct wh_method){ WH_CONNECTION_CLOSE, .reply_code = REPLY_SUCCESS });
}

void wh_client_close(struct wh_client *client)
{
	struct wh_load *load = client->load;
	char name[WH_SHORTSTR_MAX + 1];

	if (manages_queues(client) && !load->workload->keep_queues) {
		WH_FOR_EACH_QUEUE(queue, load, client->index, load->consumers)
			call(client, WH_LOAD_CHANNEL,
			     &(struct wh_method){ WH_QUEUE_DELETE,
						  .queue = wh_queue_name(load, queue, name) });
	}
	call(client, WH_LOAD_CHANNEL,
	     &(struct wh_method){ WH_CHANNEL_CLOSE, .reply_code = REPLY_SUCCESS });
}

static void hang_up(struct wh_client *client)
{
	client->transport->ops->close(client->transport);
	client->transport = NULL;
	client->load->connected--;
}

/* Returns whether the method is a reply. */
static bool react(struct wh_client *client, const struct wh_method *method)
{
	switch (method->id) {
	case WH_CONNECTION_START:
		log_in(client);
		return true;
	case WH_CONNECTION_TUNE:
		tune(client, method);
		return true;
	case WH_CONNECTION_OPEN_OK:
		call(client, WH_LOAD_CHANNEL, &(struct wh_method){ WH_CHANNEL_OPEN });
		return true;
	case WH_CHANNEL_OPEN_OK:
		prepare_channel(client);
		return true;
	case WH_CHANNEL_CLOSE_OK:
		close_connection(client);
		return true;
	case WH_CONNECTION_CLOSE_OK:
		hang_up(client);
		return true;
	case WH_CONNECTION_CLOSE:
	case WH_CHANNEL_CLOSE:
		wh_load_fail(client->load, "the broker sent %s: %u %.*s",
			     wh_method_name(method->id), method->reply_code,
			     WH_BYTES_ARGS(method->reply_text));
		return false;
	case WH_BASIC_NACK:
	case WH_BASIC_CANCEL:
		if (client->load->phase != WH_LOAD_CLOSING)
			wh_load_fail(client->load, "the broker sent %s",
				     wh_method_name(method->id));
		return false;
	default:
		return method->id != WH_CONNECTION_BLOCKED && method->id != WH_CONNECTION_UNBLOCKED;
	}
}

void wh_client_on_method(struct wh_client *client, struct wh_bytes payload)
{
	struct wh_method method;
	const char *problem = wh_method_decode(payload, &method);

	if (problem != NULL)
		wh_load_fail(client->load, "cannot decode a method from the broker: %s", problem);
	else if (!react(client, &method))
		return;
	else if (client->replies_awaited == 0)
		wh_load_fail(client->load, "the broker sent %s unasked", wh_method_name(method.id));
	else
		client->load->busy -= --client->replies_awaited == 0;
}

static bool on_opened(void *context, struct wh_transport *transport)
{
	(void)context;
	wh_sendq_write(&transport->out, wh_bytes_of(WH_PROTOCOL_HEADER, WH_PROTOCOL_HEADER_BYTES));
	transport->ops->flush(transport);
	return true;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	wh_client_receive(owner, bytes);
}

static void on_sent(void *owner)
{
	wh_producer_wake(owner);
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	struct wh_client *client = owner;

	wh_load_fail(client->load,
		     how == WH_TRANSPORT_BROKEN
			     ? "a connection to the broker was refused, reset or timed out"
			     : "the broker closed a connection");
}

const struct wh_transport_handler wh_load_handler = { NULL, on_opened, on_received, on_sent,
						      on_ended };
