/* Prefetches what input, deliveries and confirms will touch. See dataplane/lib/prefetch.h. */
#include "dataplane/lib/prefetch.h"

#include "dataplane/conn/private.h"

#define SHORT_METHOD_BYTES 64

void wh_conn_prefetch_input(const void *owner, unsigned level)
{
	const struct wh_conn *conn = owner;

	if (level == 0) {
		WH_PREFETCH_UP_TO(conn, channels_by_number);
		wh_prefetch_line(&conn->heartbeat);
		wh_prefetch_bytes(&conn->end, sizeof(*conn) - offsetof(struct wh_conn, end));
		return;
	}

	const struct wh_conn_channel *channel = conn->parser.recent_channel;

	if (channel == NULL)
		return;
	if (level == 1) {
		wh_prefetch_bytes(channel, sizeof(*channel));
		return;
	}
	if (channel->cache != NULL)
		wh_prefetch_bytes(channel->cache, offsetof(struct wh_conn_route_cache, method) +
							  SHORT_METHOD_BYTES);
	if (channel->confirms != NULL)
		wh_prefetch_bytes(channel->confirms, sizeof(*channel->confirms) + 1);
}

/* The way from a channel to its send queue. */
static void prefetch_output(const struct wh_conn_channel *channel, unsigned level)
{
	if (level == 0)
		wh_prefetch_bytes(channel, sizeof(*channel));
	else if (level == 1)
		wh_conn_prefetch_input(channel->conn, 0);
	else if (level == 2)
		wh_prefetch_bytes(channel->conn->transport, sizeof(struct wh_transport));
}

void wh_conn_prefetch_deliver(const struct wh_conn_table *conns, const struct wh_msg_deliver *msg,
			      unsigned level)
{
	const struct wh_conn_consumer *consumer =
		wh_prefetch_lookup(&conns->consumers, msg->consumer, level);

	if (consumer == NULL)
		return;
	if (level == 1)
		wh_prefetch_bytes(consumer, sizeof(*consumer) + WH_WIDE_COPY_BYTES);
	else
		prefetch_output(consumer->channel, level - 2);
}

void wh_conn_prefetch_barrier_done(const struct wh_conn_table *conns,
				   const struct wh_msg_barrier *msg, unsigned level)
{
	const struct wh_conn_channel *channel =
		msg->channel != 0 ? wh_prefetch_lookup(&conns->channels, msg->channel, level)
				  : NULL;

	if (channel == NULL)
		return;
	prefetch_output(channel, level - 1);
	if (level == 2)
		wh_prefetch_line(channel->confirms);
}
