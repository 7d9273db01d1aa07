/* A session's life: opening, its part in each turn, and the end. */
#include "dataplane/amqp/table.h"
#include "dataplane/session/private.h"

#define HANDSHAKE_FRAME_MAX 8192
#define UNREAD_REPLY_BYTES_MAX (4 * WH_MIB)
#define ALLOWANCE_SHARE 32 /* of the budget, over all cores */

void wh_session_replied(struct wh_session *session, size_t bytes)
{
	const struct wh_sessions *sessions = session->core;
	size_t most = sessions->memory_level == WH_MEMORY_AMPLE
			      ? WH_MIN(sessions->allowance_bytes, UNREAD_REPLY_BYTES_MAX)
			      : sessions->unsent_bytes_low;

	session->reply_bytes += bytes;
	if (session->reply_bytes > most && !session->broken)
		session->parked |= WH_PARKED_FOR_READER;
	wh_session_touch(session);
}

void wh_session_send(struct wh_session *session, uint16_t channel, const struct wh_method *method)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	wh_method_encode(&writer, channel, method);
	wh_sendq_write(&session->stream->out, wh_written(&writer));
	wh_session_replied(session, wh_written(&writer).size);
}

void wh_session_unpark(struct wh_session *session, enum wh_parking reason)
{
	session->parked &= ~(unsigned)reason;
	if (reason == WH_PARKED_FOR_CONTROL)
		session->committing = 0;
	wh_session_touch(session);
}

static void destroy(struct wh_session *session)
{
	struct wh_sessions *sessions = session->core;

	wh_session_drop_channels(session);
	wh_session_end_input(session);
	wh_session_forget_rights(session);
	if (session->broken)
		session->stream->ops->abort(session->stream);
	else
		session->stream->ops->close(session->stream);
	wh_list_remove(&session->touched_link);
	wh_list_remove(&session->waiting_link);
	wh_idmap_remove(&sessions->sessions, sessions->heap, session->id);
	wh_list_remove(&session->holder_link);
	wh_list_remove(&session->newcomer_link);
	wh_timer_stop(&session->timer);
	wh_session_release_grant(session);
	wh_heap_free(sessions->heap, session);
}

/* So clients that never finish their handshakes cannot keep others out. */
static bool evict_newcomer(struct wh_sessions *sessions)
{
	if (wh_list_empty(&sessions->newcomers))
		return false;

	struct wh_session *oldest =
		WH_LIST_POP(&sessions->newcomers, struct wh_session, newcomer_link);

	oldest->broken = true;
	wh_session_end(oldest, oldest->blocked
				       ? "it went away while blocked, and its place was needed"
				       : "it was still in its handshake when its place was needed");
	wh_session_touch(oldest);
	return true;
}

static bool on_opened(void *context, struct wh_stream *stream)
{
	struct wh_sessions *sessions = context;

	if (wh_heap_is_overfull(sessions->heap) ||
	    (sessions->sessions.count >= sessions->limits.sessions_max &&
	     !evict_newcomer(sessions)))
		return false;

	struct wh_session *session = wh_heap_alloc(sessions->heap, sizeof(*session));

	*session = (struct wh_session){
		.core = sessions,
		.stream = stream,
		.tenant = &sessions->no_tenant,
		.frame_max = HANDSHAKE_FRAME_MAX,
		.id = wh_id_make(++sessions->last_serial, sessions->post->self),
	};
	wh_list_init(&session->touched_link);
	wh_list_init(&session->waiting_link);
	wh_list_init(&session->holder_link);
	wh_list_append(&sessions->newcomers, &session->newcomer_link);
	wh_list_init(&session->outbox);
	wh_list_init(&session->confirming);
	wh_list_init(&session->owed);
	wh_list_init(&session->channels);
	wh_session_time_handshake(session);
	wh_idmap_put(&sessions->sessions, sessions->heap, session->id, session);
	stream->owner = session;
	return true;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	struct wh_session *session = owner;

	session->heard = true;
	session->received_bytes += bytes.size;
	wh_session_touch(session);

	uint32_t account =
		wh_charge_tenant(session->core->heap, session->tenant->number, WH_FOR_MESSAGES);

	wh_session_receive(session, bytes);
	wh_heap_charge(session->core->heap, account);
}

