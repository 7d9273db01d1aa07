/* Control's side of the operator's command. A job is a list of stages, each of which may walk a
 * roster, a few objects in each poll. */
#pragma once

#include "control/base/completion.h"
#include "control/command/columns.h"
#include "control/meta/pattern.h"

/* A row holds at most one table from a client, which came in one frame, and a policy. */
#define WH_ROW_BYTES_MAX (WH_MSG_BYTES_MAX - sizeof(struct wh_msg))

/* Constant. A list of them ends with one that has neither function. */
struct wh_stage {
	size_t registry_at; /* in struct wh_control */
	void (*visit)(struct wh_control *control, struct wh_list *registry_link);
	/* Called after the walk, once no query is out, and again until it returns true. If the
	 * job has failed by then, the later stages are left out. */
	bool (*finish)(struct wh_control *control);
};

#define WH_WALK(registry, function) \
	.registry_at = offsetof(struct wh_control, registry), .visit = (function)
#define WH_VISITED(type, link) WH_CONTAINER_OF(link, struct type, registry_link)

#define WH_RANKED_MAX 10

/* The virtual hosts that have the most of something, the first with most. Owner: its job. */
struct wh_ranking {
	struct {
		const struct wh_vhost *vhost;
		uint64_t score;
	} places[WH_RANKED_MAX];
	size_t count; /* of all that were entered */
};

/* Owner: the control core. */
struct wh_admin_job {
	struct wh_msg_command command;
	struct wh_bytes parameters;
	struct wh_msg_command_done done;
	size_t listed_bytes;

	const struct wh_stage *stage;
	struct wh_registry *registry; /* until it has been walked */
	size_t steps;                 /* in this poll; a visit that does much adds to them */
	unsigned queries;             /* that data cores have yet to answer */
	struct wh_completion completion;

	/* What it is about, where that applies. */
	struct wh_vhost *vhost;
	struct wh_user *user;
	struct wh_policy *added, *withdrawn;
	struct wh_pattern *trial; /* of a policy that is yet to be added */
	unsigned trial_targets;
	struct wh_bytes filters[2];
	bool has_filter[2], needs_stats;
	struct wh_emptying *emptying;
	struct wh_lcore_stats totals;
	struct wh_ranking by_memory, by_queued, blocked;
	struct wh_msg_peek inspection; /* what is still wanted */

	uint8_t *row; /* has WH_ROW_BYTES_MAX */
	uint8_t storage[];
};

void wh_command_on_msg(struct wh_control *control, const struct wh_msg_command *command);

/* Takes a few steps of the job in progress. Returns whether there were any. */
bool wh_admin_advance(struct wh_control *control);

/* Sets the outcome. Returns NULL, for a function that begins a command to return. */
const struct wh_stage *wh_job_fail(struct wh_control *control, enum wh_outcome outcome,
				   const char *format, ...) WH_PRINTF(3, 4);

/* Reserves for an account that then holds `held_bytes`, or fails the job. */
bool wh_job_reserve(struct wh_control *control, size_t bytes, size_t held_bytes);

/* A job must not wait for such a disk, since every other command would wait behind it. */
bool wh_job_disk_fails(const struct wh_control *control);

/* Each of these begins the commands of one file, and returns their stages or NULL. The job's
 * `vhost` is set if the command names one. */

const struct wh_stage *wh_listing_begin(struct wh_control *control);
const struct wh_stage *wh_tenants_begin(void);
const struct wh_stage *wh_messages_begin(struct wh_control *control);
const struct wh_stage *wh_action_begin(struct wh_control *control);
const struct wh_stage *wh_change_begin(struct wh_control *control);

/* Sends a row of the job's columns. */
void wh_job_list(struct wh_control *control, struct wh_subject subject);
