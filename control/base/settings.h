/* The control core's settings. They are plain data, which any thread may fill in. */
#pragma once

#include "dataplane/ipc/msg.h"

#define WH_GUEST "guest"
#define WH_RABBITMQ_VERSION "4.2.5" /* whose behaviour this broker matches */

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