static void on_sent(void *owner)
{
	wh_session_touch(owner);
}

static void on_ended(void *owner, enum wh_stream_end how)
{
	struct wh_session *session = owner;

	session->peer_ended = true;
	session->broken |= how == WH_STREAM_BROKEN;
	/* What was accepted is parsed before the end is honoured, if it can be by now. */
	wh_session_unpark(session, WH_PARKED_FOR_ROOM);
	if (session->broken)
		wh_session_unpark(session, WH_PARKED_FOR_READER);
}

void wh_sessions_init(struct wh_sessions *sessions, struct wh_post *post, struct wh_wheel *wheel,
		      struct wh_routes *routes, struct wh_credit *credit,
		      struct wh_session_limits limits)
{
	*sessions = (struct wh_sessions){
		.heap = post->heap,
		.post = post,
		.wheel = wheel,
		.routes = routes,
		.credit = credit,
		.round = 1,
		.limits = limits,
		.handler = { sessions, on_opened, on_received, on_sent, on_ended,
			     &sessions->is_sparing },
		.unsent_bytes_low = WH_UNSENT_BYTES_LOW,
	};
	if (limits.memory_bytes == 0)
		sessions->limits.memory_bytes = SIZE_MAX;
	if (limits.table_depth_max == 0)
		sessions->limits.table_depth_max = WH_TABLE_DEPTH_DEFAULT;
	sessions->allowance_bytes =
		sessions->limits.memory_bytes / ALLOWANCE_SHARE / wh_post_data_cores(post);
	wh_timer_init(&sessions->sweep, wh_sessions_on_sweep);
	wh_list_init(&sessions->holders);
	wh_list_init(&sessions->newcomers);
	wh_list_init(&sessions->touched);
	wh_list_init(&sessions->held);
	wh_list_init(&sessions->blocked);
	wh_list_init(&sessions->starved);
	wh_list_init(&sessions->throttled);
	wh_list_init(&sessions->yielded);
	wh_list_init(&sessions->asking);
	wh_list_init(&sessions->caches);
	wh_session_tenant_init(&sessions->no_tenant, 0, 0);
}

void wh_sessions_start_round(struct wh_sessions *sessions)
{
	sessions->round++;
	wh_sessions_release(&sessions->yielded);
}

/* Some clients report their own close as failed if the stream ends along with close-ok. Control
 * has forgotten the session by now, and it gives up its place as one in its handshake does. */
static void linger(struct wh_session *session)
{
	wh_session_time_linger(session);
	wh_list_join(&session->core->newcomers, &session->newcomer_link);
}

static bool may_send_outbox(const struct wh_session *session)
{
	return (session->parked & (WH_PARKED_FOR_OUTBOX | WH_PARKED_FOR_ROOM)) ==
	       WH_PARKED_FOR_OUTBOX;
}

static void finish_turn(struct wh_session *session)
{
	struct wh_stream *stream = session->stream;

	if (wh_stream_unsent_bytes(stream) < session->core->unsent_bytes_low) {
		session->reply_bytes = 0;
		session->parked &= ~(unsigned)WH_PARKED_FOR_READER;
		wh_session_grant_credit(session);
	}
	if (may_send_outbox(session))
		wh_session_send_outbox(session);
	if (!session->parked && stream->held_bytes > 0)
		wh_session_parse_inbox(session);
	if ((session->parked & WH_PARKED_FOR_ROOM) == 0 && !session->reserving)
		wh_session_set_blocked(session, WH_NOT_BLOCKED);
	if (!session->parked)
		wh_session_release_grant(session);
	if (!session->parked && session->peer_ended)
		wh_session_end(session, "the client went away without closing");
	wh_session_send_confirms(session);
	if (session->for_control != NULL && wh_session_pass_fence(session) &&
	    session->phase == WH_PHASE_ENDING && session->lingers)
		linger(session);
	if (session->phase == WH_PHASE_ENDING && session->for_control == NULL &&
	    (!session->lingers || session->peer_ended || session->broken)) {
		destroy(session);
		return;
	}
	if (session->peer_ended || session->broken)
		wh_session_report_desertion(session);
	stream->wants_sent =
		!wh_list_empty(&session->owed) || (session->parked & WH_PARKED_FOR_READER) != 0;
	if (wh_stream_unsent_bytes(stream) > 0)
		stream->ops->flush(stream);
	wh_list_remove(&session->touched_link);
	if (session->peer_ended && session->blocked)
		wh_session_abandon_transactions(session);

	/* A commit that has only just been parsed has yet to be sent. */
	if (may_send_outbox(session))
		wh_session_touch(session);
}

