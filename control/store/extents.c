/* A lane's extents, in a window that is ordered by message number. */
#include "control/store/extents.h"

#define FRAGMENT_BYTES_MAX (8 * WH_KIB)
#define SPARE_SLOTS 4

_Static_assert(offsetof(struct wh_extent, file) == offsetof(struct wh_window_entry, alive),
	       "an extent without a file is a hole in its window");

static struct wh_extent *slot_at(const struct wh_lane *lane, size_t index)
{
	return wh_window_at(&lane->extents, sizeof(struct wh_extent), index);
}

static struct wh_extent *slots_end(const struct wh_lane *lane)
{
	return slot_at(lane, lane->extents.end);
}

static struct wh_extent *skip_holes(const struct wh_lane *lane, const struct wh_extent *slot)
{
	while (slot < slots_end(lane) && slot->file == NULL)
		slot++;
	return slot < slots_end(lane) ? (struct wh_extent *)slot : NULL;
}

/* Holes keep their numbers, or have none, so the ends of all slots are in order. */
static struct wh_extent *first_slot_beyond(const struct wh_lane *lane, uint64_t number)
{
	size_t low = lane->extents.first, high = lane->extents.end;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (wh_extent_end(slot_at(lane, middle)) > number)
			high = middle;
		else
			low = middle + 1;
	}
	return slot_at(lane, low);
}

struct wh_extent *wh_lane_seek(const struct wh_lane *lane, uint64_t number)
{
	return wh_window_empty(&lane->extents) ? NULL
					       : skip_holes(lane, first_slot_beyond(lane, number));
}

struct wh_extent *wh_lane_next(const struct wh_lane *lane, const struct wh_extent *extent)
{
	return skip_holes(lane, extent + 1);
}

bool wh_extent_matches(const struct wh_extent *extent, const struct wh_lane *lane,
		       const struct wh_record *record)
{
	return wh_record_holds(record, extent->bytes, lane->key, extent->first);
}

/* Its share of the record, as if all messages were of one size. */
static uint64_t live_bytes_of(const struct wh_extent *extent)
{
	return ((uint64_t)extent->bytes * extent->live + extent->count - 1) / extent->count;
}

static void set_live(struct wh_lane *lane, struct wh_heap *heap, struct wh_extent *extent,
		     uint32_t live)
{
	extent->file->live_bytes -= live_bytes_of(extent);
	extent->live = live;
	extent->file->live_bytes += live_bytes_of(extent);
	if (live > 0)
		return;
	wh_heap_free(heap, extent->dropped);
	extent->dropped = NULL;
	extent->file->fragments -= extent->is_fragment;
	extent->file = NULL;
	lane->extent_count--;
}

void wh_lane_remove(struct wh_lane *lane, struct wh_heap *heap, struct wh_extent *extent)
{
	set_live(lane, heap, extent, 0);
}

/* Leaves less room than wh_window_pack would, since these windows are what a backlog costs. */
static void repack(struct wh_lane *lane, struct wh_heap *heap)
{
	size_t capacity = lane->extent_count + lane->extent_count / 4 + SPARE_SLOTS, count = 0;
	struct wh_extent *slots = wh_heap_alloc(heap, capacity * sizeof(*slots));

	for (struct wh_extent *extent = wh_lane_seek(lane, 0); extent != NULL;
	     extent = wh_lane_next(lane, extent))
		slots[count++] = *extent;
	wh_window_clear(&lane->extents, heap);
	lane->extents = (struct wh_window){ (uint8_t *)slots, 0, count, capacity };
}

void wh_lane_trim(struct wh_lane *lane, struct wh_heap *heap)
{
	wh_window_trim(&lane->extents, sizeof(struct wh_extent), heap);
	if (lane->extent_count == 0) {
		wh_window_clear(&lane->extents, heap);
		lane->flags = 0;
	} else if (lane->extents.capacity > 2 * (lane->extent_count + SPARE_SLOTS)) {
		repack(lane, heap);
	}
}

