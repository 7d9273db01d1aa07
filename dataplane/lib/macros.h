/* Units, and small helpers that all the code uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WH_CACHE_LINE 64
#define WH_KIB ((size_t)1024)
#define WH_MIB (1024 * WH_KIB)
#define WH_GIB (1024 * WH_MIB)
#define WH_MILLISECOND_US UINT64_C(1000)
#define WH_SECOND_US UINT64_C(1000000)

#define WH_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define WH_CONTAINER_OF(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* These evaluate an argument twice. */
#define WH_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WH_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For small per-message functions that the compiler would otherwise leave as calls. */
#define WH_HOT_INLINE static inline __attribute__((always_inline))

#define WH_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))

/* Runs the next statement with `bit` set to the index of each 1 in a 64-bit mask, lowest first. */
#define WH_FOR_EACH_BIT(bit, mask)                                                     \
	for (uint64_t bit##_left = (mask), (bit) = 0;                                  \
	     bit##_left != 0 && ((bit) = (uint64_t)__builtin_ctzll(bit##_left), true); \
	     bit##_left &= bit##_left - 1)

static inline uint64_t wh_bit(uint64_t number)
{
	return UINT64_C(1) << number;
}

/* A mask of the lowest `count` bits, for a count of 0 to 64. */
static inline uint64_t wh_low_bits(uint64_t count)
{
	return count >= 64 ? UINT64_MAX : wh_bit(count) - 1;
}

static inline size_t wh_align_up(size_t value, size_t power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}