void wh_sessions_attend(struct wh_sessions *sessions)
{
	while (!wh_list_empty(&sessions->touched)) {
		struct wh_session *session =
			WH_LIST_FIRST(&sessions->touched, struct wh_session, touched_link);

		wh_charge_tenant(sessions->heap, session->tenant->number, WH_FOR_MESSAGES);
		finish_turn(session);
	}
	wh_charge_tenant(sessions->heap, 0, WH_FOR_MESSAGES);
}

void wh_sessions_finish_turn(struct wh_sessions *sessions)
{
	if (sessions->has_new_credit)
		wh_sessions_share_credit(sessions);
	if (sessions->post->congested == 0)
		wh_sessions_release(&sessions->held);
	wh_sessions_attend(sessions);
}

bool wh_sessions_busy(const struct wh_sessions *sessions)
{
	return !wh_list_empty(&sessions->touched) || !wh_list_empty(&sessions->yielded) ||
	       (!wh_list_empty(&sessions->held) && sessions->post->congested == 0);
}

bool wh_sessions_describe(const struct wh_sessions *sessions, wh_id id, struct wh_figures *figures)
{
	struct wh_session *session = wh_idmap_get(&sessions->sessions, id);

	if (session == NULL)
		return false;
	figures->stream = session->stream->ops->measure(session->stream);
	figures->received_bytes = session->received_bytes;
	figures->sent_bytes = session->stream->out.front + session->stream->in_flight_bytes;
	return true;
}

void wh_sessions_write(struct wh_sessions *sessions, const struct wh_mail_session *mail)
{
	struct wh_session *session = wh_idmap_get(&sessions->sessions, mail->session);

	if (session == NULL)
		return;
	wh_sendq_write(&session->stream->out, WH_MAIL_TAIL(mail));
	wh_session_replied(session, WH_MAIL_TAIL(mail).size);
}

void wh_sessions_resume(struct wh_sessions *sessions, const struct wh_mail_session *mail)
{
	struct wh_session *session = wh_idmap_get(&sessions->sessions, mail->session);

	if (session != NULL && session->phase != WH_PHASE_ENDING)
		wh_session_unpark(session, WH_PARKED_FOR_CONTROL);
}

void wh_sessions_phase(struct wh_sessions *sessions, const struct wh_mail_phase *mail)
{
	struct wh_session *session = wh_idmap_get(&sessions->sessions, mail->session);

	if (session == NULL || session->phase == WH_PHASE_ENDING)
		return;
	if (mail->phase == WH_PHASE_ENDING) {
		wh_session_drop_channels(session);
		wh_session_end(session, "");
		return;
	}
	session->phase = mail->phase;
	if (mail->phase == WH_PHASE_CLOSING) {
		wh_session_drop_channels(session);
		wh_session_unpark(session, WH_PARKED_FOR_ROOM);
		wh_session_time_close(session);
		return;
	}
	wh_list_remove(&session->newcomer_link);
	session->frame_max = mail->frame_max;
	session->tell_blocked = mail->tell_blocked;
	wh_session_time_heartbeats(session, mail->heartbeat_s);
}
