/* The role of a data core: its sessions, its shard and its routing table. Its transports feed
 * `sessions.handler`; everything else reaches it by mail. */
#pragma once

#include "dataplane/conn/conn.h"
#include "dataplane/lcore/direct.h"
#include "dataplane/lcore/usage.h"
#include "dataplane/queue/shard.h"

/* A publish takes two rounds of mail to become a delivery, and an ack takes three. Going round
 * before transmitting puts all that they cause into the same packets. */
#define WH_MSG_ROUNDS_MAX 4

/* Owner: whoever holds it. */
struct wh_lcore_settings {
	struct wh_conn_limits limits;
	size_t memory_report_bytes; /* control hears of changes of this size */
	uint64_t secret;
};

/* Owner: one data core. */
struct wh_lcore {
	struct wh_ipc *ipc;
	struct wh_routes routes;
	struct wh_shard shard;
	struct wh_conn_table conns;
	struct wh_direct_conns links;
	struct wh_credit credit;
	struct wh_usage usage;
	struct wh_wheel wheel;
};

void wh_lcore_init(struct wh_lcore *core, struct wh_ipc *ipc,
		   const struct wh_lcore_settings *settings, uint64_t now_us);

/* Starts a turn: notes the time and fires timers. Returns whether any was due. */
bool wh_lcore_tick(struct wh_lcore *core, uint64_t now_us);

/* Handles the mail, dispatches, and flushes. Returns whether there was anything to do. */
bool wh_lcore_poll(struct wh_lcore *core);

/* describe.c: answers control with the figures that it asks for. */
void wh_lcore_on_stats(struct wh_lcore *core, const struct wh_msg_stats *msg);