static void count_in(struct wh_lane *lane, const struct wh_extent *extent)
{
	extent->file->live_bytes += live_bytes_of(extent);
	extent->file->fragments += extent->is_fragment;
	lane->extent_count++;
}

void wh_lane_append(struct wh_lane *lane, struct wh_heap *heap, struct wh_extent extent)
{
	if (wh_window_full(&lane->extents))
		repack(lane, heap);
	extent.is_fragment = extent.bytes < FRAGMENT_BYTES_MAX;
	*slot_at(lane, lane->extents.end++) = extent;
	count_in(lane, &extent);
	lane->flags |= extent.flags;
}

/* Sets the bits from `first` to before `end`, and returns how many were clear. */
static uint32_t set_bits(uint64_t *words, uint64_t first, uint64_t end)
{
	uint32_t count = 0;

	for (uint64_t word = first / 64; word * 64 < end; word++) {
		uint64_t mask = wh_low_bits(end - word * 64) &
				~wh_low_bits(first - WH_MIN(first, word * 64));

		count += (uint32_t)__builtin_popcountll(mask & ~words[word]);
		words[word] |= mask;
	}
	return count;
}

void wh_lane_drop(struct wh_lane *lane, struct wh_heap *heap, uint64_t first, uint64_t end)
{
	for (struct wh_extent *extent = wh_lane_seek(lane, first);
	     extent != NULL && extent->first < end; extent = wh_lane_next(lane, extent)) {
		uint64_t from = first - WH_MIN(first, extent->first);
		uint64_t to = WH_MIN(end - extent->first, extent->span);

		if (to - from == extent->span) {
			wh_lane_remove(lane, heap, extent);
			continue;
		}
		if (extent->dropped == NULL)
			extent->dropped = wh_heap_zalloc(heap, wh_bitmap_bytes(extent->span));
		set_live(lane, heap, extent, extent->live - set_bits(extent->dropped, from, to));
	}
	wh_lane_trim(lane, heap);
}

/* Gives it the live numbers of the extents within its span. Returns whether that was all theirs. */
static bool inherit(struct wh_extent *heir, const struct wh_lane *lane)
{
	uint64_t end = wh_extent_end(heir), expected = 0;

	set_bits(heir->dropped, 0, heir->span);
	heir->live = 0;
	for (const struct wh_extent *old = wh_lane_seek(lane, heir->first);
	     old != NULL && old->first < end; old = wh_lane_next(lane, old)) {
		expected += old->live;
		for (uint64_t number = WH_MAX(old->first, heir->first);
		     number < WH_MIN(wh_extent_end(old), end); number++) {
			uint64_t index = number - heir->first;

			if (!wh_extent_is_live(old, number))
				continue;
			heir->dropped[index / 64] &= ~wh_bit(index % 64);
			heir->live++;
		}
	}
	return heir->live == expected && heir->live <= heir->count;
}

bool wh_lane_replace(struct wh_lane *lane, struct wh_heap *heap, struct wh_extent heir)
{
	heir.dropped = wh_heap_zalloc(heap, wh_bitmap_bytes(heir.span));

	bool fits = inherit(&heir, lane);

	if (!fits || heir.live == 0 || heir.live == heir.span) {
		wh_heap_free(heap, heir.dropped);
		heir.dropped = NULL;
	}
	if (!fits || heir.live == 0)
		return fits;

	struct wh_extent *slot = first_slot_beyond(lane, heir.first);

	for (; slot < slots_end(lane) && slot->first < wh_extent_end(&heir); slot++) {
		if (slot->file != NULL)
			wh_lane_remove(lane, heap, slot);
		*slot = (struct wh_extent){ heir.first };
	}
	slot[-1] = heir;
	count_in(lane, &heir);
	wh_lane_trim(lane, heap);
	return true;
}
