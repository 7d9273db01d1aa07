/* The rows of a listing in order. They stay in their compact form, and become JSON one at a time.
 */
#pragma once

#include "control/mgmt/result.h"

enum wh_row_order {
	WH_BY_FIRST_COLUMN, /* as a person would: q2 comes before q10 */
	WH_BY_BYTES,        /* of each column in turn */
};

/* Owner: whoever holds it. All zeros is one without rows. */
struct wh_sorted {
	struct wh_result result;
	struct wh_buffer places; /* of the rows, as uint32_t */
	size_t json_bytes;       /* taken from the account, for the largest row */
};

/* Takes the result's rows, also on failure. False, with the result saying why, unless all is well.
 */
bool wh_sorted_init(struct wh_sorted *sorted, struct wh_result *result, enum wh_row_order order);
void wh_sorted_free(struct wh_sorted *sorted);

/* The caller owns it. */
json_t *wh_sorted_json(const struct wh_sorted *sorted, size_t index);

/* With WH_BY_BYTES: whether there is a row that starts with these, or has only the first. */
bool wh_sorted_has(const struct wh_sorted *sorted, struct wh_bytes first, struct wh_bytes second);
