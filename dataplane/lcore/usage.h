/* A data core's reports to the budget: what it holds, for whom, and what credit it needs. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/timer.h"

struct wh_lcore;

/* Owner: one data core. */
struct wh_usage {
	size_t step_bytes; /* a change of this size is reported at once, and any other soon */
	uint64_t reported_bytes, reported_unwritten_bytes;
	struct wh_cost usual_lease;
	bool awaits_lease, is_due;
	uint64_t asks_again_us; /* for what was refused */
	struct wh_timer timer;
};

void wh_usage_init(struct wh_lcore *core, size_t step_bytes);

/* Reports, if there is enough to tell. */
void wh_usage_finish_turn(struct wh_lcore *core);

void wh_usage_on_budget_grant(struct wh_lcore *core, const struct wh_msg_budget_grant *msg);
