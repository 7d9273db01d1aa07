#include "dataplane/queue/births.h"

#include "tests/unit/lib/fixture.h"

#define MESSAGES 100000

/* One message comes each millisecond, and the queue keeps the latest so many. */
static struct wh_births marked(uint64_t kept)
{
	struct wh_heap *heap = fresh_heap();
	struct wh_births births = { 0 };

	for (uint64_t number = 1; number <= MESSAGES; number++) {
		struct wh_birth birth = { number, number * WH_MILLISECOND_US };

		if (birth.at_us >= births.next_due_us)
			wh_births_mark(&births, heap, birth, number - WH_MIN(number, kept));
		CHECK(births.count <= WH_BIRTHS_MAX);
	}
	return births;
}

Test(births, no_message_seems_younger_or_much_older_than_it_is)
{
	for (uint64_t kept = 100; kept <= MESSAGES; kept *= 10) {
		struct wh_births births = marked(kept);

		for (uint64_t number = MESSAGES - kept + 1; number <= MESSAGES; number++) {
			uint64_t found_ms = wh_births_find(&births, number) / WH_MILLISECOND_US;

			CHECK(found_ms <= number && number - found_ms <= kept / 6);
		}
	}
}

Test(births, a_number_before_the_first_mark_has_its_time)
{
	struct wh_births births = { 0 };

	wh_births_mark(&births, fresh_heap(), (struct wh_birth){ 50, 7 }, 0);
	cr_assert_eq(wh_births_find(&births, 1), 7);
}
