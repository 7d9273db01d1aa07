/* What is outstanding in a numbered sequence: deliveries that await their ack.
 *
 * Entries are appended under rising keys and die in any order, though mostly oldest first. They lie
 * in one array, sorted; a dead entry is a hole until the array is full and is packed. So one entry
 * that lives for ever costs one entry, however many come after it.
 *
 *     entries:  . . . [7] [8] (9) [10] (11) [12] . . .
 *                      ^first                    ^end          ( ) is dead
 */
#pragma once

#include "dataplane/lib/heap.h"

/* Starts every entry. Owner: the window's. */
struct wh_window_entry {
	uint64_t key;
	uint64_t alive; /* 0 once dead; any other value is the user's own */
};

/* Owner: one core. All zeroes is an empty window. Every call names the same `entry_bytes`. */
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

/* Drops the dead and leaves as much room as the living take. Entries move. */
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

/* Skips the dead at the front. Call it after killing entries. */
void wh_window_trim(struct wh_window *window, size_t entry_bytes, struct wh_heap *heap);

void wh_window_clear(struct wh_window *window, struct wh_heap *heap);
