/* The end of the last life. */
#include "tests/sim/crash/clerk.h"

#define DEAD_LETTER_US_MAX (60 * WH_SECOND_US)
#define STUCK_PERCENT 3
#define OVERHEAD_BYTES 256 /* of a message in a record of its own, and in the checkpoint */

static void await_answer(const struct clerk *clerk)
{
	AWAIT(clerk->call == WH_NO_METHOD);
}

static void call(struct clerk *clerk, unsigned queue, struct wh_method method)
{
	clerk_call(clerk, queue, method);
	await_answer(clerk);
}

void clerk_ack_all(struct clerk *clerk)
{
	if (clerk->held_count > 0)
		clerk_settle(clerk, clerk->held_count - 1,
			     METHOD_OF(WH_BASIC_ACK, .multiple = true));
}

static void ack_most(struct clerk *clerk)
{
	while (clerk->held_count > clerk->stuck) {
		if (clerk->held[clerk->stuck].queue < ACCOUNTS && chance(STUCK_PERCENT))
			clerk->stuck++;
		else
			clerk_settle(clerk, clerk->stuck, METHOD_OF(WH_BASIC_ACK));
	}
}

static void await_empty(struct clerk *clerk, unsigned queue)
{
	for (uint64_t pause_us = 100;; pause_us *= 2) {
		call(clerk, QUEUES, desk_count(clerk->desk, queue));
		if (clerk->peer->answer.message_count == 0)
			return;
		world_pause(pause_us);
	}
}

static void empty_queue(struct clerk *clerk, unsigned queue)
{
	clerk_take(clerk, queue, WH_BASIC_CONSUME, false);
	await_answer(clerk);
	await_empty(clerk, queue);
	clerk_cancel(clerk, queue);
	await_answer(clerk);
	ack_most(clerk);
}

static void empty_account(struct clerk *clerk, unsigned queue)
{
	struct account *account = &clerk->desk->accounts[queue];

	if (account->is_holder) {
		await_empty(clerk, queue);
		return;
	}
	if (account->retry_ms_max > 0) {
		account_line_up(account);
		call(clerk, queue, desk_count(clerk->desk, queue));
		world_pause(account->retry_ms_max * WH_MILLISECOND_US + 1);
	}
	empty_queue(clerk, queue);
	for (;;) {
		clerk_take(clerk, queue, WH_BASIC_GET, false);
		await_answer(clerk);
		EXPECT(clerk->peer->answer.id == WH_BASIC_GET_EMPTY, "%s held more than it counted",
		       account->name);
		if (account_found_empty(account))
			return;
		world_pause(WH_SECOND_US);
	}
}

/* Nothing tells a client when a dead letter has arrived. */
static void empty_graves(struct clerk *clerk, const struct account *account)
{
	for (uint64_t pause_us = 1000;; pause_us *= 2) {
		const struct copy *copy = account_missing_letter(account);

		if (copy == NULL)
			return;
		EXPECT(pause_us < DEAD_LETTER_US_MAX,
		       "letter %lx, published to %s in life %u, is gone without its dead letter",
		       copy->id, account->name, copy->life);
		world_pause(pause_us);
		for (unsigned grave = 0; grave < GRAVES; grave++)
			empty_queue(clerk, ACCOUNTS + grave);
	}
}

size_t clerk_drain(struct clerk *clerk)
{
	struct account *accounts = clerk->desk->accounts;
	size_t stuck_bytes = 0;

	await_answer(clerk);
	if (clerk->mode != CLOSED)
		call(clerk, 0, METHOD_OF(WH_CHANNEL_CLOSE, .reply_code = 200));
	peer_forget_channel(clerk->peer);
	call(clerk, 0, METHOD_OF(WH_CHANNEL_OPEN));
	clerk->mode = PLAIN;
	clerk->stuck = 0;
	for (unsigned queue = 0; queue < ACCOUNTS; queue++) {
		if (accounts[queue].exists.holds)
			empty_account(clerk, queue);
	}
	for (unsigned queue = 0; queue < ACCOUNTS; queue++)
		empty_graves(clerk, &accounts[queue]);
	/* Duplicates, and the dead letters of unconfirmed messages, may still be in delayed mail.
	 */
	world_pause(WH_SECOND_US);
	for (unsigned grave = 0; grave < GRAVES; grave++)
		empty_queue(clerk, ACCOUNTS + grave);
	for (size_t at = 0; at < clerk->held_count; at++)
		stuck_bytes += letter_body(clerk->held[at].copy->id).size + OVERHEAD_BYTES;
	return stuck_bytes;
}

void clerk_clear_desk(struct clerk *clerk)
{
	struct desk *desk = clerk->desk;

	for (unsigned at = 0; at < ACCOUNTS; at++)
		call(clerk, QUEUES, desk_delete(desk, &desk->accounts[at]));
	for (unsigned at = 0; at < GRAVES; at++)
		call(clerk, QUEUES, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(desk->graves[at])));
	call(clerk, QUEUES, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(desk->exchange)));
	call(clerk, QUEUES, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(desk->hearse)));
	call(clerk, QUEUES, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(desk->crypt)));
	peer_close(clerk->peer);
}
