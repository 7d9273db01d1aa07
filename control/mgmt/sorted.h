/* Sorts the rows of a listing. They stay in their compact form, and become JSON one at a time. */
#pragma once

#include "control/mgmt/result.h"

#define WH_THREE_WAY(a, b) (((a) > (b)) - ((a) < (b)))

static inline int wh_sorted_compare(struct wh_bytes a, struct wh_bytes b)
{
	int order = memcmp(a.data, b.data, WH_MIN(a.size, b.size));

	return order != 0 ? order : WH_THREE_WAY(a.size, b.size);
}

enum wh_row_order {
	WH_BY_FIRST_COLUMN, /* natural order: q2 comes before q10 */
	WH_BY_BYTES,        /* bytewise, by each column in turn */
};

/* All zeros is an empty listing. Owner: the calling thread. */
struct wh_sorted {
	struct wh_result result;
	struct wh_buffer offsets; /* a uint32_t for each row, in sorted order */
	size_t json_bytes;        /* charged for the tree of the largest row */
};

/* Takes over the result's rows, even on failure. Returns whether the result is still OK. */
bool wh_sorted_init(struct wh_sorted *sorted, struct wh_result *result, enum wh_row_order order);
void wh_sorted_free(struct wh_sorted *sorted);

/* Returns the row at `index` as a new JSON object. */
json_t *wh_sorted_json(const struct wh_sorted *sorted, size_t index);

/* Returns whether a row starts with these two values. A listing of one column is searched for
 * `first` alone. The order must be WH_BY_BYTES. */
bool wh_sorted_has(const struct wh_sorted *sorted, struct wh_bytes first, struct wh_bytes second);
