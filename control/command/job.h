/* Control's side of the operator's command. A job is a list of stages, each of which may walk a
 * registry, a few objects in each poll. */
#pragma once

#include "control/command/columns.h"
#include "control/meta/pattern.h"

/* A row holds at most one table from a client, which came in one frame, and a policy. */
#define WH_ROW_BYTES_MAX (WH_MSG_BYTES_MAX - sizeof(struct wh_msg))

enum wh_job_walk {
	WH_ALL_VHOSTS,
	WH_ALL_USERS,
	WH_ALL_PERMISSIONS,
	WH_ALL_TOPIC_PERMISSIONS,
	WH_ALL_POLICIES,
	WH_ALL_QUEUES,
	WH_ALL_EXCHANGES,
	WH_ALL_BINDINGS,
	WH_ALL_CONNECTIONS,
	WH_ALL_CHANNELS,
	WH_ALL_CONSUMERS,
};

/* Constant. A list of stages ends with one that has neither function. */
struct wh_stage {
	enum wh_job_walk walk; /* the objects to visit */
	void (*visit)(struct wh_job *job, struct wh_list *registry_link);
	/* Called after the walk, once no query is out, and again until it returns true. If the
	 * job has failed by then, the later stages are left out. */
	bool (*finish)(struct wh_job *job);
};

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
struct wh_job {
	struct wh_control_base *base;
	struct wh_store *store; /* NULL without one */
	struct wh_admission *admission;
	struct wh_meta *meta;
	struct wh_ctrl_conns *conns;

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
	struct wh_policy *added, *removed;
	struct wh_pattern *candidate; /* of a policy that is yet to be added */
	unsigned candidate_targets;
	struct wh_bytes filters[2];
	bool has_filter[2], needs_stats;
	struct wh_job_queue_op *queue_op;
	struct wh_lcore_stats totals;
	struct wh_ranking by_memory, by_queued, blocked;
	struct wh_msg_peek peek; /* what is still wanted */

	uint8_t *row; /* has WH_ROW_BYTES_MAX */
	uint8_t storage[];
};

/* Begins a command. Through `conns`, the job reaches all the parts below that. */
struct wh_job *wh_job_start(struct wh_ctrl_conns *conns, const struct wh_msg_command *command);

/* Takes a few steps, and returns whether there were any. After the last, it sends the outcome to
 * the management thread, frees the job and sets the pointer to NULL. */
bool wh_job_advance(struct wh_job **current);

/* Sets the outcome. Returns NULL, for a function that begins a command to return. */
const struct wh_stage *wh_job_fail(struct wh_job *job, enum wh_outcome outcome, const char *format,
				   ...) WH_PRINTF(3, 4);

/* Reserves for an account that then holds `held_bytes`, or fails the job. */
bool wh_job_reserve(struct wh_job *job, size_t bytes, size_t held_bytes);

/* A job must not wait for such a disk, since every other command would wait behind it. */
bool wh_job_disk_fails(const struct wh_job *job);

/* Each of these begins the commands of one file, and returns their stages or NULL. The job's
 * `vhost` is set if the command names one. */

const struct wh_stage *wh_listing_begin(struct wh_job *job);
const struct wh_stage *wh_tenants_begin(struct wh_job *job);
const struct wh_stage *wh_peek_begin(struct wh_job *job);
const struct wh_stage *wh_action_begin(struct wh_job *job);
const struct wh_stage *wh_change_begin(struct wh_job *job);

/* Sends a row of the job's columns. */
void wh_job_send_row(struct wh_job *job, struct wh_row_ctx row);

/* The job whose own `completion` this is. */
static inline struct wh_job *wh_job_of(struct wh_completion *completion)
{
	return WH_CONTAINER_OF(completion, struct wh_job, completion);
}
