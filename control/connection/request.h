/* One method from a client, from its arrival until its parked session is resumed.
 *
 * A handler ends in exactly one of the calls below that say "takes the request", either at once or
 * after waiting on the request's ticket. The channel may have closed by then. */
#pragma once

#include "control/connection/channel.h"
#include "control/topology/queue.h"

/* Owner: the control core. */
struct wh_request {
	struct wh_control *control;
	struct wh_control_channel *channel; /* not valid after a wait, until wh_request_continue */
	wh_id session, channel_id;
	struct wh_ticket ticket;
	struct wh_method method;
	size_t consumer_count; /* of a queue that is being counted */
	uint8_t generated_name[WH_GENERATED_NAME_BYTES];
	uint8_t payload[];
};

void wh_request_on_method(struct wh_control *control, const struct wh_mail_method *mail);
void wh_request_on_fault(struct wh_control *control, const struct wh_mail_fault *mail);

/* Sends the reply, unless the method says no-wait. Takes the request. */
void wh_request_reply(struct wh_request *request, const struct wh_method *reply);

/* Closes the channel or the connection, as the code demands. Takes the request. */
void wh_request_fail(struct wh_request *request, enum wh_reply_code code, const char *format, ...)
	WH_PRINTF(3, 4);

/* For a method that a shard will answer. Takes the request. */
void wh_request_delegate(struct wh_request *request);

/* Runs the handler again once the queue has stopped changing. Takes the request. */
void wh_request_retry_after(struct wh_request *request, struct wh_queue *queue);

/* The request that was waiting on the ticket, or NULL if its channel is gone, which ends it. */
struct wh_request *wh_request_continue(struct wh_ticket *ticket);

/* queue_methods.c */

#define WH_QUEUE_FORMAT "queue '%.*s' in vhost '" WH_VIRTUAL_HOST "'"

/* The queue that the method names, if the client may use it now. Otherwise takes the request. */
struct wh_queue *wh_request_queue(struct wh_request *request);

void wh_handle_queue_declare(struct wh_request *request);
void wh_handle_queue_purge(struct wh_request *request);
void wh_handle_queue_delete(struct wh_request *request);

/* basic_methods.c */

void wh_handle_basic_qos(struct wh_request *request);
void wh_handle_basic_consume(struct wh_request *request);
void wh_handle_basic_cancel(struct wh_request *request);
void wh_handle_basic_get(struct wh_request *request);
void wh_handle_basic_recover(struct wh_request *request);
