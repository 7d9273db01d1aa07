/* Deletion of exchanges and bindings on the real control core. The tests act as the data cores. */
#include "control/meta/deletion.h"

#include <stdio.h>

#include "control/core/control.h"
#include "tests/unit/ipc/fixture.h"

#define BINDINGS 5000

static struct wh_control control;
static struct wh_vhost *vhost;
static size_t unroutes;
static struct wh_completion long_deletion, short_deletion;

static void on_msg(void *ipc, const struct wh_msg *msg)
{
	const struct wh_msg_query *query = wh_msg_body(msg);

	unroutes += msg->type == WH_MSG_UNROUTE && ipc == &ipcs[0];
	if (msg->type == WH_MSG_QUERY)
		WH_SEND(ipc, ((struct wh_ipc *)ipc)->sender, WH_MSG_COMPLETION,
			(struct wh_msg_completion){ .completion = query->completion });
}

/* Polls the control core ten times, and each data core once. Returns core 0's UNROUTE count. */
static size_t poll_all(void)
{
	for (int polls = 0; polls < 10; polls++)
		wh_control_poll(&control, 0);
	unroutes = 0;
	for (unsigned core = 0; core < DATA_CORES; core++) {
		wh_ipc_drain(&ipcs[core], on_msg, &ipcs[core]);
		wh_ipc_flush(&ipcs[core]);
	}
	return unroutes;
}

static struct wh_exchange *declare(const char *name, bool auto_delete)
{
	return wh_exchange_create(
		&control.meta, vhost,
		&(struct wh_method){ .exchange = wh_text(name), .auto_delete = auto_delete },
		WH_EXCHANGE_DIRECT, NULL);
}

static void bind_many(struct wh_exchange *source, struct wh_exchange *destination)
{
	char key[16];

	for (int at = 0; at < BINDINGS; at++) {
		snprintf(key, sizeof(key), "%d", at);
		wh_binding_add(&control.meta, source, &destination->resource,
			       &(struct wh_method){ .routing_key = wh_text(key),
						    .arguments = wh_text("") },
			       0);
	}
	poll_all();
}

static void on_done(struct wh_completion *completion)
{
	completion->then = NULL;
}

static void start_control(void)
{
	open_ipcs();
	wh_control_init(&control, &ipcs[CONTROL],
			&(struct wh_control_settings){ .memory_bytes = 64 * WH_MIB });
	poll_all();
	vhost = wh_vhost_find(&control.meta, wh_text("/"));
}

TestSuite(deletion, .init = start_control);

Test(deletion, a_long_deletion_runs_in_batches_and_does_not_hold_up_a_short_one)
{
	size_t standard = control.meta.exchanges.count;
	struct wh_exchange *first = declare("first", true), *second = declare("second", false);

	bind_many(first, second);
	bind_many(second, second);
	wh_delete_exchange(&control.meta, second, &long_deletion, on_done);
	cr_assert_null(wh_exchange_find(vhost, wh_text("second")));
	poll_all();
	wh_delete_exchange(&control.meta, declare("second", false), &short_deletion, on_done);
	poll_all();
	cr_assert(short_deletion.then == NULL && long_deletion.then != NULL);
	while (long_deletion.then != NULL)
		CHECK(poll_all() <= WH_TASK_STEPS_PER_BATCH + 1);
	cr_assert(control.meta.bindings.count == 0 && control.meta.exchanges.count == standard);
}

Test(deletion, a_second_deletion_takes_over_the_exchange)
{
	struct wh_exchange *exchange = declare("many", false);

	bind_many(exchange, exchange);
	wh_delete_exchange(&control.meta, exchange, &long_deletion, on_done);
	poll_all();
	wh_delete_exchange_now(&control.meta, exchange);
	cr_assert_eq(control.meta.bindings.count, 0);
	poll_all();
	cr_assert_null(long_deletion.then);
}
