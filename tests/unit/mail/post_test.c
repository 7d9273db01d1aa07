#include "tests/unit/mail/fixture.h"

#define TYPES 251
#define BODY_BYTES_MAX (WH_MAIL_BYTES_MAX - sizeof(struct wh_mail))

TestSuite(post, .init = open_posts);

static struct wh_post *const sender = &posts[0], *const receiver = &posts[1];

/* A mail's type is its serial number, and its bytes follow from that. */
static uint32_t sizes[4096], sent, received;

static void send_next(unsigned to, size_t size)
{
	memset(wh_post_open(sender, to, sent % TYPES, size), (uint8_t)sent, size);
	sizes[sent++] = size;
}

static void expect_next(void *context, unsigned from, const struct wh_mail *mail)
{
	const uint8_t *body = wh_mail_body(mail);

	(void)context;
	CHECK(from == sender->self && (uintptr_t)body % WH_MAIL_ALIGNMENT == 0);
	CHECK(mail->type == received % TYPES && mail->body_bytes == sizes[received]);
	for (size_t at = 0; at < mail->body_bytes; at++)
		CHECK(body[at] == (uint8_t)received);
	received++;
}

static void deliver_all(void)
{
	do {
		wh_post_flush(sender);
		wh_post_drain(receiver, expect_next, NULL);
	} while (sender->unflushed != 0);
	cr_assert_eq(received, sent);
}

Test(post, mail_is_seen_only_after_the_flush_which_notifies_its_receiver)
{
	send_next(1, 10);
	cr_assert_not(wh_post_has_mail(receiver));
	cr_assert_eq(sender->notified, 0);
	wh_post_flush(sender);
	cr_assert_eq(sender->notified, wh_bit(1));
	cr_assert(wh_post_has_mail(receiver));
	cr_assert_not(wh_post_has_mail(&posts[2]));
	cr_assert_eq(wh_post_drain(receiver, expect_next, NULL), 1);
	cr_assert_not(wh_post_has_mail(receiver));
}

Test(post, a_role_can_write_to_itself)
{
	send_next(0, 10);
	wh_post_flush(sender);
	wh_post_drain(sender, expect_next, NULL);
	cr_assert_eq(received, 1);
}

Test(post, an_empty_ring_takes_the_largest_mail_wherever_it_wraps)
{
	while (sent < 400) {
		send_next(1, sent % 2 == 0 ? BODY_BYTES_MAX : draw_magnitude(17));
		CHECK(sender->congested == 0);
		wh_post_flush(sender);
		wh_post_drain(receiver, expect_next, NULL);
		CHECK(received == sent);
	}
}

Test(post, a_full_ring_overflows_in_order_and_gives_the_memory_back)
{
	while (sent < 3 * WH_RING_BYTES / 1000)
		send_next(1, 1000);
	wh_post_flush(sender);
	cr_assert_eq(sender->congested, wh_bit(1));
	cr_assert_gt(sender->heap->used_bytes, WH_RING_BYTES);

	/* The ring has room again, but this must not overtake the overflow. */
	wh_post_drain(receiver, expect_next, NULL);
	send_next(1, 1);
	deliver_all();
	cr_assert_eq(sender->congested, 0);
	cr_assert_eq(sender->heap->used_bytes, 0);
}

Test(post, order_holds_under_any_mix_of_sends_extensions_flushes_and_drains)
{
	unsigned congested_rounds = 0;

	while (sent < WH_COUNT_OF(sizes)) {
		size_t size = draw_magnitude(14) * WH_MAIL_ALIGNMENT;
		bool extends = draw(3) == 0 && wh_post_latest(sender, 1, sent - 1) != NULL;
		void *added = extends ? wh_post_extend(sender, 1, size) : NULL;

		if (added != NULL) {
			memset(added, (uint8_t)(sent - 1), size);
			sizes[sent - 1] += size;
		} else {
			send_next(1, size);
		}
		if (draw(10) == 0)
			wh_post_flush(sender);
		if (draw(40) == 0)
			wh_post_drain(receiver, expect_next, NULL);
		congested_rounds += sender->congested != 0;
	}
	deliver_all();
	cr_assert_gt(congested_rounds, 0);
	cr_assert_eq(sender->heap->used_bytes, 0);
}

Test(post, only_the_last_unflushed_mail_can_be_changed)
{
	void *body = wh_post_open(sender, 1, WH_MAIL_ACK, 8);

	cr_assert_eq(wh_post_latest(sender, 1, WH_MAIL_ACK), body);
	cr_assert_null(wh_post_latest(sender, 2, WH_MAIL_ACK));
	wh_post_open(sender, 1, WH_MAIL_RUN, 8);
	cr_assert_null(wh_post_latest(sender, 1, WH_MAIL_ACK));
	wh_post_flush(sender);
	cr_assert_null(wh_post_latest(sender, 1, WH_MAIL_RUN));
}

Test(post, an_extension_that_does_not_fit_changes_nothing)
{
	send_next(1, 8);
	cr_assert_null(wh_post_extend(sender, 1, WH_RING_BYTES));
	deliver_all();
}
