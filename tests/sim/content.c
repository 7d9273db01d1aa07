/* Derives message content from ids, and checks received content. */
#include "tests/sim/content.h"

#include "dataplane/amqp/properties.h"
#include "dataplane/amqp/table.h"

#define OFFSETS 65521
#define TIMESTAMP_BYTES 8
#define PERSISTENT 2 /* the delivery mode */

static uint8_t noise[CONTENT_BODY_BYTES_MAX + OFFSETS + sizeof(uint64_t)];

void content_start(void)
{
	for (size_t at = 0; at + sizeof(uint64_t) <= sizeof(noise); at += sizeof(uint64_t))
		wh_put_be64(&noise[at], draw(UINT64_MAX));
}

static struct wh_bytes noise_for(const struct message *message, size_t size)
{
	return wh_bytes_of(&noise[message->id * 251 % OFFSETS], size);
}

bool content_is_persistent(uint64_t id)
{
	return run.plan.durable && noise[id % OFFSETS] % 4 != 0;
}

struct wh_bytes content_body(const struct message *message)
{
	return noise_for(message, message->body_bytes);
}

void content_check_body(struct wh_bytes body, const struct wh_amqp_frame *frame)
{
	EXPECT(wh_bytes_start_with(wh_bytes_from(body, frame->body_offset), frame->content),
	       "a body has changed on channel %u", frame->head.channel);
}

struct wh_bytes content_properties(const struct message *message)
{
	static uint8_t bytes[CONTENT_HEADER_BYTES_MAX + 64];
	struct wh_writer writer = wh_writer_of(bytes, sizeof(bytes));
	uint64_t headers = message->header_bytes > 0 ? wh_bit(WH_PROPERTY_HEADERS) : 0;
	uint64_t mode = content_is_persistent(message->id) ? wh_bit(WH_PROPERTY_DELIVERY_MODE) : 0;

	wh_write_number(&writer, headers | mode | wh_bit(WH_PROPERTY_TIMESTAMP),
			WH_PROPERTY_FLAGS_BYTES);
	if (headers != 0) {
		uint8_t *table = wh_write_sized_begin(&writer);

		wh_write_string(wh_entry(&writer, "noise"),
				noise_for(message, message->header_bytes));
		wh_write_sized_end(&writer, table);
	}
	if (mode != 0)
		wh_write_number(&writer, PERSISTENT, 1);
	wh_write_number(&writer, message->id, TIMESTAMP_BYTES);
	return wh_written(&writer);
}

struct message *content_identify(struct wh_bytes properties)
{
	EXPECT(properties.size >= TIMESTAMP_BYTES, "a message has lost its properties");

	struct message *message =
		oracle_find(wh_get_be64(properties.data + properties.size - TIMESTAMP_BYTES));

	EXPECT(wh_bytes_equal(properties, content_properties(message)),
	       "the properties of message %lu have changed", message->id);
	return message;
}
