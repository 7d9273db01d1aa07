#include "dataplane/lib/timer.h"

#define TICK_US WH_MILLISECOND_US

void wh_wheel_init(struct wh_wheel *wheel, uint64_t now_us)
{
	*wheel = (struct wh_wheel){ .tick = now_us / TICK_US };
	for (size_t slot = 0; slot < WH_WHEEL_SLOTS; slot++)
		wh_list_init(&wheel->slots[slot]);
}

void wh_wheel_insert(struct wh_wheel *wheel, struct wh_timer *timer)
{
	uint64_t tick = timer->deadline_us / TICK_US + (timer->deadline_us % TICK_US != 0);
	size_t slot = WH_MAX(tick, wheel->tick + 1) % WH_WHEEL_SLOTS;

	wh_list_remove(&timer->link);
	wh_list_append(&wheel->slots[slot], &timer->link);
	wheel->maybe_occupied[slot / 64] |= wh_bit(slot % 64);
}

unsigned wh_wheel_run(struct wh_wheel *wheel, uint64_t now_us)
{
	uint64_t now = now_us / TICK_US;
	struct wh_list visited;
	unsigned fired = 0;

	if (now <= wheel->tick)
		return 0;
	wh_list_init(&visited);
	for (uint64_t left = WH_MIN(now - wheel->tick, WH_WHEEL_SLOTS); left > 0; left--) {
		size_t slot = (now - left + 1) % WH_WHEEL_SLOTS;

		wh_list_splice(&visited, &wheel->slots[slot]);
		wheel->maybe_occupied[slot / 64] &= ~wh_bit(slot % 64);
	}
	wheel->tick = now;

	while (!wh_list_empty(&visited)) {
		struct wh_timer *timer = WH_LIST_POP(&visited, struct wh_timer, link);

		if (timer->deadline_us > now_us) {
			wh_wheel_insert(wheel, timer);
		} else {
			if (timer->fire != NULL)
				timer->fire(timer, now_us);
			fired++;
		}
	}
	return fired;
}

uint64_t wh_wheel_next_us(const struct wh_wheel *wheel)
{
	for (uint64_t tick = wheel->tick + 1; tick <= wheel->tick + WH_WHEEL_SLOTS;) {
		size_t slot = tick % WH_WHEEL_SLOTS;
		uint64_t ahead = wheel->maybe_occupied[slot / 64] >> (slot % 64);

		if (ahead != 0)
			return (tick + (uint64_t)__builtin_ctzll(ahead)) * TICK_US;
		tick += 64 - slot % 64;
	}
	return WH_NEVER;
}
