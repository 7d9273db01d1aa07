#include "dataplane/lib/window.h"

#define CAPACITY_MIN ((size_t)2)
#define IDLE_CAPACITY_MAX 4096

static const struct wh_window_entry *entry_at(const struct wh_window *window, size_t entry_bytes,
					      size_t index)
{
	return wh_window_at(window, entry_bytes, index);
}

/* Moves the live entries down to the start of the array. */
static void close_holes(struct wh_window *window, size_t entry_bytes)
{
	size_t kept = 0;

	for (size_t at = window->first; at < window->end; at++) {
		size_t start = at;

		while (at < window->end && entry_at(window, entry_bytes, at)->alive != 0)
			at++;
		memmove(wh_window_at(window, entry_bytes, kept),
			wh_window_at(window, entry_bytes, start), (at - start) * entry_bytes);
		kept += at - start;
	}
	window->first = 0;
	window->end = kept;
}

void wh_window_pack(struct wh_window *window, size_t entry_bytes, struct wh_heap *heap)
{
	close_holes(window, entry_bytes);

	size_t wanted = WH_MAX(2 * window->end, CAPACITY_MIN);

	if (wanted > window->capacity || window->capacity > WH_MAX(8 * wanted, IDLE_CAPACITY_MAX)) {
		window->capacity = wanted + wanted / 2;
		window->entries = wh_heap_resize(heap, window->entries, window->end * entry_bytes,
						 window->capacity * entry_bytes);
	}
}

size_t wh_window_seek(const struct wh_window *window, size_t entry_bytes, uint64_t key)
{
	size_t low = window->first, count = window->end - low;

	if (count == 0 || entry_at(window, entry_bytes, low)->key >= key)
		return low;

	/* Keys rise by at least one, so the distance bounds the index. Without gaps it is exact. */
	uint64_t distance = key - entry_at(window, entry_bytes, low)->key;

	if (distance < count) {
		if (entry_at(window, entry_bytes, low + distance)->key == key)
			return low + distance;
		count = distance;
	}
	while (count > 1) {
		size_t half = count / 2;

		low += entry_at(window, entry_bytes, low + half)->key <= key ? half : 0;
		count -= half;
	}
	return low;
}

void wh_window_trim(struct wh_window *window, size_t entry_bytes, struct wh_heap *heap)
{
	size_t first = window->first;

	while (first < window->end && entry_at(window, entry_bytes, first)->alive == 0)
		first++;
	window->first = first;
	if (!wh_window_empty(window))
		return;
	window->first = window->end = 0;
	if (window->capacity > IDLE_CAPACITY_MAX)
		wh_window_clear(window, heap);
}

void wh_window_clear(struct wh_window *window, struct wh_heap *heap)
{
	wh_heap_free(heap, window->entries);
	*window = (struct wh_window){ 0 };
}
