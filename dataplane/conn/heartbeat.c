/* A connection's timer: heartbeats while it is open, and a deadline before and after that. */
#include "dataplane/conn/private.h"

/* The timer ticks twice per heartbeat interval, and a client may be silent for two intervals. */
#define TICKS_PER_HEARTBEAT 2
#define SILENT_TICKS_MAX (2 * TICKS_PER_HEARTBEAT)

static void send_heartbeat(struct wh_conn *conn)
{
	struct wh_sendq *out = &conn->transport->out;
	uint8_t *at = wh_sendq_reserve(out, WH_FRAME_OVERHEAD);

	wh_sendq_commit(out, wh_frame_write_end(wh_frame_write_head(at, WH_FRAME_HEARTBEAT, 0, 0)));
	wh_conn_schedule(conn);
}

void wh_conn_on_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_conn *conn = WH_CONTAINER_OF(timer, struct wh_conn, timer);
	struct wh_transport *transport = conn->transport;

	if (conn->state == WH_CONN_ENDING) {
		conn->end.lingers = false;
		wh_conn_schedule(conn);
		return;
	}
	if (conn->state == WH_CONN_STOPPING) {
		wh_conn_stop_on_deadline(conn);
		return;
	}
	if (conn->state != WH_CONN_OPEN) {
		wh_conn_end(conn, conn->state == WH_CONN_CLOSING
					  ? "it did not confirm the close"
					  : "it did not finish the handshake in time");
		return;
	}

	conn->heartbeat.silent_ticks++;
	if (conn->heartbeat.has_received || wh_conn_flow_excuses_silence(conn))
		conn->heartbeat.silent_ticks = 0;
	conn->heartbeat.sent_at_tick = transport->out.front;
	conn->heartbeat.has_received = false;
	if (conn->heartbeat.silent_ticks >= SILENT_TICKS_MAX) {
		conn->end.is_broken = true;
		wh_conn_end(conn, "it missed its heartbeats");
		return;
	}
	if (transport->out.back == conn->heartbeat.written_at_tick &&
	    wh_transport_unsent_bytes(transport) == 0)
		send_heartbeat(conn);
	conn->heartbeat.written_at_tick = transport->out.back;
	wh_timer_set(conn->table->wheel, timer, now_us + conn->heartbeat.tick_us);
}

void wh_conn_set_timer(struct wh_conn *conn, uint64_t delay_us)
{
	wh_timer_set(conn->table->wheel, &conn->timer, conn->table->now_us + delay_us);
}

void wh_conn_start_heartbeats(struct wh_conn *conn, uint16_t interval_s)
{
	conn->heartbeat.tick_us = interval_s * WH_SECOND_US / TICKS_PER_HEARTBEAT;
	wh_timer_stop(&conn->timer);
	if (interval_s > 0)
		wh_conn_set_timer(conn, conn->heartbeat.tick_us);
}
