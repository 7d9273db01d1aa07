/* An AMQP client within the broker, for what the operator does with queues, exchanges, bindings and
 * messages. It has a session on a data core as any other has, so the same checks and promises hold,
 * but it reaches that by mail and is not listed. Its calls block, each for a bounded time.
 *
 * A call that fails fills `error`: with the broker's own, or 506 if it was blocked, was nacked or
 * timed out. After an error of the 400s the client can go on, on a new channel. */
#pragma once

#include "control/mgmt/desk.h"
#include "dataplane/amqp/method.h"
#include "dataplane/amqp/reply.h"

/* It is followed by the reason that connection.blocked gives. */
#define WH_CLIENT_BLOCKED "publishers are blocked: "

/* Owner: the thread that opened it. */
struct wh_client;

/* The bytes are borrowed until the client's next call. Owner: the caller. */
struct wh_client_message {
	struct wh_method method;    /* basic.get-ok, or basic.get-empty */
	struct wh_bytes properties; /* from their flags on */
	struct wh_bytes body;
};

/* It has the permissions of that user, whom the caller has authenticated, or with NULL every
 * permission. NULL on failure: 530 for a virtual host that is missing or is not the user's. */
struct wh_client *wh_client_open(struct wh_desk *desk, const char *user, struct wh_bytes vhost,
				 struct wh_error *error);

/* What it has not settled is requeued by the time that this returns. Accepts NULL. */
void wh_client_close(struct wh_client *client);

/* Sends a method, and waits for its -ok unless it is an ack, a nack or a reject. `reply` may be
 * NULL; its bytes are borrowed until the next call. */
bool wh_client_call(struct wh_client *client, const struct wh_method *method,
		    struct wh_method *reply, struct wh_error *error);

/* Waits for the confirm. The method's `mandatory` is taken as set. */
bool wh_client_publish(struct wh_client *client, const struct wh_client_message *message,
		       bool *was_routed, struct wh_error *error);

bool wh_client_get(struct wh_client *client, struct wh_bytes queue,
		   struct wh_client_message *message, struct wh_error *error);

/* The halves of those two, for many messages at a time. What is sent or asked for goes out while
 * the answers are awaited. */

void wh_client_ask(struct wh_client *client, struct wh_bytes queue, size_t count);
bool wh_client_take(struct wh_client *client, struct wh_client_message *message,
		    struct wh_error *error);

void wh_client_send(struct wh_client *client, const struct wh_client_message *message);

/* The next ack, nack or return. Once blocked, it waits only briefly: long enough for the confirms
 * of what got through. */
bool wh_client_await_confirm(struct wh_client *client, struct wh_method *answer,
			     struct wh_error *error);

size_t wh_client_properties_bytes_max(const struct wh_client *client);
