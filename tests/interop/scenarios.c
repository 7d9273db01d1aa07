/* The scenarios in README.md, with librabbitmq: HOST PORT SCENARIO... */

#include <amqp.h>
#include <amqp_tcp_socket.h>
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REPLY_TO "amq.rabbitmq.reply-to"
#define EXPECT(condition) expect(condition, #condition, __LINE__)
/* For the library's calls that wait for a reply. */
#define CALL(function, connection, ...) \
	(function(connection, __VA_ARGS__), EXPECT(succeeded(amqp_get_rpc_reply(connection))))

enum {
	CHANNEL = 1,
	WORKER = 2,
	CAPACITY = 1000
};

struct name {
	char text[256];
};

static void expect(bool holds, const char *condition, int line)
{
	if (!holds)
		errx(EXIT_FAILURE, "line %d: expected %s", line, condition);
}

static bool succeeded(amqp_rpc_reply_t reply)
{
	return reply.reply_type == AMQP_RESPONSE_NORMAL;
}

static amqp_bytes_t bytes(const char *text)
{
	return amqp_cstring_bytes(text);
}

static bool equals(amqp_bytes_t got, const char *wanted)
{
	return got.len == strlen(wanted) && memcmp(got.bytes, wanted, got.len) == 0;
}

static struct name name_from(const char *prefix, amqp_bytes_t rest)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "%s%.*s", prefix, (int)rest.len, (char *)rest.bytes);
	return name;
}

static amqp_connection_state_t connect_to(const char *host, const char *port)
{
	amqp_connection_state_t connection = amqp_new_connection();
	amqp_socket_t *socket = amqp_tcp_socket_new(connection);

	EXPECT(amqp_socket_open(socket, host, (int)strtol(port, NULL, 10)) == AMQP_STATUS_OK);
	EXPECT(succeeded(amqp_login(connection, "/", 0, AMQP_DEFAULT_FRAME_SIZE, 0,
				    AMQP_SASL_METHOD_PLAIN, "guest", "guest")));
	CALL(amqp_channel_open, connection, CHANNEL);
	return connection;
}

static void disconnect(amqp_connection_state_t connection)
{
	EXPECT(succeeded(amqp_connection_close(connection, AMQP_REPLY_SUCCESS)));
	amqp_destroy_connection(connection);
}

static struct name declare(amqp_connection_state_t connection, amqp_table_t arguments)
{
	amqp_queue_declare_ok_t *ok = amqp_queue_declare(connection, CHANNEL, amqp_empty_bytes,
							 false, false, true, false, arguments);

	EXPECT(ok != NULL);
	return name_from("", ok->queue);
}

static uint32_t ready(amqp_connection_state_t connection, const char *queue)
{
	amqp_queue_declare_ok_t *ok = amqp_queue_declare(connection, CHANNEL, bytes(queue), true,
							 false, true, false, amqp_empty_table);

	EXPECT(ok != NULL);
	return ok->message_count;
}

static void publish(amqp_connection_state_t connection, const char *exchange, const char *key,
		    const amqp_basic_properties_t *properties, const char *body)
{
	EXPECT(amqp_basic_publish(connection, CHANNEL, bytes(exchange), bytes(key), false, false,
				  properties, bytes(body)) == AMQP_STATUS_OK);
}

static void *await_method(amqp_connection_state_t connection, amqp_method_number_t id)
{
	amqp_method_t method;

	EXPECT(amqp_simple_wait_method(connection, CHANNEL, id, &method) == AMQP_STATUS_OK);
	return method.decoded;
}

/* Waits until the channel's first `count` publishes are acked, in whatever order. */
static void await_acks(amqp_connection_state_t connection, uint64_t count)
{
	bool acked[CAPACITY + 1] = { false };

	for (uint64_t left = count; left > 0;) {
		const amqp_basic_ack_t *ack = await_method(connection, AMQP_BASIC_ACK_METHOD);
		uint64_t last = ack->delivery_tag;

		EXPECT(last >= 1 && last <= count && !acked[last]);
		for (uint64_t tag = ack->multiple ? 1 : last; tag <= last; tag++) {
			left -= !acked[tag];
			acked[tag] = true;
		}
	}
}

static void consume(amqp_connection_state_t connection, amqp_channel_t channel, const char *queue,
		    bool auto_ack)
{
	CALL(amqp_basic_consume, connection, channel, bytes(queue), amqp_empty_bytes, false,
	     auto_ack, false, amqp_empty_table);
}

