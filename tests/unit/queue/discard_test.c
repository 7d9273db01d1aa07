/* One queue on data core 0, whose messages have their blobs on data core 1. */
#include "dataplane/lcore/lcore.h"
#include "dataplane/message/publish.h"
#include "tests/unit/ipc/fixture.h"

#define MESSAGES 10000
#define BODY_BYTES (WH_INLINE_CONTENT_MAX + 1)

static struct wh_ipc *const control = &ipcs[CONTROL], *const publisher = &ipcs[1];
static struct wh_lcore core;
static uint64_t now_us = WH_SECOND_US;

static void on_msg(void *ipc, const struct wh_msg *msg)
{
	if (msg->type == WH_MSG_DROP_BLOB)
		wh_blob_on_drop(ipc, wh_msg_body(msg));
}

static void iterate(void)
{
	wh_ipc_flush(control);
	wh_ipc_flush(publisher);
	wh_lcore_tick(&core, now_us += WH_MILLISECOND_US);
	wh_lcore_poll(&core);
	wh_ipc_drain(control, on_msg, control);
	wh_ipc_drain(publisher, on_msg, publisher);
}

static void query(enum wh_query what)
{
	WH_SEND(control, 0, WH_MSG_QUERY, (struct wh_msg_query){ 1, wh_id_make(1, 0), what });
	iterate();
}

static void fill(void)
{
	struct wh_credit credit = { 0 };
	uint8_t *body;

	open_ipcs();
	wh_lcore_init(&core, &ipcs[0], &(struct wh_lcore_settings){ { 1, WH_MIB }, WH_MIB },
		      now_us);
	query(WH_QUERY_CREATE);
	for (int count = 0; count < MESSAGES; count++) {
		struct wh_message *message =
			wh_message_create(publisher, wh_bytes_of("\0", 2), wh_bytes_of("\0", 2),
					  BODY_BYTES, 1, &body);

		wh_publish_copy(publisher, &credit, wh_id_make(1, 0), (struct wh_publisher){ 0 },
				message);
		wh_message_destroy(publisher, message);
		if (count % 1000 == 999)
			iterate();
	}
	cr_assert_eq(core.shard.ready, MESSAGES);
}

TestSuite(discard, .init = fill);

Test(discard, bodies_stay_on_the_core_that_received_them)
{
	cr_assert_geq(publisher->heap->used_bytes, (size_t)MESSAGES * BODY_BYTES);
	cr_assert_lt(core.ipc->heap->used_bytes, (size_t)MESSAGES * BODY_BYTES / 4);
}

static void expect_release_in_steps(void)
{
	cr_assert_eq(core.shard.ready, 0);
	cr_assert_gt(publisher->heap->used_bytes, (size_t)MESSAGES * BODY_BYTES / 4);
	for (int left = 10; left > 0; left--)
		iterate();
	cr_assert_eq(publisher->heap->used_bytes, 0);
	cr_assert_lt(core.ipc->heap->used_bytes, 4 * WH_KIB);
}

Test(discard, a_purge_counts_at_once_and_frees_in_steps)
{
	query(WH_QUERY_PURGE);
	expect_release_in_steps();
}

Test(discard, the_steps_outlast_a_deleted_queue)
{
	query(WH_QUERY_DELETE);
	expect_release_in_steps();
}
