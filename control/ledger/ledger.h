/* A channel's unacknowledged deliveries: which delivery tag is which number of which consumer. It
 * checks acks and tells the shards what is settled. It works in runs of up to 64 deliveries, so
 * acks that come in order cost next to nothing each. */
#pragma once

#include "dataplane/base/window.h"
#include "dataplane/mail/mail.h"

/* Owner: the control core. All zeroes is an empty ledger. */
struct wh_ledger {
	struct wh_window runs;
	uint64_t unacknowledged;
};

void wh_ledger_add(struct wh_ledger *ledger, struct wh_heap *heap, const struct wh_mail_run *mail);

/* Settles tags in order. At one that is not outstanding it stops, stores it and returns false. */
bool wh_ledger_settle(struct wh_ledger *ledger, struct wh_post *post, const struct wh_mail_ack *ack,
		      uint64_t *unknown_tag);

void wh_ledger_requeue_all(struct wh_ledger *ledger, struct wh_post *post);

/* Forgets everything, without a word to the shards. */
void wh_ledger_clear(struct wh_ledger *ledger, struct wh_heap *heap);
