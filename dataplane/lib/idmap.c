/* Linear probing, in a table that is at most about half full.
 *
 * A large map is resized in two phases. First the new table is cleared, which faults its pages in.
 * Then it replaces the old one, and the entries are moved over. Both phases together take at most
 * one call per 32 old slots, so they end long before the next resize is due. */
#include "dataplane/lib/idmap.h"

#include "dataplane/lib/assert.h"

#define SLOTS_MIN ((size_t)4)
#define SLOTS_AT_ONCE_MAX 8192
#define CLEARED_PER_CALL 256
#define MOVED_PER_CALL 64

/* Owner: the map. */
struct wh_idmap_resize {
	struct wh_idmap other; /* first the new table, then the old one; `count` is unused */
	size_t done;           /* slots of `other` that this phase has handled */
	bool is_moving;
};

static const struct wh_idmap *old_table(const struct wh_idmap *map)
{
	return map->resize != NULL && map->resize->is_moving ? &map->resize->other : NULL;
}

void *wh_idmap_get_unmoved(const struct wh_idmap *map, uint64_t key)
{
	const struct wh_idmap *old = old_table(map);

	return old != NULL ? wh_idmap_probe(old, key)->value : NULL;
}

static bool holds(const struct wh_idmap *table, const struct wh_idmap_slot *slot)
{
	return ((uintptr_t)slot - (uintptr_t)table->slots) / sizeof(*slot) <= table->mask;
}

static struct wh_idmap_slot *seek(const struct wh_idmap *table, const struct wh_idmap_slot *after)
{
	for (size_t at = after != NULL ? (size_t)(after - table->slots) + 1 : 0; at <= table->mask;
	     at++) {
		if (table->slots[at].key != 0)
			return &table->slots[at];
	}
	return NULL;
}

struct wh_idmap_slot *wh_idmap_next(const struct wh_idmap *map, const struct wh_idmap_slot *slot)
{
	const struct wh_idmap *old = old_table(map);

	if (map->count == 0)
		return NULL;
	if (old != NULL && holds(old, slot))
		return seek(old, slot);

	struct wh_idmap_slot *next = seek(map, slot);

	return next == NULL && old != NULL ? seek(old, NULL) : next;
}

/* Empties a slot, and pulls back each later entry that a probe could otherwise no longer reach. */
static void close_gap(const struct wh_idmap *table, size_t gap)
{
	for (size_t at = (gap + 1) & table->mask; table->slots[at].key != 0;
	     at = (at + 1) & table->mask) {
		size_t from_home = (at - wh_idmap_home(table, table->slots[at].key)) & table->mask;

		if (from_home >= ((at - gap) & table->mask)) {
			table->slots[gap] = table->slots[at];
			gap = at;
		}
	}
	table->slots[gap] = (struct wh_idmap_slot){ 0 };
}

static void rehash(struct wh_idmap *map, struct wh_heap *heap, size_t slot_count)
{
	struct wh_idmap old = *map;

	map->slots = wh_heap_zalloc(heap, slot_count * sizeof(*map->slots));
	map->mask = slot_count - 1;
	for (size_t at = 0; old.count > 0 && at <= old.mask; at++) {
		if (old.slots[at].key != 0)
			*wh_idmap_probe(map, old.slots[at].key) = old.slots[at];
	}
	wh_heap_free(heap, old.slots);
}

static void begin_resize(struct wh_idmap *map, struct wh_heap *heap, size_t slot_count)
{
	if (map->mask < SLOTS_AT_ONCE_MAX) {
		rehash(map, heap, slot_count);
		return;
	}
	map->resize = wh_heap_alloc(heap, sizeof(*map->resize));
	*map->resize = (struct wh_idmap_resize){
		.other = { wh_heap_alloc(heap, slot_count * sizeof(*map->slots)), slot_count - 1 },
	};
}

static void end_resize(struct wh_idmap *map, struct wh_heap *heap)
{
	wh_heap_free(heap, map->resize->other.slots);
	wh_heap_free(heap, map->resize);
	map->resize = NULL;
}

