/* A long JSON text, read a part at a time. As one tree it would take up to a hundred times its
 * size. This only finds where the members of an object or the items of an array lie; jansson parses
 * them. */
#pragma once

#include "control/mgmt/json.h"

/* Of a part that is parsed as one. */
#define WH_PART_BYTES_MAX WH_MIB
#define WH_PART_VALUES_MAX 20000

#define WH_OUTLINE_WHY_BYTES 256

/* Owner: whoever holds it. Set the first fields, and zero the rest. */
struct wh_outline {
	struct wh_bytes text;   /* borrowed */
	bool allows_duplicates; /* of a key; the last one counts */
	bool is_trusted;        /* so its parts may have any size */

	size_t part_cost; /* the largest so far, which is borrowed from the account */
	enum {
		WH_JSON_SOUND,
		WH_JSON_MALFORMED,
		WH_JSON_CUT_SHORT,
		WH_JSON_LACKS_ROOM,
	} fault;                        /* the first, after which all calls fail */
	char why[WH_OUTLINE_WHY_BYTES]; /* it quotes nothing, since the text may hold secrets */
};

/* Of a value's text. Owner: whoever holds it. */
struct wh_json_extent {
	struct wh_bytes text;
	size_t values; /* an upper bound */
	size_t cost;   /* likewise, of the memory that parsing it takes */
};

/* Of the value that the text starts with, after any white space. The text may be anything. */
struct wh_json_extent wh_json_measure(struct wh_bytes text);

/* Where each member of the object lies, for wh_outline_member. The caller owns it. It is empty if
 * the part is some other value, and NULL after a fault. Only white space may follow in the part. */
json_t *wh_outline_members(struct wh_outline *outline, struct wh_bytes part);

/* Empty if there is no such member. */
struct wh_bytes wh_outline_member(const struct wh_outline *outline, const json_t *members,
				  const char *key);

static inline bool wh_outline_is_array(struct wh_bytes part)
{
	return part.size > 0 && part.data[0] == '[';
}

/* `left` starts as the text of an array, and `item` empty. False at the end, or after a fault. */
bool wh_outline_next(struct wh_outline *outline, struct wh_bytes *left, struct wh_bytes *item);

/* The caller owns it, and is to hold one at a time. NULL after a fault. */
json_t *wh_outline_parse(struct wh_outline *outline, struct wh_bytes part);

/* Parses the part, an array an item at a time, only to learn whether it is sound. */
bool wh_outline_check(struct wh_outline *outline, struct wh_bytes part);
