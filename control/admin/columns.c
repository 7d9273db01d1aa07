#include "control/admin/columns.h"

#include <inttypes.h>
#include <stdio.h>

#include "control/store/store.h"
#include "control/topology/exchange.h"
#include "control/topology/subscription.h"
#include "dataplane/amqp/table.h"

/* The columns of each listing, in rabbitmqctl's order:
 *
 *     COLUMN(listing, name, whether it is shown by default, kind of value, value)
 */

#define QUEUE_COLUMNS(COLUMN)                                                                \
	COLUMN(queue, name, true, string, it->queue->terminus.named.name)                    \
	COLUMN(queue, type, false, text, it->queue->options.quorum ? "quorum" : "classic")   \
	COLUMN(queue, durable, false, boolean, it->queue->options.durable)                   \
	COLUMN(queue, auto_delete, false, boolean, it->queue->options.auto_delete)           \
	COLUMN(queue, exclusive, false, boolean, it->queue->options.owner != 0)              \
	COLUMN(queue, arguments, false, table, it->queue->options.arguments)                 \
	COLUMN(queue, messages_ready, false, count, it->counts->ready)                       \
	COLUMN(queue, messages_unacknowledged, false, count, it->counts->unacknowledged)     \
	COLUMN(queue, messages, true, count, it->counts->ready + it->counts->unacknowledged) \
	COLUMN(queue, consumers, false, count, it->queue->consumer_count)

#define CONNECTION_COLUMNS(COLUMN)                                                               \
	COLUMN(connection, pid, false, pid, it->connection->id)                                  \
	COLUMN(connection, name, false, text, it->connection->name)                              \
	COLUMN(connection, user, true, text, user_of(it->connection))                            \
	COLUMN(connection, vhost, false, text, WH_VIRTUAL_HOST)                                  \
	COLUMN(connection, peer_host, true, host, &it->connection->peer)                         \
	COLUMN(connection, peer_port, true, count, it->connection->peer.port)                    \
	COLUMN(connection, host, false, host, &it->connection->local)                            \
	COLUMN(connection, port, false, count, it->connection->local.port)                       \
	COLUMN(connection, state, true, text, state_of(it->connection))                          \
	COLUMN(connection, channels, false, count, it->connection->channels_by_number.count)     \
	COLUMN(connection, timeout, false, count, it->connection->heartbeat_s)                   \
	COLUMN(connection, frame_max, false, count, it->connection->frame_max)                   \
	COLUMN(connection, channel_max, false, count, it->connection->channel_max)               \
	COLUMN(connection, client_properties, false, table, it->connection->client_properties)   \
	COLUMN(connection, rtt_us, false, count, it->figures.rtt_us)                             \
	COLUMN(connection, peer_window, false, count, it->figures.peer_window_bytes)             \
	COLUMN(connection, congestion_window, false, count, it->figures.congestion_window_bytes) \
	COLUMN(connection, retransmissions, false, count, it->figures.retransmissions)

#define CHANNEL_COLUMNS(COLUMN)                                                                   \
	COLUMN(channel, pid, true, pid, it->channel->id)                                          \
	COLUMN(channel, name, false, channel_name, it->channel)                                   \
	COLUMN(channel, connection, false, pid, it->channel->connection->id)                      \
	COLUMN(channel, number, false, count, it->channel->number)                                \
	COLUMN(channel, user, true, text, user_of(it->channel->connection))                       \
	COLUMN(channel, vhost, false, text, WH_VIRTUAL_HOST)                                      \
	COLUMN(channel, transactional, false, boolean, it->channel->ledger.transacts)             \
	COLUMN(channel, confirm, false, boolean, it->channel->confirms)                           \
	COLUMN(channel, consumer_count, true, count, it->channel->consumer_count)                 \
	COLUMN(channel, messages_unacknowledged, true, count, it->channel->ledger.unacknowledged) \
	COLUMN(channel, prefetch_count, false, count, it->channel->consumer_prefetch)             \
	COLUMN(channel, global_prefetch_count, false, count, it->channel->prefetch.limit)

