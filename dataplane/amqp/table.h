/* Field tables, with RabbitMQ's type letters. A table is handled as its wire bytes, without the
 * length prefix: it is validated once, and then searched in place. Values borrow those bytes. */
#pragma once

#include "dataplane/amqp/cursor.h"

/* The range of the configurable limit on how deeply tables and arrays may be nested. */
#define WH_TABLE_DEPTH_MIN 4
#define WH_TABLE_DEPTH_MAX 128

#define WH_TABLE_DEPTH_DEFAULT 32
#define WH_TOO_DEEP_FORMAT "tables are nested more than %zu deep (--max-table-depth)"

enum wh_value_kind {
	WH_VALUE_INVALID,
	WH_VALUE_VOID,
	WH_VALUE_BOOLEAN,
	WH_VALUE_SIGNED,
	WH_VALUE_UNSIGNED,
	WH_VALUE_TIMESTAMP,
	WH_VALUE_FLOAT,
	WH_VALUE_DECIMAL,
	WH_VALUE_STRING,
	WH_VALUE_BYTES,
	WH_VALUE_ARRAY,
	WH_VALUE_TABLE,
};

struct wh_value {
	enum wh_value_kind kind;
	struct wh_bytes bytes; /* without type letter or length */
};

/* Reads one value of an array, or what follows a name in a table. */
struct wh_value wh_read_value(struct wh_reader *reader);

struct wh_table_entry {
	struct wh_bytes name, whole;
	struct wh_value value;
};

/* Reads the next entry of a table. False at the end, or if the reader has failed. */
static inline bool wh_table_next(struct wh_reader *reader, struct wh_table_entry *entry)
{
	struct wh_bytes before = reader->left;

	if (before.size == 0)
		return false;
	entry->name = wh_read_shortstr(reader);
	entry->value = wh_read_value(reader);
	entry->whole = wh_bytes_of(before.data, before.size - reader->left.size);
	return !reader->failed;
}

/* Returns SIZE_MAX if the table is malformed, or is nested deeper than WH_TABLE_DEPTH_MAX. */
size_t wh_table_depth(struct wh_bytes table);

static inline bool wh_table_valid(struct wh_bytes table)
{
	return wh_table_depth(table) != SIZE_MAX;
}

/* The first value of that name; its kind is WH_VALUE_INVALID if there is none. */
struct wh_value wh_table_find_bytes(struct wh_bytes table, struct wh_bytes name);

static inline struct wh_value wh_table_find(struct wh_bytes table, const char *name)
{
	return wh_table_find_bytes(table, wh_text(name));
}

/* Writes the table's entries, except those in `names`, a list that ends with NULL. */
void wh_table_copy_without(struct wh_writer *writer, struct wh_bytes table,
			   const char *const *names);

/* Numbers are compared by value, whatever their width. */
bool wh_value_equal(struct wh_value a, struct wh_value b);

#define WH_VALUE_KEY_BYTES 9

/* Returns bytes that identify a value from a table: its wire form, with all integers at one width.
 * They may be in `scratch`. They are empty for a value that is void or invalid. */
struct wh_bytes wh_value_key(struct wh_value value, uint8_t scratch[WH_VALUE_KEY_BYTES]);

/* What RabbitMQ calls the value's type in its error texts. */
const char *wh_value_type_name(struct wh_value value);

static inline bool wh_value_is_integer(struct wh_value value)
{
	return value.kind == WH_VALUE_SIGNED || value.kind == WH_VALUE_UNSIGNED;
}

/* For the kinds from BOOLEAN to TIMESTAMP. */
int64_t wh_value_integer(struct wh_value value);

/* For the kinds from BOOLEAN to DECIMAL. */
double wh_value_real(struct wh_value value);

static inline bool wh_value_is_true(struct wh_value value)
{
	return value.kind == WH_VALUE_BOOLEAN && wh_value_integer(value) != 0;
}

/* Each of these writes one value, type letter first. In a table, write the name before it. */
void wh_write_boolean(struct wh_writer *writer, bool value);
void wh_write_integer(struct wh_writer *writer, int64_t value);
void wh_write_real(struct wh_writer *writer, double value);
void wh_write_void(struct wh_writer *writer);
void wh_write_timestamp(struct wh_writer *writer, uint64_t seconds);
void wh_write_string(struct wh_writer *writer, struct wh_bytes text);
void wh_write_table(struct wh_writer *writer, struct wh_bytes table);

/* Writes an entry's name and returns the writer, for one of the calls above. */
static inline struct wh_writer *wh_entry(struct wh_writer *writer, const char *name)
{
	wh_write_shortstr(writer, wh_text(name));
	return writer;
}

/* These start a value whose contents the caller writes, and then ends with wh_write_sized_end. */
uint8_t *wh_write_table_begin(struct wh_writer *writer);
uint8_t *wh_write_array_begin(struct wh_writer *writer);
