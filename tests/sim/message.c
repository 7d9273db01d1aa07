/* The messages and arguments that peers send. */
#include "dataplane/message/message.h"
#include "dataplane/amqp/properties.h"
#include "dataplane/amqp/table.h"
#include "dataplane/wal/crc32c.h"
#include "tests/sim/content.h"
#include "tests/sim/peer.h"

#define SIZE_BITS 20

static uint64_t message_count;

void message_number_from(uint64_t number)
{
	message_count = number;
}

uint64_t message_new_id(size_t body_bytes)
{
	return ++message_count << SIZE_BITS | body_bytes;
}

/* A scenario that filled a small budget could block its own publishes for ever. */
uint64_t message_draw_id(void)
{
	if (run.plan.short_of_memory || chance(85))
		return message_new_id(draw_magnitude(8));
	return message_new_id(WH_SMALL_CONTENT_MAX - 200 +
			      draw(PICK(220, 4 * WH_SMALL_CONTENT_MAX)));
}

struct wh_bytes message_body(uint64_t id)
{
	return content_body(
		&(struct message){ id >> SIZE_BITS, .body_bytes = id & wh_low_bits(SIZE_BITS) });
}

void message_write_properties(struct wh_writer *writer, const struct outgoing *message)
{
	struct wh_property_changes with = { 0 };
	struct arguments headers = { 0 };
	uint8_t id[sizeof(message->id)];

	wh_put_be64(id, message->id);
	with.values[WH_PROPERTY_TIMESTAMP] = wh_bytes_of(id, sizeof(id));
	if (message->has_message_id)
		with.values[WH_PROPERTY_MESSAGE_ID] = wh_bytes_of(id, sizeof(id));
	if (message->delay_ms > 0)
		arguments_add_number(&headers, "x-delay", message->delay_ms);
	if (message->group > 0)
		arguments_add_number(&headers, GROUP_HEADER, message->group);
	if (headers.size > 0)
		with.values[WH_PROPERTY_HEADERS] = wh_bytes_of(headers.bytes, headers.size);
	if (message->persistent)
		with.values[WH_PROPERTY_DELIVERY_MODE] = wh_text("\2");
	if (message->priority > 0)
		with.values[WH_PROPERTY_PRIORITY] = wh_bytes_of(&message->priority, 1);
	if (message->reply_to != NULL)
		with.values[WH_PROPERTY_REPLY_TO] = wh_text(message->reply_to);
	if (message->expiration != NULL)
		with.values[WH_PROPERTY_EXPIRATION] = wh_text(message->expiration);
	wh_properties_write(writer, &(struct wh_properties){ 0 }, &with);
}

uint64_t message_route_digest(struct wh_bytes exchange, struct wh_bytes key)
{
	return (uint64_t)wh_crc32c(exchange) << 32 | wh_crc32c(key);
}

uint64_t message_digest(const struct outgoing *message)
{
	uint8_t properties[PROPERTIES_BYTES_MAX];
	struct wh_writer writer = wh_writer_of(properties, sizeof(properties));

	message_write_properties(&writer, message);
	return message_route_digest(text_or_empty(message->exchange), text_or_empty(message->key)) +
	       wh_crc32c(wh_written(&writer));
}

void message_copy_name(char to[WH_SHORTSTR_MAX + 1], struct wh_bytes name)
{
	EXPECT(name.size <= WH_SHORTSTR_MAX, "a name has %zu bytes", name.size);
	*wh_copy((uint8_t *)to, name) = 0;
}

static void read_deaths(struct incoming *incoming, struct wh_bytes list)
{
	for (struct wh_reader reader = wh_reader_of(list); reader.left.size > 0;) {
		struct wh_value death = wh_read_value(&reader);

		EXPECT(death.kind == WH_VALUE_TABLE, "x-death is malformed");
		if (incoming->deaths == 0) {
			incoming->death_unix_s =
				wh_get_be64(wh_table_find(death.bytes, "time").bytes.data);
			message_copy_name(incoming->death_reason,
					  wh_table_find(death.bytes, "reason").bytes);
			message_copy_name(incoming->death_queue,
					  wh_table_find(death.bytes, "queue").bytes);
		}
		incoming->deaths += wh_value_integer(wh_table_find(death.bytes, "count"));
	}
}

static int64_t number_in(struct wh_bytes headers, const char *name)
{
	struct wh_value value = wh_table_find(headers, name);

	return wh_value_is_integer(value) ? wh_value_integer(value) : 0;
}

void message_read_properties(struct incoming *incoming, struct wh_bytes bytes)
{
	struct wh_properties properties;

	EXPECT(wh_properties_read(bytes, &properties) &&
		       wh_has_property(&properties, WH_PROPERTY_TIMESTAMP),
	       "a message has lost its properties");
	incoming->id = wh_get_be64(wh_property(&properties, WH_PROPERTY_TIMESTAMP).data);
	incoming->digest += wh_crc32c(bytes);
	incoming->persistent = wh_has_property(&properties, WH_PROPERTY_DELIVERY_MODE);
	incoming->has_expiration = wh_has_property(&properties, WH_PROPERTY_EXPIRATION);
	message_copy_name(incoming->reply_to, wh_property(&properties, WH_PROPERTY_REPLY_TO));

	struct wh_bytes headers = wh_property(&properties, WH_PROPERTY_HEADERS);
	struct wh_value deaths = wh_table_find(headers, "x-death");

	incoming->delivery_count = number_in(headers, "x-delivery-count");
	incoming->delay_ms = number_in(headers, "x-delay");
	incoming->offset = number_in(headers, "x-stream-offset");
	incoming->group = (uint64_t)number_in(headers, GROUP_HEADER);
	if (deaths.kind == WH_VALUE_ARRAY)
		read_deaths(incoming, deaths.bytes);
}

void ids_add(struct ids *ids, uint64_t id)
{
	EXPECT(ids->count < MESSAGES_MAX, "there are too many messages");
	ids->at[ids->count++] = id;
}

uint64_t ids_remove(struct ids *ids, size_t index)
{
	uint64_t id = ids->at[index];

	memmove(&ids->at[index], &ids->at[index + 1], (--ids->count - index) * sizeof(id));
	return id;
}

size_t ids_find(const struct ids *ids, uint64_t id)
{
	size_t at = 0;

	while (at < ids->count && ids->at[at] != id)
		at++;
	EXPECT(at < ids->count, "message %lx was not expected", id);
	return at;
}

static struct wh_writer rest_of(struct arguments *arguments)
{
	return wh_writer_of(arguments->bytes + arguments->size,
			    sizeof(arguments->bytes) - arguments->size);
}

void arguments_add_number(struct arguments *arguments, const char *name, uint64_t value)
{
	struct wh_writer writer = rest_of(arguments);

	wh_write_integer(wh_entry(&writer, name), (int64_t)value);
	arguments->size += wh_written(&writer).size;
}

void arguments_add_text(struct arguments *arguments, const char *name, const char *value)
{
	struct wh_writer writer = rest_of(arguments);

	wh_write_string(wh_entry(&writer, name), wh_text(value));
	arguments->size += wh_written(&writer).size;
}

void arguments_add_flag(struct arguments *arguments, const char *name)
{
	struct wh_writer writer = rest_of(arguments);

	wh_write_boolean(wh_entry(&writer, name), true);
	arguments->size += wh_written(&writer).size;
}
