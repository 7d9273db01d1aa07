/* A session is the part of a client's connection that lives on a data core: publishes in,
 * deliveries and confirms out, and heartbeats. It leaves every other method to control, and is
 * parked until control has answered, so that commands take effect in the order they were sent. */
#pragma once

#include "dataplane/lib/timer.h"
#include "dataplane/route/routes.h"

/* Owner: whoever holds it. */
struct wh_conn_limits {
	size_t conns_max; /* on one core */
	size_t body_bytes_max;
	size_t memory_bytes;    /* the whole broker's budget; 0 for none */
	size_t table_depth_max; /* 0 for the default */
};

/* A virtual host, as far as its publishers are concerned. Owner: one data core. */
struct wh_conn_tenant {
	wh_id host;
	uint32_t number;
	enum wh_block_reason block_reason;
	bool is_limited, has_asked;
	int64_t bytes_left, publishes_left; /* of its quota; any that is left admits one message */
	struct wh_list waiting;             /* sessions */
	struct wh_list asking_link;
};

/* All the sessions of one data core. Owner: that core. */
struct wh_conn_table {
	struct wh_heap *heap;
	struct wh_ipc *ipc;
	struct wh_wheel *wheel;
	struct wh_routes *routes;
	struct wh_credit *credit;
	struct wh_conn_limits limits;
	struct wh_transport_handler handler; /* for the core's transports */
	uint64_t now_us;
	uint64_t round; /* counts the core's polls, in each of which a session may do so much */
	enum wh_memory_level memory_level;
	enum wh_block_reason block_reason; /* of every virtual host */
	bool has_new_credit;

	struct wh_idmap tenants;         /* by the id of the virtual host */
	struct wh_conn_tenant no_tenant; /* for sessions that are not open */
	struct wh_list asking;           /* tenants whose quota has run out */
	struct wh_idmap conns, channels, consumers;
	uint64_t last_serial;
	struct wh_traffic traffic;

	/* Unfinished bodies, waiting input and remembered routes may each take this much unasked.
	 */
	size_t allowance_bytes;
	size_t staged_bytes, inbox_bytes, cached_bytes;
	struct wh_list caches;    /* channels that remember where they publish, oldest first */
	size_t reserved_bytes;    /* the other unfinished bodies, which control counts */
	bool is_low_memory;       /* the inboxes have used their allowance */
	size_t refusing;          /* sessions whose transports take no input for now */
	bool reservation_pending; /* a session on some core waits for a reservation */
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

void wh_conn_table_init(struct wh_conn_table *conns, struct wh_ipc *ipc, struct wh_wheel *wheel,
			struct wh_routes *routes, struct wh_credit *credit,
			struct wh_conn_limits limits);

void wh_conn_table_start_round(struct wh_conn_table *conns);

/* Does what is paid once per batch: confirms, credit, flushes, and unparking. */
void wh_conn_table_finish_turn(struct wh_conn_table *conns);

/* Whether the next turn has work to do even if nothing arrives. */
bool wh_conn_table_busy(const struct wh_conn_table *conns);

/* What the core uses, as it counts against the budget. */
size_t wh_conn_table_memory_used(const struct wh_conn_table *conns);

/* Returns whether the session is there. */
bool wh_conn_table_describe(const struct wh_conn_table *conns, wh_id id, struct wh_stats *stats);

/* Call it right after a report, so that control knows what the tenants have queued. */
void wh_conn_table_ask_quotas(struct wh_conn_table *conns);

void wh_conn_on_tenant(struct wh_conn_table *conns, const struct wh_msg_tenant *msg);
void wh_conn_on_quota_grant(struct wh_conn_table *conns, const struct wh_msg_quota *msg);
void wh_conn_on_permissions(struct wh_conn_table *conns, const struct wh_msg_permissions *msg);
void wh_conn_on_reserved(struct wh_conn_table *conns, const struct wh_msg_reserve *msg);
void wh_conn_on_write(struct wh_conn_table *conns, const struct wh_msg_conn *msg);
void wh_conn_on_resume(struct wh_conn_table *conns, const struct wh_msg_conn *msg);
void wh_conn_on_state(struct wh_conn_table *conns, const struct wh_msg_conn_state *msg);
void wh_conn_on_channel(struct wh_conn_table *conns, const struct wh_msg_channel *msg);
void wh_conn_on_memory_level(struct wh_conn_table *conns, const struct wh_msg_memory_level *msg);

void wh_conn_on_barrier_done(struct wh_conn_table *conns, const struct wh_msg_barrier *msg);
void wh_conn_on_refused(struct wh_conn_table *conns, const struct wh_publisher *from);
void wh_conn_on_throttle(struct wh_conn_table *conns, const struct wh_msg_throttle *msg);
void wh_conn_on_consume_ok(struct wh_conn_table *conns, const struct wh_msg_consume *msg);
void wh_conn_on_deliver(struct wh_conn_table *conns, const struct wh_msg_deliver *msg);
void wh_conn_on_get_ok(struct wh_conn_table *conns, const struct wh_msg_get *msg);
void wh_conn_on_cancelled(struct wh_conn_table *conns, const struct wh_msg_cancel *msg);
