/* The places at which a store is damaged, in order, and what each costs. */
#pragma once

#include "dataplane/lib/vector.h"
#include "dataplane/wal/format.h"

#define WH_DAMAGE_TEXT_BYTES 128

/* Owner: its damage. */
struct wh_damage_cost {
	uint64_t queue_key;
	uint64_t messages_max; /* some of them may have been transient */
};

/* Owner: its list. */
struct wh_damage {
	struct wh_wal_position at;
	char what[WH_DAMAGE_TEXT_BYTES];
	struct wh_vector costs;
};

/* Owner: wirehare-ctl's one thread. All zeroes but for the heap is an empty one. */
struct wh_damages {
	struct wh_heap *heap;
	struct wh_vector places;
};

/* Returns the damage at that place, which keeps the first description that it was given. */
struct wh_damage *wh_damages_add(struct wh_damages *damages, struct wh_wal_position at,
				 const char *what);

/* The last one that is at this place or before it, or NULL. */
struct wh_damage *wh_damages_latest(const struct wh_damages *damages, struct wh_wal_position at);

/* Puts the loss of a record down to the damage that explains it, or else to a new one. One queue's
 * losses must all come before another's. */
void wh_damages_charge(struct wh_damages *damages, struct wh_wal_position at, const char *what,
		       struct wh_damage_cost cost);
