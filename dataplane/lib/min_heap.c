#include "dataplane/lib/min_heap.h"

#define SPARE_ENTRIES_MAX 64

static bool precedes(const struct wh_min_heap_entry *one, const struct wh_min_heap_entry *other)
{
	return one->key != other->key ? one->key < other->key : one->tiebreak < other->tiebreak;
}

static void set_capacity(struct wh_min_heap *min_heap, struct wh_heap *heap, size_t capacity)
{
	min_heap->entries = wh_heap_resize(heap, min_heap->entries,
					   min_heap->count * sizeof(*min_heap->entries),
					   capacity * sizeof(*min_heap->entries));
	min_heap->capacity = capacity;
}

static void shrink(struct wh_min_heap *min_heap, struct wh_heap *heap)
{
	if (min_heap->count == 0) {
		wh_heap_free(heap, min_heap->entries);
		*min_heap = (struct wh_min_heap){ 0 };
	} else if (min_heap->capacity > 4 * min_heap->count + SPARE_ENTRIES_MAX) {
		set_capacity(min_heap, heap, 2 * min_heap->count);
	}
}

void wh_min_heap_push(struct wh_min_heap *min_heap, struct wh_heap *heap,
		      struct wh_min_heap_entry added)
{
	if (min_heap->count == min_heap->capacity)
		set_capacity(min_heap, heap, 2 * min_heap->capacity + 4);

	size_t at = min_heap->count++;

	for (; at > 0 && precedes(&added, &min_heap->entries[(at - 1) / 2]); at = (at - 1) / 2)
		min_heap->entries[at] = min_heap->entries[(at - 1) / 2];
	min_heap->entries[at] = added;
}

static void sift_down(struct wh_min_heap *min_heap, size_t at, struct wh_min_heap_entry entry)
{
	struct wh_min_heap_entry *entries = min_heap->entries;

	for (size_t child = 2 * at + 1; child < min_heap->count; at = child, child = 2 * at + 1) {
		child += child + 1 < min_heap->count &&
			 precedes(&entries[child + 1], &entries[child]);
		if (precedes(&entry, &entries[child]))
			break;
		entries[at] = entries[child];
	}
	entries[at] = entry;
}

struct wh_min_heap_entry wh_min_heap_pop(struct wh_min_heap *min_heap, struct wh_heap *heap)
{
	struct wh_min_heap_entry least = min_heap->entries[0];

	min_heap->count--;
	sift_down(min_heap, 0, min_heap->entries[min_heap->count]);
	shrink(min_heap, heap);
	return least;
}

void wh_min_heap_keep(struct wh_min_heap *min_heap, struct wh_heap *heap, size_t count)
{
	min_heap->count = count;
	for (size_t at = count / 2; at-- > 0;)
		sift_down(min_heap, at, min_heap->entries[at]);
	shrink(min_heap, heap);
}
