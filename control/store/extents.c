/* A subqueue's extents, ordered by sequence number. They are kept in small pages, so that a change
 * anywhere moves few of them. Pages have little slack, since they are all the memory that messages
 * on disk cost. */
#include "control/store/index.h"

#define PAGE_EXTENTS_MAX 64

/* A page is never empty. Owner: its subqueue. */
struct wh_extent_page {
	uint32_t count, capacity;
	struct wh_extent extents[];
};

/* The position of an extent, valid until the subqueue changes. */
struct slot {
	uint32_t page, index;
};

static struct wh_extent *extent_at(const struct wh_index_subqueue *subqueue, struct slot at)
{
	return at.page < subqueue->page_count ? &subqueue->pages[at.page]->extents[at.index] : NULL;
}

/* Finds the first extent that ends after `seq`. If there is none, `page` is `page_count`. */
static struct slot slot_of(const struct wh_index_subqueue *subqueue, uint64_t seq)
{
	struct slot at = { 0, 0 };

	for (uint32_t high = subqueue->page_count; at.page < high;) {
		uint32_t middle = at.page + (high - at.page) / 2;
		const struct wh_extent_page *page = subqueue->pages[middle];

		if (wh_extent_end(&page->extents[page->count - 1]) > seq)
			high = middle;
		else
			at.page = middle + 1;
	}
	if (at.page == subqueue->page_count)
		return at;
	for (uint32_t high = subqueue->pages[at.page]->count - 1; at.index < high;) {
		uint32_t middle = at.index + (high - at.index) / 2;

		if (wh_extent_end(&subqueue->pages[at.page]->extents[middle]) > seq)
			high = middle;
		else
			at.index = middle + 1;
	}
	return at;
}

struct wh_extent *wh_extent_seek(const struct wh_index_subqueue *subqueue, uint64_t seq)
{
	return extent_at(subqueue, slot_of(subqueue, seq));
}

static uint32_t capacity_for(uint32_t count)
{
	return count + count / 4 + 1;
}

static void resize_directory(struct wh_index_subqueue *subqueue, struct wh_heap *heap)
{
	subqueue->page_capacity = capacity_for(subqueue->page_count);
	subqueue->pages =
		wh_heap_resize(heap, subqueue->pages, subqueue->page_count * sizeof(void *),
			       subqueue->page_capacity * sizeof(void *));
}

static struct wh_extent_page *make_page(struct wh_heap *heap, const struct wh_extent *extents,
					uint32_t count)
{
	uint32_t capacity = WH_MIN(capacity_for(count), PAGE_EXTENTS_MAX);
	struct wh_extent_page *page =
		wh_heap_alloc(heap, sizeof(*page) + capacity * sizeof(*extents));

	page->count = count;
	page->capacity = capacity;
	memcpy(page->extents, extents, count * sizeof(*extents));
	return page;
}

static void resize_page(struct wh_extent_page **page, struct wh_heap *heap)
{
	struct wh_extent_page *old = *page;

	*page = make_page(heap, old->extents, old->count);
	wh_heap_free(heap, old);
}

static void add_page(struct wh_index_subqueue *subqueue, struct wh_heap *heap, uint32_t at,
		     struct wh_extent_page *page)
{
	if (subqueue->page_count == subqueue->page_capacity)
		resize_directory(subqueue, heap);
	memmove(subqueue->pages + at + 1, subqueue->pages + at,
		(subqueue->page_count++ - at) * sizeof(void *));
	subqueue->pages[at] = page;
}

static void remove_page(struct wh_index_subqueue *subqueue, struct wh_heap *heap, uint32_t at)
{
	wh_heap_free(heap, subqueue->pages[at]);
	memmove(subqueue->pages + at, subqueue->pages + at + 1,
		(--subqueue->page_count - at) * sizeof(void *));
	if (subqueue->page_count == 0) {
		wh_heap_free(heap, subqueue->pages);
		subqueue->pages = NULL;
		subqueue->page_capacity = subqueue->flags = 0;
	} else if (subqueue->page_capacity > 2 * capacity_for(subqueue->page_count)) {
		resize_directory(subqueue, heap);
	}
}

