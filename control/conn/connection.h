/* Control's record of each connection, from its protocol header to its session's last word. */
#pragma once

#include "control/base/completion.h"
#include "control/meta/chore.h"
#include "control/meta/user.h"
#include "dataplane/amqp/method.h"

/* "[address]:port -> [address]:port" */
#define WH_CONNECTION_NAME_BYTES 120
#define WH_HOST_BYTES 46

enum wh_connection_state {
	WH_AWAITS_START, /* while clients are held */
	WH_AWAITS_START_OK,
	WH_AWAITS_TUNE_OK,
	WH_AWAITS_OPEN,
	WH_CONNECTION_RUNNING,
	WH_AWAITS_CLOSE_OK,
	WH_CONNECTION_DONE, /* the session has been told to end, or will be */
};

/* Owner: the control core. */
struct wh_connection {
	wh_id id; /* its session's */
	enum wh_connection_state state;
	struct wh_endpoint peer, local;
	const char *protocol, *cipher; /* of TLS, or NULL */
	const char *mechanism;         /* that it logged in with, or NULL */
	struct wh_bytes identity;      /* that its transport vouches for */
	struct wh_bytes client_properties;
	/* NULL until the handshake names them, and once they are deleted, which closes it. */
	struct wh_user *user;
	struct wh_vhost *vhost;
	bool is_operator; /* the admin role's own; without a user, it may do anything */
	uint64_t opened_us;
	uint32_t frame_max;
	uint16_t channel_max, heartbeat_s;
	bool blocked, tell_cancel, tell_blocked;
	bool qos_changes_consumers; /* that are running already, as Celery expects */
	bool owes_close_ok;         /* once it is dismantled */
	bool is_counted;            /* against the limits, with its channels */
	bool conn_ended;
	bool is_released; /* see desertion.h */
	wh_id committing; /* the channel whose tx.commit it left behind, or 0 */
	struct wh_timer desertion;
	struct wh_control *control;
	struct wh_reservation reservation;

	struct wh_idmap channels_by_number;
	struct wh_list channels, exclusive_queues;
	uint64_t shards; /* that know any of its channels */
	/* While a channel has a chore, what the client sends but for acks has to wait its turn. */
	unsigned busy_channels;
	struct wh_list waiting;
	struct wh_chore chore;
	struct wh_list registry_link;
	char name[WH_CONNECTION_NAME_BYTES];
	uint8_t storage[];
};

void wh_connection_on_protocol_header(struct wh_control *control,
				      const struct wh_msg_protocol_header *msg);
void wh_connection_on_blocked(struct wh_control *control, const struct wh_msg_blocked *msg);
void wh_connection_on_closed(struct wh_control *control, const struct wh_msg_conn_closed *msg);

void wh_connection_send(struct wh_control *control, const struct wh_connection *connection,
			uint16_t channel, const struct wh_method *method);

/* Lets a parked session go on. It takes the id, since a request can outlast its connection. */
void wh_connection_resume(struct wh_control *control, wh_id conn);

/* Sends a close of either level. */
void wh_connection_send_close(struct wh_control *control, const struct wh_connection *connection,
			      uint16_t channel, const struct wh_error *error);

/* Has a client's connection, which has its user and its virtual host, count against the limits. */
void wh_connection_count(struct wh_control *control, struct wh_connection *connection);

/* Does nothing unless it counts. */
void wh_connection_uncount(struct wh_control *control, struct wh_connection *connection);

/* Closes it from our side, unless it is closing already. Its deliveries are requeued at once. */
void wh_connection_fail(struct wh_control *control, struct wh_connection *connection,
			const struct wh_error *error);

/* Honours the client's connection.close. */
void wh_connection_close(struct wh_control *control, struct wh_connection *connection);

/* Ends it without a further word. */
void wh_connection_hang_up(struct wh_control *control, struct wh_connection *connection);

/* Starts the handshakes of those that came while clients were held. */
void wh_connections_start_waiting(struct wh_control *control);

/* Calls `then` once none of its channels has a chore, which may be at once. */
void wh_connection_await(struct wh_control *control, struct wh_connection *connection,
			 struct wh_completion *completion, wh_completion_fn *then);

void wh_connection_on_chore_ended(struct wh_control *control, struct wh_connection *connection);

void wh_endpoint_host(const struct wh_endpoint *endpoint, char host[WH_HOST_BYTES]);
