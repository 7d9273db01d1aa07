#include "control/conn/handshake.h"

#include "control/conn/authorize.h"
#include "control/conn/log.h"
#include "control/meta/limits.h"
#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/table.h"

/* Room for the rest of connection.start, besides the server's properties. */
#define START_FIELDS_BYTES 128

static const char *const capabilities[] = {
	"publisher_confirms",           "exchange_exchange_bindings", "basic.nack",
	"consumer_cancel_notify",       "connection.blocked",         "consumer_priorities",
	"authentication_failure_close", "per_consumer_qos",           "direct_reply_to",
};

void wh_handshake_start(struct wh_ctrl_conn *connection)
{
	uint8_t table[WH_PLAIN_METHOD_FRAME_MAX - START_FIELDS_BYTES];
	struct wh_writer properties = wh_writer_of(table, sizeof(table));

	wh_write_string(wh_entry(&properties, "product"), wh_text("wirehare"));
	/* Clients compare this with RabbitMQ's versions to decide which features to use. */
	wh_write_string(wh_entry(&properties, "version"), wh_text(WH_RABBITMQ_VERSION));
	wh_write_string(wh_entry(&properties, "product_version"), wh_text(WH_VERSION));
	wh_write_string(wh_entry(&properties, "cluster_name"),
			wh_name_bytes(&connection->conns->base->settings.cluster_name));
	wh_write_string(wh_entry(&properties, "copyright"), wh_text("The wirehare project"));
	wh_write_string(wh_entry(&properties, "information"),
			wh_text("A kernel-bypass AMQP 0-9-1 broker"));
	wh_write_string(wh_entry(&properties, "platform"), wh_text("C, DPDK"));

	uint8_t *nested = wh_write_table_begin(wh_entry(&properties, "capabilities"));

	for (size_t at = 0; at < WH_COUNT_OF(capabilities); at++)
		wh_write_boolean(wh_entry(&properties, capabilities[at]), true);
	wh_write_sized_end(&properties, nested);
	wh_ctrl_conn_send(connection, 0,
			  &(struct wh_method){
				  .id = WH_CONNECTION_START,
				  .version_minor = 9,
				  .properties = wh_written(&properties),
				  .mechanism = wh_login_mechanisms(connection),
				  .locale = wh_text("en_US"),
			  });
}

static bool has_capability(const struct wh_ctrl_conn *connection, const char *capability)
{
	struct wh_value table = wh_table_find(connection->client_properties, "capabilities");

	return table.kind == WH_VALUE_TABLE &&
	       wh_value_is_true(wh_table_find(table.bytes, capability));
}

static void drop(struct wh_ctrl_conn *connection, const char *reason)
{
	wh_ctrl_conn_log(connection, WH_LOG_ERROR, WH_LOG_CONNECTION, "dropping connection %s: %s",
			 connection->name, reason);
	wh_ctrl_conn_hang_up(connection);
}

static void refuse_login(struct wh_ctrl_conn *connection, const struct wh_method *start_ok)
{
	struct wh_error error =
		wh_error_of(WH_ACCESS_REFUSED, WH_NO_METHOD,
			    "Login was refused using authentication mechanism %.*s. "
			    "For details see the broker logfile.",
			    WH_BYTES_ARGS(start_ok->mechanism));

	if (has_capability(connection, "authentication_failure_close"))
		wh_ctrl_conn_send_close(connection, 0, &error);
	wh_ctrl_conn_hang_up(connection);
}

static void log_in(struct wh_ctrl_conn *connection, const struct wh_method *start_ok,
		   const struct wh_password_check *password)
{
	const struct wh_control_settings *settings = &connection->conns->base->settings;
	uint8_t *properties = wh_heap_alloc(connection->conns->heap, start_ok->properties.size);

	wh_copy(properties, start_ok->properties);
	connection->client_properties = wh_bytes_of(properties, start_ok->properties.size);
	connection->wants_cancel_notify = has_capability(connection, "consumer_cancel_notify");
	/* Unless the product is RabbitMQ, Celery expects basic.qos to change running consumers. */
	connection->qos_changes_consumers = wh_bytes_equal(
		wh_table_find(start_ok->properties, "product").bytes, wh_text("py-amqp"));
	connection->wants_blocked_notify = has_capability(connection, "connection.blocked");
	if (!wh_login(connection, start_ok, password)) {
		refuse_login(connection, start_ok);
		return;
	}
	connection->state = WH_AWAITS_TUNE_OK;
	wh_ctrl_conn_send(connection, 0,
			  &(struct wh_method){
				  .id = WH_CONNECTION_TUNE,
				  .channel_max = (uint16_t)settings->limits.channels,
				  .frame_max = settings->frame_max,
				  .heartbeat = settings->heartbeat_s,
			  });
}