/* Splits a full page in two, and returns the new position of a slot in it. */
static struct slot split(struct wh_index_subqueue *subqueue, struct wh_heap *heap, struct slot at)
{
	uint32_t half = PAGE_EXTENTS_MAX / 2;

	add_page(subqueue, heap, at.page + 1,
		 make_page(heap, subqueue->pages[at.page]->extents + half, half));
	subqueue->pages[at.page]->count = half;
	resize_page(&subqueue->pages[at.page], heap);
	return at.index < half ? at : (struct slot){ at.page + 1, at.index - half };
}

/* Adds an extent to the totals if `sign` is 1, and subtracts it if `sign` is -1. */
static void adjust_totals(struct wh_index *index, struct wh_index_subqueue *subqueue,
			  const struct wh_extent *extent, int sign)
{
	uint64_t bytes = sign * wh_extent_live_bytes(extent);

	subqueue->live_bytes += bytes;
	extent->segment->live_bytes += bytes;
	extent->segment->unmeasured_bytes += extent->is_unmeasured ? bytes : 0;
	index->extent_count += sign;
	index->checkpoint_bytes +=
		sign * (sizeof(struct wh_extent_record) + wh_bitmap_bytes(extent->span));
}

static void note_front(const struct wh_index_subqueue *subqueue, const struct wh_extent *extent)
{
	if (wh_subqueue_is(subqueue->id, WH_SUBQUEUE_STREAM))
		extent->segment->stream = subqueue->id;
}

void wh_extent_insert(struct wh_index *index, struct wh_index_subqueue *subqueue,
		      struct wh_extent extent)
{
	struct wh_heap *heap = index->heap;
	struct slot at = slot_of(subqueue, extent.first);

	extent.is_unmeasured = extent.live < extent.count;
	adjust_totals(index, subqueue, &extent, 1);
	subqueue->flags |= extent.flags;
	if (subqueue->page_count == 0)
		note_front(subqueue, &extent);
	if (at.index == 0 && at.page > 0 && subqueue->pages[at.page - 1]->count < PAGE_EXTENTS_MAX)
		at = (struct slot){ at.page - 1, subqueue->pages[at.page - 1]->count };
	if (at.page == subqueue->page_count) {
		add_page(subqueue, heap, at.page, make_page(heap, &extent, 1));
		return;
	}
	if (subqueue->pages[at.page]->count == PAGE_EXTENTS_MAX)
		at = split(subqueue, heap, at);
	if (subqueue->pages[at.page]->count == subqueue->pages[at.page]->capacity)
		resize_page(&subqueue->pages[at.page], heap);

	struct wh_extent_page *page = subqueue->pages[at.page];

	memmove(page->extents + at.index + 1, page->extents + at.index,
		(page->count++ - at.index) * sizeof(extent));
	page->extents[at.index] = extent;
}

/* Removes the first run of extents without a live message, from this slot on within its page. */
static void remove_dead(struct wh_index_subqueue *subqueue, struct wh_heap *heap, struct slot from)
{
	struct wh_extent_page *page = subqueue->pages[from.page];
	uint32_t end;

	while (from.index < page->count && page->extents[from.index].live > 0)
		from.index++;
	for (end = from.index; end < page->count && page->extents[end].live == 0; end++)
		wh_heap_free(heap, page->extents[end].dropped);
	memmove(page->extents + from.index, page->extents + end,
		(page->count - end) * sizeof(struct wh_extent));
	page->count -= end - from.index;
	if (page->count == 0)
		remove_page(subqueue, heap, from.page);
	else if (page->capacity > capacity_for(capacity_for(page->count)))
		resize_page(&subqueue->pages[from.page], heap);
}

/* Sets the bits in [first, end), and returns how many were clear. */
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

static void drop_from(struct wh_index *index, struct wh_index_subqueue *subqueue,
		      struct wh_extent *extent, uint64_t first, uint64_t end)
{
	uint64_t from = first - WH_MIN(first, extent->first);
	uint64_t to = WH_MIN(end - extent->first, extent->span);
	uint32_t live = 0;

