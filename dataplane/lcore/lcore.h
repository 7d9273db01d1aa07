/* The role of a data core: its connections, its shard and its routing table. Its transports call
 * `conns.handler`, and everything else reaches it by IPC. */
#pragma once

#include "dataplane/conn/conn.h"
#include "dataplane/queue/classic/classic.h"
#include "dataplane/queue/stream/stream.h"

/* The most calls of wh_lcore_poll between receiving and transmitting. A publish takes two IPC hops
 * to become a delivery, and an ack three, so all their results leave in the same packets. */
#define WH_LCORE_POLLS_MAX 4

struct wh_lcore_settings {
	struct wh_conn_limits limits;
	size_t memory_report_bytes; /* changes of this size are reported at once */
	uint64_t secret;
};

/* The state of the usage reports to the control core. Owner: one data core. */
struct wh_usage {
	size_t step_bytes; /* a change of this size is reported at once, any other soon */
	uint64_t reported_bytes, reported_unwritten_bytes;
	struct wh_cost usual_grant;
	bool awaits_grant, is_due;
	uint64_t asks_again_us; /* when to ask again for credit that was refused */
	struct wh_timer timer;
};

/* Owner: one data core. */
struct wh_lcore {
	struct wh_ipc *ipc;
	struct wh_routes routes;
	struct wh_shard shard;
	struct wh_classic_shard classic;
	struct wh_stream_shard streams;
	struct wh_conn_table conns;
	struct wh_idmap directs; /* direct connections, by id */
	struct wh_list scheduled_directs;
	struct wh_credit credit;
	struct wh_usage usage;
	struct wh_wheel wheel;
};

void wh_lcore_init(struct wh_lcore *core, struct wh_ipc *ipc,
		   const struct wh_lcore_settings *settings, uint64_t now_us);

/* Sets the core's clock and fires its timers. Returns whether any timer was due. */
bool wh_lcore_tick(struct wh_lcore *core, uint64_t now_us);

/* Handles IPC, dispatches and flushes. Returns whether there was any work. */
bool wh_lcore_poll(struct wh_lcore *core);

/* Whether another poll would find work. Asking costs much less than an empty poll. */
bool wh_lcore_has_work(const struct wh_lcore *core);

/* direct.c */
void wh_direct_on_msg(struct wh_lcore *core, const struct wh_msg_direct *msg);
void wh_direct_transmit_all(struct wh_lcore *core);

/* hop.c */
void wh_lcore_on_hop(struct wh_lcore *core, const struct wh_msg_hop *msg);

/* stats.c */
void wh_lcore_on_stats(struct wh_lcore *core, const struct wh_msg_stats *msg);

/* usage.c */
void wh_usage_init(struct wh_lcore *core, size_t step_bytes);
void wh_usage_finish_iteration(struct wh_lcore *core);
void wh_usage_on_budget_grant(struct wh_lcore *core, const struct wh_msg_budget_grant *msg);
