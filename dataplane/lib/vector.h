/* A growing array of pointers. */
#pragma once

#include "dataplane/lib/heap.h"

/* Owner: one core. All zeroes is an empty vector. */
struct wh_vector {
	void **items;
	size_t count, capacity;
};

static inline void wh_vector_push(struct wh_vector *vector, struct wh_heap *heap, void *item)
{
	if (vector->count == vector->capacity) {
		vector->capacity = 2 * vector->capacity + 8;
		vector->items = wh_heap_resize(heap, vector->items, vector->count * sizeof(void *),
					       vector->capacity * sizeof(void *));
	}
	vector->items[vector->count++] = item;
}

static inline void wh_vector_free(struct wh_vector *vector, struct wh_heap *heap)
{
	wh_heap_free(heap, vector->items);
	*vector = (struct wh_vector){ 0 };
}
