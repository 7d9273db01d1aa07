/* Messages in the order of a key, and among equal keys in their queue's: a binary heap. */
#pragma once

#include "dataplane/queue/place.h"

/* Owner: the agenda's. */
struct wh_agenda_entry {
	uint64_t key, position;
	union {
		struct wh_place place;
		struct { /* or whatever else its user keeps in order */
			void *item;
			uint64_t word;
		};
		uint64_t words[2];
	};
};

/* Owner: the queue's core. All zeroes is empty, and an empty one holds no memory. */
struct wh_agenda {
	struct wh_agenda_entry *entries; /* the least first */
	size_t count, capacity;
};

/* UINT64_MAX if it is empty. */
static inline uint64_t wh_agenda_least_key(const struct wh_agenda *agenda)
{
	return agenda->count > 0 ? agenda->entries[0].key : UINT64_MAX;
}

void wh_agenda_insert(struct wh_agenda *agenda, struct wh_heap *heap, struct wh_agenda_entry added);

static inline void wh_agenda_add(struct wh_agenda *agenda, struct wh_heap *heap, uint64_t key,
				 struct wh_place place)
{
	wh_agenda_insert(agenda, heap,
			 (struct wh_agenda_entry){ key, wh_place_position(place), { place } });
}

/* It must not be empty. */
struct wh_agenda_entry wh_agenda_pop(struct wh_agenda *agenda, struct wh_heap *heap);

/* Restores the order, once the caller has gathered the entries to keep at the front. */
void wh_agenda_keep(struct wh_agenda *agenda, struct wh_heap *heap, size_t count);