#define CONSUMER_COLUMNS(COLUMN)                                                                 \
	COLUMN(consumer, queue_name, true, string, it->subscription->queue->terminus.named.name) \
	COLUMN(consumer, channel_pid, true, pid, it->subscription->channel->id)                  \
	COLUMN(consumer, consumer_tag, true, string, it->subscription->tag.name)                 \
	COLUMN(consumer, ack_required, true, boolean, !it->subscription->no_ack)                 \
	COLUMN(consumer, prefetch_count, true, count, it->subscription->prefetch)                \
	COLUMN(consumer, active, true, boolean, wh_subscription_is_active(it->subscription))     \
	COLUMN(consumer, arguments, true, table, it->subscription->arguments)

#define EXCHANGE_COLUMNS(COLUMN)                                                      \
	COLUMN(exchange, name, true, string, it->exchange->terminus.named.name)       \
	COLUMN(exchange, type, true, text, wh_exchange_type_name(it->exchange->type)) \
	COLUMN(exchange, durable, false, boolean, it->exchange->durable)              \
	COLUMN(exchange, auto_delete, false, boolean, it->exchange->auto_delete)      \
	COLUMN(exchange, internal, false, boolean, it->exchange->internal)            \
	COLUMN(exchange, arguments, false, table, it->exchange->arguments)

#define BINDING_COLUMNS(COLUMN)                                                               \
	COLUMN(binding, source_name, true, string, it->binding->source->terminus.named.name)  \
	COLUMN(binding, source_kind, true, text, "exchange")                                  \
	COLUMN(binding, destination_name, true, string, it->binding->destination->named.name) \
	COLUMN(binding, destination_kind, true, text,                                         \
	       it->binding->destination->is_exchange ? "exchange" : "queue")                  \
	COLUMN(binding, routing_key, true, string, it->binding->key)                          \
	COLUMN(binding, arguments, true, table, it->binding->arguments)

struct wh_bytes wh_pid_of(wh_id id, char pid[WH_PID_BYTES])
{
	snprintf(pid, WH_PID_BYTES, "<wirehare.%" PRIu64 ">", id);
	return wh_text(pid);
}

static const char *user_of(const struct wh_connection *connection)
{
	return connection->state == WH_AWAITS_START_OK ? "" : WH_USER;
}

static const char *state_of(const struct wh_connection *connection)
{
	static const char *const names[] = {
		[WH_AWAITS_START_OK] = "starting", [WH_AWAITS_TUNE_OK] = "tuning",
		[WH_AWAITS_OPEN] = "opening",      [WH_CONNECTION_RUNNING] = "running",
		[WH_AWAITS_CLOSE_OK] = "closing",  [WH_CONNECTION_DONE] = "closed",
	};

	return connection->state == WH_CONNECTION_RUNNING && connection->blocked
		       ? "blocked"
		       : names[connection->state];
}

static void write_count(struct wh_writer *writer, uint64_t count)
{
	wh_write_integer(writer, (int64_t)count);
}

static void write_text(struct wh_writer *writer, const char *text)
{
	wh_write_string(writer, wh_text(text));
}

static void write_pid(struct wh_writer *writer, wh_id id)
{
	char pid[WH_PID_BYTES];

	wh_write_string(writer, wh_pid_of(id, pid));
}

static void write_host(struct wh_writer *writer, const struct wh_endpoint *endpoint)
{
	char host[WH_HOST_BYTES];

	wh_endpoint_host(endpoint, host);
	write_text(writer, host);
}

static void write_channel_name(struct wh_writer *writer, const struct wh_control_channel *channel)
{
	char name[WH_CONNECTION_NAME_BYTES + sizeof(" (65535)")];

	snprintf(name, sizeof(name), "%s (%u)", channel->connection->name, channel->number);
	write_text(writer, name);
}

#define write_boolean wh_write_boolean
#define write_string wh_write_string
#define write_table wh_write_table

