/* A hash table of items that clients name. The hash is keyed with a secret, so that a client cannot
 * prepare names that collide. */
#pragma once

#include "dataplane/lib/bytes.h"
#include "dataplane/lib/idmap.h"

/* Embedded in the item, which also holds the name's bytes. Owner: the map's core. */
struct wh_named {
	struct wh_named *same_hash;
	struct wh_bytes name;
};

/* Owner: one core. Zero it and set `secret` to a random number. */
struct wh_namemap {
	struct wh_idmap by_hash;
	uint64_t secret;
};

uint64_t wh_hash(uint64_t secret, struct wh_bytes name);

/* NULL if the name is not there. */
struct wh_named *wh_namemap_get(const struct wh_namemap *map, struct wh_bytes name);

/* The item's name must not be in the map yet. */
void wh_namemap_add(struct wh_namemap *map, struct wh_heap *heap, struct wh_named *item);

/* The item must be in the map. The second does not shrink the table: see wh_idmap_take. */
void wh_namemap_remove(struct wh_namemap *map, struct wh_heap *heap, struct wh_named *item);
void wh_namemap_take(struct wh_namemap *map, struct wh_heap *heap, struct wh_named *item);
