#include "dataplane/amqp/table.h"

#define SIZED UINT8_MAX

static const struct value_rule {
	uint8_t kind;
	uint8_t bytes;
} value_rules[UINT8_MAX + 1] = {
	['V'] = { WH_VALUE_VOID, 0 },       ['t'] = { WH_VALUE_BOOLEAN, 1 },
	['b'] = { WH_VALUE_SIGNED, 1 },     ['B'] = { WH_VALUE_UNSIGNED, 1 },
	['s'] = { WH_VALUE_SIGNED, 2 },     ['u'] = { WH_VALUE_UNSIGNED, 2 },
	['I'] = { WH_VALUE_SIGNED, 4 },     ['i'] = { WH_VALUE_UNSIGNED, 4 },
	['l'] = { WH_VALUE_SIGNED, 8 },     ['L'] = { WH_VALUE_SIGNED, 8 },
	['T'] = { WH_VALUE_TIMESTAMP, 8 },  ['D'] = { WH_VALUE_DECIMAL, 5 },
	['f'] = { WH_VALUE_FLOAT, 4 },      ['d'] = { WH_VALUE_FLOAT, 8 },
	['S'] = { WH_VALUE_STRING, SIZED }, ['x'] = { WH_VALUE_BYTES, SIZED },
	['A'] = { WH_VALUE_ARRAY, SIZED },  ['F'] = { WH_VALUE_TABLE, SIZED },
};

WH_HOT_INLINE struct wh_value read_value(struct wh_reader *reader)
{
	struct value_rule rule = value_rules[wh_read_number(reader, 1)];
	struct wh_bytes bytes =
		rule.bytes == SIZED ? wh_read_longstr(reader) : wh_read_bytes(reader, rule.bytes);

	reader->failed |= rule.kind == WH_VALUE_INVALID;
	return (struct wh_value){ reader->failed ? WH_VALUE_INVALID : rule.kind, bytes };
}

struct wh_value wh_read_value(struct wh_reader *reader)
{
	return read_value(reader);
}

size_t wh_table_depth(struct wh_bytes table)
{
	struct wh_value enclosing[WH_TABLE_DEPTH_MAX]; /* what is left of each outer container */
	struct wh_reader reader = wh_reader_of(table);
	enum wh_value_kind container = WH_VALUE_TABLE;
	size_t depth = 0, deepest = 0;

	while (!reader.failed) {
		if (reader.left.size == 0) {
			if (depth == 0)
				return deepest;
			container = enclosing[--depth].kind;
			reader.left = enclosing[depth].bytes;
			continue;
		}
		if (container == WH_VALUE_TABLE)
			wh_read_shortstr(&reader);

		struct wh_value value = wh_read_value(&reader);

		if (value.kind == WH_VALUE_TABLE || value.kind == WH_VALUE_ARRAY) {
			if (depth == WH_TABLE_DEPTH_MAX)
				return SIZE_MAX;
			enclosing[depth++] = (struct wh_value){ container, reader.left };
			deepest = WH_MAX(deepest, depth);
			container = value.kind;
			reader.left = value.bytes;
		}
	}
	return SIZE_MAX;
}

struct wh_value wh_table_find_bytes(struct wh_bytes table, struct wh_bytes name)
{
	for (struct wh_reader reader = wh_reader_of(table); reader.left.size > 0;) {
		struct wh_bytes found = wh_read_shortstr(&reader);
		struct wh_value value = read_value(&reader);

		if (reader.failed)
			break;
		if (wh_bytes_equal(found, name))
			return value;
	}
	return (struct wh_value){ WH_VALUE_INVALID, wh_text("") };
}

void wh_table_copy_without(struct wh_writer *writer, struct wh_bytes table,
			   const char *const *names)
{
	struct wh_reader reader = wh_reader_of(table);
	struct wh_table_entry entry;

	while (wh_table_next(&reader, &entry)) {
		const char *const *name = names;

		while (*name != NULL && !wh_bytes_equal(entry.name, wh_text(*name)))
			name++;
		if (*name == NULL)
			wh_write_bytes(writer, entry.whole);
	}
}

/* Maps the kinds whose values can be equal to one kind. */
static enum wh_value_kind family_of(struct wh_value value)
{
	if (value.kind == WH_VALUE_UNSIGNED || value.kind == WH_VALUE_TIMESTAMP)
		return WH_VALUE_SIGNED;
	return value.kind == WH_VALUE_BYTES ? WH_VALUE_STRING : value.kind;
}

