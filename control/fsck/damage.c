#include "control/fsck/damage.h"

#include <stdio.h>

static size_t count_up_to(const struct wh_damages *damages, struct wh_wal_position at)
{
	size_t low = 0, high = damages->places.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct wh_damage *damage = damages->places.items[middle];

		if (wh_position_precedes(at, damage->at))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

struct wh_damage *wh_damages_latest(const struct wh_damages *damages, struct wh_wal_position at)
{
	size_t count = count_up_to(damages, at);

	return count > 0 ? damages->places.items[count - 1] : NULL;
}

struct wh_damage *wh_damages_add(struct wh_damages *damages, struct wh_wal_position at,
				 const char *what)
{
	struct wh_vector *places = &damages->places;
	struct wh_damage *damage = wh_damages_latest(damages, at);
	size_t index = count_up_to(damages, at);

	if (damage != NULL && !wh_position_precedes(damage->at, at))
		return damage;
	damage = wh_heap_zalloc(damages->heap, sizeof(*damage));
	damage->at = at;
	snprintf(damage->what, sizeof(damage->what), "%s", what);
	wh_vector_push(places, damages->heap, damage);
	memmove(places->items + index + 1, places->items + index,
		(places->count - 1 - index) * sizeof(void *));
	places->items[index] = damage;
	return damage;
}

void wh_damages_charge(struct wh_damages *damages, struct wh_wal_position at, const char *what,
		       struct wh_damage_cost cost)
{
	struct wh_damage *damage = wh_damages_latest(damages, at);

	if (damage == NULL || damage->at.segment != at.segment)
		damage = wh_damages_add(damages, at, what);

	struct wh_vector *costs = &damage->costs;
	struct wh_damage_cost *last = costs->count > 0 ? costs->items[costs->count - 1] : NULL;

	if (last != NULL && last->queue_key == cost.queue_key)
		last->messages_max += cost.messages_max;
	else
		wh_vector_push(
			costs, damages->heap,
			memcpy(wh_heap_alloc(damages->heap, sizeof(cost)), &cost, sizeof(cost)));
}