	if (to - from < extent->span) {
		if (extent->dropped == NULL)
			extent->dropped =
				wh_heap_zalloc(index->heap, wh_bitmap_bytes(extent->span));
		live = extent->live - set_bits(extent->dropped, from, to);
	}
	if (live == extent->live)
		return;
	note_front(subqueue, extent);
	adjust_totals(index, subqueue, extent, -1);
	if (extent->live_fraction > 0)
		extent->live_fraction =
			(uint16_t)WH_MAX((uint64_t)extent->live_fraction * live / extent->live, 1);
	extent->live = live;
	extent->is_unmeasured = true;
	if (live > 0)
		adjust_totals(index, subqueue, extent, 1);
}

size_t wh_extents_drop(struct wh_index *index, struct wh_index_subqueue *subqueue, uint64_t first,
		       uint64_t end, size_t extents_max)
{
	size_t count = 0;

	while (count < extents_max && first < end) {
		struct slot at = slot_of(subqueue, first);
		struct wh_extent *extent = extent_at(subqueue, at);

		if (extent == NULL || extent->first >= end)
			break;

		struct wh_extent_page *page = subqueue->pages[at.page];
		bool any_died = false;

		for (; extent < page->extents + page->count && extent->first < end &&
		       count < extents_max;
		     extent++, count++) {
			drop_from(index, subqueue, extent, first, end);
			any_died |= extent->live == 0;
			first = wh_extent_end(extent);
		}
		if (any_died)
			remove_dead(subqueue, index->heap, at);
	}
	return count;
}

void wh_extent_measure(struct wh_index *index, struct wh_index_subqueue *subqueue,
		       struct wh_extent *extent, uint64_t live_bytes)
{
	adjust_totals(index, subqueue, extent, -1);
	extent->live_fraction = (uint16_t)WH_MAX(live_bytes * UINT16_MAX / extent->bytes, 1);
	extent->is_unmeasured = false;
	adjust_totals(index, subqueue, extent, 1);
}

void wh_extents_drop_transient(struct wh_index *index, struct wh_index_subqueue *subqueue)
{
	struct wh_extent *extent;

	for (uint64_t end = 0; (extent = wh_extent_seek(subqueue, end)) != NULL;) {
		end = wh_extent_end(extent);
		if ((extent->flags & WH_HAS_PERSISTENT) == 0) {
			wh_extents_drop(index, subqueue, extent->first, end, 1);
		} else if ((extent->flags & WH_HAS_TRANSIENT) != 0) {
			adjust_totals(index, subqueue, extent, -1);
			extent->has_stale = extent->is_unmeasured = true;
			adjust_totals(index, subqueue, extent, 1);
		}
	}
}

/* Copies the live bits of the extents that `replacement` overlaps. Returns whether they all fit. */
static bool inherit_live_bits(struct wh_extent *replacement,
			      const struct wh_index_subqueue *subqueue)
{
	uint64_t end = wh_extent_end(replacement), expected = 0;

	set_bits(replacement->dropped, 0, replacement->span);
	replacement->live = 0;
	for (const struct wh_extent *old = wh_extent_seek(subqueue, replacement->first);
	     old != NULL && old->first < end; old = wh_extent_next(subqueue, old)) {
		expected += old->live;
		for (uint64_t seq = WH_MAX(old->first, replacement->first);
		     seq < WH_MIN(wh_extent_end(old), end); seq++) {
			uint64_t bit = seq - replacement->first;

			if (!wh_extent_is_live(old, seq))
				continue;
			replacement->dropped[bit / 64] &= ~wh_bit(bit % 64);
			replacement->live++;
		}
	}
	return replacement->live == expected && replacement->live <= replacement->count;
}

bool wh_extents_replace(struct wh_index *index, struct wh_index_subqueue *subqueue,
			struct wh_extent replacement)
{
	replacement.dropped = wh_heap_zalloc(index->heap, wh_bitmap_bytes(replacement.span));

	bool fits = inherit_live_bits(&replacement, subqueue);

	if (!fits || replacement.live == 0 || replacement.live == replacement.span) {
		wh_heap_free(index->heap, replacement.dropped);
		replacement.dropped = NULL;
	}
	if (!fits || replacement.live == 0)
		return fits;
	wh_extents_drop(index, subqueue, replacement.first, wh_extent_end(&replacement), SIZE_MAX);
	wh_extent_insert(index, subqueue, replacement);
	return true;
}
