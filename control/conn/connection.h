/* Control's record of each connection, from its protocol header to its session's last word. */
#pragma once

#include "control/base/task.h"
#include "control/meta/user.h"
#include "dataplane/amqp/method.h"

/* "[address]:port -> [address]:port" */
#define WH_CONNECTION_NAME_BYTES 120
#define WH_HOST_BYTES 46

enum wh_ctrl_conn_state {
	WH_AWAITS_START, /* while clients are held */
	WH_AWAITS_START_OK,
	WH_AWAITS_TUNE_OK,
	WH_AWAITS_OPEN,
	WH_CONNECTION_RUNNING,
	WH_AWAITS_CLOSE_OK,
	WH_CONNECTION_DONE, /* the session has been told to end, or will be */
};

/* All connections, channels and consumers. Owner: the control core. */
struct wh_ctrl_conns {
	struct wh_control_base *base;
	struct wh_heap *heap; /* these two are the base's */
	struct wh_ipc *ipc;
	struct wh_meta *meta;

	struct wh_idmap connections_by_id, channels_by_id;
	struct wh_registry connections, channels, consumers;
	size_t open_connections; /* that have got through their handshakes */
	size_t connections_on_core[WH_DATA_CORES_MAX];
	uint64_t queues_declared;
	bool holds_clients; /* only direct connections are answered, until the command "admit" */
	bool warned_of_quorum;

	struct wh_list reservations; /* that wait for memory, oldest first */
	size_t last_used_bytes;      /* of the budget, when those were last looked at */
	uint64_t retried_us;
};

/* A connection's request for memory for a large body, of which it makes one at a time.
 * Owner: the control core. */
struct wh_reservation {
	struct wh_msg_reserve request;
	uint64_t quiet_until_us; /* WH_NEVER once its client has been told that it is blocked */
	struct wh_list link;
};

/* Owner: the control core. */
struct wh_ctrl_conn {
	wh_id id; /* its session's */
	enum wh_ctrl_conn_state state;
	struct wh_endpoint peer, local;
	const char *protocol, *cipher; /* of TLS, or NULL */
	const char *mechanism;         /* that it logged in with, or NULL */
	struct wh_bytes identity;      /* that its transport vouches for */
	struct wh_bytes client_properties;
	/* NULL until the handshake names them, and once they are deleted, which closes it. */
	struct wh_user *user;
	struct wh_vhost *vhost;
	bool is_direct; /* the admin role's own; without a user, it may do anything */
	uint64_t opened_us;
	uint32_t frame_max;
	uint16_t channel_max, heartbeat_s;
	bool blocked, wants_cancel_notify, wants_blocked_notify;
	bool qos_changes_consumers; /* that are running already, as Celery expects */
	bool owes_close_ok;         /* once it is torn down */
	bool is_counted;            /* against the limits, with its channels */
	bool transport_closed;
	bool is_released; /* see peer_gone.c */
	wh_id committing; /* the channel whose tx.commit it left behind, or 0 */
	struct wh_timer peer_gone_timer;
	struct wh_ctrl_conns *conns;
	struct wh_reservation reservation;

	struct wh_idmap channels_by_number;
	struct wh_list channels, exclusive_queues;
	uint64_t shards; /* that know any of its channels */
	/* While a channel has a task, what the client sends but for acks has to wait its turn. */
	unsigned busy_channels;
	struct wh_list waiters;
	struct wh_task task;
	struct wh_list registry_link;
	char name[WH_CONNECTION_NAME_BYTES];
	uint8_t storage[];
};

void wh_ctrl_conns_init(struct wh_ctrl_conns *conns, struct wh_meta *meta);

void wh_ctrl_conn_on_protocol_header(struct wh_ctrl_conns *conns,
				     const struct wh_msg_protocol_header *msg);
void wh_ctrl_conn_on_blocked(struct wh_ctrl_conns *conns, const struct wh_msg_blocked *msg);
void wh_ctrl_conn_on_closed(struct wh_ctrl_conns *conns, const struct wh_msg_conn_closed *msg);
void wh_ctrl_conn_on_peer_gone(struct wh_ctrl_conns *conns, const struct wh_msg_peer_gone *msg);
void wh_ctrl_conn_on_reserve(struct wh_ctrl_conns *conns, const struct wh_msg_reserve *msg);

/* Admits the large bodies that fit now. Returns the size of the oldest that still waits, or 0. */
size_t wh_ctrl_retry_reservations(struct wh_ctrl_conns *conns);

void wh_ctrl_conn_send(const struct wh_ctrl_conn *connection, uint16_t channel,
		       const struct wh_method *method);

/* Lets a parked session go on. It takes the id, since a request can outlast its connection. */
void wh_ctrl_conn_resume(struct wh_ctrl_conns *conns, wh_id conn);

/* Sends a close of either level. */
void wh_ctrl_conn_send_close(const struct wh_ctrl_conn *connection, uint16_t channel,
			     const struct wh_error *error);

/* Has a client's connection, which has its user and its virtual host, count against the limits. */
void wh_ctrl_conn_count(struct wh_ctrl_conn *connection);

/* Does nothing unless it counts. */
void wh_ctrl_conn_uncount(struct wh_ctrl_conn *connection);

/* Closes it from our side, unless it is closing already. Its deliveries are requeued at once. */
void wh_ctrl_conn_fail(struct wh_ctrl_conn *connection, const struct wh_error *error);
void wh_ctrl_conn_failf(struct wh_ctrl_conn *connection, enum wh_reply_code code,
			enum wh_method_id method, const char *format, ...) WH_PRINTF(4, 5);

/* Honours the client's connection.close. */
void wh_ctrl_conn_close(struct wh_ctrl_conn *connection);

/* Ends it without a further word. */
void wh_ctrl_conn_hang_up(struct wh_ctrl_conn *connection);

/* Starts the handshakes of those that came while clients were held. */
void wh_ctrl_conns_start_waiting(struct wh_ctrl_conns *conns);

/* Calls `then` once none of its channels has a task, which may be at once. */
void wh_ctrl_conn_await(struct wh_ctrl_conn *connection, struct wh_completion *completion,
			wh_completion_fn *then);

void wh_ctrl_conn_on_task_ended(struct wh_ctrl_conn *connection);

void wh_endpoint_host(const struct wh_endpoint *endpoint, char host[WH_HOST_BYTES]);

/* limits.c */

/* Whether the memory for metadata allows another connection or consumer, where there are `count`.
 * Those and channels get more room than the rest, since it takes them to drain a full broker. */
bool wh_ctrl_admits(const struct wh_ctrl_conn *connection, size_t count);
bool wh_ctrl_admits_channel(const struct wh_ctrl_conn *connection);

/* What a client is told if not, about "channels" or "queues", say. */
struct wh_error wh_ctrl_no_memory_error(enum wh_method_id method, const char *plural);
