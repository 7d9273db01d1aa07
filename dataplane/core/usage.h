/* A data core's reports to the budget: what it holds, for whom, and what credit it needs. */
#pragma once

#include "dataplane/base/timer.h"
#include "dataplane/mail/mail.h"

struct wh_core;

/* Owner: one data core. */
struct wh_usage {
	size_t step_bytes; /* a change of this size is reported at once, and any other soon */
	uint64_t reported_bytes, reported_unwritten_bytes;
	struct wh_cost usual_lease;
	bool awaits_lease, is_due;
	uint64_t asks_again_us; /* for what was refused */
	struct wh_timer timer;
};

void wh_usage_init(struct wh_core *core, size_t step_bytes);

/* Reports, if there is enough to tell. */
void wh_usage_finish_turn(struct wh_core *core);

void wh_usage_on_lease(struct wh_core *core, const struct wh_mail_lease *mail);
