/* Decodes the steps of a script, and plays them. */
#include "tests/fuzz/script.h"

#include <stdio.h>

#include "control/command/msg.h"
#include "control/meta/arguments.h"
#include "dataplane/amqp/properties.h"
#include "dataplane/amqp/table.h"
#include "tests/fuzz/broker.h"
#include "tests/fuzz/client.h"

#define TABLE_BYTES_MAX 1024
#define STEPS_MAX 256
#define REPEATS 8

/* clang-format off */
static const char *const words[] = {
	"", "a", "b", "c", "1", "a.b", "*.b", "#", "a.#.b", "guest",
	"amq.direct", "amq.fanout", "amq.topic", "amq.headers", "amq.rabbitmq.reply-to",
	"direct", "fanout", "topic", "headers", "x-consistent-hash", "alternate-exchange",
	"x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes", "x-max-priority",
	"x-dead-letter-exchange", "x-dead-letter-routing-key", "x-overflow", "reject-publish",
	"reject-publish-dlx", "x-single-active-consumer", "x-consumer-timeout", "x-priority",
	"x-queue-type", "quorum", "x-delivery-limit", "x-match", "any", "all-with-x",
	"CC", "BCC", "x-death", "count", "queue", "reason", "expired", "hash-header",
	"x-delayed-message", "x-delayed-type", "x-delay", "amq.delayed.a", "x-delivery-count",
	"x-delayed-retry-type", "x-delayed-retry-min", "x-delayed-retry-max", "all", "failed",
};
/* clang-format on */

static const enum wh_method_id methods[] = {
#define METHOD(constant, ...) WH_##constant,
#include "dataplane/amqp/methods.def"
#undef METHOD
};

uint8_t method_operand(enum wh_method_id id)
{
	uint8_t at = 0;

	while (methods[at] != id)
		at++;
	return at;
}

uint8_t word_operand(const char *word)
{
	uint8_t at = 0;

	while (strcmp(words[at], word) != 0)
		at++;
	return at;
}

static const char *word_of(uint8_t operand)
{
	return words[operand % WH_COUNT_OF(words)];
}

static struct wh_bytes take_word(struct wh_reader *step)
{
	return wh_text(word_of(take(step)));
}

static void write_other(struct wh_writer *table, struct wh_reader *step, uint8_t kind)
{
	uint8_t *array, *inner;

	if (kind % 8 < 2) {
		wh_write_boolean(table, kind % 8 == 0);
	} else if (kind % 8 == 2) {
		wh_write_integer(table, (int64_t)wh_read_number(step, 8));
	} else if (kind % 8 == 3) {
		wh_write_bytes(table, wh_read_bytes(step, take(step) % 32));
	} else if (kind % 8 < 6) {
		array = wh_write_array_begin(table);
		wh_write_string(table, take_word(step));
		wh_write_string(table, take_word(step));
		wh_write_sized_end(table, array);
	} else { /* like x-death */
		array = wh_write_array_begin(table);
		inner = wh_write_table_begin(table);
		wh_write_string(wh_entry(table, "queue"), take_word(step));
		wh_write_string(wh_entry(table, "reason"), take_word(step));
		wh_write_integer(wh_entry(table, "count"), (int64_t)wh_read_number(step, 8));
		wh_write_sized_end(table, inner);
		wh_write_sized_end(table, array);
	}
}

/* Valid until the next call. */
static struct wh_bytes take_table(struct wh_reader *step)
{
	static uint8_t bytes[TABLE_BYTES_MAX];
	struct wh_writer table = wh_writer_of(bytes, sizeof(bytes));

	while (step->left.size >= 2) {
		wh_write_shortstr(&table, take_word(step));

		uint8_t value = take(step);

		if (value >= OTHER_TYPE)
			write_other(&table, step, value);
		else if (value >= NUMBER)
			wh_write_integer(&table, value - NUMBER);
		else
			wh_write_string(&table, wh_text(word_of(value)));
	}
	return wh_written(&table);
}

