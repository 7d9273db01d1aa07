/* Text that grows, up to a bound. One that runs out of room stays failed and takes nothing more, so
 * a caller checks once, at the end. A large one has pages of its own, which count in the account of
 * its thread (account.h) and go back to the system with it. */
#pragma once

#include "dataplane/lib/bytes.h"

#define WH_BUFFER_BYTES_MAX WH_GIB
#define WH_BUFFER_SMALL_BYTES (32 * WH_KIB)

/* All zeros is an empty one. Owner: whoever holds it. */
struct wh_buffer {
	uint8_t *data;
	size_t size, capacity;
	bool failed;
};

bool wh_buffer_grow(struct wh_buffer *buffer, size_t more);
void wh_buffer_free(struct wh_buffer *buffer);

static inline size_t wh_buffer_counted_bytes(const struct wh_buffer *buffer)
{
	return buffer->capacity > WH_BUFFER_SMALL_BYTES ? buffer->capacity : 0;
}

/* Takes so many bytes off the front. */
void wh_buffer_drop(struct wh_buffer *buffer, size_t bytes);

/* Whether `more` bytes, at least one, may be written at data + size. */
static inline bool wh_buffer_reserve(struct wh_buffer *buffer, size_t more)
{
	return !buffer->failed &&
	       (more <= buffer->capacity - buffer->size || wh_buffer_grow(buffer, more));
}

static inline struct wh_bytes wh_buffer_bytes(const struct wh_buffer *buffer)
{
	return buffer->size > 0 ? wh_bytes_of(buffer->data, buffer->size) : wh_text("");
}

static inline void wh_buffer_add(struct wh_buffer *buffer, struct wh_bytes bytes)
{
	if (bytes.size > 0 && wh_buffer_reserve(buffer, bytes.size)) {
		wh_copy(buffer->data + buffer->size, bytes);
		buffer->size += bytes.size;
	}
}

static inline void wh_buffer_text(struct wh_buffer *buffer, const char *text)
{
	wh_buffer_add(buffer, wh_text(text));
}

static inline void wh_buffer_byte(struct wh_buffer *buffer, uint8_t byte)
{
	if (wh_buffer_reserve(buffer, 1))
		buffer->data[buffer->size++] = byte;
}

void wh_buffer_integer(struct wh_buffer *buffer, int64_t number);

/* Too slow for each value of a long listing. */
void wh_buffer_format(struct wh_buffer *buffer, const char *format, ...) WH_PRINTF(2, 3);
