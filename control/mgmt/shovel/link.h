/* A shovel's AMQP connection, with one channel. It runs over a socket, or over a direct connection
 * to this broker, which needs no listener. Unlike client.h it need not block, so that one thread
 * can serve both ends of a shovel. */
#pragma once

#include "control/mgmt/rpc_poll.h"
#include "control/mgmt/shovel/socket.h"
#include "dataplane/amqp/client.h"

#define WH_LINK_CHANNEL 1
#define WH_LINK_FAILURE_BYTES 400

/* What a shovel's links share. Owner: its thread, though any thread may cancel and wake. */
struct wh_link_context {
	struct wh_mgmt_rpc *rpc;
	const char *name;
	int wake_fd; /* an eventfd, or -1 while the shovel is not under way */
	atomic_bool is_cancelled, is_broker_stopping;
};

/* All zeroes is a closed link. Owner: the shovel's thread. */
struct wh_link {
	struct wh_link_context *context; /* NULL while it is closed */
	bool is_direct, is_established, has_channel, is_blocked;
	struct wh_mgmt_direct_conn direct;
	struct wh_socket socket;

	struct wh_buffer input, output;
	size_t read_bytes; /* at the front of `input`, and done with */
	struct wh_amqp_decoder decoder, previous_decoder;
	struct wh_amqp_frame frame; /* the last one read, valid until the next transfer */

	int64_t heartbeat_ms, timeout_ms, sent_ms, received_ms;
	bool is_broken;                      /* the connection is of no more use */
	uint16_t reply_code;                 /* with which the peer closed the channel */
	char failure[WH_LINK_FAILURE_BYTES]; /* the first one, or empty */
};

int64_t wh_link_now_ms(void);

static inline bool wh_link_has_failed(const struct wh_link *link)
{
	return link->failure[0] != '\0';
}

/* Returns false. */
bool wh_link_fail(struct wh_link *link, const char *format, ...) WH_PRINTF(2, 3);

/* These block. A link that has failed must still be closed. A close waits briefly for the peer to
 * take what was sent. */
bool wh_link_open(struct wh_link *link, struct wh_link_context *context, const struct wh_uri *uri);
void wh_link_close(struct wh_link *link);

/* Sends a method and waits for its -ok, which is then in `frame`. If the peer has closed the
 * channel, it forgets that failure and opens another. */
bool wh_link_call(struct wh_link *link, struct wh_method method);

/* The rest never block, apart from the last. */

void wh_link_send(struct wh_link *link, struct wh_method method);

/* Sends and receives what it can, and keeps up the heartbeats. Returns whether any bytes moved. */
bool wh_link_transfer(struct wh_link *link);

/* Takes the next frame, if one has arrived. A close by the peer fails the link. */
bool wh_link_read(struct wh_link *link);

/* Puts back the frame that has just been read. */
void wh_link_unread(struct wh_link *link);

/* Sleeps until one of two links can transfer, or a wake, or for at most a quarter of a second.
 * Either may be NULL or closed. */
void wh_link_wait(const struct wh_link_context *context, const struct wh_link *first,
		  const struct wh_link *second);
