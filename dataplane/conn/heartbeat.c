/* A session's timer: heartbeats while it is open, and a deadline before and after that. */
#include "dataplane/conn/private.h"

#define HANDSHAKE_US (10 * WH_SECOND_US)
#define CLOSE_OK_US (3 * WH_SECOND_US)
#define LINGER_US WH_SECOND_US

/* The timer ticks twice per heartbeat interval, and a client has two intervals to speak. */
#define TICKS_PER_HEARTBEAT 2
#define SILENT_TICKS_MAX (2 * TICKS_PER_HEARTBEAT)

static void send_heartbeat(struct wh_conn *conn)
{
	struct wh_sendq *out = &conn->transport->out;
	uint8_t *at = wh_sendq_reserve(out, WH_FRAME_OVERHEAD);

	wh_sendq_commit(out, wh_frame_write_end(wh_frame_write_head(at, WH_FRAME_HEARTBEAT, 0, 0)));
	wh_conn_touch(conn);
}

/* A parked session's window may be shut, so its silence proves nothing; unless it is parked because
 * the client has stopped reading as well, or only awaits an answer with its window open. */
static bool is_excused(const struct wh_conn *conn)
{
	if (conn->parked == WH_PARKED_FOR_READER)
		return conn->transport->out.front != conn->sent_at_tick;
	if (conn->parked == WH_PARKED_FOR_CONTROL &&
	    conn->transport->held_bytes <= WH_HELD_BYTES_ALWAYS)
		return wh_conn_awaits_resend(conn);
	return conn->parked != 0 || wh_conn_awaits_resend(conn);
}

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_conn *conn = WH_CONTAINER_OF(timer, struct wh_conn, timer);
	struct wh_transport *transport = conn->transport;

	if (conn->phase == WH_CONN_ENDING) {
		conn->lingers = false;
		wh_conn_touch(conn);
		return;
	}
	if (conn->phase != WH_CONN_OPEN) {
		wh_conn_end(conn, conn->phase == WH_CONN_CLOSING
					  ? "it did not confirm the close"
					  : "it did not finish the handshake in time");
		return;
	}

	conn->silent_ticks = conn->heard || is_excused(conn) ? 0 : conn->silent_ticks + 1;
	conn->sent_at_tick = transport->out.front;
	conn->heard = false;
	if (conn->silent_ticks >= SILENT_TICKS_MAX) {
		conn->broken = true;
		wh_conn_end(conn, "it missed its heartbeats");
		return;
	}
	if (transport->out.back == conn->written_at_tick &&
	    wh_transport_unsent_bytes(transport) == 0)
		send_heartbeat(conn);
	conn->written_at_tick = transport->out.back;
	wh_timer_set(conn->core->wheel, timer, now_us + conn->tick_us);
}

static void set_timer(struct wh_conn *conn, uint64_t delay_us)
{
	wh_timer_set(conn->core->wheel, &conn->timer, conn->core->now_us + delay_us);
}

void wh_conn_time_handshake(struct wh_conn *conn)
{
	wh_timer_init(&conn->timer, on_timer);
	set_timer(conn, HANDSHAKE_US);
}

void wh_conn_time_heartbeats(struct wh_conn *conn, uint16_t interval_s)
{
	conn->tick_us = interval_s * WH_SECOND_US / TICKS_PER_HEARTBEAT;
	wh_timer_stop(&conn->timer);
	if (conn->tick_us > 0)
		set_timer(conn, conn->tick_us);
}

void wh_conn_time_close(struct wh_conn *conn)
{
	set_timer(conn, CLOSE_OK_US);
}

void wh_conn_time_linger(struct wh_conn *conn)
{
	set_timer(conn, LINGER_US);
}
