#include "tests/sim/crash/clerk.h"

#include "tests/sim/coverage.h"

void clerk_call(struct clerk *clerk, unsigned queue, struct wh_method method)
{
	clerk->calls++;
	clerk->call = method.id;
	clerk->call_queue = queue;
	peer_ask(clerk->peer, method);
}

void clerk_take(struct clerk *clerk, unsigned queue, enum wh_method_id how, bool no_ack)
{
	struct wh_bytes name = wh_text(desk_queue_name(clerk->desk, queue));

	if (queue < ACCOUNTS)
		account_will_take(&clerk->desk->accounts[queue], no_ack);
	else
		clerk->mourning[queue - ACCOUNTS] = true;
	clerk_call(clerk, queue,
		   METHOD_OF(how, .queue = name, .consumer_tag = name, .no_ack = no_ack));
}

void clerk_cancel(struct clerk *clerk, unsigned queue)
{
	clerk_call(clerk, queue,
		   METHOD_OF(WH_BASIC_CANCEL,
			     .consumer_tag = wh_text(desk_queue_name(clerk->desk, queue))));
}

static void apply_verdicts(struct clerk *clerk)
{
	size_t kept = 0;

	for (size_t at = 0; at < clerk->held_count; at++) {
		const struct holding *holding = &clerk->held[at];
		struct wh_method verdict = { holding->verdict, .requeue = holding->requeue };

		if (verdict.id == WH_NO_METHOD)
			clerk->held[kept++] = *holding;
		else if (holding->queue < ACCOUNTS)
			account_settle(holding->copy, &verdict, clerk->calls);
		else if (!verdict.requeue)
			holding->copy->letter_settled[holding->queue - ACCOUNTS] = true;
	}
	clerk->held_count = kept;
}

void clerk_settle(struct clerk *clerk, size_t index, struct wh_method verdict)
{
	verdict.delivery_tag = clerk->held[index].tag;
	for (size_t at = verdict.multiple ? 0 : index; at <= index; at++) {
		if (clerk->held[at].verdict == WH_NO_METHOD) {
			clerk->held[at].verdict = verdict.id;
			clerk->held[at].requeue = verdict.requeue;
		}
	}
	if (clerk->mode != TRANSACTING)
		apply_verdicts(clerk);
	peer_send(clerk->peer, verdict);
}

void clerk_end_transaction(struct clerk *clerk, bool commits)
{
	for (size_t at = 0; !commits && at < clerk->held_count; at++)
		clerk->held[at].verdict = WH_NO_METHOD;
	apply_verdicts(clerk);
	for (unsigned at = 0; at < ACCOUNTS; at++) {
		if (commits)
			account_commit(&clerk->desk->accounts[at], clerk->calls);
		else
			account_roll_back(&clerk->desk->accounts[at]);
	}
	clerk_call(clerk, 0, METHOD_OF(commits ? WH_TX_COMMIT : WH_TX_ROLLBACK));
}

static void on_confirm(void *context, size_t index, bool acked)
{
	struct clerk *clerk = context;

	EXPECT(acked, "a publish was nacked");
	for (unsigned at = 0; at < ACCOUNTS; at++) {
		if (clerk->published[index][at] != NULL)
			copy_confirmed(clerk->published[index][at]);
	}
}

static void on_closed(struct clerk *clerk)
{
	for (unsigned at = 0; at < ACCOUNTS; at++)
		account_close(&clerk->desk->accounts[at]);
	memset(clerk->mourning, 0, sizeof(clerk->mourning));
	clerk->held_count = 0;
	clerk->mode = CLOSED;
}

static void on_answer_about(struct account *account, const struct wh_method *answer)
{
	if (answer->id == WH_QUEUE_DECLARE_OK || answer->id == WH_BASIC_GET_EMPTY ||
	    answer->id == WH_BASIC_GET_OK || answer->id == WH_BASIC_CONSUME_OK)
		account_time_retries(account);
	switch (answer->id) {
	case WH_BASIC_GET_EMPTY:
		account_found_empty(account);
		account->taking = false;
		break;
	case WH_BASIC_GET_OK:
	case WH_BASIC_CANCEL_OK:
		account->taking = false;
		break;
	case WH_QUEUE_DECLARE_OK:
		account_counted(account, answer->message_count);
		break;
	case WH_QUEUE_PURGE_OK:
		cover(EVENT_PURGE);
		account_counted(account, answer->message_count);
		account_purged(account);
		break;
	case WH_QUEUE_DELETE_OK:
		cover(EVENT_DELETE);
		account_counted(account, answer->message_count);
		account_deleted(account);
		break;
	case WH_EXCHANGE_DELETE_OK:
		if (account->is_holder)
			account_deleted(account);
		break;
	default:
		break;
	}
}

static void on_answer(void *context, const struct wh_method *answer)
{
	struct clerk *clerk = context;

	if (answer->id == WH_TX_COMMIT_OK)
		cover(EVENT_COMMIT);
	clerk->vouched = clerk->calls;
	clerk->call = WH_NO_METHOD;
	desk_note_answer(clerk->desk);
	for (unsigned at = 0; at < ACCOUNTS; at++)
		account_vouched(&clerk->desk->accounts[at], clerk->vouched,
				answer->id == WH_TX_COMMIT_OK);
	if (answer->id == WH_CHANNEL_CLOSE_OK)
		on_closed(clerk);
	else if (clerk->call_queue < ACCOUNTS)
		on_answer_about(&clerk->desk->accounts[clerk->call_queue], answer);
	else if (answer->id == WH_BASIC_CANCEL_OK)
		clerk->mourning[clerk->call_queue - ACCOUNTS] = false;
}

static unsigned queue_named(const struct clerk *clerk, const char *name, unsigned count)
{
	unsigned queue = 0;

	while (queue < count && strcmp(desk_queue_name(clerk->desk, queue), name) != 0)
		queue++;
	EXPECT(queue < count, "a message came from '%s'", name);
	return queue;
}

static void on_receipt(void *context, const struct receipt *receipt)
{
	struct clerk *clerk = context;
	struct account *accounts = clerk->desk->accounts;
	unsigned queue = receipt->consumer[0] != 0 ? queue_named(clerk, receipt->consumer, QUEUES)
						   : clerk->call_queue;
	struct copy *copy;

	if (queue < ACCOUNTS)
		copy = account_delivered(&accounts[queue], receipt);
	else if (receipt->deaths == 0)
		copy = account_mourned(&accounts[HOLDER], queue - ACCOUNTS, receipt);
	else
		copy = account_mourned(
			&accounts[queue_named(clerk, receipt->death_queue, ACCOUNTS)],
			queue - ACCOUNTS, receipt);
	if (queue < ACCOUNTS && accounts[queue].no_ack)
		return;
	if (clerk->held_count == clerk->held_capacity) {
		clerk->held_capacity = 2 * clerk->held_capacity + 16;
		clerk->held = reallocate(clerk->held, clerk->held_capacity * sizeof(*clerk->held));
	}
	clerk->held[clerk->held_count++] = (struct holding){ receipt->tag, queue, copy };
}

void clerk_start(struct clerk *clerk)
{
	static const struct peer_listener listener = { on_confirm, on_answer, on_receipt };

	clerk->peer = peer_connect();
	desk_survey(clerk->desk, clerk->peer);
	clerk->peer->listener = &listener;
	clerk->peer->context = clerk;
	clerk->mode = OPENED;
	clerk->stuck = PICK(0, 0, 1, 3);
}
