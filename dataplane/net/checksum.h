/* The Internet checksum (RFC 1071). A sum is a plain number: add any big-endian field of 16 or 32
 * bits to it, as long as the field starts at an even offset. */
#pragma once

#include "dataplane/lib/bytes.h"

static inline uint16_t wh_sum_fold(uint64_t sum)
{
	uint32_t high = (uint32_t)(sum >> 32), low = (uint32_t)sum + high;

	low += low < high;
	/* The top half of this addition is both halves, and the carry out of the same below. */
	return (uint16_t)((low + (low << 16 | low >> 16)) >> 16);
}

/* What goes in the checksum field. It is 0 for a sum over a field that is right. */
static inline uint16_t wh_checksum(uint64_t sum)
{
	return (uint16_t)~wh_sum_fold(sum);
}

static inline uint16_t wh_sum_portable(struct wh_bytes bytes)
{
	uint64_t sum = 0;
	size_t at = 0;

	/* Byte order can wait until the end (RFC 1071 2(B)). */
	for (; at + 8 <= bytes.size; at += 8) {
		uint64_t word;

		memcpy(&word, bytes.data + at, sizeof(word));
		sum += (word >> 32) + (uint32_t)word;
	}
	sum = be16toh(wh_sum_fold(sum));
	if (bytes.size & 4) {
		sum += wh_load_be32(bytes.data + at);
		at += 4;
	}
	if (bytes.size & 2) {
		sum += wh_load_be16(bytes.data + at);
		at += 2;
	}
	if (bytes.size & 1)
		sum += (uint32_t)bytes.data[at] << 8;
	return wh_sum_fold(sum);
}

#define WH_SUMMERS_MAX 3

/* One way to sum up to 64 KiB, and to copy them as well. Constant. */
struct wh_summer {
	uint16_t (*sum)(struct wh_bytes bytes);
	uint16_t (*copy_and_sum)(uint8_t *to, struct wh_bytes bytes);
};

/* Lists those that this CPU can run, the fastest first, and returns how many they are. */
size_t wh_summers_available(struct wh_summer summers[WH_SUMMERS_MAX]);
