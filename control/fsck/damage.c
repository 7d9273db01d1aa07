/* The ordered list of damaged places, and the messages that are lost at each. */
#include <stdio.h>

#include "control/fsck/private.h"

static size_t count_up_to(const struct wh_fsck *fsck, struct wh_wal_position at)
{
	size_t low = 0, high = fsck->damages.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct wh_fsck_damage *damage = fsck->damages.items[middle];

		if (wh_position_precedes(at, damage->at))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

struct wh_fsck_damage *wh_fsck_find_damage(const struct wh_fsck *fsck, struct wh_wal_position at)
{
	size_t count = count_up_to(fsck, at);

	return count > 0 ? fsck->damages.items[count - 1] : NULL;
}

struct wh_fsck_damage *wh_fsck_add_damage(struct wh_fsck *fsck, struct wh_wal_position at,
					  const char *what)
{
	struct wh_vector *damages = &fsck->damages;
	struct wh_fsck_damage *damage = wh_fsck_find_damage(fsck, at);
	size_t index = count_up_to(fsck, at);

	if (damage != NULL && !wh_position_precedes(damage->at, at))
		return damage;
	damage = wh_heap_zalloc(fsck->heap, sizeof(*damage));
	damage->at = at;
	snprintf(damage->what, sizeof(damage->what), "%s", what);
	wh_vector_push(damages, fsck->heap, damage);
	memmove(damages->items + index + 1, damages->items + index,
		(damages->count - 1 - index) * sizeof(void *));
	damages->items[index] = damage;
	return damage;
}

void wh_fsck_add_loss(struct wh_fsck *fsck, struct wh_wal_position at, const char *what,
		      struct wh_fsck_loss loss)
{
	struct wh_fsck_damage *damage = wh_fsck_find_damage(fsck, at);

	if (damage == NULL || damage->at.segment != at.segment)
		damage = wh_fsck_add_damage(fsck, at, what);

	struct wh_vector *losses = &damage->losses;
	struct wh_fsck_loss *last = losses->count > 0 ? losses->items[losses->count - 1] : NULL;

	if (last != NULL && last->queue_id == loss.queue_id)
		last->messages_max += loss.messages_max;
	else
		wh_vector_push(
			losses, fsck->heap,
			memcpy(wh_heap_alloc(fsck->heap, sizeof(loss)), &loss, sizeof(loss)));
}