static void send_method(struct client *client, uint16_t channel, struct wh_reader *step)
{
	struct wh_method method = { methods[take(step) % WH_COUNT_OF(methods)] };
	bool is_binding = method.id == WH_QUEUE_BIND || method.id == WH_QUEUE_UNBIND ||
			  method.id == WH_EXCHANGE_BIND || method.id == WH_EXCHANGE_UNBIND;
	uint8_t first = take(step), second = take(step), flags = take(step);

	method.queue = method.destination = wh_text(word_of(first));
	method.exchange = wh_text(word_of(is_binding ? second : first));
	method.type = wh_text(word_of(second));
	method.consumer_tag = wh_text(word_of(second));
	method.routing_key = is_binding ? take_word(step) : wh_text("");
	method.prefetch_count = first;
	method.delivery_tag = second;
	method.durable = method.requeue = method.global = method.active = flags & DURABLE;
	method.auto_delete = method.no_ack = method.multiple = flags & AUTO_DELETE;
	method.exclusive = method.internal = method.if_unused = flags & EXCLUSIVE;
	method.passive = method.if_empty = flags & PASSIVE;
	method.no_wait = flags & NO_WAIT;
	method.arguments = take_table(step);
	client_send_method(client, channel, method);
}

static void publish(struct client *client, uint16_t channel, struct wh_reader *step)
{
	struct wh_method method = { .exchange = take_word(step) };

	method.routing_key = take_word(step);

	uint8_t flags = take(step), bytes[2 * TABLE_BYTES_MAX];
	size_t body_bytes = take_magnitude(step) % PATTERN_BYTES_MAX;
	uint8_t number = take(step);
	struct wh_writer properties = wh_writer_of(bytes, sizeof(bytes));
	struct wh_property_changes set = { 0 };
	char digits[4];

	snprintf(digits, sizeof(digits), "%u", number);
	method.mandatory = flags & MANDATORY;
	if (flags & PERSISTENT)
		set.values[WH_PROPERTY_DELIVERY_MODE] = wh_text("\2");
	if (flags & WITH_PRIORITY)
		set.values[WH_PROPERTY_PRIORITY] = wh_bytes_of(&number, 1);
	if (flags & WITH_EXPIRATION)
		set.values[WH_PROPERTY_EXPIRATION] = wh_text(digits);
	if (flags & WITH_REPLY_TO)
		set.values[WH_PROPERTY_REPLY_TO] = wh_text("amq.rabbitmq.reply-to");
	if (flags & WITH_USER)
		set.values[WH_PROPERTY_USER_ID] = wh_text(word_of(number));
	if (step->left.size > 0)
		set.values[WH_PROPERTY_HEADERS] = take_table(step);
	wh_properties_write(&properties, &(struct wh_properties){ 0 }, &set);
	for (unsigned count = flags & REPEATED ? REPEATS : 1; count > 0; count--)
		client_publish(client, channel, method, wh_written(&properties), body_bytes);
}

static void settle(struct client *client, uint16_t channel, struct wh_reader *step)
{
	static const enum wh_method_id ids[] = { WH_BASIC_ACK, WH_BASIC_NACK, WH_BASIC_REJECT };
	struct wh_method method = { ids[take(step) % WH_COUNT_OF(ids)] };

	method.delivery_tag = client->last_tags[channel % CHANNELS_FOLLOWED] - take(step);

	uint8_t flags = take(step);

	method.requeue = flags & DURABLE;
	method.multiple = flags & AUTO_DELETE;
	client_send_method(client, channel, method);
}

static json_t *policy_of(struct wh_reader *step)
{
	static const char *const keys[] = {
		"message-ttl",          "max-length",
		"max-length-bytes",     "expires",
		"delivery-limit",       "delayed-retry-min",
		"delayed-retry-max",    "default-prefetch",
		"dead-letter-exchange", "alternate-exchange",
		"delayed-retry-type",   "overflow",
	};
	static const size_t numeric = 8; /* this many of the first keys take numbers */
	json_t *definition = json_object();
	uint64_t chosen = take(step);

	chosen |= (uint64_t)take(step) << numeric;
	WH_FOR_EACH_BIT(at, chosen % wh_bit(WH_COUNT_OF(keys))) {
		uint8_t operand = take(step);
		bool is_overflow = strcmp(keys[at], "overflow") == 0;
		const char *text = is_overflow ? wh_overflow_names[operand % 3] : word_of(operand);

		json_object_set_new(definition, keys[at],
				    at < numeric ? json_integer(operand) : json_string(text));
	}
	return definition;
}