static amqp_envelope_t receive(amqp_connection_state_t connection)
{
	amqp_envelope_t envelope;

	EXPECT(succeeded(amqp_consume_message(connection, &envelope, NULL, 0)));
	return envelope;
}

static uint64_t take(amqp_connection_state_t connection, const char *body, bool redelivered)
{
	amqp_envelope_t envelope = receive(connection);
	uint64_t tag = envelope.delivery_tag;

	EXPECT(equals(envelope.message.body, body));
	EXPECT(envelope.redelivered == redelivered);
	amqp_destroy_envelope(&envelope);
	return tag;
}

static void acknowledge(amqp_connection_state_t connection, uint64_t tag)
{
	EXPECT(amqp_basic_ack(connection, WORKER, tag, false) == AMQP_STATUS_OK);
}

/* Reads the content that follows a basic.get-ok or a basic.return. */
static bool content_is(amqp_connection_state_t connection, const char *body)
{
	amqp_message_t message;

	EXPECT(succeeded(amqp_read_message(connection, CHANNEL, &message, 0)));
	bool same = equals(message.body, body);
	amqp_destroy_message(&message);
	return same;
}

/* The queue holds these bodies, up to a NULL, and no others. */
static void drain(amqp_connection_state_t connection, const char *queue, const char **bodies)
{
	for (;; bodies++) {
		amqp_rpc_reply_t got = amqp_basic_get(connection, CHANNEL, bytes(queue), true);

		EXPECT(succeeded(got));
		if (!*bodies) {
			EXPECT(got.reply.id == AMQP_BASIC_GET_EMPTY_METHOD);
			return;
		}
		EXPECT(got.reply.id == AMQP_BASIC_GET_OK_METHOD);
		EXPECT(content_is(connection, *bodies));
	}
}

static void work(amqp_connection_state_t connection)
{
	static const char *const bodies[] = { "1", "2", "3", "4", "5" };
	struct name queue = declare(connection, amqp_empty_table);

	CALL(amqp_confirm_select, connection, CHANNEL);
	for (size_t i = 0; i < 5; i++)
		publish(connection, "", queue.text, NULL, bodies[i]);
	await_acks(connection, 5);
	CALL(amqp_channel_open, connection, WORKER);
	CALL(amqp_basic_qos, connection, WORKER, 0, 2, false);
	consume(connection, WORKER, queue.text, false);

	uint64_t first = take(connection, "1", false);
	uint64_t second = take(connection, "2", false);

	EXPECT(ready(connection, queue.text) == 3);
	EXPECT(amqp_basic_nack(connection, WORKER, first, false, true) == AMQP_STATUS_OK);
	acknowledge(connection, take(connection, "1", true));
	for (size_t i = 2; i < 5; i++)
		acknowledge(connection, take(connection, bodies[i], false));
	acknowledge(connection, second);
	EXPECT(succeeded(amqp_channel_close(connection, WORKER, AMQP_REPLY_SUCCESS)));
	EXPECT(ready(connection, queue.text) == 0);
}

static void topic(amqp_connection_state_t connection)
{
	static const char *const keys[] = {
		"quick.orange.fox",     "quick.orange", "lazy.orange.cat", "lazy",
		"quick.orange.old.fox", "lazy.old.dog", "lazybones"
	};
	const size_t count = sizeof(keys) / sizeof(keys[0]);
	struct name star = declare(connection, amqp_empty_table);
	struct name hash = declare(connection, amqp_empty_table);

	CALL(amqp_confirm_select, connection, CHANNEL);
	CALL(amqp_exchange_declare, connection, CHANNEL, bytes("animals"), bytes("topic"), false,
	     false, true, false, amqp_empty_table);
	CALL(amqp_queue_bind, connection, CHANNEL, bytes(star.text), bytes("animals"),
	     bytes("*.orange.*"), amqp_empty_table);
	CALL(amqp_queue_bind, connection, CHANNEL, bytes(hash.text), bytes("animals"),
	     bytes("lazy.#"), amqp_empty_table);
	for (size_t i = 0; i < count; i++)
		publish(connection, "animals", keys[i], NULL, keys[i]);
	await_acks(connection, count);
	drain(connection, star.text,
	      (const char *[]){ "quick.orange.fox", "lazy.orange.cat", NULL });
	drain(connection, hash.text,
	      (const char *[]){ "lazy.orange.cat", "lazy", "lazy.old.dog", NULL });
}

