/* A seeded generator (SplitMix64): repeatable, and not for secrets. */
#pragma once

#include <stdint.h>

/* Owner: one core. */
struct wh_random {
	uint64_t state;
};

static inline uint64_t wh_random_next(struct wh_random *random)
{
	uint64_t value = random->state += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
	return value ^ (value >> 31);
}

/* A number from 0 to bound - 1. */
static inline uint64_t wh_random_below(struct wh_random *random, uint64_t bound)
{
	return (uint64_t)(((unsigned __int128)wh_random_next(random) * bound) >> 64);
}