static json_t *parameters_of(enum wh_command command, const struct client *client,
			     struct wh_reader *step)
{
	if (command <= WH_COMMAND_TOTALS)
		return json_object();
	if (command == WH_COMMAND_CLOSE_CONNECTION)
		return json_pack(
			"{so}", "name",
			json_sprintf("10.0.0.2:%u -> 10.0.0.1:5672", client->transport.peer.port));

	const char *word = word_of(take(step));

	switch (command) {
	case WH_COMMAND_PUT_VHOST:
	case WH_COMMAND_DELETE_VHOST:
		return json_pack("{ss}", "name", *word != '\0' ? word : "/");
	case WH_COMMAND_PUT_USER:
	case WH_COMMAND_DELETE_USER:
		return json_pack("{ss}", "name", *word != '\0' ? word : "guest");
	case WH_COMMAND_PUT_PERMISSION:
		return json_pack("{ss ss ss ss ss}", "vhost", "/", "user", "guest", "configure",
				 ".", "write", word, "read", word_of(take(step)));
	case WH_COMMAND_DELETE_PERMISSION:
	case WH_COMMAND_DELETE_TOPIC_PERMISSIONS:
		return json_pack("{ss ss}", "vhost", "/", "user", "guest");
	case WH_COMMAND_PUT_TOPIC_PERMISSION:
		return json_pack("{ss ss ss ss ss}", "vhost", "/", "user", "guest", "exchange",
				 "amq.topic", "write", word, "read", word_of(take(step)));
	case WH_COMMAND_PUT_OPERATOR_POLICY:
	case WH_COMMAND_PUT_POLICY:
		return json_pack("{ss ss ss so}", "vhost", "/", "name", word, "pattern", word,
				 "definition", policy_of(step));
	default:
		return json_pack("{ss ss}", "vhost", "/", "name", word);
	}
}

static void operate(struct client *client, struct wh_reader *step)
{
	static const char *const names[] = {
#define COMMAND(constant, name, ...) name,
#include "control/command/commands.def"
#undef COMMAND
	};
	enum wh_command command = take(step) % (WH_COMMAND_DELETE_POLICY + 1);

	json_decref(broker_command(names[command], parameters_of(command, client, step)));
}

static void take_step(enum script_step kind, struct client *client, uint16_t channel,
		      struct wh_reader *step)
{
	uint8_t operand;

	bodies_are_known &= kind != RAW && kind != FRAME;
	switch (kind) {
	case CONNECT:
		operand = take(step);
		client_connect(client, operand % 2 ? WH_FRAME_MAX_LOWEST : WH_FRAME_MAX_HIGHEST,
			       take(step));
		break;
	case METHOD:
		send_method(client, channel, step);
		break;
	case PUBLISH:
		publish(client, channel, step);
		break;
	case SETTLE:
		settle(client, channel, step);
		break;
	case OPEN_TRANSPORT:
		client_open_transport(client);
		break;
	case RAW:
		client_send(client, step->left);
		break;
	case FRAME:
		operand = take(step);
		client_send_frame(client, operand, channel, step->left);
		break;
	case CUT:
		client->piece_bytes = take_magnitude(step);
		break;
	case STALL:
		client->stalled = !client->stalled;
		break;
	case FINISH:
	case RESET:
		client_end(client, kind == RESET ? WH_TRANSPORT_BROKEN : WH_TRANSPORT_FINISHED);
		break;
	case WAIT:
		broker.now_us += take_magnitude(step);
		break;
	default:
		operate(client, step);
	}
}

void play_script(struct wh_bytes steps)
{
	struct wh_reader step;

	for (unsigned count = 0; count < STEPS_MAX && next_step(&steps, &step); count++) {
		uint8_t kind = take(&step), who = take(&step);

		take_step(kind % ONE_POLL % SCRIPT_STEPS, &clients[who % CLIENTS_MAX],
			  who / CLIENTS_MAX, &step);
		/* With both bits set, only the client's own data core is polled. */
		if (kind & ONE_POLL)
			broker_poll(kind & NO_POLL ? wh_bit(who % 2) : UINT64_MAX);
		else if (!(kind & NO_POLL))
			broker_run_until_idle();
	}
}