bool wh_value_equal(struct wh_value a, struct wh_value b)
{
	enum wh_value_kind first = family_of(a), second = family_of(b);

	if (first == WH_VALUE_SIGNED && second == WH_VALUE_SIGNED)
		return wh_value_integer(a) == wh_value_integer(b);
	if ((first == WH_VALUE_SIGNED || first == WH_VALUE_FLOAT) &&
	    (second == WH_VALUE_SIGNED || second == WH_VALUE_FLOAT))
		return wh_value_real(a) == wh_value_real(b);
	return first == second && wh_bytes_equal(a.bytes, b.bytes);
}

const char *wh_value_type_name(struct wh_value value)
{
	static const char *const names[] = {
		[WH_VALUE_INVALID] = "none",    [WH_VALUE_VOID] = "void",
		[WH_VALUE_BOOLEAN] = "bool",    [WH_VALUE_TIMESTAMP] = "timestamp",
		[WH_VALUE_DECIMAL] = "decimal", [WH_VALUE_STRING] = "longstr",
		[WH_VALUE_BYTES] = "binary",    [WH_VALUE_ARRAY] = "array",
		[WH_VALUE_TABLE] = "table",
	};
	static const char *const integers[][4] = { { "byte", "short", "signedint", "long" },
						   { "unsignedbyte", "unsignedshort",
						     "unsignedint" } };

	if (wh_value_is_integer(value))
		return integers[value.kind == WH_VALUE_UNSIGNED][__builtin_ctzll(value.bytes.size)];
	if (value.kind == WH_VALUE_FLOAT)
		return value.bytes.size == sizeof(float) ? "float" : "double";
	return names[value.kind];
}

int64_t wh_value_integer(struct wh_value value)
{
	struct wh_reader reader = wh_reader_of(value.bytes);
	uint64_t number = wh_read_number(&reader, value.bytes.size);

	if (value.kind == WH_VALUE_SIGNED && value.bytes.data[0] >= 0x80)
		number |= ~wh_low_bits(8 * value.bytes.size);
	return (int64_t)number;
}

double wh_value_real(struct wh_value value)
{
	if (value.kind == WH_VALUE_DECIMAL) {
		double real = wh_get_be32(value.bytes.data + 1);

		for (unsigned places = value.bytes.data[0]; places > 0; places--)
			real /= 10;
		return real;
	}
	if (value.kind != WH_VALUE_FLOAT)
		return (double)wh_value_integer(value);

	union {
		uint32_t bits32;
		uint64_t bits64;
		float single;
		double wide;
	} number;

	if (value.bytes.size == sizeof(float)) {
		number.bits32 = wh_get_be32(value.bytes.data);
		return number.single;
	}
	number.bits64 = wh_get_be64(value.bytes.data);
	return number.wide;
}

void wh_write_boolean(struct wh_writer *writer, bool value)
{
	wh_write_number(writer, 't', 1);
	wh_write_number(writer, value, 1);
}

void wh_write_integer(struct wh_writer *writer, int64_t value)
{
	wh_write_number(writer, 'l', 1);
	wh_write_number(writer, (uint64_t)value, 8);
}

void wh_write_real(struct wh_writer *writer, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	wh_write_number(writer, 'd', 1);
	wh_write_number(writer, bits, sizeof(bits));
}

void wh_write_void(struct wh_writer *writer)
{
	wh_write_number(writer, 'V', 1);
}

void wh_write_timestamp(struct wh_writer *writer, uint64_t seconds)
{
	wh_write_number(writer, 'T', 1);
	wh_write_number(writer, seconds, 8);
}

void wh_write_string(struct wh_writer *writer, struct wh_bytes text)
{
	wh_write_number(writer, 'S', 1);
	wh_write_longstr(writer, text);
}

void wh_write_table(struct wh_writer *writer, struct wh_bytes table)
{
	wh_write_number(writer, 'F', 1);
	wh_write_longstr(writer, table);
}

uint8_t *wh_write_table_begin(struct wh_writer *writer)
{
	wh_write_number(writer, 'F', 1);
	return wh_write_sized_begin(writer);
}

uint8_t *wh_write_array_begin(struct wh_writer *writer)
{
	wh_write_number(writer, 'A', 1);
	return wh_write_sized_begin(writer);
}

struct wh_bytes wh_value_key(struct wh_value value, uint8_t scratch[WH_VALUE_KEY_BYTES])
{
	size_t prefix_bytes = value.kind >= WH_VALUE_STRING ? 1 + sizeof(uint32_t) : 1;

	if (value.kind <= WH_VALUE_VOID)
		return wh_text("");
	if (!wh_value_is_integer(value))
		return wh_bytes_of(value.bytes.data - prefix_bytes,
				   prefix_bytes + value.bytes.size);
	scratch[0] = 'l';
	wh_put_be64(scratch + 1, (uint64_t)wh_value_integer(value));
	return wh_bytes_of(scratch, WH_VALUE_KEY_BYTES);
}
