/* What the one client of a queue knows about each message in it, over all the broker's lives, and
 * what the promises then allow. It is told of each method as it is sent and as it is answered. */
#pragma once

#include "tests/sim/peer.h"

#define COPIES_MAX 1500
#define GRAVES 2
#define NO_LIMIT UINT32_MAX
#define NAME_BYTES 24
#define PLAIN_PROPERTIES_BYTES_MAX 64

/* Whether a definition exists. */
struct fact {
	bool holds; /* once all that was asked for is done */
	enum {
		SURE,
		ASKED,
		UNKNOWN /* the broker ended before it answered */
	} certainty;
};

enum copy_state {
	UNCOMMITTED,
	READY,
	RETURNING, /* requeued, so later messages may be on their way already */
	WAITING,   /* perhaps for its retry */
	HELD,
	GONE, /* but a crash may bring it back */
	GONE_FOR_GOOD,
};

enum flagging {
	UNFLAGGED,
	MAYBE_FLAGGED,
	FLAGGED
};

/* One message in one queue. */
struct copy {
	uint64_t id, digest;
	/* For the digest that it has with x-delivery-count: */
	uint64_t route_digest;
	uint8_t properties[PLAIN_PROPERTIES_BYTES_MAX], properties_bytes;

	enum copy_state state;
	enum flagging redelivered;
	uint8_t subqueue;
	unsigned life, crashes_before;
	uint32_t ttl_ms, length_max, delivery_limit;
	uint64_t sent_us, accepted_us;     /* Unix times on either side of its arrival */
	uint64_t published_at, settled_at; /* by the number of calls before each */

	uint32_t returns_min; /* as this life must have counted them */
	uint32_t returns_max;
	uint32_t closes;  /* of a channel that may have held it */
	uint64_t back_us; /* when it is WAITING no longer, or 0 until that is known */

	bool lasting;      /* persistent, in a durable queue */
	bool safe;         /* and confirmed */
	bool doubtful;     /* the end of a life may have taken it */
	bool taken_unseen; /* in this life, perhaps, by an auto-ack consumer */
	bool in_place;     /* it was in the queue before the latest call about that */
	bool doomed;       /* by a purge or a delete that is yet to be answered */

	bool owes_letter; /* it has a dead-letter exchange, and no client may have removed it */
	bool has_graves, at_least_once, rejected;
	unsigned fresh_letters[GRAVES];
	bool letter_settled[GRAVES];
};

/* A holder's messages die of their delay: its exchange leads them to the graves. */
struct account {
	char name[NAME_BYTES];
	struct fact exists, bound;
	bool is_holder, durable, exclusive, has_graves, at_least_once, is_quorum;
	uint8_t priority_max;
	uint32_t ttl_ms, length_max, delivery_limit;
	uint32_t retry_ms_max; /* 0 unless it delays retries */
	const char *retry_type;
	bool idle; /* nobody takes from it until the last life */

	bool taken_from;
	bool taking, no_ack; /* there is a consumer, or a get without its answer */
	uint64_t asked_us;   /* when that was asked for */

	size_t first, count; /* the copies before `first` are gone for good */
	struct copy copies[COPIES_MAX];
};

/* The same for all accounts. */
struct history {
	unsigned life, crashes;
	bool finished;
	uint64_t ended_us; /* the Unix time at which the last life did */
};

extern struct history *history;

static inline uint64_t unix_us(void)
{
	return run.now_us + run.epoch_us;
}

static inline bool counts_deliveries(const struct account *account)
{
	return account->delivery_limit != NO_LIMIT || account->retry_ms_max > 0;
}

static inline struct copy *first_copy(struct account *account)
{
	return account->copies + account->first;
}

static inline const struct copy *copies_end(const struct account *account)
{
	return account->copies + account->count;
}

/* account.c: what the client does. `calls` counts those that it has made. */

struct copy *account_publish(struct account *account, const struct letter *letter, uint32_t ttl_ms,
			     uint64_t calls, bool in_transaction);
void account_commit(struct account *account, uint64_t calls);
void account_roll_back(struct account *account);
void account_settle(struct copy *copy, const struct wh_method *verdict, uint64_t calls);

/* Before a call about a queue that nobody is taking from. */
void account_line_up(struct account *account);

/* That call is answered, so the queue has had every requeue before it. */
void account_time_retries(struct account *account);

void account_will_take(struct account *account, bool no_ack);
void account_will_purge(struct account *account);
void account_will_delete(struct account *account);

/* The channel is closed, with whatever was on its way to it. */
void account_close(struct account *account);

/* `vouched` is how many calls had been answered. */
void account_end_life(struct account *account, bool crashed, uint64_t vouched);

/* verdict.c: what the broker says. */

void copy_confirmed(struct copy *copy);
void account_vouched(struct account *account, uint64_t calls, bool committed);
struct copy *account_delivered(struct account *account, const struct receipt *receipt);
void account_counted(struct account *account, uint64_t count);
void account_purged(struct account *account);
void account_deleted(struct account *account);

/* Returns false if the get-empty proves nothing. */
bool account_found_empty(struct account *account);

/* A dead letter from this queue has come out of that grave. */
struct copy *account_mourned(struct account *account, unsigned grave,
			     const struct receipt *receipt);

/* A message whose dead letter has yet to come, or NULL. For a queue that is empty. */
const struct copy *account_missing_letter(const struct account *account);
