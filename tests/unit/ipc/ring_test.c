#include "tests/unit/ipc/fixture.h"

#define TYPES 251
#define BODY_BYTES_MAX (WH_MSG_BYTES_MAX - sizeof(struct wh_msg))

TestSuite(ipc, .init = open_ipcs);

static struct wh_ipc *const sender = &ipcs[0], *const receiver = &ipcs[1];

/* An IPC message's type and its bytes both follow from its serial number. */
static uint32_t sizes[4096], sent, received;

static void send_next(unsigned to, size_t size)
{
	memset(wh_ipc_open(sender, to, sent % TYPES, size), (uint8_t)sent, size);
	sizes[sent++] = size;
}

static void expect_next(void *context, const struct wh_msg *msg)
{
	const struct wh_ipc *ipc = context;
	const uint8_t *body = wh_msg_body(msg);

	CHECK(ipc->sender == sender->self && (uintptr_t)body % WH_MSG_ALIGNMENT == 0);
	CHECK(msg->type == received % TYPES && msg->body_bytes == sizes[received]);
	for (size_t at = 0; at < msg->body_bytes; at++)
		CHECK(body[at] == (uint8_t)received);
	received++;
}

static void deliver_all(void)
{
	do {
		wh_ipc_flush(sender);
		wh_ipc_drain(receiver, expect_next, receiver);
	} while (sender->unflushed != 0);
	cr_assert_eq(received, sent);
}

Test(ipc, msg_is_seen_only_after_the_flush_which_notifies_its_receiver)
{
	send_next(1, 10);
	cr_assert_not(wh_ipc_has_input(receiver));
	cr_assert_eq(sender->notified, 0);
	wh_ipc_flush(sender);
	cr_assert_eq(sender->notified, wh_bit(1));
	cr_assert(wh_ipc_has_input(receiver));
	cr_assert_not(wh_ipc_has_input(&ipcs[2]));
	cr_assert_eq(wh_ipc_drain(receiver, expect_next, receiver), 1);
	cr_assert_not(wh_ipc_has_input(receiver));
}

static uint32_t shown;

static void expect_ahead(void *context, const struct wh_msg *const *msgs, size_t count)
{
	(void)context;
	for (size_t at = 0; at < count; at++)
		CHECK(msgs[at]->body_bytes == sizes[received + at]);
	shown += count;
}

Test(ipc, prefetching_is_shown_each_msg_before_it_is_handled_and_no_padding)
{
	for (size_t bytes = 0; bytes < 3 * WH_RING_BYTES;) {
		for (int left = 100; left > 0; left--) {
			bytes += 1000 + sent;
			send_next(1, 1000 + sent);
		}
		wh_ipc_flush(sender);
		wh_ipc_drain_prefetching(receiver, expect_next, expect_ahead, receiver);
		cr_assert_eq(received, sent);
	}
	cr_assert_eq(shown, sent);
}

Test(ipc, a_role_can_write_to_itself)
{
	send_next(0, 10);
	wh_ipc_flush(sender);
	wh_ipc_drain(sender, expect_next, sender);
	cr_assert_eq(received, 1);
}

Test(ipc, an_empty_ring_takes_the_largest_msg_wherever_it_wraps)
{
	while (sent < 400) {
		send_next(1, sent % 2 == 0 ? BODY_BYTES_MAX : draw_magnitude(17));
		CHECK(sender->congested == 0);
		wh_ipc_flush(sender);
		wh_ipc_drain(receiver, expect_next, receiver);
		CHECK(received == sent);
	}
}

Test(ipc, a_full_ring_overflows_in_order_and_gives_the_memory_back)
{
	while (sent < 3 * WH_RING_BYTES / 1000)
		send_next(1, 1000);
	wh_ipc_flush(sender);
	cr_assert_eq(sender->congested, wh_bit(1));
	cr_assert_gt(sender->heap->used_bytes, WH_RING_BYTES);

	/* The ring has room again, but this must not overtake the overflow. */
	wh_ipc_drain(receiver, expect_next, receiver);
	send_next(1, 1);
	deliver_all();
	cr_assert_eq(sender->congested, 0);
	cr_assert_eq(sender->heap->used_bytes, 0);
}

Test(ipc, order_holds_under_any_mix_of_sends_extensions_flushes_and_drains)
{
	unsigned congested_steps = 0;

	while (sent < WH_COUNT_OF(sizes)) {
		size_t size = draw_magnitude(14) * WH_MSG_ALIGNMENT;
		bool extends = draw(3) == 0 && wh_ipc_latest(sender, 1, sent - 1) != NULL;
		void *added = extends ? wh_ipc_extend(sender, 1, size) : NULL;

		if (added != NULL) {
			memset(added, (uint8_t)(sent - 1), size);
			sizes[sent - 1] += size;
		} else {
			send_next(1, size);
		}
		if (draw(10) == 0)
			wh_ipc_flush(sender);
		if (draw(40) == 0)
			wh_ipc_drain(receiver, expect_next, receiver);
		congested_steps += sender->congested != 0;
	}
	deliver_all();
	cr_assert_gt(congested_steps, 0);
	cr_assert_eq(sender->heap->used_bytes, 0);
}

Test(ipc, only_the_last_unflushed_msg_can_be_changed)
{
	void *body = wh_ipc_open(sender, 1, WH_MSG_ACK, 8);

	cr_assert_eq(wh_ipc_latest(sender, 1, WH_MSG_ACK), body);
	cr_assert_null(wh_ipc_latest(sender, 2, WH_MSG_ACK));
	wh_ipc_open(sender, 1, WH_MSG_TAG_RANGE, 8);
	cr_assert_null(wh_ipc_latest(sender, 1, WH_MSG_ACK));
	wh_ipc_flush(sender);
	cr_assert_null(wh_ipc_latest(sender, 1, WH_MSG_TAG_RANGE));
}

Test(ipc, an_extension_that_does_not_fit_changes_nothing)
{
	send_next(1, 8);
	cr_assert_null(wh_ipc_extend(sender, 1, WH_RING_BYTES));
	deliver_all();
}
