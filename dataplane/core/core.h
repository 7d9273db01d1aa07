/* The role of a data core: its sessions, its shard and its routing table. Its transports feed
 * `sessions.handler`; everything else reaches it by mail. */
#pragma once

#include "dataplane/core/link.h"
#include "dataplane/core/usage.h"
#include "dataplane/session/session.h"
#include "dataplane/shard/shard.h"

/* A publish takes two rounds of mail to become a delivery, and an ack takes three. Going round
 * before transmitting puts all that they cause into the same packets. */
#define WH_MAIL_ROUNDS_MAX 4

/* Owner: whoever holds it. */
struct wh_core_settings {
	struct wh_session_limits limits;
	size_t memory_report_bytes; /* control hears of changes of this size */
	uint64_t secret;
};

/* Owner: one data core. */
struct wh_core {
	struct wh_post *post;
	struct wh_routes routes;
	struct wh_shard shard;
	struct wh_sessions sessions;
	struct wh_links links;
	struct wh_credit credit;
	struct wh_usage usage;
	struct wh_wheel wheel;
};

void wh_core_init(struct wh_core *core, struct wh_post *post,
		  const struct wh_core_settings *settings, uint64_t now_us);

/* Starts a turn: notes the time and fires timers. Returns whether any was due. */
bool wh_core_tick(struct wh_core *core, uint64_t now_us);

/* Handles the mail, dispatches, and flushes. Returns whether there was anything to do. */
bool wh_core_poll(struct wh_core *core);

/* describe.c: answers control with the figures that it asks for. */
void wh_core_describe(struct wh_core *core, const struct wh_mail_describe *mail);
