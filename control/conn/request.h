/* One method from a client, from its arrival until its parked session is resumed.
 *
 * A handler ends in exactly one of the calls below that say "takes the request", either at once or
 * after waiting on the request's completion. The channel may have closed by then. */
#pragma once

#include "control/conn/channel.h"
#include "control/meta/queue.h"

/* Room behind the payload, for a default queue type or for the scope of a publish's answer. */
#define WH_REQUEST_TAILROOM_BYTES 32

/* Owner: the control core. */
struct wh_request {
	struct wh_ctrl_conns *conns;
	struct wh_meta *meta; /* these two are as in `conns` */
	struct wh_control_base *base;
	struct wh_ctrl_channel *channel; /* not valid after a wait, until wh_request_continue */
	struct wh_vhost *vhost;          /* valid whenever the channel is */
	wh_id conn, channel_id;
	uint16_t channel_number;
	struct wh_completion completion;
	struct wh_method method;
	bool needs_commit;     /* its reply waits until the definitions are synced */
	bool has_queue_type;   /* the default has been looked at */
	size_t consumer_count; /* of a queue that is being counted */
	uint8_t generated_queue[WH_GENERATED_NAME_BYTES], generated_tag[WH_GENERATED_NAME_BYTES];
	size_t payload_bytes;
	uint8_t payload[];
};

void wh_request_on_method(struct wh_ctrl_conns *conns, const struct wh_msg_method *msg);
void wh_request_on_protocol_error(struct wh_ctrl_conns *conns,
				  const struct wh_msg_protocol_error *msg);

/* Sends the reply, unless the method says no-wait. Takes the request. */
void wh_request_reply(struct wh_request *request, const struct wh_method *reply);

/* Closes the channel or the connection, as the code demands. Takes the request. */
void wh_request_fail(struct wh_request *request, enum wh_reply_code code, const char *format, ...)
	WH_PRINTF(3, 4);

/* The same for an error that names no method yet. Takes the request. */
void wh_request_refuse(struct wh_request *request, struct wh_error *error);

/* Whether the user has that right to the queue or the exchange. If not, these take the request. */
bool wh_request_may_use_queue(struct wh_request *request, enum wh_access_kind access,
			      struct wh_bytes name);
bool wh_request_may_use_exchange(struct wh_request *request, enum wh_access_kind access,
				 struct wh_bytes name);

/* The same for the method's routing key on its exchange, by the user's topic permissions. */
bool wh_request_may_use_key(struct wh_request *request, enum wh_access_kind access);

/* Whether the policies for a new queue or exchange can be chosen. If not, takes the request. */
bool wh_request_may_select_policies(struct wh_request *request, unsigned target,
				    struct wh_bytes name);

/* Whether one more of these may be made. If not, takes the request. */
bool wh_request_may_create(struct wh_request *request, const struct wh_registry *registry,
			   size_t most, const char *plural);

/* Whether the store, if there is one, has room for a durable definition. If not, it is refused. */
bool wh_request_may_persist(struct wh_request *request, const char *plural);

/* For a method that a shard will answer. Takes the request. */
void wh_request_delegate(struct wh_request *request);

/* Runs the handler again once the queue has stopped changing. Takes the request. */
void wh_request_retry_after(struct wh_request *request, struct wh_meta_queue *queue);

/* Calls `then` once the store has synced all definitions, if `needs_commit` is set. */
void wh_request_await_commit(struct wh_request *request, wh_completion_fn *then);

/* Whether the store knows that the queue's messages may get delivered, so that they are flagged
 * after a crash. If not, takes the request, and runs the handler again once it does. */
bool wh_request_may_consume(struct wh_request *request, struct wh_meta_queue *queue);

/* The request that was waiting on the completion, or NULL if its channel is gone, which ends it. */
struct wh_request *wh_request_continue(struct wh_completion *completion);

/* A callback for the request's completion, that sends a bare -ok. Takes the request. */
void wh_request_reply_ok(struct wh_completion *completion);

/* queue_methods.c */

/* The method's queue name, or the channel's last if that is empty. */
struct wh_bytes wh_request_queue_name(const struct wh_request *request);

/* Runs the handler again once the queue is there. Takes the request. */
void wh_request_create_queue(struct wh_request *request,
			     const struct wh_meta_queue_options *options);

/* The queue that the method names, if the client has that right to it and may use it now.
 * Otherwise takes the request. */
struct wh_meta_queue *wh_request_queue(struct wh_request *request, enum wh_access_kind access);

void wh_handle_queue_declare(struct wh_request *request);
void wh_handle_queue_purge(struct wh_request *request);
void wh_handle_queue_delete(struct wh_request *request);

/* basic_methods.c */

void wh_handle_basic_publish(struct wh_request *request);
void wh_handle_basic_qos(struct wh_request *request);
void wh_handle_basic_consume(struct wh_request *request);
void wh_handle_basic_cancel(struct wh_request *request);
void wh_handle_basic_get(struct wh_request *request);
void wh_handle_basic_recover(struct wh_request *request);

/* channel_methods.c */

void wh_handle_channel_flow(struct wh_request *request);
void wh_handle_access_request(struct wh_request *request);
void wh_handle_confirm_select(struct wh_request *request);
void wh_handle_tx_select(struct wh_request *request);
void wh_handle_tx_end(struct wh_request *request);

/* exchange_methods.c */

void wh_handle_exchange_declare(struct wh_request *request);
void wh_handle_exchange_delete(struct wh_request *request);
void wh_handle_exchange_binding(struct wh_request *request);
void wh_handle_queue_bind(struct wh_request *request);
void wh_handle_queue_unbind(struct wh_request *request);

/* reply_to.c */

/* Takes the request if it declares the pseudo-queue or the address of a requester. */
bool wh_reply_to_declare(struct wh_request *request);

/* Takes a request to consume from the pseudo-queue, and runs it again for the real one. */
void wh_reply_to_consume(struct wh_request *request);
