/* A bounded, growing byte buffer. Once it fails to grow it stays failed and ignores writes, so a
 * caller checks only at the end. A large buffer is a mapping of its own, which is charged to its
 * thread (memory.h) and unmapped when it is freed. */
#pragma once

#include "dataplane/lib/bytes.h"

#define WH_BUFFER_BYTES_MAX WH_GIB
#define WH_BUFFER_SMALL_BYTES (32 * WH_KIB)

/* All zeros is an empty buffer. Owner: one thread at a time. */
struct wh_buffer {
	uint8_t *data;
	size_t size, capacity;
	bool failed;
};

bool wh_buffer_grow(struct wh_buffer *buffer, size_t more);
void wh_buffer_free(struct wh_buffer *buffer);

static inline size_t wh_buffer_charged_bytes(const struct wh_buffer *buffer)
{
	return buffer->capacity > WH_BUFFER_SMALL_BYTES ? buffer->capacity : 0;
}

/* Removes bytes from the front. */
void wh_buffer_drop(struct wh_buffer *buffer, size_t bytes);

/* Makes room for `more` bytes (at least one) at data + size, and returns whether it could. */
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

/* This allocates, so it is too slow to call for each value of a long listing. */
void wh_buffer_format(struct wh_buffer *buffer, const char *format, ...) WH_PRINTF(2, 3);
