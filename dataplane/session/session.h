/* A session is the part of a client's connection that lives on a data core: publishes in,
 * deliveries and confirms out, and heartbeats. It leaves every other method to control, and is
 * parked until control has answered, so that commands take effect in the order they were sent. */
#pragma once

#include "dataplane/base/timer.h"
#include "dataplane/route/routes.h"

/* Owner: whoever holds it. */
struct wh_session_limits {
	size_t sessions_max; /* on one core */
	size_t body_bytes_max;
	size_t memory_bytes;    /* the whole broker's budget; 0 for none */
	size_t table_depth_max; /* 0 for the default */
};

/* A virtual host, as far as its publishers are concerned. Owner: one data core. */
struct wh_session_tenant {
	wh_id host;
	uint32_t number;
	enum wh_blockage blockage;
	bool is_limited, has_asked;
	int64_t bytes_left, publishes_left; /* of its quota; any that is left admits one message */
	struct wh_list waiting;             /* sessions */
	struct wh_list asking_link;
};

/* All the sessions of one data core. Owner: that core. */
struct wh_sessions {
	struct wh_heap *heap;
	struct wh_post *post;
	struct wh_wheel *wheel;
	struct wh_routes *routes;
	struct wh_credit *credit;
	struct wh_session_limits limits;
	struct wh_stream_handler handler; /* for the core's transports */
	uint64_t now_us;
	uint64_t round; /* counts the core's polls, in each of which a session may do so much */
	enum wh_memory_level memory_level;
	enum wh_blockage blockage; /* of every virtual host */
	bool has_new_credit;

	struct wh_idmap tenants;            /* by the id of the virtual host */
	struct wh_session_tenant no_tenant; /* for sessions that are not open */
	struct wh_list asking;              /* tenants whose quota has run out */
	struct wh_idmap sessions, channels, consumers;
	uint64_t last_serial;
	struct wh_traffic traffic;

	/* Unfinished bodies, waiting input and remembered routes may each take this much unasked.
	 */
	size_t allowance_bytes;
	size_t staged_bytes, inbox_bytes, cached_bytes;
	struct wh_list caches; /* channels that remember where they publish, oldest first */
	size_t reserved_bytes; /* the other unfinished bodies, which control counts */
	bool is_sparing;       /* the inboxes have used their allowance */
	size_t refusing;       /* sessions whose transports take no input for now */
	bool is_wanted;        /* a session on some core waits for a reservation */
	size_t unsent_bytes_low;
	struct wh_list holders; /* sessions that hold memory for something unfinished */
	struct wh_timer sweep;
	struct wh_list newcomers; /* in their handshake, lingering or left behind, oldest first */
	struct wh_list touched;   /* sessions with something to do at the end of the turn */

	/* Sessions that wait: */
	struct wh_list held;      /* for the post */
	struct wh_list blocked;   /* for an alarm to end */
	struct wh_list starved;   /* for credit */
	struct wh_list throttled; /* for a shard */
	struct wh_list yielded;   /* for the next round */
};

void wh_sessions_init(struct wh_sessions *sessions, struct wh_post *post, struct wh_wheel *wheel,
		      struct wh_routes *routes, struct wh_credit *credit,
		      struct wh_session_limits limits);

void wh_sessions_start_round(struct wh_sessions *sessions);

/* Does what is paid once per batch: confirms, credit, flushes, and unparking. */
void wh_sessions_finish_turn(struct wh_sessions *sessions);

/* Whether the next turn has work to do even if nothing arrives. */
bool wh_sessions_busy(const struct wh_sessions *sessions);

/* What the core uses, as it counts against the budget. */
size_t wh_sessions_memory_used(const struct wh_sessions *sessions);

/* Returns whether the session is there. */
bool wh_sessions_describe(const struct wh_sessions *sessions, wh_id id, struct wh_figures *figures);

/* Call it right after a report, so that control knows what the tenants have queued. */
void wh_sessions_ask_quotas(struct wh_sessions *sessions);

void wh_sessions_tenant(struct wh_sessions *sessions, const struct wh_mail_tenant *mail);
void wh_sessions_quota(struct wh_sessions *sessions, const struct wh_mail_quota *mail);
void wh_sessions_rights(struct wh_sessions *sessions, const struct wh_mail_rights *mail);
void wh_sessions_reserved(struct wh_sessions *sessions, const struct wh_mail_reserve *mail);
void wh_sessions_write(struct wh_sessions *sessions, const struct wh_mail_session *mail);
void wh_sessions_resume(struct wh_sessions *sessions, const struct wh_mail_session *mail);
void wh_sessions_phase(struct wh_sessions *sessions, const struct wh_mail_phase *mail);
void wh_sessions_channel(struct wh_sessions *sessions, const struct wh_mail_channel *mail);
void wh_sessions_memory_level(struct wh_sessions *sessions,
			      const struct wh_mail_memory_level *mail);

void wh_sessions_mark_passed(struct wh_sessions *sessions, const struct wh_mail_mark *mail,
			     unsigned shard);
void wh_sessions_refused(struct wh_sessions *sessions, const struct wh_publisher *from);
void wh_sessions_throttle(struct wh_sessions *sessions, const struct wh_mail_throttle *mail,
			  unsigned shard);
void wh_sessions_consuming(struct wh_sessions *sessions, const struct wh_mail_consume *mail);
void wh_sessions_deliver(struct wh_sessions *sessions, const struct wh_mail_deliver *mail);
void wh_sessions_got(struct wh_sessions *sessions, const struct wh_mail_get *mail);
void wh_sessions_cancelled(struct wh_sessions *sessions, const struct wh_mail_cancel *mail);
