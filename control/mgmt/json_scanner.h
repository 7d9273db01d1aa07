/* Reads a long JSON text one part at a time, because as a single tree it could take a hundred times
 * its size. The scanner only finds the members of an object or the items of an array. jansson then
 * parses each of them. */
#pragma once

#include "control/mgmt/json.h"

/* The limits of a part that is parsed as one tree. */
#define WH_JSON_PART_BYTES_MAX WH_MIB
#define WH_JSON_PART_VALUES_MAX 20000

#define WH_JSON_WHY_BYTES 256

/* Set the first three fields and zero the rest. Owner: the calling thread. */
struct wh_json_scanner {
	struct wh_bytes text;   /* borrowed */
	bool allows_duplicates; /* of keys; the last one counts */
	bool is_trusted;        /* lifts the limits on a part */

	size_t part_cost; /* of the largest part so far; charged as temporary memory */
	enum {
		WH_JSON_OK,
		WH_JSON_MALFORMED,
		WH_JSON_TRUNCATED,
		WH_JSON_NO_MEMORY,
	} fault;                     /* the first error; all later calls fail */
	char why[WH_JSON_WHY_BYTES]; /* never quotes the text, which may hold secrets */
};

/* The text of one value, and estimates of its tree. Owner: the calling thread. */
struct wh_json_extent {
	struct wh_bytes text;
	size_t values; /* an upper bound */
	size_t cost;   /* an upper bound of the memory that parsing takes */
};

/* Measures the first value in the text, after any white space. The text need not be valid JSON. */
struct wh_json_extent wh_json_measure(struct wh_bytes text);

/* Returns a new index of the object's members, for wh_json_member_text, or NULL after a fault. The
 * index is empty if the part is not an object. Only white space may follow the value. */
json_t *wh_json_scan_object(struct wh_json_scanner *scanner, struct wh_bytes part);

/* Returns the text of a member's value, or no bytes if there is no such member. */
struct wh_bytes wh_json_member_text(const struct wh_json_scanner *scanner, const json_t *members,
				    const char *key);

static inline bool wh_json_text_is_array(struct wh_bytes part)
{
	return part.size > 0 && part.data[0] == '[';
}

/* Steps to an array's next item. Start with the array's text in `left`, and `item` zeroed. Returns
 * false at the end, or after a fault. */
bool wh_json_scan_next(struct wh_json_scanner *scanner, struct wh_bytes *left,
		       struct wh_bytes *item);

/* Returns a new tree, or NULL after a fault. Hold one at a time, as only one is charged. */
json_t *wh_json_scan_parse(struct wh_json_scanner *scanner, struct wh_bytes part);

/* Returns whether the part is valid JSON. An array is parsed one item at a time. */
bool wh_json_scan_check(struct wh_json_scanner *scanner, struct wh_bytes part);
