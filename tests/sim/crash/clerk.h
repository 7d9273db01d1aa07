/* A clerk is a client with queues and exchanges of its own, and one channel. So it knows the order
 * of all that happens to them. It has at most one call open, but publishes and acks meanwhile.
 *
 *     exchange --bound or not--> queues --dead letters--> hearse --> grave 0
 *     delayed-message exchange --when due, as its alternate--^  `--> crypt --> grave 1
 *
 * A desk that has the latter keeps its last account for the holder of that.
 */
#pragma once

#include "tests/sim/crash/account.h"

#define CLERKS_MAX 4
#define ACCOUNTS 3
#define HOLDER (ACCOUNTS - 1)
#define QUEUES (ACCOUNTS + GRAVES) /* by number, the graves last */

/* What outlasts the broker's lives. */
struct desk {
	char exchange[NAME_BYTES], hearse[NAME_BYTES], crypt[NAME_BYTES], later[NAME_BYTES],
		graves[GRAVES][NAME_BYTES];
	bool has_graves;
	struct fact exchange_exists;
	struct account accounts[ACCOUNTS];
};

struct holding {
	uint64_t tag;
	unsigned queue;
	struct copy *copy;
	enum wh_method_id verdict; /* that awaits a commit */
	bool requeue;
};

struct clerk {
	struct desk *desk;
	struct peer *peer;
	enum {
		CLOSED,
		OPENED,
		PLAIN,
		CONFIRMING,
		TRANSACTING
	} mode;
	uint64_t calls, vouched; /* how many it has made, and had answered */
	enum wh_method_id call;  /* that is open */
	unsigned call_queue;
	bool mourning[GRAVES]; /* it has a consumer there */

	struct copy *published[LETTERS_MAX][ACCOUNTS];
	struct holding *held; /* by tag */
	size_t held_count, held_capacity;
	size_t stuck; /* how many of the first it never settles */
};

/* desk.c: the definitions. */

void desk_init(struct desk *desk, unsigned number);
const char *desk_queue_name(const struct desk *desk, unsigned queue);
struct wh_method desk_count(const struct desk *desk, unsigned queue);
void desk_note_answer(struct desk *desk);
void desk_end_life(struct desk *desk, bool crashed, uint64_t vouched);

/* Checks that what was defined is still so, and settles what was left open. It waits. */
void desk_survey(struct desk *desk, struct peer *peer);

/* These return the method to call, and note that it was. */
struct wh_method desk_toggle_exchange(struct desk *desk);
struct wh_method desk_declare(struct desk *desk, struct account *account);
struct wh_method desk_delete(const struct desk *desk, struct account *account);
struct wh_method desk_bind(const struct desk *desk, struct account *account, bool bound);

/* clerk.c: the channel. */

/* It waits, and surveys the desk. */
void clerk_start(struct clerk *clerk);

void clerk_call(struct clerk *clerk, unsigned queue, struct wh_method method);
void clerk_take(struct clerk *clerk, unsigned queue, enum wh_method_id how, bool no_ack);
void clerk_cancel(struct clerk *clerk, unsigned queue);
void clerk_end_transaction(struct clerk *clerk, bool commits);
void clerk_settle(struct clerk *clerk, size_t index, struct wh_method verdict);

/* habits.c: does one thing at random, if it can. */
void clerk_act(struct clerk *clerk);

/* drain.c */

/* Takes all that is left, and checks that nothing is missing. It leaves a few messages
 * unacknowledged, and returns their bytes. */
size_t clerk_drain(struct clerk *clerk);

void clerk_ack_all(struct clerk *clerk);
void clerk_clear_desk(struct clerk *clerk);
