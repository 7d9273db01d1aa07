/* The choice of a new queue's core. */
#include <stdio.h>

#include "control/core/control.h"
#include "control/meta/queue.h"
#include "tests/unit/ipc/fixture.h"

static struct wh_control control;

static void start_control(void)
{
	open_ipcs();
	wh_control_init(&control, &ipcs[CONTROL],
			&(struct wh_control_settings){ .memory_bytes = 64 * WH_MIB });
	wh_control_poll(&control, 0);
}

TestSuite(placement, .init = start_control);

/* Returns the core that the queue gets. */
static unsigned declare(wh_id declarer)
{
	static unsigned count;
	char name[16];

	snprintf(name, sizeof(name), "%u", count++);

	struct wh_meta_queue_options options = { wh_text(name), wh_text(""), .declarer = declarer };
	struct wh_vhost *vhost = wh_vhost_find(&control.meta, wh_text("/"));

	return wh_id_core(
		wh_meta_queue_create(&control.meta, vhost, &options, 0, NULL)->resource.id);
}

Test(placement, each_worker_gets_its_queue_on_its_own_core)
{
	static const unsigned cores[] = { 2, 2, 1, 0, 1, 2, 0, 0 };

	for (size_t at = 0; at < WH_COUNT_OF(cores); at++)
		cr_assert_eq(declare(wh_id_make(at + 1, cores[at])), cores[at]);
}

Test(placement, the_queues_of_one_connection_are_spread_evenly)
{
	cr_assert_eq(declare(wh_id_make(1, 1)), 1);
	for (int count = 1; count < 10 * DATA_CORES; count++)
		declare(wh_id_make(1, 1));
	for (unsigned core = 0; core < DATA_CORES; core++)
		cr_assert_eq(control.meta.queues_on_core[core], 10);
}

Test(placement, a_core_with_all_the_connections_does_not_get_all_the_queues)
{
	for (uint64_t serial = 1; serial <= 300; serial++)
		declare(wh_id_make(serial, 2));
	cr_assert_gt(control.meta.queues_on_core[2], 100);
	cr_assert_lt(control.meta.queues_on_core[2], 125);
}
