/* Memory for bodies that are still arriving. A core stages a few small ones on its own account. For
 * any other it asks control for a reservation first, so that a body that has begun can be finished
 * within the budget. And a client that sits on such memory while it is wanted is closed. */
#include "dataplane/session/private.h"

/* Between sweeps it has to send the greater of these two. */
#define PROGRESS_BYTES_MIN (4 * WH_KIB)
#define PROGRESS_SHARE 64

#define NOT_SWEPT UINT64_MAX

static bool needs_reservation(const struct wh_session *session, size_t bytes)
{
	const struct wh_sessions *sessions = session->core;

	return (session->staged_bytes > 0 || bytes > WH_SMALL_CONTENT_MAX) &&
	       sessions->staged_bytes + bytes > sessions->allowance_bytes;
}

static void release(struct wh_sessions *sessions, size_t bytes)
{
	wh_credit_release(sessions->credit, (struct wh_cost){ (int64_t)bytes });
}

void wh_session_release_grant(struct wh_session *session)
{
	release(session->core, session->granted_bytes);
	session->granted_bytes = 0;
}

bool wh_channel_may_stage(struct wh_channel *channel, struct wh_bytes header)
{
	struct wh_session *session = channel->session;
	struct wh_sessions *sessions = session->core;
	uint64_t body_bytes = wh_load_be64(header.data + 4), bytes = body_bytes + header.size;

	/* What is over a limit is refused without a wait. */
	if (body_bytes > sessions->limits.body_bytes_max ||
	    session->staged_bytes > sessions->limits.body_bytes_max ||
	    session->granted_bytes >= bytes || !needs_reservation(session, bytes))
		return true;
	if (session->peer_ended) {
		/* All that it will ever send is in memory already. */
		if (body_bytes > session->inbox.end - session->inbox.start)
			wh_session_end(session, "the client went away in the middle of a message");
		return !session->parked;
	}
	wh_session_release_grant(session);
	if (!session->reserving)
		WH_SEND(sessions->post, sessions->post->control, WH_MAIL_RESERVE,
			(struct wh_mail_reserve){ session->id, bytes,
						  session->uncommitted_bytes > 0 });
	session->reserving = true;
	session->parked |= WH_PARKED_FOR_ROOM;
	return false;
}

void wh_sessions_reserved(struct wh_sessions *sessions, const struct wh_mail_reserve *mail)
{
	struct wh_session *session = wh_idmap_get(&sessions->sessions, mail->session);

	if (session == NULL) {
		release(sessions, mail->bytes);
		return;
	}
	wh_session_set_blocked(session, mail->bytes == 0 ? WH_BLOCKED_FOR_MEMORY : WH_NOT_BLOCKED);
	if (mail->bytes == 0)
		return;
	session->reserving = false;
	session->granted_bytes = mail->bytes;
	wh_session_unpark(session, WH_PARKED_FOR_ROOM);
}

void wh_channel_count_staged(struct wh_channel *channel, size_t bytes)
{
	struct wh_session *session = channel->session;

	channel->staged_bytes = bytes;
	channel->is_reserved = session->granted_bytes >= bytes;
	session->staged_bytes += bytes;
	if (channel->is_reserved) {
		session->granted_bytes -= bytes;
		session->reserved_bytes += bytes;
		session->core->reserved_bytes += bytes;
	} else {
		session->core->staged_bytes += bytes;
	}
	if (session->staged_bytes > WH_INBOX_BYTES_SMALL)
		wh_session_note_holding(session);
}

void wh_channel_uncount_staged(struct wh_channel *channel)
{
	struct wh_session *session = channel->session;
	size_t bytes = channel->staged_bytes;

	channel->staged_bytes = 0;
	session->staged_bytes -= bytes;
	session->received_at_sweep =
		session->staged_bytes > 0 ? session->received_at_sweep : NOT_SWEPT;
	if (channel->is_reserved) {
		session->reserved_bytes -= bytes;
		session->core->reserved_bytes -= bytes;
		release(session->core, bytes);
	} else {
		session->core->staged_bytes -= bytes;
	}
}

void wh_session_note_holding(struct wh_session *session)
{
	struct wh_sessions *sessions = session->core;

	if (wh_list_linked(&session->holder_link))
		return;
	session->received_at_sweep = NOT_SWEPT;
	wh_list_append(&sessions->holders, &session->holder_link);
	if (!wh_timer_running(&sessions->sweep))
		wh_timer_set(sessions->wheel, &sessions->sweep, sessions->now_us + WH_SWEEP_US);
}

/* The wait of one that is parked is our doing, unless it waits for more than it already sits on. */
static bool is_excused(const struct wh_session *session)
{
	if (!session->parked)
		return wh_session_awaits_resend(session);
	return session->parked != WH_PARKED_FOR_READER &&
	       !(session->reserving && session->reserved_bytes > 0);
}

static bool is_stalled(const struct wh_session *session, size_t held_bytes)
{
	return held_bytes > WH_INBOX_BYTES_SMALL && session->received_at_sweep != NOT_SWEPT &&
	       !is_excused(session) &&
	       session->received_bytes - session->received_at_sweep <
		       WH_MAX(PROGRESS_BYTES_MIN, held_bytes / PROGRESS_SHARE);
}

static void sweep(struct wh_session *session)
{
	struct wh_sessions *sessions = session->core;
	size_t held_bytes = session->staged_bytes + (session->inbox.end - session->inbox.start);
	bool is_wanted = sessions->is_wanted || sessions->memory_level != WH_MEMORY_AMPLE;

	if (session->staged_bytes + session->inbox.capacity <= WH_INBOX_BYTES_SMALL) {
		wh_list_remove(&session->holder_link);
	} else if (is_wanted && session->phase == WH_PHASE_OPEN &&
		   is_stalled(session, held_bytes)) {
		wh_session_lose_framing(
			session,
			wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
				    "an unfinished message holds %zu bytes while memory is short",
				    held_bytes));
	}
	session->received_at_sweep = is_excused(session) ? NOT_SWEPT : session->received_bytes;
}

void wh_sessions_on_sweep(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_sessions *sessions = WH_CONTAINER_OF(timer, struct wh_sessions, sweep);

	WH_LIST_FOR_EACH(link, &sessions->holders)
		sweep(WH_CONTAINER_OF(link, struct wh_session, holder_link));
	if (!wh_list_empty(&sessions->holders))
		wh_timer_set(sessions->wheel, timer, now_us + WH_SWEEP_US);
}
