/* The role of the control core: connections, topology and the ack ledger. It is driven by mail,
 * touches no message, and does long jobs a few steps at a time, since every ack passes through. */
#pragma once

#include "control/base/registry.h"
#include "control/core/alarm.h"
#include "control/core/budget.h"
#include "control/core/paging.h"
#include "control/core/tenant.h"
#include "control/meta/kept.h"
#include "dataplane/ipc/msg.h"
#include "dataplane/lib/namemap.h"
#include "dataplane/lib/random.h"
#include "dataplane/lib/timer.h"

#define WH_STEPS_PER_POLL 128
#define WH_GUEST "guest"
#define WH_RABBITMQ_VERSION "4.2.5" /* whose behaviour this broker matches */

/* A prefix such as "amq.gen-", and 22 random characters. */
#define WH_GENERATED_NAME_BYTES 48

#define WH_CONNECTIONS_DEFAULT 65536
#define WH_CHANNELS_DEFAULT 2047
#define WH_QUEUES_DEFAULT 1000000
#define WH_CONSUMERS_DEFAULT 1000000

/* One that is 0 takes its default. Owner: whoever holds it. */
struct wh_control_limits {
	uint64_t connections, queues, consumers;
	uint64_t channels; /* on one connection */
	uint64_t table_depth;
};

/* The first three are what a new broker starts with; NULL stands for guest, guest and "/".
 * Owner: whoever holds it. */
struct wh_access_settings {
	const char *user, *password, *vhost;
	bool makes_no_user;
	bool allow_remote_guest;
	const char *const *loopback_users; /* besides guest; NULL, or up to a NULL */
};

/* Owner: whoever holds it. */
struct wh_control_settings {
	size_t memory_bytes;
	size_t slack_bytes; /* beyond that, for buffers and records that are not reserved */
	struct wh_control_limits limits;
	struct wh_access_settings access;
	struct wh_name cluster_name;
	uint16_t heartbeat_s;         /* that clients are offered */
	uint16_t default_prefetch;    /* for consumers that have none; 0 for none */
	uint32_t frame_max;           /* 0 for the highest */
	bool defaults_to_quorum;      /* for virtual hosts that have no default queue type */
	bool holds_clients;           /* until the command "admit" */
	uint64_t epoch_us;            /* added to the time, it gives Unix time */
	uint64_t secret, seed;        /* random, and never shown */
	uint64_t consumer_timeout_ms; /* 0 for none */
};

/* Owner: the control core. */
struct wh_control {
	struct wh_heap *heap;
	struct wh_ipc *ipc;
	struct wh_control_settings settings;
	struct wh_random random;
	uint64_t last_serial, names_generated;
	uint64_t now_us;

	struct wh_idmap queues_by_id; /* the stored ones */
	struct wh_idmap connections_by_id, channels_by_id, completions;
	struct wh_namemap vhosts_by_name, users_by_name, bindings_by_identity;
	struct wh_registry connections, channels, queues, consumers, exchanges, bindings;
	struct wh_registry vhosts, users, permissions, topic_permissions, policies;
	uint64_t kept_serial; /* of the store's latest record about one of those five */
	struct wh_kept loaded_definitions; /* digest */
	uint64_t queues_declared;
	size_t subqueues;         /* of all queues */
	struct wh_list chores;    /* see topology/chore.h */
	struct wh_admin_job *job; /* the operator's command in progress */
	struct wh_store *store;   /* NULL without one */

	struct wh_budget budget;
	struct wh_alarms alarms;
	struct wh_tenants tenants;
	struct wh_paging paging;
	size_t open_connections; /* that have got through their handshakes */
	bool restoring; /* no client is answered until every core has what the store holds */
	bool is_founded, stopping, warned_of_durability, warned_of_quorum;
	struct {
		size_t queues, connections;
	} cores[WH_DATA_CORES_MAX];
	struct wh_wheel wheel;
};

void wh_control_init(struct wh_control *control, struct wh_ipc *ipc,
		     const struct wh_control_settings *settings);

/* Returns whether there was anything to do. */
bool wh_control_poll(struct wh_control *control, uint64_t now_us);

static inline wh_id wh_control_new_id(struct wh_control *control, unsigned core)
{
	return wh_id_make(++control->last_serial, core);
}

static inline uint64_t wh_control_all_cores(const struct wh_control *control)
{
	return wh_low_bits(wh_ipc_data_cores(control->ipc));
}

/* No number of earlier names tells anything about it, so it can serve as a reply address. */
struct wh_bytes wh_control_generate_name(struct wh_control *control, const char *prefix,
					 uint8_t name[WH_GENERATED_NAME_BYTES]);

/* The admin thread writes the line, so that a slow log cannot stall control. */
void wh_control_log(struct wh_control *control, const char *format, ...) WH_PRINTF(2, 3);

/* Removes a queue, an exchange or a binding from every routing table. */
void wh_control_unroute(struct wh_control *control, wh_id id);

/* Whether another channel, queue or the like may be made. Messages do not count here, so that a
 * broker that is full of them can still be drained. */
bool wh_control_has_room(const struct wh_control *control);

/* The same for a connection, a channel or a consumer, which may go a little further, so that a
 * broker that is full of topology can still be drained and cleaned up. */
bool wh_control_has_room_to_drain(const struct wh_control *control);
