/* A channel's unacknowledged deliveries: which delivery tag is which number of which consumer. It
 * checks acks and tells the shards what is settled. It works in runs of up to 64 deliveries, so
 * acks that come in order cost next to nothing each. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/timer.h"
#include "dataplane/lib/window.h"

/* Owner: the control core. All zeroes is an empty ledger. */
struct wh_ledger {
	struct wh_window runs;
	uint64_t unacknowledged;
	bool transacts; /* then what is settled is checked at once, and held until the commit */
	struct wh_window held;
	enum {
		WH_TX_GOES_ON,
		WH_TX_COMMITS,
		WH_TX_ROLLS_BACK,
	} ending;
	struct wh_window postponed; /* acks, in their order */
};

void wh_ledger_add(struct wh_ledger *ledger, struct wh_heap *heap,
		   const struct wh_msg_tag_range *msg);

/* Settles tags in order. At one that is not outstanding it stops, stores it and returns false. */
bool wh_ledger_settle(struct wh_ledger *ledger, struct wh_ipc *ipc, const struct wh_msg_ack *ack,
		      uint64_t *unknown_tag);

/* Keeps the ack for later if it spans many runs, or follows one that was kept. Returns whether it
 * has. */
bool wh_ledger_postpone(struct wh_ledger *ledger, struct wh_heap *heap,
			const struct wh_msg_ack *ack);

/* Has the steps that follow end the transaction. */
void wh_ledger_postpone_end(struct wh_ledger *ledger, bool commit);

static inline size_t wh_ledger_postponed_acks(const struct wh_ledger *ledger)
{
	return ledger->postponed.end - ledger->postponed.first;
}

static inline bool wh_ledger_is_behind(const struct wh_ledger *ledger)
{
	return ledger->ending != WH_TX_GOES_ON || !wh_window_empty(&ledger->postponed);
}

/* Does a little of what is postponed. If that is an ack of a tag that is not outstanding, it
 * returns false, with the ack in `refused` and that tag as its first. */
bool wh_ledger_step(struct wh_ledger *ledger, struct wh_ipc *ipc, struct wh_msg_ack *refused);

/* Does all of it, up to any ack that is refused. */
void wh_ledger_catch_up(struct wh_ledger *ledger, struct wh_ipc *ipc);

/* Catches up first, and does all in one step. */
void wh_ledger_requeue_all(struct wh_ledger *ledger, struct wh_ipc *ipc);

/* When the ack for a delivery is overdue, or WH_NEVER. */
uint64_t wh_run_deadline_us(uint64_t delivered_us, uint32_t timeout_ms);

/* The earliest time at which an ack is overdue, or WH_NEVER; and the timeout that it has. */
uint64_t wh_ledger_deadline_us(const struct wh_ledger *ledger, uint32_t *timeout_ms);

/* Forgets everything, without a word to the shards. */
void wh_ledger_clear(struct wh_ledger *ledger, struct wh_heap *heap);
