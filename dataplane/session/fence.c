/* What a session leaves to control: a method, an error, or its own end. None may overtake earlier
 * publishes, so the session parks, sends a mark to each shard that it has published to, and tells
 * control only once all those are back. */
#include "dataplane/session/private.h"

/* Keeps a mail for control until the fence has passed. Only an error or the end replaces one. */
static void ask_control(struct wh_session *session, enum wh_mail_type type, struct wh_bytes body,
			struct wh_bytes tail)
{
	struct wh_mail *mail =
		wh_heap_alloc(session->core->heap, sizeof(*mail) + body.size + tail.size);

	*mail = (struct wh_mail){ (uint32_t)(body.size + tail.size), type };
	wh_copy(wh_copy((uint8_t *)(mail + 1), body), tail);
	wh_heap_free(session->core->heap, session->for_control);
	session->for_control = mail;
	session->parked |= WH_PARKED_FOR_CONTROL;
	wh_session_touch(session);
}

void wh_session_forward(struct wh_session *session, uint16_t channel, struct wh_bytes payload)
{
	struct wh_mail_method mail = { session->id, channel };

	session->lingers |= channel == 0 && payload.size >= WH_METHOD_ID_BYTES &&
			    wh_load_be32(payload.data) == WH_CONNECTION_CLOSE;
	ask_control(session, WH_MAIL_METHOD, wh_bytes_of(&mail, sizeof(mail)), payload);
}

void wh_session_fault(struct wh_session *session, uint16_t channel, struct wh_error error)
{
	struct wh_mail_fault mail = { session->id, channel, .error = error };

	ask_control(session, WH_MAIL_FAULT, wh_bytes_of(&mail, sizeof(mail)), wh_text(""));
}

void wh_session_lose_framing(struct wh_session *session, struct wh_error error)
{
	struct wh_mail_fault mail = { session->id, .framing_lost = true, .error = error };

	ask_control(session, WH_MAIL_FAULT, wh_bytes_of(&mail, sizeof(mail)), wh_text(""));
}

void wh_session_end(struct wh_session *session, const char *reason)
{
	struct wh_mail_ended mail = { session->id };

	if (session->phase == WH_PHASE_ENDING)
		return;
	if (!wh_list_empty(&session->outbox))
		wh_channel_clear_outbox(
			WH_LIST_FIRST(&session->outbox, struct wh_outgoing, link)->channel);
	session->phase = WH_PHASE_ENDING;
	wh_session_leave_tenant(session);
	wh_timer_stop(&session->timer);
	ask_control(session, WH_MAIL_ENDED, wh_bytes_of(&mail, sizeof(mail)), wh_text(reason));
}

bool wh_session_pass_fence(struct wh_session *session)
{
	struct wh_post *post = session->core->post;
	struct wh_mail *mail = session->for_control;

	if (!wh_list_empty(&session->outbox))
		return false;
	WH_FOR_EACH_BIT(shard, session->unfenced) {
		WH_SEND(post, shard, WH_MAIL_MARK,
			(struct wh_mail_mark){ session->id, .publisher = session->committing });
		session->fences_awaited++;
	}
	session->unfenced = 0;
	if (session->fences_awaited > 0)
		return false;
	wh_post_send(post, post->control, mail->type, wh_bytes_of(mail + 1, mail->body_bytes),
		     wh_text(""));
	wh_heap_free(post->heap, mail);
	session->for_control = NULL;
	return true;
}

void wh_session_report_desertion(struct wh_session *session)
{
	struct wh_post *post = session->core->post;
	bool waits = session->phase == WH_PHASE_OPEN ? session->parked != 0
						     : session->fences_awaited > 0;

	/* Nobody is left to mind if its place is needed, and it may wait for long. */
	if (session->blocked)
		wh_list_join(&session->core->newcomers, &session->newcomer_link);
	if (!waits || (session->is_deserted && session->deserted_commit == session->committing))
		return;
	session->is_deserted = true;
	session->deserted_commit = session->committing;
	WH_SEND(post, post->control, WH_MAIL_DESERTED,
		(struct wh_mail_deserted){ session->id, session->committing });
}
