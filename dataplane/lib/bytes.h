/* Borrowed byte ranges, and network-order integers at any alignment. */
#pragma once

#include <endian.h>
#include <string.h>

#include "dataplane/lib/macros.h"

struct wh_bytes {
	const uint8_t *data;
	size_t size;
};

/* The two arguments that printf's "%.*s" takes. */
#define WH_BYTES_ARGS(bytes) (int)(bytes).size, (const char *)(bytes).data

static inline struct wh_bytes wh_bytes_of(const void *data, size_t size)
{
	return (struct wh_bytes){ data, size };
}

static inline struct wh_bytes wh_text(const char *text)
{
	return wh_bytes_of(text, strlen(text));
}

static inline struct wh_bytes wh_bytes_from(struct wh_bytes bytes, size_t offset)
{
	return wh_bytes_of(bytes.data + offset, bytes.size - offset);
}

static inline uint64_t wh_word_at(const uint8_t *at)
{
	uint64_t word;

	memcpy(&word, at, sizeof(word));
	return word;
}

/* Compares 8 to 32 bytes as overlapping words, which is faster than a call of memcmp. */
WH_HOT_INLINE bool wh_bytes_equal(struct wh_bytes a, struct wh_bytes b)
{
	size_t size = a.size;

	if (size != b.size)
		return false;
	if (size < 8 || size > 32)
		return size == 0 || memcmp(a.data, b.data, size) == 0;

	uint64_t differences = wh_word_at(a.data + size - 8) ^ wh_word_at(b.data + size - 8);

	for (size_t at = 0; at + 8 < size; at += 8)
		differences |= wh_word_at(a.data + at) ^ wh_word_at(b.data + at);
	return differences == 0;
}

static inline bool wh_bytes_start_with(struct wh_bytes bytes, struct wh_bytes prefix)
{
	return bytes.size >= prefix.size &&
	       wh_bytes_equal(wh_bytes_of(bytes.data, prefix.size), prefix);
}

/* Returns the end of the copy. Names and small bodies are short, so up to 32 bytes are copied as
 * two overlapping words, without a call of memcpy. */
WH_HOT_INLINE uint8_t *wh_copy(uint8_t *to, struct wh_bytes from)
{
	size_t size = from.size;

	if (size > 32) {
		memcpy(to, from.data, size);
	} else if (size >= 16) {
		memcpy(to, from.data, 16);
		memcpy(to + size - 16, from.data + size - 16, 16);
	} else if (size >= 8) {
		memcpy(to, from.data, 8);
		memcpy(to + size - 8, from.data + size - 8, 8);
	} else if (size >= 4) {
		memcpy(to, from.data, 4);
		memcpy(to + size - 4, from.data + size - 4, 4);
	} else if (size >= 2) {
		memcpy(to, from.data, 2);
		memcpy(to + size - 2, from.data + size - 2, 2);
	} else if (size == 1) {
		to[0] = from.data[0];
	}
	return to + size;
}

#define WH_WIDE_COPY_BYTES 32

/* As wh_copy, but `slack` is how far it may read and write beyond the bytes. If that is at least
 * WH_WIDE_COPY_BYTES, a short copy is one move of that width, with no branch on its size. */
WH_HOT_INLINE uint8_t *wh_copy_wide(uint8_t *to, struct wh_bytes from, size_t slack)
{
	if (slack < WH_WIDE_COPY_BYTES || from.size > WH_WIDE_COPY_BYTES)
		return wh_copy(to, from);
	memcpy(to, from.data, WH_WIDE_COPY_BYTES);
	return to + from.size;
}

static inline uint16_t wh_get_be16(const uint8_t *at)
{
	uint16_t value;

	memcpy(&value, at, sizeof(value));
	return be16toh(value);
}

static inline uint8_t *wh_put_be16(uint8_t *at, uint16_t value)
{
	value = htobe16(value);
	memcpy(at, &value, sizeof(value));
	return at + sizeof(value);
}

static inline uint32_t wh_get_be32(const uint8_t *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return be32toh(value);
}

static inline uint8_t *wh_put_be32(uint8_t *at, uint32_t value)
{
	value = htobe32(value);
	memcpy(at, &value, sizeof(value));
	return at + sizeof(value);
}

static inline uint64_t wh_get_be64(const uint8_t *at)
{
	uint64_t value;

	memcpy(&value, at, sizeof(value));
	return be64toh(value);
}

static inline uint8_t *wh_put_be64(uint8_t *at, uint64_t value)
{
	value = htobe64(value);
	memcpy(at, &value, sizeof(value));
	return at + sizeof(value);
}

/* Parses the leading decimal digits, saturating at UINT64_MAX, and returns their count. */
static inline size_t wh_bytes_decimal(struct wh_bytes text, uint64_t *number)
{
	size_t at = 0;

	for (*number = 0; at < text.size && text.data[at] >= '0' && text.data[at] <= '9'; at++)
		*number = *number < UINT64_MAX / 10 ? *number * 10 + (text.data[at] - '0')
						    : UINT64_MAX;
	return at;
}
