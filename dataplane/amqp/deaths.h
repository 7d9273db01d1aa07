/* Keeps the history in a dead letter's x-death header from outgrowing a frame.
 *
 * The entries first lose their CC keys and whatever a client has added to them, and then the oldest
 * entries go. The publisher's other headers are never touched. */
#pragma once

#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/properties.h"

/* The most that one frame can carry. */
static inline size_t wh_properties_bytes_max(size_t frame_max)
{
	return frame_max - WH_FRAME_OVERHEAD - WH_CONTENT_HEAD_BYTES;
}

/* What the functions below need. Each returns the properties that it was given, or shorter ones
 * that start the scratch memory. */
static inline size_t wh_deaths_scratch_bytes(struct wh_bytes properties)
{
	return 2 * properties.size;
}

/* For a dead letter that the broker keeps. It retains enough to find a cycle, however large the
 * other headers are. */
struct wh_bytes wh_deaths_limit(uint8_t *scratch, struct wh_bytes properties);

/* For one that a client is to get, in at most `bytes_max`. It retains all if nothing would help. */
struct wh_bytes wh_deaths_fit(uint8_t *scratch, struct wh_bytes properties, size_t bytes_max);
