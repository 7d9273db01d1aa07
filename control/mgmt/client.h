/* A blocking AMQP client inside the broker, for management work on queues, exchanges, bindings and
 * messages. It uses a direct connection: a data core serves that like any other connection, with
 * the same checks and guarantees, but it runs over IPC and is not listed. Every call has a timeout.
 *
 * A call that fails fills `error` with the broker's error, or with 506 if the client was blocked,
 * was nacked or timed out. After a 4xx error the client stays usable, on a new channel. */
#pragma once

#include "control/mgmt/rpc.h"
#include "dataplane/amqp/method.h"
#include "dataplane/amqp/reply.h"

/* In an error's text, this is followed by the reason from connection.blocked. */
#define WH_MGMT_CLIENT_BLOCKED "publishers are blocked: "

/* Owner: the thread that opened it. */
struct wh_mgmt_client;

/* The bytes of a received message are valid until the client's next call. Owner: the caller. */
struct wh_mgmt_client_message {
	struct wh_method method;    /* basic.get-ok or basic.get-empty, or the route of a publish */
	struct wh_bytes properties; /* starting with their flags */
	struct wh_bytes body;
};

/* The client gets the permissions of `user`, whom the caller has authenticated, or all permissions
 * if `user` is NULL. Returns NULL on failure: 530 if the vhost is missing or closed to the user.
 *
 * A standby never answers. So the caller must have run a command that needs metadata, such as a
 * listing or "authenticate", which fails there. A primary does not become a standby in-process. */
struct wh_mgmt_client *wh_mgmt_client_open(struct wh_mgmt_rpc *rpc, const char *user,
					   struct wh_bytes vhost, struct wh_error *error);

/* Unacknowledged messages have been requeued when this returns. Accepts NULL. */
void wh_mgmt_client_close(struct wh_mgmt_client *client);

/* Sends a method, and waits for its -ok unless it is an ack, a nack or a reject. `reply` may be
 * NULL; its bytes are valid until the next call. */
bool wh_mgmt_client_call(struct wh_mgmt_client *client, const struct wh_method *method,
			 struct wh_method *reply, struct wh_error *error);

/* Publishes with `mandatory` set, and waits for the confirm. */
bool wh_mgmt_client_publish(struct wh_mgmt_client *client,
			    const struct wh_mgmt_client_message *message, bool *was_routed,
			    struct wh_error *error);

bool wh_mgmt_client_get(struct wh_mgmt_client *client, struct wh_bytes queue,
			struct wh_mgmt_client_message *message, struct wh_error *error);

/* Pipelined forms of get and publish. Requests are buffered, and go out during the next wait. */
void wh_mgmt_client_send_gets(struct wh_mgmt_client *client, struct wh_bytes queue, size_t count);
bool wh_mgmt_client_await_get(struct wh_mgmt_client *client, struct wh_mgmt_client_message *message,
			      struct wh_error *error);
void wh_mgmt_client_send(struct wh_mgmt_client *client,
			 const struct wh_mgmt_client_message *message);

/* Waits for the next ack, nack or return. If the connection is blocked it waits only briefly: long
 * enough for the confirms of the publishes that got through. */
bool wh_mgmt_client_await_confirm(struct wh_mgmt_client *client, struct wh_method *answer,
				  struct wh_error *error);

size_t wh_mgmt_client_properties_bytes_max(const struct wh_mgmt_client *client);
