#include "dataplane/amqp/method.h"

#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/table.h"
#include "dataplane/lib/assert.h"
#include "dataplane/lib/utf8.h"

#define FIELDS_MAX 9

enum field_type {
	END,
	FLAG,
	NUMBER,
	SHORT_STRING,
	UTF8_STRING,
	LONG_STRING,
	FIELD_TABLE
};

struct field {
	uint8_t type;
	uint8_t bytes; /* of a number */
	uint16_t offset;
};

struct layout {
	enum wh_method_id id;
	const char *name;
	struct field fields[FIELDS_MAX + 1];
};

/* clang-format off */
#define FIELD(type, bytes, member) { type, bytes, offsetof(struct wh_method, member) }
#define NO_FIELDS { END }
/* clang-format on */
#define BIT(member) FIELD(FLAG, 0, member)
#define U8(member) FIELD(NUMBER, 1, member)
#define U16(member) FIELD(NUMBER, 2, member)
#define U32(member) FIELD(NUMBER, 4, member)
#define U64(member) FIELD(NUMBER, 8, member)
#define SHORTSTR(member) FIELD(SHORT_STRING, 0, member)
#define NAME(member) FIELD(UTF8_STRING, 0, member)
#define LONGSTR(member) FIELD(LONG_STRING, 0, member)
#define TABLE(member) FIELD(FIELD_TABLE, 0, member)

static const struct layout layouts[] = {
#define METHOD(constant, name, class_id, method_id, ...) { WH_##constant, name, { __VA_ARGS__ } },
#include "dataplane/amqp/methods.def"
#undef METHOD
};

_Static_assert(__BYTE_ORDER == __LITTLE_ENDIAN, "a number's low bytes are copied as its first");

static const struct layout *layout_of(uint32_t id)
{
	for (size_t at = 0; at < WH_COUNT_OF(layouts); at++) {
		if (layouts[at].id == id)
			return &layouts[at];
	}
	return NULL;
}

const char *wh_method_name(uint32_t id)
{
	const struct layout *layout = layout_of(id);

	return layout != NULL ? layout->name : NULL;
}

/* Consecutive flags share one octet, lowest bit first. Returns the field after them. */
static const struct field *decode_flags(struct wh_reader *reader, const struct field *field,
					uint8_t *method)
{
	for (uint64_t bits = wh_read_number(reader, 1); field->type == FLAG; field++, bits >>= 1)
		method[field->offset] = bits & 1;
	return field;
}

static const char *decode_value(struct wh_reader *reader, const struct field *field, void *member)
{
	if (field->type == NUMBER) {
		uint64_t number = wh_read_number(reader, field->bytes);

		memcpy(member, &number, field->bytes);
		return NULL;
	}

	struct wh_bytes *bytes = member;

	*bytes = field->type >= LONG_STRING ? wh_read_longstr(reader) : wh_read_shortstr(reader);
	if (field->type == UTF8_STRING && wh_utf8_prefix(*bytes) != bytes->size)
		return "malformed UTF-8 in a name";
	if (field->type == FIELD_TABLE && !wh_table_valid(*bytes))
		return "a field table is malformed or nested too deeply";
	return NULL;
}

const char *wh_method_decode(struct wh_bytes payload, struct wh_method *method)
{
	struct wh_reader reader = wh_reader_of(payload);

	*method = (struct wh_method){ .id = wh_read_number(&reader, WH_METHOD_ID_BYTES) };

	const struct layout *layout = layout_of(method->id);

	if (layout == NULL)
		return "no such method";
	for (const struct field *field = layout->fields; field->type != END;) {
		if (field->type == FLAG) {
			field = decode_flags(&reader, field, (uint8_t *)method);
			continue;
		}

		const char *problem = decode_value(&reader, field, (char *)method + field->offset);

		if (problem != NULL)
			return problem;
		field++;
	}
	return wh_reader_done(&reader) ? NULL : "its fields do not fill the frame exactly";
}

static const struct field *encode_flags(struct wh_writer *writer, const struct field *field,
					const uint8_t *method)
{
	uint64_t bits = 0;

	for (unsigned bit = 0; field->type == FLAG; field++, bit++)
		bits |= (uint64_t)method[field->offset] << bit;
	wh_write_number(writer, bits, 1);
	return field;
}

static void encode_value(struct wh_writer *writer, const struct field *field, const void *member)
{
	if (field->type == NUMBER) {
		uint64_t number = 0;

		memcpy(&number, member, field->bytes);
		wh_write_number(writer, number, field->bytes);
	} else if (field->type >= LONG_STRING) {
		wh_write_longstr(writer, *(const struct wh_bytes *)member);
	} else {
		wh_write_shortstr(writer, *(const struct wh_bytes *)member);
	}
}

void wh_method_encode(struct wh_writer *writer, uint16_t channel, const struct wh_method *method)
{
	const struct layout *layout = layout_of(method->id);

	WH_ASSERT(layout != NULL);
	wh_write_number(writer, WH_FRAME_METHOD, 1);
	wh_write_number(writer, channel, 2);

	uint8_t *payload = wh_write_sized_begin(writer);

	wh_write_number(writer, method->id, WH_METHOD_ID_BYTES);
	for (const struct field *field = layout->fields; field->type != END;) {
		if (field->type == FLAG) {
			field = encode_flags(writer, field, (const uint8_t *)method);
		} else {
			encode_value(writer, field, (const char *)method + field->offset);
			field++;
		}
	}
	wh_write_sized_end(writer, payload);
	wh_write_number(writer, WH_FRAME_END, 1);
}
