/* What a clerk does of its own accord. */
#include <stdio.h>

#include "dataplane/message/message.h"
#include "tests/sim/client.h"
#include "tests/sim/crash/clerk.h"

#define BURST_MAX 24
#define HUGE_BODY_BYTES (300 * WH_KIB) /* more than a usual record */
#define BYTES_PER_LIFE_MAX WH_MIB      /* after which all bodies are small */

static size_t draw_body_bytes(void)
{
	static size_t published_bytes;
	size_t bytes = draw_magnitude(11);

	if (published_bytes >= BYTES_PER_LIFE_MAX)
		return draw(100);
	if (draw(400) < run.plan.large_bodies)
		bytes = chance(90) ? WH_SMALL_CONTENT_MAX - 200 + draw(PICK(220, 30000))
				   : draw(HUGE_BODY_BYTES);
	published_bytes += bytes;
	return bytes;
}

static bool may_send(const struct clerk *clerk)
{
	return clerk->peer->client->state == CLIENT_OPEN && clerk->mode >= PLAIN &&
	       clerk->call != WH_TX_COMMIT && clerk->call != WH_CHANNEL_CLOSE &&
	       clerk->call != WH_TX_SELECT && clerk->call != WH_CONFIRM_SELECT;
}

/* To one queue, or with `target` NULL to all that are bound. */
static void publish(struct clerk *clerk, const struct account *target, unsigned persistent_percent)
{
	struct desk *desk = clerk->desk;
	uint32_t ttl_ms = chance(8) ? PICK(0, 3, 100, 2000, 50000) : NO_LIMIT;
	char expiration[NAME_BYTES];
	struct letter letter = {
		.id = letter_id(draw_body_bytes()),
		.exchange = target == NULL ? desk->exchange : NULL,
		.key = target == NULL ? "all" : target->name,
		.expiration = ttl_ms != NO_LIMIT ? expiration : NULL,
		.reply_to = chance(10) ? desk->hearse : NULL,
		.priority = PICK(0, 0, 1, 2, 9),
		.persistent = chance(persistent_percent),
	};

	if (target != NULL && target->is_holder) {
		letter.exchange = desk->later;
		letter.key = "due";
		letter.expiration = NULL;
		letter.delay_ms = ttl_ms = PICK(1, 5, 200, 3000, 50000);
	}
	snprintf(expiration, sizeof(expiration), "%u", ttl_ms);
	for (unsigned at = 0; at < ACCOUNTS; at++) {
		if (desk->accounts[at].count == COPIES_MAX)
			return;
	}
	for (unsigned at = 0; at < ACCOUNTS; at++) {
		struct account *account = &desk->accounts[at];
		bool reached = target == NULL ? account->bound.holds : account == target;

		clerk->published[clerk->peer->published][at] =
			reached ? account_publish(account, &letter, ttl_ms, clerk->calls,
						  clerk->mode == TRANSACTING)
				: NULL;
	}
	peer_publish(clerk->peer, letter);
}

static void publish_some(struct clerk *clerk)
{
	const struct account *account = &clerk->desk->accounts[draw(ACCOUNTS)];
	bool fans_out = chance(30);
	unsigned persistent_percent = PICK(0, 50, 90, 100, 100);

	if (!(fans_out ? clerk->desk->exchange_exists : account->exists).holds)
		return;
	for (uint64_t left = 1 + draw(PICK(2, BURST_MAX));
	     left > 0 && may_send(clerk) && clerk->peer->published < LETTERS_MAX; left--)
		publish(clerk, fans_out ? NULL : account, persistent_percent);
}

