/* A request is one method from a client, from its arrival until its channel is resumed. A channel
 * has one at a time, but several channels of a connection may have one at once.
 *
 * A handler ends in exactly one call that "takes the request", either at once or after waiting on
 * the request's completion. The channel may have closed during such a wait. */
#pragma once

#include "control/conn/channel.h"
#include "control/meta/queue.h"

/* Room after the payload, for a default queue type or a publish authorization's extra byte. */
#define WH_REQUEST_TAILROOM_BYTES 32

/* Owner: the control core. */
struct wh_request {
	struct wh_ctrl_conns *conns;
	struct wh_meta *meta; /* `meta` and `base` are the same as in `conns` */
	struct wh_control_base *base;
	struct wh_ctrl_channel *channel; /* not valid after a wait, until wh_request_continue */
	struct wh_vhost *vhost;          /* valid whenever the channel is */
	wh_id conn, channel_id;
	uint16_t channel_number;
	struct wh_completion completion;
	struct wh_method method;
	bool needs_commit;     /* the reply waits until the store has committed */
	bool is_type_resolved; /* the default queue type has been applied, if there is one */
	size_t consumer_count; /* for queue.declare-ok */
	uint8_t generated_queue[WH_GENERATED_NAME_BYTES], generated_tag[WH_GENERATED_NAME_BYTES];
	/* What the service thread has found out for it, or is finding out. */
	struct {
		struct wh_request_match *matches;
		struct wh_policy_selection *selection;
		struct wh_password_check *password;
		struct wh_work *work; /* the latest */
		struct wh_list link;  /* in its connection's `checked_requests` */
	} checks;
	size_t payload_bytes;
	uint8_t payload[];
};

/* The handler of each method on an open channel. They are in the files named *_methods.c. */
#define WH_REQUEST_HANDLERS(X)                                                                 \
	X(WH_CHANNEL_OPEN, wh_handle_channel_open)                                             \
	X(WH_CHANNEL_FLOW, wh_handle_channel_flow)                                             \
	X(WH_ACCESS_REQUEST, wh_request_reply) /* from AMQP 0-8; some clients still send it */ \
	X(WH_CONFIRM_SELECT, wh_handle_confirm_select)                                         \
	X(WH_TX_SELECT, wh_handle_tx_select)                                                   \
	X(WH_TX_COMMIT, wh_handle_tx_end)                                                      \
	X(WH_TX_ROLLBACK, wh_handle_tx_end)                                                    \
	X(WH_EXCHANGE_DECLARE, wh_handle_exchange_declare)                                     \
	X(WH_EXCHANGE_DELETE, wh_handle_exchange_delete)                                       \
	X(WH_EXCHANGE_BIND, wh_handle_exchange_binding)                                        \
	X(WH_EXCHANGE_UNBIND, wh_handle_exchange_binding)                                      \
	X(WH_QUEUE_DECLARE, wh_handle_queue_declare)                                           \
	X(WH_QUEUE_PURGE, wh_handle_queue_purge)                                               \
	X(WH_QUEUE_DELETE, wh_handle_queue_delete)                                             \
	X(WH_QUEUE_BIND, wh_handle_queue_bind)                                                 \
	X(WH_QUEUE_UNBIND, wh_handle_queue_unbind)                                             \
	X(WH_BASIC_PUBLISH, wh_handle_basic_publish)                                           \
	X(WH_BASIC_QOS, wh_handle_basic_qos)                                                   \
	X(WH_BASIC_CONSUME, wh_handle_basic_consume)                                           \
	X(WH_BASIC_CANCEL, wh_handle_basic_cancel)                                             \
	X(WH_BASIC_GET, wh_handle_basic_get)                                                   \
	X(WH_BASIC_RECOVER, wh_handle_basic_recover)                                           \
	X(WH_BASIC_RECOVER_ASYNC, wh_handle_basic_recover)

#define X(id, handler) void handler(struct wh_request *request);
WH_REQUEST_HANDLERS(X)
#undef X

