#include <stdio.h>

#include "tests/sim/crash/clerk.h"

#define NOT_FOUND 404
#define RETRY_STEPS 3 /* from the least delay to the greatest */

void desk_init(struct desk *desk, unsigned number)
{
	snprintf(desk->exchange, NAME_BYTES, "exchange-%u", number);
	snprintf(desk->hearse, NAME_BYTES, "hearse-%u", number);
	snprintf(desk->crypt, NAME_BYTES, "crypt-%u", number);
	for (unsigned at = 0; at < GRAVES; at++)
		snprintf(desk->graves[at], NAME_BYTES, "grave-%u-%u", number, at);
	for (unsigned at = 0; at < ACCOUNTS; at++)
		snprintf(desk->accounts[at].name, NAME_BYTES, "queue-%u-%u", number, at);
	snprintf(desk->later, NAME_BYTES, "later-%u", number);
	if (chance(40)) {
		desk->accounts[HOLDER].is_holder = true;
		snprintf(desk->accounts[HOLDER].name, NAME_BYTES, "amq.delayed.later-%c",
			 '0' + number);
	}
}

const char *desk_queue_name(const struct desk *desk, unsigned queue)
{
	return queue < ACCOUNTS ? desk->accounts[queue].name : desk->graves[queue - ACCOUNTS];
}

struct wh_method desk_count(const struct desk *desk, unsigned queue)
{
	return METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(desk_queue_name(desk, queue)),
			 .passive = true);
}

static void ask(struct fact *fact, bool holds)
{
	if (fact->holds != holds || fact->certainty == UNKNOWN)
		*fact = (struct fact){ holds, ASKED };
}

static void resolve(struct fact *fact, bool answered)
{
	if (fact->certainty == ASKED)
		fact->certainty = answered ? SURE : UNKNOWN;
}

static void resolve_all(struct desk *desk, bool answered)
{
	resolve(&desk->exchange_exists, answered);
	for (unsigned at = 0; at < ACCOUNTS; at++) {
		resolve(&desk->accounts[at].exists, answered);
		resolve(&desk->accounts[at].bound, answered);
	}
}

void desk_note_answer(struct desk *desk)
{
	resolve_all(desk, true);
}

void desk_end_life(struct desk *desk, bool crashed, uint64_t vouched)
{
	resolve_all(desk, false);
	for (unsigned at = 0; at < ACCOUNTS; at++) {
		struct account *account = &desk->accounts[at];

		account_end_life(account, crashed, vouched);
		if (!account->durable || account->exclusive)
			account->exists = account->bound = (struct fact){ false, SURE };
	}
}

static struct wh_method declare_exchange(const char *name, const char *type)
{
	return METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(name), .type = wh_text(type),
			 .durable = true);
}

struct wh_method desk_toggle_exchange(struct desk *desk)
{
	ask(&desk->exchange_exists, !desk->exchange_exists.holds);
	if (desk->exchange_exists.holds)
		return declare_exchange(desk->exchange, "fanout");
	for (unsigned at = 0; at < ACCOUNTS; at++)
		ask(&desk->accounts[at].bound, false);
	return METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(desk->exchange));
}

/* A limit takes from the highest priority first, which the accounts do not follow. */
static void draw_rules(struct account *account)
{
	account->durable = chance(88);
	account->exclusive = chance(5);
	account->has_graves = chance(45);
	account->idle = chance(15);
	account->priority_max = PICK(0, 0, 0, 1, 4);
	account->ttl_ms = chance(25) ? PICK(0, 5, 200, 3000, 60000) : NO_LIMIT;
	account->length_max =
		account->priority_max == 0 && chance(25) ? draw_magnitude(7) : NO_LIMIT;
	account->delivery_limit =
		chance(account->has_graves ? 50 : 15) ? PICK(0, 0, 1, 2, 5) : NO_LIMIT;
	account->retry_ms_max = chance(25) ? RETRY_STEPS * PICK(1, 30, 1000, 10000) : 0;
	account->retry_type = (const char *[]){ "all", "failed", "returned" }[draw(3)];
	account->at_least_once = account->has_graves && chance(40);
	/* With priorities and a limit of its own, it keeps the order that the accounts follow. */
	account->is_quorum = account->durable && !account->exclusive && !account->has_graves &&
			     account->priority_max > 0 && account->delivery_limit != NO_LIMIT;
}

static void draw_holder_rules(struct account *account)
{
	account->durable = chance(88);
	account->has_graves = account->idle = true;
	account->ttl_ms = account->length_max = account->delivery_limit = NO_LIMIT;
}

static struct wh_method declare_later(const struct desk *desk, const struct account *holder,
				      struct arguments *arguments)
{
	arguments_add_text(arguments, "x-delayed-type", "direct");
	arguments_add_text(arguments, "alternate-exchange", desk->hearse);
	return METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(desk->later),
			 .type = wh_text("x-delayed-message"), .durable = holder->durable,
			 .arguments = wh_bytes_of(arguments->bytes, arguments->size));
}

struct wh_method desk_declare(struct desk *desk, struct account *account)
{
	static struct arguments arguments;

