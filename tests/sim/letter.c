/* The messages and the arguments that scenes send. */
#include "dataplane/amqp/properties.h"
#include "dataplane/amqp/table.h"
#include "dataplane/message/message.h"
#include "tests/sim/content.h"
#include "tests/sim/peer.h"

#define SIZE_BITS 20
#define ID_BYTES 8

static uint64_t letters;

void letter_number_from(uint64_t number)
{
	letters = number;
}

uint64_t letter_id(size_t body_bytes)
{
	return ++letters << SIZE_BITS | body_bytes;
}

/* A scene that kept memory short could block its own publishes for ever. */
uint64_t letter_draw_id(void)
{
	if (run.plan.short_of_memory || chance(85))
		return letter_id(draw_magnitude(8));
	return letter_id(WH_SMALL_CONTENT_MAX - 200 + draw(PICK(220, 4 * WH_SMALL_CONTENT_MAX)));
}

struct wh_bytes letter_body(uint64_t id)
{
	return content_body(
		&(struct message){ id >> SIZE_BITS, .body_bytes = id & wh_low_bits(SIZE_BITS) });
}

void letter_write_properties(struct wh_writer *writer, const struct letter *letter)
{
	uint64_t flags = wh_bit(WH_PROPERTY_TIMESTAMP);

	flags |= letter->delay_ms > 0 ? wh_bit(WH_PROPERTY_HEADERS) : 0;
	flags |= letter->persistent ? wh_bit(WH_PROPERTY_DELIVERY_MODE) : 0;
	flags |= letter->priority > 0 ? wh_bit(WH_PROPERTY_PRIORITY) : 0;
	flags |= letter->reply_to != NULL ? wh_bit(WH_PROPERTY_REPLY_TO) : 0;
	flags |= letter->expiration != NULL ? wh_bit(WH_PROPERTY_EXPIRATION) : 0;
	wh_write_number(writer, flags, WH_PROPERTY_FLAGS_BYTES);
	if (letter->delay_ms > 0) {
		struct arguments headers = { 0 };

		arguments_add_number(&headers, "x-delay", letter->delay_ms);
		wh_write_number(writer, headers.size, sizeof(uint32_t));
		wh_write_bytes(writer, wh_bytes_of(headers.bytes, headers.size));
	}
	if (letter->persistent)
		wh_write_number(writer, CONTENT_PERSISTENT_MODE, 1);
	if (letter->priority > 0)
		wh_write_number(writer, letter->priority, 1);
	if (letter->reply_to != NULL)
		wh_write_shortstr(writer, wh_text(letter->reply_to));
	if (letter->expiration != NULL)
		wh_write_shortstr(writer, wh_text(letter->expiration));
	wh_write_number(writer, letter->id, ID_BYTES);
}

uint64_t letter_route_digest(struct wh_bytes exchange, struct wh_bytes key)
{
	return digest_bytes(exchange) << 32 | digest_bytes(key);
}

uint64_t letter_digest(const struct letter *letter)
{
	uint8_t properties[PROPERTIES_BYTES_MAX];
	struct wh_writer writer = wh_writer_of(properties, sizeof(properties));

	letter_write_properties(&writer, letter);
	return letter_route_digest(text_or_empty(letter->exchange), text_or_empty(letter->key)) +
	       digest_bytes(wh_written(&writer));
}

void letter_copy_name(char to[WH_SHORTSTR_MAX + 1], struct wh_bytes name)
{
	EXPECT(name.size <= WH_SHORTSTR_MAX, "a name has %zu bytes", name.size);
	*wh_copy((uint8_t *)to, name) = 0;
}

static void read_deaths(struct receipt *receipt, struct wh_bytes list)
{
	for (struct wh_reader reader = wh_reader_of(list); reader.left.size > 0;) {
		struct wh_value death = wh_read_value(&reader);

		EXPECT(death.kind == WH_VALUE_TABLE, "x-death is malformed");
		if (receipt->deaths == 0) {
			receipt->death_unix_s =
				wh_load_be64(wh_table_find(death.bytes, "time").bytes.data);
			letter_copy_name(receipt->death_reason,
					 wh_table_find(death.bytes, "reason").bytes);
			letter_copy_name(receipt->death_queue,
					 wh_table_find(death.bytes, "queue").bytes);
		}
		receipt->deaths += wh_value_integer(wh_table_find(death.bytes, "count"));
	}
}

static int64_t number_in(struct wh_bytes headers, const char *name)
{
	struct wh_value value = wh_table_find(headers, name);

	return wh_value_is_integer(value) ? wh_value_integer(value) : 0;
}

void letter_read_properties(struct receipt *receipt, struct wh_bytes bytes)
{
	struct wh_properties properties;

	EXPECT(wh_properties_read(bytes, &properties) &&
		       wh_has_property(&properties, WH_PROPERTY_TIMESTAMP),
	       "a letter has lost its properties");
	receipt->id = wh_load_be64(wh_property(&properties, WH_PROPERTY_TIMESTAMP).data);
	receipt->digest += digest_bytes(bytes);
	receipt->persistent = wh_has_property(&properties, WH_PROPERTY_DELIVERY_MODE);
	receipt->has_expiration = wh_has_property(&properties, WH_PROPERTY_EXPIRATION);
	letter_copy_name(receipt->reply_to, wh_property(&properties, WH_PROPERTY_REPLY_TO));

	struct wh_bytes headers = wh_property(&properties, WH_PROPERTY_HEADERS);
	struct wh_value deaths = wh_table_find(headers, "x-death");

	receipt->delivery_count = number_in(headers, "x-delivery-count");
	receipt->delay_ms = number_in(headers, "x-delay");
	if (deaths.kind == WH_VALUE_ARRAY)
		read_deaths(receipt, deaths.bytes);
}

void ids_add(struct ids *ids, uint64_t id)
{
	EXPECT(ids->count < LETTERS_MAX, "there are too many letters");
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
	EXPECT(at < ids->count, "letter %lx was not expected", id);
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
