/* What an import has to remember of each entry, in a few times the size of the entry's text: values
 * as compact JSON, and an index of the things that have names. */
#pragma once

#include <jansson.h>

#include "control/mgmt/buffer.h"

/* A place in the inventory. 0 stands for none. */
typedef uint32_t wh_place;

/* The name follows it. Owner: its inventory. */
struct wh_item {
	uint32_t kind;
	wh_place scope; /* the item of its virtual host */
	uint32_t name_bytes;
	wh_place value;
};

/* All zeros is an empty one. Owner: the thread that imports. Others may read while it waits. */
struct wh_inventory {
	struct wh_buffer records;
	struct wh_buffer slots; /* a hash table of the items' places */
	size_t item_count;
	uint64_t secret;
};

void wh_inventory_free(struct wh_inventory *inventory);

/* Once it has had no room, nothing more is stored. */
static inline bool wh_inventory_has_failed(const struct wh_inventory *inventory)
{
	return inventory->records.failed;
}

/* The value is borrowed. */
wh_place wh_inventory_store(struct wh_inventory *inventory, const json_t *value);

/* The caller owns it. */
json_t *wh_inventory_load(const struct wh_inventory *inventory, wh_place value);

/* Adds an item of that kind, scope and name, or gives the one that is there this value. */
void wh_inventory_put(struct wh_inventory *inventory, uint32_t kind, wh_place scope,
		      struct wh_bytes name, wh_place value);
wh_place wh_inventory_find(const struct wh_inventory *inventory, uint32_t kind, wh_place scope,
			   struct wh_bytes name);

/* Both are valid until something is added. */
static inline struct wh_item *wh_inventory_item(const struct wh_inventory *inventory, wh_place item)
{
	return (struct wh_item *)(void *)(inventory->records.data + item);
}

static inline struct wh_bytes wh_item_name(const struct wh_item *item)
{
	return wh_bytes_of(item + 1, item->name_bytes);
}
