/* A meta record describes a vhost, a user, a permission or a policy. It is a field table that holds
 * the parameters of the command that created it, and is stored unchanged: see persist.h. */
#pragma once

#include "dataplane/amqp/table.h"

/* The limit for all of a command's parameters. A record may combine those of two commands. */
#define WH_PARAMETERS_BYTES_MAX (8 * WH_KIB)
#define WH_META_RECORD_BYTES_MAX (2 * WH_PARAMETERS_BYTES_MAX)

/* In a stored definition, the kind is where a method's id would be. */
enum wh_meta_kind {
	WH_META_VHOST = 0x7f000001,
	WH_META_USER,
	WH_META_PERMISSION,
	WH_META_POLICY,
	WH_META_SEEDED,         /* the default user and vhost have been created */
	WH_META_DELIVERY_COUNT, /* see control/meta/delivery_counts.h */
	WH_META_TOPIC_PERMISSION,
	WH_META_OPERATOR_POLICY,
	WH_META_DIGEST,   /* of the definitions file that was last imported at start-up */
	WH_META_POSITION, /* see control/meta/position.h */
	WH_META_SHOVEL,
	WH_META_KINDS_END,
};

/* Owner: the control core. All zeroes is an empty record. */
struct wh_meta_record {
	struct wh_bytes table;
	uint64_t store_id; /* 0 unless it is stored */
};

/* These return an empty value, 0 or false unless the table has an entry of that name and kind. */
static inline struct wh_bytes wh_field_of(struct wh_bytes table, const char *name,
					  enum wh_value_kind kind)
{
	struct wh_value value = wh_table_find(table, name);

	return value.kind == kind ? value.bytes : wh_text("");
}

static inline struct wh_bytes wh_field(struct wh_bytes table, const char *name)
{
	return wh_field_of(table, name, WH_VALUE_STRING);
}

static inline int64_t wh_integer_field(struct wh_bytes table, const char *name)
{
	struct wh_value value = wh_table_find(table, name);

	return wh_value_is_integer(value) ? wh_value_integer(value) : 0;
}

static inline bool wh_flag(struct wh_bytes table, const char *name)
{
	return wh_value_is_true(wh_table_find(table, name));
}

/* Finds the table in a stored definition, and returns its kind. Returns 0 for anything else. */
static inline enum wh_meta_kind wh_meta_record_decode(struct wh_bytes text, struct wh_bytes *table)
{
	struct wh_reader reader = wh_reader_of(text);
	size_t vhost_bytes = wh_read_shortstr(&reader).size;
	uint64_t kind = wh_read_number(&reader, sizeof(uint32_t));

	*table = reader.left;
	return vhost_bytes == 0 && kind >= WH_META_VHOST && kind < WH_META_KINDS_END &&
			       table->size <= WH_META_RECORD_BYTES_MAX && wh_table_valid(*table)
		       ? (enum wh_meta_kind)kind
		       : 0;
}
