#include "dataplane/queue/classic/time_index.h"

#include "tests/unit/lib/fixture.h"

#define MESSAGES 100000

/* One message arrives each millisecond, and the queue keeps the latest `kept`. */
static struct wh_time_index sampled(uint64_t kept)
{
	struct wh_heap *heap = fresh_heap();
	struct wh_time_index times = { 0 };

	for (uint64_t seq = 1; seq <= MESSAGES; seq++) {
		struct wh_time_sample sample = { seq, seq * WH_MILLISECOND_US };

		if (sample.at_us >= times.next_due_us)
			wh_time_index_append(&times, heap, sample, seq - WH_MIN(seq, kept));
		CHECK(times.count <= WH_TIME_SAMPLES_MAX);
	}
	return times;
}

Test(time_index, no_message_seems_younger_or_much_older_than_it_is)
{
	for (uint64_t kept = 100; kept <= MESSAGES; kept *= 10) {
		struct wh_time_index times = sampled(kept);

		for (uint64_t seq = MESSAGES - kept + 1; seq <= MESSAGES; seq++) {
			uint64_t found_ms = wh_time_index_find(&times, seq) / WH_MILLISECOND_US;

			CHECK(found_ms <= seq && seq - found_ms <= kept / 6);
		}
	}
}

Test(time_index, a_message_before_the_first_sample_has_that_samples_time)
{
	struct wh_time_index times = { 0 };

	wh_time_index_append(&times, fresh_heap(), (struct wh_time_sample){ 50, 7 }, 0);
	cr_assert_eq(wh_time_index_find(&times, 1), 7);
}
