/* Keeps the history in a dead letter's x-death header from outgrowing a frame.
 *
 * First the entries lose their CC keys and any fields that a client has added, and then the oldest
 * entries are dropped. The publisher's other headers are never changed. */
#pragma once

#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/properties.h"
#include "dataplane/lib/heap.h"

/* The names of all the headers that dead-lettering adds, for an array's initialiser. */
#define WH_DEATH_HEADERS                                                                    \
	"x-death", "x-first-death-queue", "x-first-death-reason", "x-first-death-exchange", \
		"x-last-death-queue", "x-last-death-reason", "x-last-death-exchange"

/* The most that one frame can carry. */
static inline size_t wh_properties_bytes_max(size_t frame_max)
{
	return frame_max - WH_FRAME_OVERHEAD - WH_CONTENT_HEAD_BYTES;
}

/* For a dead letter that the broker stores. Takes properties that are on the heap, and returns them
 * or shorter ones. Enough history is always kept to detect a dead-letter cycle. */
struct wh_bytes wh_deaths_limit(struct wh_heap *heap, struct wh_bytes properties);

static inline size_t wh_deaths_scratch_bytes(struct wh_bytes properties)
{
	return 2 * properties.size;
}

/* For a dead letter on its way to a client. Returns shorter properties, at the start of the scratch
 * memory, or the same ones if no cut would fit `bytes_max`. */
struct wh_bytes wh_deaths_fit(uint8_t *scratch, struct wh_bytes properties, size_t bytes_max);
