/* The data core's half of a client connection: publishes and acks in, deliveries and confirms out,
 * and heartbeats. Every other method goes to the control core. Its channel waits until that has
 * answered, so that a channel's methods take effect in the order in which they were sent. */
#pragma once

#include "dataplane/conn/flow.h"
#include "dataplane/lib/timer.h"
#include "dataplane/route/routes.h"

/* Each data core has a copy. */
struct wh_conn_limits {
	size_t conns_max; /* on one core */
	size_t body_bytes_max;
	size_t memory_bytes;    /* the whole broker's budget; 0 for none */
	size_t table_depth_max; /* 0 for the default */
	uint64_t handshake_us;  /* likewise */
};

/* What decides whether a vhost's connections may publish. Owner: one data core. */
struct wh_conn_tenant {
	wh_id vhost;
	uint32_t number;
	enum wh_block_reason block_reason;
	bool is_limited, has_asked;
	int64_t bytes_left, publishes_left; /* the quota; any positive amount admits one message */
	struct wh_list waiting;             /* connections in WH_PAUSED_TENANT */
	struct wh_list asking_link;
};

/* All the connections of one data core. Owner: that core. */
struct wh_conn_table {
	struct wh_heap *heap;
	struct wh_ipc *ipc;
	struct wh_wheel *wheel;
	struct wh_routes *routes;
	struct wh_credit *credit;
	struct wh_conn_limits limits;
	struct wh_transport_handler handler; /* for the core's transports */
	uint64_t now_us;
	uint64_t iteration; /* counts the calls of wh_lcore_poll */
	enum wh_memory_level memory_level;
	enum wh_block_reason block_reason; /* applies to every vhost */
	bool has_new_credit;
	uint64_t awaited_rings; /* the receivers for which connections are in WH_PAUSED_IPC */

	struct wh_idmap tenants;         /* by vhost id */
	struct wh_conn_tenant no_tenant; /* for connections that are not open */
	struct wh_list asking;           /* tenants whose quota has run out */
	struct wh_idmap conns, channels, consumers;
	uint64_t last_serial;
	struct wh_traffic traffic;

	/* Partial bodies without a reservation, input buffers and route caches may each take up to
	 * the allowance without asking the control core. */
	size_t allowance_bytes;
	size_t unreserved_bytes, input_bytes, cached_bytes;
	struct wh_list caches;      /* route caches, oldest first */
	size_t reserved_bytes;      /* partial bodies that the control core counts already */
	bool is_low_memory;         /* the input buffers exceed the allowance */
	size_t refusing;            /* connections whose transports refuse input */
	bool reservation_pending;   /* a connection on some core waits for a reservation */
	size_t unsent_bytes_low;    /* consumers get credit while less than this is unsent */
	struct wh_list stall_watch; /* connections that hold much memory for unfinished input */
	struct wh_timer stall_timer;

	/* Connections that a new one may replace when the table is full, oldest first: those in the
	 * handshake, those that linger, and blocked ones whose client has disconnected. */
	struct wh_list evictable;
	struct wh_list scheduled;               /* to be served at the end of this iteration */
	struct wh_list waiting[WH_PAUSE_LISTS]; /* paused connections, by enum wh_pause */
};

void wh_conn_table_init(struct wh_conn_table *conns, struct wh_ipc *ipc, struct wh_wheel *wheel,
			struct wh_routes *routes, struct wh_credit *credit,
			struct wh_conn_limits limits);

void wh_conn_table_start_iteration(struct wh_conn_table *conns);

/* Does the work that is paid once per batch: resuming, confirms, credit and flushes. */
void wh_conn_table_finish_iteration(struct wh_conn_table *conns);

/* Whether the next iteration has work to do even if nothing arrives. */
bool wh_conn_table_busy(const struct wh_conn_table *conns);

/* The core's memory use, as it counts against the budget. */
size_t wh_conn_table_memory_used(const struct wh_conn_table *conns);

/* Returns false if the connection does not exist. */
bool wh_conn_table_get_stats(const struct wh_conn_table *conns, wh_id id, struct wh_stats *stats);

/* Whether the transport's connection has finished its handshake and is not closing. */
bool wh_conn_is_open(const struct wh_transport *transport);

/* Call it right after a usage report, so that quotas are computed from current usage. */
void wh_conn_table_ask_quotas(struct wh_conn_table *conns);

void wh_conn_on_memory_level(struct wh_conn_table *conns, const struct wh_msg_memory_level *msg);
void wh_conn_on_barrier_done(struct wh_conn_table *conns, const struct wh_msg_barrier *msg);
void wh_conn_on_refused(struct wh_conn_table *conns, const struct wh_publisher *from);

/* The handlers of the other IPC messages for connections. */
#define TO_CONN(type, from, body, handler, ...) \
	void handler(struct wh_conn_table *conns, const struct wh_msg_##body *msg);
#define MSG(...)
#include "dataplane/ipc/msg.def"

/* These prefetch one level of what the IPC message's handler will touch. */
void wh_conn_prefetch_deliver(const struct wh_conn_table *conns, const struct wh_msg_deliver *msg,
			      unsigned level);
void wh_conn_prefetch_barrier_done(const struct wh_conn_table *conns,
				   const struct wh_msg_barrier *msg, unsigned level);
