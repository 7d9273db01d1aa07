/* A channel's unacknowledged deliveries: which delivery tag is which number of which consumer. It
 * checks acks and tells the shards what is settled. It works in runs of up to 64 deliveries, so
 * acks that come in order cost next to nothing each. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/timer.h"
#include "dataplane/lib/window.h"

/* Owner: the control core. All zeroes is an empty unacked map. */
struct wh_unacked {
	struct wh_window ranges;
	uint64_t count;
	bool is_transactional; /* then acks are checked at once, and held until the commit */
	struct wh_window tx_acks;
	enum {
		WH_TX_OPEN,
		WH_TX_COMMITS,
		WH_TX_ROLLS_BACK,
	} tx_end;
	struct wh_window deferred; /* acks, in their order */
};

void wh_unacked_add(struct wh_unacked *unacked, struct wh_heap *heap,
		    const struct wh_msg_tag_range *msg);

/* Settles tags in order. At one that is not outstanding it stops, stores it and returns false. */
bool wh_unacked_settle(struct wh_unacked *unacked, struct wh_ipc *ipc, const struct wh_msg_ack *ack,
		       uint64_t *unknown_tag);

/* Keeps the ack for later if it spans many runs, or follows one that was kept. Returns whether it
 * has. */
bool wh_unacked_defer(struct wh_unacked *unacked, struct wh_heap *heap,
		      const struct wh_msg_ack *ack);

/* Has the steps that follow end the transaction. */
void wh_unacked_end_tx(struct wh_unacked *unacked, bool commit);

static inline size_t wh_unacked_deferred_count(const struct wh_unacked *unacked)
{
	return unacked->deferred.end - unacked->deferred.first;
}

static inline bool wh_unacked_has_deferred(const struct wh_unacked *unacked)
{
	return unacked->tx_end != WH_TX_OPEN || !wh_window_empty(&unacked->deferred);
}

/* Does a little of what is postponed. If that is an ack of a tag that is not outstanding, it
 * returns false, with the ack in `refused` and that tag as its first. */
bool wh_unacked_step(struct wh_unacked *unacked, struct wh_ipc *ipc, struct wh_msg_ack *refused);

/* Does all of it, up to any ack that is refused. */
void wh_unacked_catch_up(struct wh_unacked *unacked, struct wh_ipc *ipc);

/* Catches up first, and does all in one step. */
void wh_unacked_requeue_all(struct wh_unacked *unacked, struct wh_ipc *ipc);

/* When the ack for a delivery is overdue, or WH_NEVER. */
uint64_t wh_ack_deadline_us(uint64_t delivered_us, uint32_t timeout_ms);

/* The earliest time at which an ack is overdue, or WH_NEVER; and the timeout that it has. */
uint64_t wh_unacked_deadline_us(const struct wh_unacked *unacked, uint32_t *timeout_ms);

/* Forgets everything, without a word to the shards. */
void wh_unacked_clear(struct wh_unacked *unacked, struct wh_heap *heap);
