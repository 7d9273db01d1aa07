/* Linear probing, at most half full. */
#include "dataplane/base/idmap.h"

#include "dataplane/base/assert.h"

#define SLOTS_MIN ((size_t)4)

static void rehash(struct wh_idmap *map, struct wh_heap *heap, size_t slot_count)
{
	struct wh_idmap old = *map;

	map->slots = wh_heap_zalloc(heap, slot_count * sizeof(*map->slots));
	map->mask = slot_count - 1;
	WH_IDMAP_FOR_EACH(slot, &old)
		*wh_idmap_probe(map, slot->key) = *slot;
	wh_heap_free(heap, old.slots);
}

void wh_idmap_put(struct wh_idmap *map, struct wh_heap *heap, uint64_t key, void *value)
{
	WH_ASSERT(key != 0);
	if (map->slots == NULL || 2 * map->count > map->mask)
		rehash(map, heap, WH_MAX(2 * (map->mask + 1), SLOTS_MIN));

	struct wh_idmap_slot *slot = wh_idmap_probe(map, key);

	map->count += slot->key == 0;
	*slot = (struct wh_idmap_slot){ key, value };
}

/* Empties a slot, and pulls back each later entry that a probe could otherwise no longer reach. */
static void close_gap(struct wh_idmap *map, size_t gap)
{
	for (size_t at = (gap + 1) & map->mask; map->slots[at].key != 0;
	     at = (at + 1) & map->mask) {
		size_t from_home = (at - wh_idmap_home(map, map->slots[at].key)) & map->mask;

		if (from_home >= ((at - gap) & map->mask)) {
			map->slots[gap] = map->slots[at];
			gap = at;
		}
	}
	map->slots[gap] = (struct wh_idmap_slot){ 0 };
}

void wh_idmap_remove(struct wh_idmap *map, struct wh_heap *heap, uint64_t key)
{
	struct wh_idmap_slot *slot = map->count > 0 ? wh_idmap_probe(map, key) : NULL;

	if (slot == NULL || slot->key == 0)
		return;
	close_gap(map, (size_t)(slot - map->slots));
	if (--map->count == 0)
		wh_idmap_clear(map, heap);
	else if (map->count < (map->mask + 1) / 16)
		rehash(map, heap, (map->mask + 1) / 4);
}