static void answer(amqp_connection_state_t server)
{
	amqp_envelope_t request = receive(server);
	const amqp_basic_properties_t *asked = &request.message.properties;

	EXPECT(asked->_flags == (AMQP_BASIC_REPLY_TO_FLAG | AMQP_BASIC_CORRELATION_ID_FLAG));
	amqp_basic_properties_t properties = {
		._flags = AMQP_BASIC_CORRELATION_ID_FLAG,
		.correlation_id = asked->correlation_id,
	};
	struct name key = name_from("", asked->reply_to);
	struct name body = name_from("re ", request.message.body);

	publish(server, "", key.text, &properties, body.text);
	amqp_destroy_envelope(&request);
}

static void rpc(amqp_connection_state_t client, amqp_connection_state_t server)
{
	static const char *const calls[] = { "a", "b", "c" };
	struct name queue = declare(server, amqp_empty_table);

	consume(server, CHANNEL, queue.text, true);
	consume(client, CHANNEL, REPLY_TO, true);
	for (size_t i = 0; i < 3; i++) {
		struct name id = name_from("id-", bytes(calls[i]));
		struct name wanted = name_from("re ", bytes(calls[i]));
		amqp_basic_properties_t properties = {
			._flags = AMQP_BASIC_REPLY_TO_FLAG | AMQP_BASIC_CORRELATION_ID_FLAG,
			.reply_to = bytes(REPLY_TO),
			.correlation_id = bytes(id.text),
		};

		publish(client, "", queue.text, &properties, calls[i]);
		answer(server);
		amqp_envelope_t reply = receive(client);
		EXPECT(reply.message.properties._flags == AMQP_BASIC_CORRELATION_ID_FLAG);
		EXPECT(equals(reply.message.properties.correlation_id, id.text));
		EXPECT(equals(reply.message.body, wanted.text));
		amqp_destroy_envelope(&reply);
	}
}

static void confirms(amqp_connection_state_t connection)
{
	amqp_table_entry_t limit[] = {
		{ bytes("x-max-length"), { AMQP_FIELD_KIND_I32, { .i32 = CAPACITY } } },
		{ bytes("x-overflow"),
		  { AMQP_FIELD_KIND_UTF8, { .bytes = bytes("reject-publish") } } },
	};
	struct name queue = declare(connection, (amqp_table_t){ 2, limit });

	CALL(amqp_confirm_select, connection, CHANNEL);
	for (int count = 0; count < CAPACITY; count++)
		publish(connection, "", queue.text, NULL, "fits");
	await_acks(connection, CAPACITY);

	publish(connection, "", queue.text, NULL, "overflows");
	const amqp_basic_nack_t *nack = await_method(connection, AMQP_BASIC_NACK_METHOD);
	EXPECT(nack->delivery_tag == CAPACITY + 1);
	EXPECT(ready(connection, queue.text) == CAPACITY);

	EXPECT(amqp_basic_publish(connection, CHANNEL, bytes(""), bytes("nowhere"), true, false,
				  NULL, bytes("lost")) == AMQP_STATUS_OK);
	const amqp_basic_return_t *returned = await_method(connection, AMQP_BASIC_RETURN_METHOD);
	EXPECT(returned->reply_code == AMQP_NO_ROUTE);
	EXPECT(content_is(connection, "lost"));
	const amqp_basic_ack_t *ack = await_method(connection, AMQP_BASIC_ACK_METHOD);
	EXPECT(ack->delivery_tag == CAPACITY + 2);
}

int main(int argc, char **argv)
{
	for (int i = 3; i < argc; i++) {
		amqp_connection_state_t connection = connect_to(argv[1], argv[2]);
		amqp_connection_state_t peer = connect_to(argv[1], argv[2]);

		if (strcmp(argv[i], "work") == 0)
			work(connection);
		else if (strcmp(argv[i], "topic") == 0)
			topic(connection);
		else if (strcmp(argv[i], "rpc") == 0)
			rpc(connection, peer);
		else if (strcmp(argv[i], "confirms") == 0)
			confirms(connection);
		else
			errx(EXIT_FAILURE, "no scenario %s", argv[i]);
		disconnect(peer);
		disconnect(connection);
		printf("%s passed\n", argv[i]);
	}
	return EXIT_SUCCESS;
}
