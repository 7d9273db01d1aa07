/* The Internet checksum (RFC 1071). A partial sum is a plain integer, to which any big-endian field
 * of 16 or 32 bits may be added, provided that the field starts at an even offset. */
#pragma once

#include "dataplane/lib/bytes.h"

static inline uint16_t wh_sum_fold(uint64_t sum)
{
	uint32_t high = (uint32_t)(sum >> 32), low = (uint32_t)sum + high;

	low += low < high;
	/* Adding the rotated value leaves both halves and their carry in the top 16 bits. */
	return (uint16_t)((low + (low << 16 | low >> 16)) >> 16);
}

/* The value for a checksum field. It is 0 if `sum` already covers a correct checksum. */
static inline uint16_t wh_checksum(uint64_t sum)
{
	return (uint16_t)~wh_sum_fold(sum);
}

static inline uint16_t wh_sum_portable(struct wh_bytes bytes)
{
	uint64_t sum = 0;
	size_t at = 0;

	/* Sum in host byte order, and swap once at the end (RFC 1071 2(B)). */
	for (; at + 8 <= bytes.size; at += 8) {
		uint64_t word;

		memcpy(&word, bytes.data + at, sizeof(word));
		sum += (word >> 32) + (uint32_t)word;
	}
	sum = be16toh(wh_sum_fold(sum));
	if (bytes.size & 4) {
		sum += wh_get_be32(bytes.data + at);
		at += 4;
	}
	if (bytes.size & 2) {
		sum += wh_get_be16(bytes.data + at);
		at += 2;
	}
	if (bytes.size & 1)
		sum += (uint32_t)bytes.data[at] << 8;
	return wh_sum_fold(sum);
}

#define WH_CHECKSUM_IMPLS_MAX 3

/* Functions that sum up to 64 KiB with one instruction set. Constant. */
struct wh_checksum_impl {
	uint16_t (*sum)(struct wh_bytes bytes);
	uint16_t (*copy_and_sum)(uint8_t *to, struct wh_bytes bytes);
};

/* Lists the implementations that this CPU can run, fastest first, and returns their count. */
size_t wh_checksum_impls(struct wh_checksum_impl impls[WH_CHECKSUM_IMPLS_MAX]);
