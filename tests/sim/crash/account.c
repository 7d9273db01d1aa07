#include "tests/sim/crash/account.h"

struct history *history;

struct copy *account_publish(struct account *account, const struct letter *letter, uint32_t ttl_ms,
			     uint64_t calls, bool in_transaction)
{
	struct copy *copy = &account->copies[account->count++];

	*copy = (struct copy){
		.id = letter->id,
		.digest = letter_digest(letter),
		.route_digest =
			letter_route_digest(text_or_empty(letter->exchange), wh_text(letter->key)),
		.state = in_transaction ? UNCOMMITTED : READY,
		.subqueue = WH_MIN(letter->priority, account->priority_max),
		.life = history->life,
		.crashes_before = history->crashes,
		.ttl_ms = WH_MIN(ttl_ms, account->ttl_ms),
		.length_max = account->length_max,
		.delivery_limit = account->delivery_limit,
		.sent_us = unix_us(),
		.published_at = calls,
		.lasting = (letter->persistent || account->is_quorum || account->is_holder) &&
			   account->durable && !account->exclusive,
		/* A holder keeps a transient message, but the graves do not. */
		.owes_letter = account->has_graves && letter->persistent,
		.has_graves = account->has_graves,
		.at_least_once = account->at_least_once,
	};

	struct wh_writer properties = wh_writer_of(copy->properties, sizeof(copy->properties));

	letter_write_properties(&properties, letter);
	copy->properties_bytes = (uint8_t)wh_written(&properties).size;
	return copy;
}

void account_commit(struct account *account, uint64_t calls)
{
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		if (copy->state == UNCOMMITTED) {
			copy->state = READY;
			copy->published_at = calls;
		}
	}
}

void account_roll_back(struct account *account)
{
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		if (copy->state == UNCOMMITTED) {
			copy->state = GONE_FOR_GOOD;
			copy->has_graves = copy->owes_letter = false;
		}
	}
}

void account_settle(struct copy *copy, const struct wh_method *verdict, uint64_t calls)
{
	if (copy->state != HELD)
		return;
	copy->state = verdict->requeue ? RETURNING : GONE;
	copy->settled_at = calls;
	copy->returns_max += verdict->requeue;
	if (verdict->id == WH_BASIC_ACK)
		copy->owes_letter = false;
	else if (!verdict->requeue)
		copy->rejected = true;
}

void account_line_up(struct account *account)
{
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		if (copy->state == RETURNING) {
			copy->state = account->retry_ms_max > 0 ? WAITING : READY;
			copy->back_us = 0;
		}
		if (copy->state == WAITING && copy->back_us != 0 && copy->back_us < unix_us())
			copy->state = READY;
		copy->in_place = copy->state == READY || copy->state == WAITING;
	}
}

void account_time_retries(struct account *account)
{
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		if (copy->state == WAITING && copy->back_us == 0)
			copy->back_us = unix_us() + account->retry_ms_max * WH_MILLISECOND_US;
	}
}

void account_will_take(struct account *account, bool no_ack)
{
	account_line_up(account);
	account->taken_from = account->taking = true;
	account->no_ack = no_ack;
	account->asked_us = unix_us();
}

void account_will_purge(struct account *account)
{
	account_line_up(account);
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		copy->doomed = copy->in_place;
		copy->owes_letter &= !copy->doomed;
	}
}

void account_will_delete(struct account *account)
{
	account_roll_back(account);
	account_line_up(account);
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		copy->doomed = true;
		copy->owes_letter = false;
	}
}

void account_close(struct account *account)
{
	account_roll_back(account);
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		if (copy->state != HELD && (copy->state >= GONE || !account->taking))
			continue;
		copy->taken_unseen |= copy->state != HELD && account->no_ack;
		if (copy->state == HELD || account->retry_ms_max > 0)
			copy->state = RETURNING;
		copy->returns_max++;
		copy->closes++;
		copy->owes_letter &= !copy->taken_unseen;
		copy->redelivered = WH_MAX(copy->redelivered, MAYBE_FLAGGED);
	}
	account->taking = false;
}

static void outlive(struct copy *copy, bool crashed, uint64_t vouched)
{
	if (copy->accepted_us == 0)
		copy->accepted_us = unix_us();
	/* A clean stop syncs all that had arrived. */
	copy->safe |= copy->lasting && !crashed && copy->life == history->life &&
		      copy->published_at < vouched;
	if (!copy->lasting || (copy->state == GONE && !crashed && copy->settled_at < vouched)) {
		copy->state = GONE_FOR_GOOD;
		return;
	}
	copy->doubtful |= !copy->safe || copy->state == GONE || copy->taken_unseen || copy->doomed;
	copy->taken_unseen = copy->doomed = false;
	copy->returns_min = 0;
	/* Its retry may be waiting still. */
	copy->state = copy->returns_max > 0 ? RETURNING : READY;
}

void account_end_life(struct account *account, bool crashed, uint64_t vouched)
{
	account_close(account);
	for (struct copy *copy = first_copy(account); copy < copies_end(account); copy++) {
		if (copy->state == GONE_FOR_GOOD)
			continue;
		outlive(copy, crashed, vouched);
		if (crashed && account->taken_from)
			copy->redelivered = WH_MAX(copy->redelivered, MAYBE_FLAGGED);
	}
}