	if (!account->exists.holds)
		(account->is_holder ? draw_holder_rules : draw_rules)(account);
	ask(&account->exists, true);
	arguments.size = 0;
	if (account->is_holder)
		return declare_later(desk, account, &arguments);
	if (account->has_graves)
		arguments_add_text(&arguments, "x-dead-letter-exchange", desk->hearse);
	if (account->at_least_once)
		arguments_add_text(&arguments, "x-dead-letter-strategy", "at-least-once");
	if (account->is_quorum)
		arguments_add_text(&arguments, "x-queue-type", "quorum");
	if (account->priority_max > 0)
		arguments_add_number(&arguments, "x-max-priority", account->priority_max);
	if (account->ttl_ms != NO_LIMIT)
		arguments_add_number(&arguments, "x-message-ttl", account->ttl_ms);
	if (account->length_max != NO_LIMIT)
		arguments_add_number(&arguments, "x-max-length", account->length_max);
	if (account->delivery_limit != NO_LIMIT)
		arguments_add_number(&arguments, "x-delivery-limit", account->delivery_limit);
	if (account->retry_ms_max > 0) {
		arguments_add_text(&arguments, "x-delayed-retry-type", account->retry_type);
		arguments_add_number(&arguments, "x-delayed-retry-min",
				     account->retry_ms_max / RETRY_STEPS);
		arguments_add_number(&arguments, "x-delayed-retry-max", account->retry_ms_max);
	}
	TRACE("%s: durable %d, exclusive %d, graves %d, priorities %u, TTL %d, length %d, "
	      "deliveries %d, retries %s up to %u",
	      account->name, account->durable, account->exclusive, account->has_graves,
	      account->priority_max, (int)account->ttl_ms, (int)account->length_max,
	      (int)account->delivery_limit, account->retry_type, account->retry_ms_max);
	return METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(account->name),
			 .durable = account->durable, .exclusive = account->exclusive,
			 .arguments = wh_bytes_of(arguments.bytes, arguments.size));
}

struct wh_method desk_delete(const struct desk *desk, struct account *account)
{
	ask(&account->exists, false);
	ask(&account->bound, false);
	account_will_delete(account);
	if (account->is_holder)
		return METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(desk->later));
	return METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(account->name));
}

struct wh_method desk_bind(const struct desk *desk, struct account *account, bool bound)
{
	ask(&account->bound, bound);
	return METHOD_OF(bound ? WH_QUEUE_BIND : WH_QUEUE_UNBIND, .queue = wh_text(account->name),
			 .exchange = wh_text(desk->exchange));
}

static void probe(struct peer *peer, struct fact *fact, enum wh_method_id declare, const char *name)
{
	peer->reckless = true;
	peer_call(peer, declare == WH_QUEUE_DECLARE
				? METHOD_OF(declare, .queue = wh_text(name), .passive = true)
				: METHOD_OF(declare, .exchange = wh_text(name), .passive = true));
	peer->reckless = false;

	bool exists = peer->closed_with != NOT_FOUND;

	EXPECT(fact->certainty == UNKNOWN || fact->holds == exists, "%s is %s", name,
	       exists ? "back" : "lost");
	*fact = (struct fact){ exists, SURE };
	if (!exists)
		peer_reopen(peer);
}

static void dig_graves(struct desk *desk, struct peer *peer)
{
	struct wh_bytes hearse = wh_text(desk->hearse), crypt = wh_text(desk->crypt);

	peer_call(peer, declare_exchange(desk->hearse, "topic"));
	peer_call(peer, declare_exchange(desk->crypt, "fanout"));
	peer_call(peer, METHOD_OF(WH_EXCHANGE_BIND, .destination = crypt, .exchange = hearse,
				  .routing_key = wh_text("*")));
	for (unsigned at = 0; at < GRAVES; at++) {
		struct wh_bytes name = wh_text(desk->graves[at]);

		peer_call(peer, METHOD_OF(WH_QUEUE_DECLARE, .queue = name, .durable = true));
		peer_call(peer, METHOD_OF(WH_QUEUE_BIND, .queue = name,
					  .exchange = at == 0 ? hearse : crypt,
					  .routing_key = wh_text("#")));
	}
	desk->has_graves = true;
}

void desk_survey(struct desk *desk, struct peer *peer)
{
	if (!desk->has_graves)
		dig_graves(desk, peer);
	probe(peer, &desk->exchange_exists, WH_EXCHANGE_DECLARE, desk->exchange);
	for (unsigned at = 0; at < ACCOUNTS; at++) {
		struct account *account = &desk->accounts[at];

		if (account->is_holder)
			probe(peer, &account->exists, WH_EXCHANGE_DECLARE, desk->later);
		else
			probe(peer, &account->exists, WH_QUEUE_DECLARE, account->name);
		if (account->exists.holds) {
			/* This closes the channel unless the arguments are as they were. */
			peer_call(peer, desk_declare(desk, account));
			account_line_up(account);
			account_counted(account,
					peer_call(peer, desk_count(desk, at)).message_count);
			account_time_retries(account);
		} else {
			account_deleted(account);
		}
		if (!account->exists.holds || !desk->exchange_exists.holds)
			account->bound = (struct fact){ false, SURE };
		else if (account->bound.certainty == UNKNOWN)
			peer_call(peer, desk_bind(desk, account, chance(50)));
		desk_note_answer(desk);
	}
}
