#include "control/connection/handshake.h"

#include "control/topology/arguments.h"
#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/table.h"

#define HEARTBEAT_OFFER_S 60
#define PASSWORD "guest"

static const char *const capabilities[] = {
	"publisher_confirms",           "exchange_exchange_bindings", "basic.nack",
	"consumer_cancel_notify",       "connection.blocked",         "consumer_priorities",
	"authentication_failure_close", "per_consumer_qos",           "direct_reply_to",
};

void wh_handshake_start(struct wh_control *control, struct wh_connection *connection)
{
	uint8_t table[WH_PLAIN_METHOD_FRAME_MAX / 2];
	struct wh_writer properties = wh_writer_of(table, sizeof(table));

	wh_write_string(wh_entry(&properties, "product"), wh_text("wirehare"));
	wh_write_string(wh_entry(&properties, "version"), wh_text(WH_VERSION));
	wh_write_string(wh_entry(&properties, "platform"), wh_text("C, DPDK"));

	uint8_t *nested = wh_write_table_begin(wh_entry(&properties, "capabilities"));

	for (size_t at = 0; at < WH_COUNT_OF(capabilities); at++)
		wh_write_boolean(wh_entry(&properties, capabilities[at]), true);
	wh_write_sized_end(&properties, nested);
	wh_connection_send(control, connection, 0,
			   &(struct wh_method){
				   .id = WH_CONNECTION_START,
				   .version_minor = 9,
				   .properties = wh_written(&properties),
				   .mechanism = wh_text("PLAIN AMQPLAIN"),
				   .locale = wh_text("en_US"),
			   });
}

static uint16_t channel_max_of(const struct wh_control *control)
{
	return (uint16_t)control->settings.limits.channels;
}

static bool client_can(const struct wh_connection *connection, const char *capability)
{
	struct wh_value all = wh_table_find(connection->client_properties, "capabilities");

	return all.kind == WH_VALUE_TABLE && wh_value_is_true(wh_table_find(all.bytes, capability));
}

static void drop(struct wh_control *control, struct wh_connection *connection, const char *reason)
{
	wh_control_log(control, "dropping connection %s: %s", connection->name, reason);
	wh_connection_hang_up(control, connection);
}

struct credentials {
	struct wh_bytes user, password;
};

/* Takes the bytes before the next NUL, and the NUL. */
static struct wh_bytes read_terminated(struct wh_reader *reader)
{
	struct wh_bytes text =
		wh_read_bytes(reader, strnlen((const char *)reader->left.data, reader->left.size));

	wh_read_bytes(reader, 1);
	return text;
}

/* PLAIN is RFC 4616; AMQPLAIN is a field table without its length. */
static struct credentials read_credentials(const struct wh_method *start_ok)
{
	struct credentials credentials = { wh_text(""), wh_text("") };
	struct wh_reader reader = wh_reader_of(start_ok->secret);

	if (wh_bytes_equal(start_ok->mechanism, wh_text("PLAIN"))) {
		read_terminated(&reader);
		credentials.user = read_terminated(&reader);
		credentials.password = reader.left;
	} else if (wh_bytes_equal(start_ok->mechanism, wh_text("AMQPLAIN"))) {
		credentials.user = wh_table_find(start_ok->secret, "LOGIN").bytes;
		credentials.password = wh_table_find(start_ok->secret, "PASSWORD").bytes;
	}
	return credentials;
}

static bool is_loopback(const struct wh_endpoint *peer)
{
	static const uint8_t ipv6_loopback[16] = { [15] = 1 };

	return peer->is_ipv6 ? memcmp(peer->address, ipv6_loopback, sizeof(ipv6_loopback)) == 0
			     : peer->address[0] == 127;
}

static void refuse_login(struct wh_control *control, struct wh_connection *connection,
			 const struct wh_method *start_ok, const char *reason)
{
	struct wh_error error =
		wh_error_of(WH_ACCESS_REFUSED, WH_NO_METHOD,
			    "Login was refused using authentication mechanism %.*s. "
			    "For details see the broker logfile.",
			    WH_BYTES_ARGS(start_ok->mechanism));

	if (client_can(connection, "authentication_failure_close"))
		wh_connection_send_close(control, connection, 0, &error);
	drop(control, connection, reason);
}