static void clear_some(struct wh_idmap *map, struct wh_idmap_resize *resize)
{
	struct wh_idmap new_table = resize->other;

	memset(&new_table.slots[resize->done], 0, CLEARED_PER_CALL * sizeof(*new_table.slots));
	resize->done += CLEARED_PER_CALL;
	if (resize->done <= new_table.mask)
		return;
	*resize = (struct wh_idmap_resize){ { map->slots, map->mask }, .is_moving = true };
	map->slots = new_table.slots;
	map->mask = new_table.mask;
}

/* Stops only at an empty slot, so that no probe for a remaining key crosses a moved one. */
static void move_some(struct wh_idmap *map, struct wh_heap *heap, struct wh_idmap_resize *resize)
{
	const struct wh_idmap *old = &resize->other;

	for (size_t end = resize->done + MOVED_PER_CALL; resize->done <= old->mask;
	     resize->done++) {
		struct wh_idmap_slot *slot = &old->slots[resize->done];

		if (slot->key == 0 && resize->done >= end)
			return;
		if (slot->key != 0)
			*wh_idmap_probe(map, slot->key) = *slot;
		*slot = (struct wh_idmap_slot){ 0 };
	}
	end_resize(map, heap);
}

static void continue_resize(struct wh_idmap *map, struct wh_heap *heap)
{
	if (map->resize->is_moving)
		move_some(map, heap, map->resize);
	else
		clear_some(map, map->resize);
}

void wh_idmap_reserve(struct wh_idmap *map, struct wh_heap *heap, size_t count)
{
	size_t slot_count = SLOTS_MIN;

	while (slot_count < 2 * count)
		slot_count *= 2;
	rehash(map, heap, slot_count);
}

static const struct wh_idmap *table_for(const struct wh_idmap *map, uint64_t key)
{
	const struct wh_idmap *old = old_table(map);

	return old != NULL && wh_idmap_probe(old, key)->key != 0 ? old : map;
}

void *wh_idmap_put(struct wh_idmap *map, struct wh_heap *heap, uint64_t key, void *value)
{
	WH_ASSERT(key != 0);
	if (map->resize != NULL)
		continue_resize(map, heap);
	else if (map->slots == NULL || 2 * map->count > map->mask)
		begin_resize(map, heap, WH_MAX(2 * (map->mask + 1), SLOTS_MIN));

	struct wh_idmap_slot *slot = wh_idmap_probe(table_for(map, key), key);
	void *old = slot->value;

	map->count += slot->key == 0;
	*slot = (struct wh_idmap_slot){ key, value };
	return old;
}

void wh_idmap_shrink(struct wh_idmap *map, struct wh_heap *heap)
{
	if (map->count == 0)
		wh_idmap_clear(map, heap);
	else if (map->resize == NULL && wh_idmap_is_sparse(map))
		begin_resize(map, heap, (map->mask + 1) / 4);
}

void *wh_idmap_take(struct wh_idmap *map, struct wh_heap *heap, uint64_t key)
{
	const struct wh_idmap *table = table_for(map, key);
	struct wh_idmap_slot *slot = map->count > 0 ? wh_idmap_probe(table, key) : NULL;

	if (slot == NULL || slot->key == 0)
		return NULL;

	void *value = slot->value;

	close_gap(table, (size_t)(slot - table->slots));
	map->count--;
	if (map->resize != NULL)
		continue_resize(map, heap);
	if (map->mask >= SLOTS_AT_ONCE_MAX)
		wh_idmap_shrink(map, heap);
	return value;
}

void wh_idmap_remove(struct wh_idmap *map, struct wh_heap *heap, uint64_t key)
{
	size_t count = map->count;

	wh_idmap_take(map, heap, key);
	if (map->count < count && wh_idmap_is_sparse(map))
		wh_idmap_shrink(map, heap);
}

void wh_idmap_clear(struct wh_idmap *map, struct wh_heap *heap)
{
	if (map->resize != NULL)
		end_resize(map, heap);
	wh_heap_free(heap, map->slots);
	*map = (struct wh_idmap){ 0 };
}