/* A client that asks for no limit gets the broker's. */
static void tune(struct wh_ctrl_conn *connection, const struct wh_method *tune_ok)
{
	const struct wh_control_settings *settings = &connection->conns->base->settings;
	uint16_t channel_max = (uint16_t)settings->limits.channels;

	connection->frame_max = tune_ok->frame_max > 0 ? tune_ok->frame_max : settings->frame_max;
	connection->channel_max = tune_ok->channel_max > 0 ? tune_ok->channel_max : channel_max;
	connection->heartbeat_s = tune_ok->heartbeat;
	connection->state = WH_AWAITS_OPEN;
	if (connection->frame_max < WH_FRAME_MAX_LOWEST ||
	    connection->frame_max > settings->frame_max)
		drop(connection, "its frame_max is below 4096, or above what was offered");
	else if (connection->channel_max > channel_max)
		drop(connection, "its channel_max is above what was offered");
}

static bool is_within_limits(const struct wh_ctrl_conns *conns, const struct wh_user *user,
			     const struct wh_vhost *vhost, struct wh_error *error)
{
	size_t vhost_limit = wh_limit_of(vhost->record.table, WH_MAX_CONNECTIONS);
	size_t user_limit = wh_limit_of(user->record.table, WH_MAX_CONNECTIONS);

	if (conns->open_connections >= conns->base->settings.limits.connections)
		*error = wh_error_of(
			WH_NOT_ALLOWED, WH_CONNECTION_OPEN,
			"connection refused: node connection limit "
			"(%zu) is reached (--max-connections, or the limit on open files)",
			conns->open_connections);
	else if (vhost->connection_count >= vhost_limit)
		*error = wh_error_of(WH_NOT_ALLOWED, WH_CONNECTION_OPEN,
				     "access to vhost '%.*s' refused for user '%.*s': "
				     "connection limit (%zu) is reached",
				     WH_BYTES_ARGS(vhost->named.name),
				     WH_BYTES_ARGS(user->named.name), vhost_limit);
	else if (user->connection_count >= user_limit)
		*error = wh_error_of(WH_NOT_ALLOWED, WH_CONNECTION_OPEN,
				     "connection refused for user '%.*s': "
				     "user connection limit (%zu) is reached",
				     WH_BYTES_ARGS(user->named.name), user_limit);
	else
		return true;
	return false;
}

static bool may_open(const struct wh_ctrl_conn *connection, struct wh_bytes name,
		     struct wh_error *error)
{
	const struct wh_vhost *vhost = connection->vhost;
	const struct wh_user *user = connection->user;

	if (vhost == NULL)
		*error = wh_error_of(WH_NOT_ALLOWED, WH_CONNECTION_OPEN, "vhost %.*s not found",
				     WH_BYTES_ARGS(name));
	else if (user != NULL && wh_permission_find(user, vhost) == NULL)
		*error = wh_error_of(WH_NOT_ALLOWED, WH_CONNECTION_OPEN,
				     "access to vhost '%.*s' refused for user '%.*s'",
				     WH_BYTES_ARGS(name), WH_BYTES_ARGS(user->named.name));
	else if (!wh_ctrl_admits(connection, connection->conns->open_connections))
		*error = wh_error_of(WH_RESOURCE_ERROR, WH_CONNECTION_OPEN, WH_NO_MEMORY_FORMAT,
				     "connections");
	else
		return user == NULL || connection->is_direct ||
		       is_within_limits(connection->conns, user, vhost, error);
	return false;
}

static void open_vhost(struct wh_ctrl_conn *connection, struct wh_bytes name)
{
	struct wh_error error;

	connection->vhost = wh_vhost_find(connection->conns->meta, name);
	if (!may_open(connection, name, &error)) {
		wh_ctrl_conn_fail(connection, &error);
		return;
	}
	if (!connection->is_direct) {
		wh_ctrl_conn_count(connection);
		wh_ctrl_conn_log(connection, WH_LOG_DEBUG, WH_LOG_OPEN_CLOSE,
				 "opened connection %s", connection->name);
	}
	wh_ctrl_send_permissions(connection);
	connection->state = WH_CONNECTION_RUNNING;
	WH_SEND(connection->conns->ipc, wh_id_core(connection->id), WH_MSG_CONN_STATE,
		(struct wh_msg_conn_state){ connection->id, WH_CONN_OPEN, connection->frame_max,
					    connection->heartbeat_s,
					    connection->wants_blocked_notify });
	wh_ctrl_conn_send(connection, 0, &(struct wh_method){ .id = WH_CONNECTION_OPEN_OK });
}

void wh_handshake_continue(struct wh_ctrl_conn *connection, const struct wh_method *method,
			   const struct wh_password_check *password)
{
	if (connection->state == WH_AWAITS_START_OK && method->id == WH_CONNECTION_START_OK)
		log_in(connection, method, password);
	else if (connection->state == WH_AWAITS_TUNE_OK && method->id == WH_CONNECTION_TUNE_OK)
		tune(connection, method);
	else if (connection->state == WH_AWAITS_OPEN && method->id == WH_CONNECTION_OPEN)
		open_vhost(connection, method->virtual_host);
	else
		drop(connection, "it sent a method out of turn in the handshake");
}
