/* A session's timer: heartbeats while it is open, and a deadline before and after that. */
#include "dataplane/session/private.h"

#define HANDSHAKE_US (10 * WH_SECOND_US)
#define CLOSE_OK_US (3 * WH_SECOND_US)
#define LINGER_US WH_SECOND_US

/* The timer ticks twice per heartbeat interval, and a client has two intervals to speak. */
#define TICKS_PER_HEARTBEAT 2
#define SILENT_TICKS_MAX (2 * TICKS_PER_HEARTBEAT)

static void send_heartbeat(struct wh_session *session)
{
	struct wh_sendq *out = &session->stream->out;
	uint8_t *at = wh_sendq_reserve(out, WH_FRAME_OVERHEAD);

	wh_sendq_commit(out, wh_frame_write_end(wh_frame_write_head(at, WH_FRAME_HEARTBEAT, 0, 0)));
	wh_session_touch(session);
}

/* A parked session's window may be shut, so its silence proves nothing; unless it is parked because
 * the client has stopped reading as well, or only awaits an answer with its window open. */
static bool is_excused(const struct wh_session *session)
{
	if (session->parked == WH_PARKED_FOR_READER)
		return session->stream->out.front != session->sent_at_tick;
	if (session->parked == WH_PARKED_FOR_CONTROL &&
	    session->stream->held_bytes <= WH_HELD_BYTES_ALWAYS)
		return wh_session_awaits_resend(session);
	return session->parked != 0 || wh_session_awaits_resend(session);
}

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_session *session = WH_CONTAINER_OF(timer, struct wh_session, timer);
	struct wh_stream *stream = session->stream;

	if (session->phase == WH_PHASE_ENDING) {
		session->lingers = false;
		wh_session_touch(session);
		return;
	}
	if (session->phase != WH_PHASE_OPEN) {
		wh_session_end(session, session->phase == WH_PHASE_CLOSING
						? "it did not confirm the close"
						: "it did not finish the handshake in time");
		return;
	}

	session->silent_ticks =
		session->heard || is_excused(session) ? 0 : session->silent_ticks + 1;
	session->sent_at_tick = stream->out.front;
	session->heard = false;
	if (session->silent_ticks >= SILENT_TICKS_MAX) {
		session->broken = true;
		wh_session_end(session, "it missed its heartbeats");
		return;
	}
	if (stream->out.back == session->written_at_tick && wh_stream_unsent_bytes(stream) == 0)
		send_heartbeat(session);
	session->written_at_tick = stream->out.back;
	wh_timer_set(session->core->wheel, timer, now_us + session->tick_us);
}

static void set_timer(struct wh_session *session, uint64_t delay_us)
{
	wh_timer_set(session->core->wheel, &session->timer, session->core->now_us + delay_us);
}

void wh_session_time_handshake(struct wh_session *session)
{
	wh_timer_init(&session->timer, on_timer);
	set_timer(session, HANDSHAKE_US);
}

void wh_session_time_heartbeats(struct wh_session *session, uint16_t interval_s)
{
	session->tick_us = interval_s * WH_SECOND_US / TICKS_PER_HEARTBEAT;
	wh_timer_stop(&session->timer);
	if (session->tick_us > 0)
		set_timer(session, session->tick_us);
}

void wh_session_time_close(struct wh_session *session)
{
	set_timer(session, CLOSE_OK_US);
}

void wh_session_time_linger(struct wh_session *session)
{
	set_timer(session, LINGER_US);
}