void wh_request_on_method(struct wh_ctrl_conns *conns, const struct wh_msg_method *msg);
void wh_request_on_protocol_error(struct wh_ctrl_conns *conns,
				  const struct wh_msg_protocol_error *msg);

/* Sends the method's -ok, unless the method has no-wait set. Takes the request. */
void wh_request_reply(struct wh_request *request);

/* A callback for the request's completion. It waits for the store if `needs_commit` is set, and
 * then replies. Takes the request. */
void wh_request_complete(struct wh_completion *completion);

/* These close the channel or the connection, as the reply code demands, and return false. The
 * second fills in the error's method. Both take the request. */
bool wh_request_fail(struct wh_request *request, enum wh_reply_code code, const char *format, ...)
	WH_PRINTF(3, 4);
bool wh_request_refuse(struct wh_request *request, struct wh_error *error);

/* For a method that a data core will answer, and resume the channel. Takes the request. */
void wh_request_delegate(struct wh_request *request);

/* A callback for the request's completion, which runs the handler again. Takes the request. */
void wh_request_retry(struct wh_completion *completion);

/* Runs the handler again once the queue has stopped changing. Takes the request. */
void wh_request_retry_after(struct wh_request *request, struct wh_meta_queue *queue);

static inline struct wh_request *wh_request_of(struct wh_completion *completion)
{
	return WH_CONTAINER_OF(completion, struct wh_request, completion);
}

/* Returns the request that has waited on the completion. If its channel has closed meanwhile, this
 * takes the request and returns NULL. */
struct wh_request *wh_request_continue(struct wh_completion *completion);

/* Each of the checks below takes the request if it returns false. */

/* Checks that the limit, the memory and, if `is_stored`, the disk allow one more object. */
bool wh_request_may_create(struct wh_request *request, const struct wh_registry *registry,
			   size_t limit, const char *plural, bool is_stored);

/* Checks wh_meta_persist_consumed. If that is not committed yet, the handler runs again later. */
bool wh_request_may_consume(struct wh_request *request, struct wh_meta_queue *queue);

/* checks.c. Its checks may also take the request to run the handler again later, so a handler must
 * make them before it changes anything. */

/* These check the user's permissions. The third checks the method's routing key and exchange
 * against the topic permissions. */
bool wh_request_may_use_queue(struct wh_request *request, enum wh_access_kind access,
			      struct wh_bytes name);
bool wh_request_may_use_exchange(struct wh_request *request, enum wh_access_kind access,
				 struct wh_bytes name);
bool wh_request_may_use_key(struct wh_request *request, enum wh_access_kind access);

/* Selects the policies for a new queue or exchange, and checks that none is undecided. The second
 * returns them, or NULL if the request has selected none. They are valid until the next wait. */
bool wh_request_select_policies(struct wh_request *request, unsigned target, struct wh_bytes name);
const struct wh_policy_match *wh_request_policies(const struct wh_request *request);

/* Calls `then` once the service thread has done the work, or the connection is gone. */
void wh_request_await_work(struct wh_request *request, struct wh_ctrl_conn *connection,
			   struct wh_work *work, wh_completion_fn *then);

/* For a connection that no lookup finds any more. */
void wh_request_cancel_checks(struct wh_ctrl_conn *connection);
void wh_request_free_checks(struct wh_request *request);

/* queue_methods.c */

/* Returns the method's queue name or, if that is empty, the channel's last declared queue. */
struct wh_bytes wh_request_queue_name(const struct wh_request *request);

/* Creates the queue, and then runs the handler again. Takes the request. */
void wh_request_create_queue(struct wh_request *request,
			     const struct wh_meta_queue_options *options);

/* Returns the queue that the method names, if the client has that access and may use it now.
 * Otherwise takes the request and returns NULL. */
struct wh_meta_queue *wh_request_queue(struct wh_request *request, enum wh_access_kind access);

/* reply_to.c */

/* Replies, and returns true, if the request declares the pseudo-queue or a live reply address. */
bool wh_reply_to_declare(struct wh_request *request);

/* Takes a basic.consume of the pseudo-queue, and runs its handler again for the real queue. */
void wh_reply_to_consume(struct wh_request *request);