static void settle_some(struct clerk *clerk)
{
	for (uint64_t left = 1 + draw(BURST_MAX); left > 0 && clerk->held_count > clerk->stuck;
	     left--) {
		size_t index = clerk->stuck + draw(2) * draw(clerk->held_count - clerk->stuck);
		struct wh_method verdict = { WH_BASIC_ACK };
		unsigned queue = clerk->held[index].queue;
		bool fails_often =
			queue < ACCOUNTS && counts_deliveries(&clerk->desk->accounts[queue]);

		if (chance(fails_often ? 75 : 30))
			verdict = METHOD_OF(PICK(WH_BASIC_NACK, WH_BASIC_REJECT),
					    .requeue = chance(fails_often ? 90 : 35));
		verdict.multiple = verdict.id != WH_BASIC_REJECT && clerk->stuck == 0 && chance(15);
		if (clerk->held[index].verdict == WH_NO_METHOD)
			clerk_settle(clerk, index, verdict);
	}
}

static void call_about(struct clerk *clerk, unsigned queue)
{
	struct desk *desk = clerk->desk;
	struct account *account = &desk->accounts[queue];
	uint64_t choice = draw(100);

	if (account->taking) {
		if (choice < 30)
			clerk_cancel(clerk, queue);
	} else if (!account->exists.holds || choice < 10) {
		account_line_up(account);
		clerk_call(clerk, queue,
			   account->is_holder && account->exists.holds
				   ? desk_count(desk, queue)
				   : desk_declare(desk, account));
	} else if (choice < 14) {
		account_will_purge(account);
		clerk_call(clerk, queue,
			   METHOD_OF(WH_QUEUE_PURGE, .queue = wh_text(account->name)));
	} else if (choice < 17) {
		clerk_call(clerk, queue, desk_delete(desk, account));
	} else if (choice < 40) {
		if (desk->exchange_exists.holds && !account->is_holder)
			clerk_call(clerk, queue, desk_bind(desk, account, chance(70)));
	} else if (!account->idle) {
		clerk_take(clerk, queue, choice < 75 ? WH_BASIC_GET : WH_BASIC_CONSUME, chance(15));
	}
}

static void call(struct clerk *clerk)
{
	unsigned grave = draw(GRAVES);

	if (clerk->mode == TRANSACTING && chance(45))
		clerk_end_transaction(clerk, chance(85));
	else if (clerk->peer->published == LETTERS_MAX || chance(2))
		clerk_call(clerk, 0, METHOD_OF(WH_CHANNEL_CLOSE, .reply_code = 200));
	else if (chance(clerk->desk->exchange_exists.holds ? 1 : 30))
		clerk_call(clerk, 0, desk_toggle_exchange(clerk->desk));
	else if (chance(6))
		clerk_call(clerk, 0, METHOD_OF(WH_BASIC_QOS, .prefetch_count = draw_magnitude(6)));
	else if (clerk->mourning[grave] && chance(10))
		clerk_cancel(clerk, ACCOUNTS + grave);
	else if (!clerk->mourning[grave] && chance(2))
		clerk_take(clerk, ACCOUNTS + grave, WH_BASIC_CONSUME, false);
	else
		call_about(clerk, draw(ACCOUNTS));
}

static void prepare_channel(struct clerk *clerk)
{
	if (clerk->mode == CLOSED) {
		peer_forget_channel(clerk->peer);
		clerk->mode = OPENED;
		clerk_call(clerk, 0, METHOD_OF(WH_CHANNEL_OPEN));
		return;
	}
	clerk->mode = PICK(PLAIN, CONFIRMING, CONFIRMING, CONFIRMING, TRANSACTING, TRANSACTING);
	if (clerk->mode != PLAIN)
		clerk_call(clerk, 0,
			   METHOD_OF(clerk->mode == CONFIRMING ? WH_CONFIRM_SELECT : WH_TX_SELECT));
}

void clerk_act(struct clerk *clerk)
{
	bool may_call = clerk->peer->client->state == CLIENT_OPEN && clerk->call == WH_NO_METHOD;

	if (may_call && clerk->mode < PLAIN)
		prepare_channel(clerk);
	else if (may_call && chance(60))
		call(clerk);
	else if (may_send(clerk) && chance(may_call ? 100 : 25))
		(chance(50) ? publish_some : settle_some)(clerk);
}