static void log_in(struct wh_control *control, struct wh_connection *connection,
		   const struct wh_method *start_ok)
{
	struct credentials credentials = read_credentials(start_ok);
	uint8_t *properties = wh_heap_alloc(control->heap, start_ok->properties.size);

	wh_copy(properties, start_ok->properties);
	connection->client_properties = wh_bytes_of(properties, start_ok->properties.size);
	connection->tell_cancel = client_can(connection, "consumer_cancel_notify");
	/* Celery treats any product not named RabbitMQ as keeping to the letter of AMQP 0-9-1. */
	connection->qos_changes_consumers = wh_bytes_equal(
		wh_table_find(start_ok->properties, "product").bytes, wh_text("py-amqp"));
	connection->tell_blocked = client_can(connection, "connection.blocked");
	if (!wh_bytes_equal(credentials.user, wh_text(WH_USER)) ||
	    !wh_bytes_equal(credentials.password, wh_text(PASSWORD))) {
		refuse_login(control, connection, start_ok, "wrong user, password or mechanism");
		return;
	}
	if (!control->settings.access.allow_remote_guest && !is_loopback(&connection->peer)) {
		refuse_login(control, connection, start_ok,
			     "guest may log in from loopback only, without --allow-remote-guest");
		return;
	}
	connection->state = WH_AWAITS_TUNE_OK;
	wh_connection_send(control, connection, 0,
			   &(struct wh_method){
				   .id = WH_CONNECTION_TUNE,
				   .channel_max = channel_max_of(control),
				   .frame_max = WH_FRAME_MAX_HIGHEST,
				   .heartbeat = HEARTBEAT_OFFER_S,
			   });
}

/* A client that asks for no limit gets ours. */
static void tune(struct wh_control *control, struct wh_connection *connection,
		 const struct wh_method *tune_ok)
{
	connection->frame_max = tune_ok->frame_max > 0 ? tune_ok->frame_max : WH_FRAME_MAX_HIGHEST;
	connection->channel_max =
		tune_ok->channel_max > 0 ? tune_ok->channel_max : channel_max_of(control);
	connection->heartbeat_s = tune_ok->heartbeat;
	connection->state = WH_AWAITS_OPEN;
	if (connection->frame_max < WH_FRAME_MAX_LOWEST ||
	    connection->frame_max > WH_FRAME_MAX_HIGHEST)
		drop(control, connection, "its frame_max is not between 4096 and 131072");
	else if (connection->channel_max > channel_max_of(control))
		drop(control, connection, "its channel_max is above what was offered");
}

static void open_virtual_host(struct wh_control *control, struct wh_connection *connection,
			      struct wh_bytes name)
{
	if (!wh_bytes_equal(name, wh_text(WH_VIRTUAL_HOST))) {
		struct wh_error error = wh_error_of(WH_NOT_ALLOWED, WH_CONNECTION_OPEN,
						    "vhost %.*s not found", WH_BYTES_ARGS(name));

		wh_connection_fail(control, connection, &error);
		return;
	}
	if (control->open_connections >= control->settings.limits.connections) {
		struct wh_error error = wh_error_of(WH_NOT_ALLOWED, WH_CONNECTION_OPEN,
						    "connection refused: node connection limit "
						    "(%zu) is reached (--max-connections)",
						    control->open_connections);

		wh_connection_fail(control, connection, &error);
		return;
	}
	if (!wh_control_has_room(control)) {
		struct wh_error error = wh_error_of(WH_RESOURCE_ERROR, WH_CONNECTION_OPEN,
						    "no memory is left for another connection");

		wh_connection_fail(control, connection, &error);
		return;
	}
	control->open_connections++;
	connection->is_counted = true;
	connection->state = WH_CONNECTION_RUNNING;
	WH_SEND(control->post, wh_id_core(connection->id), WH_MAIL_PHASE,
		(struct wh_mail_phase){ connection->id, WH_PHASE_OPEN, connection->frame_max,
					connection->heartbeat_s, connection->tell_blocked });
	wh_connection_send(control, connection, 0,
			   &(struct wh_method){ .id = WH_CONNECTION_OPEN_OK });
}

void wh_handshake_continue(struct wh_control *control, struct wh_connection *connection,
			   const struct wh_method *method)
{
	if (connection->state == WH_AWAITS_START_OK && method->id == WH_CONNECTION_START_OK)
		log_in(control, connection, method);
	else if (connection->state == WH_AWAITS_TUNE_OK && method->id == WH_CONNECTION_TUNE_OK)
		tune(control, connection, method);
	else if (connection->state == WH_AWAITS_OPEN && method->id == WH_CONNECTION_OPEN)
		open_virtual_host(control, connection, method->virtual_host);
	else
		drop(control, connection, "it sent a method out of turn in the handshake");
}
