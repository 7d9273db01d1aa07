#include "dataplane/message/blob.h"

#include "tests/unit/ipc/fixture.h"

#define BLOB_BYTES 100000

TestSuite(blob, .init = open_ipcs);

static void on_drop(void *ipc, const struct wh_msg *msg)
{
	CHECK(msg->type == WH_MSG_DROP_BLOB);
	wh_blob_on_drop(ipc, wh_msg_body(msg));
}

static void exchange_msgs(void)
{
	for (unsigned round = 0; round < DATA_CORES * DATA_CORES; round++) {
		struct wh_ipc *ipc = &ipcs[round % DATA_CORES];

		wh_ipc_drain(ipc, on_drop, ipc);
		wh_ipc_flush(ipc);
	}
}

Test(blob, a_blob_is_freed_with_its_last_reference)
{
	struct wh_blob *blob = wh_blob_try_create(&ipcs[0], BLOB_BYTES);

	cr_assert_eq(wh_blob_adopt(&ipcs[0], blob), blob);
	wh_blob_hold(blob);
	wh_blob_drop(&ipcs[0], blob);
	cr_assert_geq(ipcs[0].heap->used_bytes, BLOB_BYTES);
	wh_blob_drop(&ipcs[0], blob);
	cr_assert_eq(ipcs[0].heap->used_bytes, 0);
	cr_assert_eq(ipcs[0].unflushed, 0);
}

Test(blob, another_core_drops_its_reference_by_msg)
{
	struct wh_blob *blob = wh_blob_try_create(&ipcs[0], BLOB_BYTES);

	wh_blob_drop(&ipcs[1], blob);
	cr_assert_eq(blob->references, 1);
	exchange_msgs();
	cr_assert_eq(ipcs[0].heap->used_bytes, 0);
}

Test(blob, consecutive_drops_travel_together)
{
	for (int count = 0; count < 100; count++)
		wh_blob_drop(&ipcs[1], wh_blob_create(&ipcs[0], WH_KIB));
	wh_ipc_flush(&ipcs[1]);
	cr_assert_eq(wh_ipc_drain(&ipcs[0], on_drop, &ipcs[0]), 1);
	cr_assert_eq(ipcs[0].heap->used_bytes, 0);
}

Test(blob, a_share_that_returns_to_the_owner_becomes_the_original_again)
{
	struct wh_blob *blob = wh_blob_try_create(&ipcs[0], BLOB_BYTES);

	cr_assert_eq(wh_blob_adopt(&ipcs[0], wh_blob_adopt(&ipcs[1], blob)), blob);
	exchange_msgs();
	cr_assert_eq(ipcs[1].heap->used_bytes, 0);
	cr_assert_geq(ipcs[0].heap->used_bytes, BLOB_BYTES);
	wh_blob_drop(&ipcs[0], blob);
	cr_assert_eq(ipcs[0].heap->used_bytes, 0);
}

Test(blob, a_share_of_a_share_keeps_the_original_alive_without_copying_it)
{
	struct wh_blob *blob = wh_blob_try_create(&ipcs[0], BLOB_BYTES);
	struct wh_blob *share = wh_blob_adopt(&ipcs[1], blob);

	wh_blob_hold(share);

	struct wh_blob *second = wh_blob_adopt(&ipcs[2], share);

	wh_blob_drop(&ipcs[1], share);
	exchange_msgs();
	cr_assert_eq(second->data, blob->data);
	cr_assert_geq(ipcs[0].heap->used_bytes, BLOB_BYTES);
	wh_blob_drop(&ipcs[2], second);
	exchange_msgs();
	for (unsigned core = 0; core < DATA_CORES; core++)
		cr_assert_eq(ipcs[core].heap->used_bytes, 0);
}

Test(blob, a_blob_that_does_not_fit_is_refused)
{
	cr_assert_null(wh_blob_try_create(&ipcs[0], ipcs[0].heap->capacity_bytes));
}

Test(blob, copies_share_a_body_and_keep_none_of_the_copies_between)
{
	struct wh_blob *blob = wh_blob_try_create(&ipcs[0], BLOB_BYTES);
	const uint8_t *body = blob->data + 2;

	for (unsigned hop = 1; hop <= 1000; hop++) {
		struct wh_ipc *ipc = &ipcs[draw(DATA_CORES)];
		struct wh_blob *held = draw(2) == 0 ? wh_blob_adopt(ipc, blob) : blob;
		size_t used_bytes = 0;

		blob = wh_blob_derive(ipc, held, wh_bytes_of(&hop, sizeof(hop)), body);
		wh_blob_drop(ipc, held);
		exchange_msgs();
		for (unsigned core = 0; core < DATA_CORES; core++)
			used_bytes += ipcs[core].heap->used_bytes;
		CHECK(used_bytes > BLOB_BYTES && used_bytes < BLOB_BYTES + 256);
		CHECK(blob->body == body && memcmp(blob->data, &hop, sizeof(hop)) == 0);
	}
	wh_blob_drop(&ipcs[0], blob);
	exchange_msgs();
	for (unsigned core = 0; core < DATA_CORES; core++)
		cr_assert_eq(ipcs[core].heap->used_bytes, 0);
}
