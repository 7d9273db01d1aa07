/* A timer wheel of one-millisecond slots. A timer never fires early. Postponing a deadline, as TCP
 * does on every ACK, is a single store: the timer is reinserted when its old slot comes up. */
#pragma once

#include "dataplane/lib/list.h"

#define WH_WHEEL_SLOTS 4096
#define WH_NEVER UINT64_MAX

struct wh_timer;
typedef void wh_timer_fn(struct wh_timer *timer, uint64_t now_us);

/* Owner: the core that owns its wheel. */
struct wh_timer {
	struct wh_list link;
	uint64_t deadline_us;
	wh_timer_fn *fire; /* may set, stop or free any timer; NULL just wakes the core */
};

/* Owner: one core. */
struct wh_wheel {
	uint64_t tick; /* the last millisecond whose slot has run */
	uint64_t maybe_occupied[WH_WHEEL_SLOTS / 64];
	struct wh_list slots[WH_WHEEL_SLOTS];
};

void wh_wheel_init(struct wh_wheel *wheel, uint64_t now_us);

/* Fires the timers that are due, and returns their number. */
unsigned wh_wheel_run(struct wh_wheel *wheel, uint64_t now_us);

/* A time before which nothing will fire, or WH_NEVER. */
uint64_t wh_wheel_next_us(const struct wh_wheel *wheel);

void wh_wheel_insert(struct wh_wheel *wheel, struct wh_timer *timer);

static inline void wh_timer_init(struct wh_timer *timer, wh_timer_fn *fire)
{
	wh_list_init(&timer->link);
	timer->deadline_us = WH_NEVER;
	timer->fire = fire;
}

static inline bool wh_timer_running(const struct wh_timer *timer)
{
	return wh_list_linked(&timer->link);
}

static inline void wh_timer_set(struct wh_wheel *wheel, struct wh_timer *timer,
				uint64_t deadline_us)
{
	bool later = wh_timer_running(timer) && deadline_us >= timer->deadline_us;

	timer->deadline_us = deadline_us;
	if (!later)
		wh_wheel_insert(wheel, timer);
}

static inline void wh_timer_stop(struct wh_timer *timer)
{
	wh_list_remove(&timer->link);
}
