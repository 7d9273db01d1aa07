/* Closes a connection because the broker stops, so that its client need not do any work twice.
 *
 * First the connection sends the deliveries, replies and confirms that are on their way, because a
 * client discards what follows connection.close. After the close it sends nothing, but it still
 * takes the acks that the client sent before it saw the close. Those precede the close-ok.
 *
 * Other methods are discarded. So is a publish with confirms or in a transaction, which its client
 * will repeat. Any other publish takes effect, since the next ack may be for the message that it
 * passes on. */
#include "dataplane/conn/private.h"

static void set_deadline(struct wh_conn *conn, uint64_t delay_us)
{
	wh_timer_set(conn->table->wheel, &conn->timer,
		     WH_MIN(conn->table->now_us + delay_us, conn->stop.ends_by_us));
}

void wh_conn_stop_begin(struct wh_conn *conn, uint64_t wait_us)
{
	conn->stop.wait_us = wait_us != 0 ? wait_us : WH_CLOSE_OK_US;
	conn->stop.ends_by_us = conn->table->now_us + WH_MAX(wait_us, WH_CLOSE_OK_US);
	if (conn->state != WH_CONN_OPEN) {
		set_deadline(conn, conn->stop.wait_us);
		return;
	}
	conn->state = WH_CONN_STOPPING;
	/* A slow disk must leave the client time to answer the close. */
	set_deadline(conn, conn->stop.wait_us / 2);
	/* The connection may be paused at a publish that is now to be discarded. */
	wh_conn_retry(conn);
}

bool wh_conn_stop_admits(const struct wh_conn_channel *channel, uint32_t method)
{
	struct wh_conn *conn = channel->conn;

	if (method == WH_BASIC_PUBLISH)
		return channel->confirms == NULL && !channel->is_tx;
	if (method != WH_BASIC_ACK && method != WH_BASIC_NACK && method != WH_BASIC_REJECT)
		return false;
	/* The client is still working through the deliveries ahead of the close. */
	if (conn->stop.has_sent_close)
		set_deadline(conn, conn->stop.wait_us);
	return true;
}

static bool owes_nothing(const struct wh_conn *conn)
{
	if ((conn->flow.paused & wh_bit(WH_PAUSED_CONTROL)) != 0 ||
	    wh_conn_has_waiting_channels(conn))
		return false;
	WH_LIST_FOR_EACH(link, &conn->channels) {
		const struct wh_conn_channel *channel =
			WH_CONTAINER_OF(link, struct wh_conn_channel, conn_link);

		if (!wh_list_empty(&channel->consumers))
			return false;
		if (channel->confirms != NULL &&
		    (channel->confirms->confirmed < channel->published ||
		     !wh_list_empty(&conn->pending)))
			return false;
	}
	return true;
}

static void send_close(struct wh_conn *conn)
{
	struct wh_error error = wh_error_of(WH_CONNECTION_FORCED, WH_NO_METHOD, WH_SHUTDOWN_TEXT);

	wh_conn_send(conn, 0,
		     &(struct wh_method){ .id = WH_CONNECTION_CLOSE,
					  .reply_code = error.code,
					  .reply_text = wh_error_text(&error) });
	conn->stop.has_sent_close = true;
	WH_LIST_FOR_EACH(link, &conn->channels) {
		struct wh_conn_channel *channel =
			WH_CONTAINER_OF(link, struct wh_conn_channel, conn_link);

		while (!wh_list_empty(&channel->consumers))
			wh_conn_consumer_destroy(WH_LIST_FIRST(
				&channel->consumers, struct wh_conn_consumer, channel_link));
	}
	set_deadline(conn, conn->stop.wait_us);
}

void wh_conn_stop_advance(struct wh_conn *conn)
{
	/* The stop cannot wait for a block to end, and nothing may overtake the blocked publish.
	 * But requests are answered first. A commit keeps its publishes, or its acks would take
	 * effect without them, and acks may be held behind any request. */
	bool is_stuck = conn->flow.is_blocked && conn->requests.count == 0;

	if (!conn->stop.has_sent_close && (is_stuck || owes_nothing(conn)))
		send_close(conn);
	if (is_stuck && !wh_list_empty(&conn->channels)) {
		wh_conn_drop_channels(conn);
		wh_conn_retry(conn);
		wh_conn_flow_continue(conn);
	}
}

void wh_conn_stop_on_deadline(struct wh_conn *conn)
{
	if (conn->stop.has_sent_close)
		wh_conn_end(conn, "it did not confirm the close");
	else
		send_close(conn);
}
