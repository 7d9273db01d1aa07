/* A sliding window of outstanding entries, such as deliveries that await their ack.
 *
 * Entries are appended with rising keys and removed in any order, mostly oldest first. They lie in
 * one sorted array, where a dead entry is a hole until the array fills up and is packed. So an
 * entry that is never removed costs only its own slot, however many come after it.
 *
 *     entries:  . . . [7] [8] (9) [10] (11) [12] . . .
 *                      ^first                    ^end          ( ) is dead
 */
#pragma once

#include "dataplane/lib/heap.h"

/* The first member of every entry. */
struct wh_window_entry {
	uint64_t key;
	uint64_t alive; /* 0 once dead; the caller may store any other value */
};

/* Owner: one core. All zeroes is an empty window. Every call must pass the same `entry_bytes`. */
struct wh_window {
	uint8_t *entries;
	size_t first, end, capacity;
};

static inline void *wh_window_at(const struct wh_window *window, size_t entry_bytes, size_t index)
{
	return window->entries + index * entry_bytes;
}

static inline bool wh_window_empty(const struct wh_window *window)
{
	return window->first == window->end;
}

static inline bool wh_window_full(const struct wh_window *window)
{
	return window->end == window->capacity;
}

/* Removes dead entries, and leaves at least as much room as the live ones take. Entries move. */
void wh_window_pack(struct wh_window *window, size_t entry_bytes, struct wh_heap *heap);

/* Returns a new last entry for the caller to fill in. Entries may move. */
static inline void *wh_window_append(struct wh_window *window, size_t entry_bytes,
				     struct wh_heap *heap)
{
	if (wh_window_full(window))
		wh_window_pack(window, entry_bytes, heap);
	return wh_window_at(window, entry_bytes, window->end++);
}

/* The index of the last entry, dead or alive, whose key is at most `key`; else `first`. */
size_t wh_window_seek(const struct wh_window *window, size_t entry_bytes, uint64_t key);

/* Skips the dead entries at the front. Call it after marking entries dead. */
void wh_window_trim(struct wh_window *window, size_t entry_bytes, struct wh_heap *heap);

void wh_window_clear(struct wh_window *window, struct wh_heap *heap);
