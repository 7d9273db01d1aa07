/* A channel's unacknowledged deliveries: which delivery tag is which number of which consumer. It
 * checks acks and tells the shards what is settled. It works in runs of up to 64 deliveries, so
 * acks that come in order cost next to nothing each. */
#pragma once

#include "dataplane/base/timer.h"
#include "dataplane/base/window.h"
#include "dataplane/mail/mail.h"

/* Owner: the control core. All zeroes is an empty ledger. */
struct wh_ledger {
	struct wh_window runs;
	uint64_t unacknowledged;
	bool transacts; /* then what is settled is checked at once, and held until the commit */
	struct wh_window held;
};

void wh_ledger_add(struct wh_ledger *ledger, struct wh_heap *heap, const struct wh_mail_run *mail);

/* Settles tags in order. At one that is not outstanding it stops, stores it and returns false. */
bool wh_ledger_settle(struct wh_ledger *ledger, struct wh_post *post, const struct wh_mail_ack *ack,
		      uint64_t *unknown_tag);

void wh_ledger_requeue_all(struct wh_ledger *ledger, struct wh_post *post);

void wh_ledger_end_transaction(struct wh_ledger *ledger, struct wh_post *post, bool commit);

/* When the ack for a delivery is overdue, or WH_NEVER. */
uint64_t wh_run_deadline_us(uint64_t delivered_us, uint32_t timeout_ms);

/* The earliest time at which an ack is overdue, or WH_NEVER; and the timeout that it has. */
uint64_t wh_ledger_deadline_us(const struct wh_ledger *ledger, uint32_t *timeout_ms);

/* Forgets everything, without a word to the shards. */
void wh_ledger_clear(struct wh_ledger *ledger, struct wh_heap *heap);