#define WRITER(listing, name, by_default, kind, value)                                      \
	static void listing##_##name(struct wh_writer *writer, const struct wh_subject *it) \
	{                                                                                   \
		(void)it;                                                                   \
		write_##kind(writer, value);                                                \
	}
QUEUE_COLUMNS(WRITER)
CONNECTION_COLUMNS(WRITER)
CHANNEL_COLUMNS(WRITER)
CONSUMER_COLUMNS(WRITER)
EXCHANGE_COLUMNS(WRITER)
BINDING_COLUMNS(WRITER)

#define COLUMNS_MAX 20
#define ENTRY(listing, name, by_default, kind, value) { #name, listing##_##name, by_default },
static const struct wh_column columns[][COLUMNS_MAX + 1] = {
	[WH_COMMAND_LIST_QUEUES] = { QUEUE_COLUMNS(ENTRY) },
	[WH_COMMAND_LIST_CONNECTIONS] = { CONNECTION_COLUMNS(ENTRY) },
	[WH_COMMAND_LIST_CHANNELS] = { CHANNEL_COLUMNS(ENTRY) },
	[WH_COMMAND_LIST_CONSUMERS] = { CONSUMER_COLUMNS(ENTRY) },
	[WH_COMMAND_LIST_EXCHANGES] = { EXCHANGE_COLUMNS(ENTRY) },
	[WH_COMMAND_LIST_BINDINGS] = { BINDING_COLUMNS(ENTRY) },
};

bool wh_columns_need_figures(uint64_t chosen)
{
	const struct wh_column *all = columns[WH_COMMAND_LIST_CONNECTIONS];
	size_t first = 0;

	/* They are the last. */
	while (all[first].write != connection_rtt_us)
		first++;
	return chosen >> first != 0;
}

const struct wh_column *wh_columns_of(enum wh_command command)
{
	return command < WH_COUNT_OF(columns) ? columns[command] : NULL;
}

static void write_store_status(struct wh_writer *writer, struct wh_store_status status)
{
	write_count(wh_entry(writer, "disk_used"), status.used_bytes);
	write_count(wh_entry(writer, "disk_free"), status.free_bytes);
	write_count(wh_entry(writer, "disk_free_limit"), status.free_bytes_min);
	write_boolean(wh_entry(writer, "disk_free_alarm"), status.is_low);
	write_boolean(wh_entry(writer, "disk_failing"), status.is_failing);
	write_count(wh_entry(writer, "disk_damage"), status.damages);
	write_count(wh_entry(writer, "disk_syncs"), status.syncs);
}

void wh_write_status(struct wh_writer *writer, const struct wh_control *control)
{
	write_text(wh_entry(writer, "version"), WH_VERSION);
	write_count(wh_entry(writer, "connections"), control->connections.count);
	write_count(wh_entry(writer, "channels"), control->channels.count);
	write_count(wh_entry(writer, "queues"), control->queues.count);
	write_count(wh_entry(writer, "consumers"), control->consumers.count);
	write_count(wh_entry(writer, "exchanges"), control->exchanges.count);
	write_count(wh_entry(writer, "bindings"), control->bindings.count);
	write_count(wh_entry(writer, "memory_used"), wh_budget_used(control));
	write_count(wh_entry(writer, "memory_limit"), control->settings.memory_bytes);
	write_boolean(wh_entry(writer, "memory_alarm"),
		      control->budget.told.level != WH_MEMORY_AMPLE);
	if (control->store != NULL)
		write_store_status(writer, wh_store_status(control->store));

	uint8_t *cores = wh_write_array_begin(wh_entry(writer, "data_cores"));

	WH_FOR_EACH_BIT(core, wh_control_all_cores(control)) {
		uint8_t *table = wh_write_table_begin(writer);

		write_count(wh_entry(writer, "connections"), control->cores[core].connections);
		write_count(wh_entry(writer, "queues"), control->cores[core].queues);
		wh_write_sized_end(writer, table);
	}
	wh_write_sized_end(writer, cores);
}
