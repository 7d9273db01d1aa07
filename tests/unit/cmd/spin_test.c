#include "drivers/host/spin.h"

#include <criterion/criterion.h>

/* Repeats two pauses, and returns the time that is spent spinning in the last two. */
static uint64_t spun_us(struct wh_spin *spin, uint64_t first_us, uint64_t second_us)
{
	uint64_t sum_us = 0;

	for (int round = 0; round < 10; round++) {
		sum_us = WH_MIN(spin->us, first_us);
		wh_spin_note_pause(spin, first_us);
		sum_us += WH_MIN(spin->us, second_us);
		wh_spin_note_pause(spin, second_us);
	}
	return sum_us;
}

Test(spin, a_thread_soon_stays_awake_through_short_pauses)
{
	cr_assert_eq(spun_us(&(struct wh_spin){ 0 }, 10, 50), 60);
}

Test(spin, a_message_and_its_ack_each_millisecond_cost_little_spinning)
{
	cr_assert_lt(spun_us(&(struct wh_spin){ WH_SPIN_US_MAX }, 30, 970), 20);
}
