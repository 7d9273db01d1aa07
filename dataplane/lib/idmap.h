/* A hash table from non-zero 64-bit keys to pointers. Keys must be ids of our own, or hashes with a
 * secret, so that no peer can cause collisions. The table shrinks as it empties, down to no memory
 * at all. A large one is resized a little at each put and removal, so no call takes long. */
#pragma once

#include "dataplane/lib/heap.h"

struct wh_idmap_slot {
	uint64_t key;
	void *value;
};

/* Owner: one core. All zeroes is an empty map. */
struct wh_idmap {
	struct wh_idmap_slot *slots;
	size_t mask;
	size_t count;
	struct wh_idmap_resize *resize; /* NULL unless a resize is under way */
};

static inline size_t wh_idmap_home(const struct wh_idmap *map, uint64_t key)
{
	uint64_t mixed = key * UINT64_C(0x9e3779b97f4a7c15);

	return (size_t)(mixed >> __builtin_clzll(map->mask));
}

/* The key's slot, or the empty one where it would go. The map must have slots. */
static inline struct wh_idmap_slot *wh_idmap_probe(const struct wh_idmap *map, uint64_t key)
{
	size_t at = wh_idmap_home(map, key);

	while (map->slots[at].key != key && map->slots[at].key != 0)
		at = (at + 1) & map->mask;
	return &map->slots[at];
}

/* During a resize, looks in the old table for a key that is not in `slots`. */
__attribute__((cold, pure)) void *wh_idmap_get_unmoved(const struct wh_idmap *map, uint64_t key);

/* NULL if the key is not there. */
static inline void *wh_idmap_get(const struct wh_idmap *map, uint64_t key)
{
	if (map->count == 0)
		return NULL;

	const struct wh_idmap_slot *slot = wh_idmap_probe(map, key);

	return slot->key == key || map->resize == NULL ? slot->value
						       : wh_idmap_get_unmoved(map, key);
}

/* Makes room in an empty map for `count` keys. */
void wh_idmap_reserve(struct wh_idmap *map, struct wh_heap *heap, size_t count);

/* Adds the key, or replaces its value. Returns the old value, or NULL. */
void *wh_idmap_put(struct wh_idmap *map, struct wh_heap *heap, uint64_t key, void *value);

/* Does nothing if the key is not there. */
void wh_idmap_remove(struct wh_idmap *map, struct wh_heap *heap, uint64_t key);

/* Removes the key and returns its value, or NULL. It leaves a small table at its size, for a map
 * that fills and empties with every batch. Its owner calls wh_idmap_shrink now and then. */
void *wh_idmap_take(struct wh_idmap *map, struct wh_heap *heap, uint64_t key);
void wh_idmap_shrink(struct wh_idmap *map, struct wh_heap *heap);

static inline bool wh_idmap_is_sparse(const struct wh_idmap *map)
{
	return map->slots != NULL && (map->count == 0 || map->count < (map->mask + 1) / 16);
}

void wh_idmap_clear(struct wh_idmap *map, struct wh_heap *heap);

/* Returns the next slot that is in use, or NULL. Pass NULL to get the first. */
struct wh_idmap_slot *wh_idmap_next(const struct wh_idmap *map, const struct wh_idmap_slot *slot);

/* Visits each slot that is in use. The body may not add or remove a key. */
#define WH_IDMAP_FOR_EACH(slot, map)                                                   \
	for (struct wh_idmap_slot * (slot) = wh_idmap_next(map, NULL); (slot) != NULL; \
	     (slot) = wh_idmap_next(map, slot))
