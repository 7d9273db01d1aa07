/* What there is to know about a virtual host, a user, a permission or a policy: a field table, with
 * the names of the command that made it. The store keeps that table as it is. */
#pragma once

#include "dataplane/amqp/table.h"

struct wh_control;

/* Of all of a command's parameters together. What is kept may combine two commands'. */
#define WH_PARAMETERS_BYTES_MAX (8 * WH_KIB)
#define WH_KEPT_BYTES_MAX (2 * WH_PARAMETERS_BYTES_MAX)

/* In a stored definition, these stand where a method's id would. */
enum wh_kept_kind {
	WH_KEPT_VHOST = 0x7f000001,
	WH_KEPT_USER,
	WH_KEPT_PERMISSION,
	WH_KEPT_POLICY,
	WH_KEPT_FOUNDING, /* the first user and virtual host are not to be made again */
	WH_KEPT_ATTEMPTS, /* see control/meta/delivery_counts.h */
	WH_KEPT_TOPIC_PERMISSION,
	WH_KEPT_OPERATOR_POLICY,
	WH_KEPT_DIGEST, /* of the definitions that were last loaded at a start */
	WH_KEPT_END,
};

/* Owner: the control core. All zeroes is one that has nothing yet. */
struct wh_kept {
	struct wh_bytes table;
	uint64_t key; /* in the store, or 0 */
};

/* Takes the entries that `given` has, and keeps the others. With a `stored_key` they come from the
 * store, and replace all. */
void wh_kept_update(struct wh_control *control, struct wh_kept *kept, enum wh_kept_kind kind,
		    struct wh_bytes given, uint64_t stored_key);

void wh_kept_forget(struct wh_control *control, struct wh_kept *kept);

/* Empty unless the table has a value of that kind and name. */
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

static inline bool wh_flag(struct wh_bytes table, const char *name)
{
	return wh_value_is_true(wh_table_find(table, name));
}

/* Finds the table in a stored definition. Returns 0 unless that is of one of these kinds. */
static inline enum wh_kept_kind wh_kept_decode(struct wh_bytes text, struct wh_bytes *table)
{
	struct wh_reader reader = wh_reader_of(text);
	size_t vhost_bytes = wh_read_shortstr(&reader).size;
	uint64_t kind = wh_read_number(&reader, sizeof(uint32_t));

	*table = reader.left;
	return vhost_bytes == 0 && kind >= WH_KEPT_VHOST && kind < WH_KEPT_END &&
			       table->size <= WH_KEPT_BYTES_MAX && wh_table_valid(*table)
		       ? (enum wh_kept_kind)kind
		       : 0;
}
