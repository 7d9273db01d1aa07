/* When a session has to wait before it makes more work: for memory, for the disk, or for a core
 * that is behind. */
#include "dataplane/session/private.h"
#include "dataplane/shard/shard.h"

void wh_session_set_blocked(struct wh_session *session, bool blocked)
{
	struct wh_post *post = session->core->post;

	if (session->blocked == blocked)
		return;
	session->blocked = blocked;
	WH_SEND(post, post->control, WH_MAIL_BLOCKED,
		(struct wh_mail_blocked){ session->id, blocked });
	if (session->tell_blocked && session->phase == WH_PHASE_OPEN)
		wh_session_send(
			session, 0,
			&(struct wh_method){
				.id = blocked ? WH_CONNECTION_BLOCKED : WH_CONNECTION_UNBLOCKED,
				.reply_text = wh_text(session->core->disk_is_low ? "low on disk"
										 : "low on memory"),
			});
}

static void park(struct wh_session *session, struct wh_list *waiting)
{
	session->parked |= WH_PARKED_FOR_ROOM;
	wh_list_remove(&session->waiting_link);
	wh_list_append(waiting, &session->waiting_link);
}

/* The operator's client goes away only after it has reported its publish as refused. */
static bool is_operators(const struct wh_session *session)
{
	return session->stream->security != NULL && session->stream->security->is_operator;
}

bool wh_channel_admit(struct wh_channel *channel, bool is_publish)
{
	struct wh_session *session = channel->session;
	struct wh_sessions *sessions = session->core;
	struct wh_post *post = sessions->post;
	/* Acks go only to control, and must go on when memory is short. */
	uint64_t congested = is_publish ? post->congested : post->congested & wh_bit(post->control);
	/* Blocked, it could never reach the commit that lets consumers free what it holds. */
	bool in_transaction = session->uncommitted_bytes > 0;

	/* A client that has gone must not keep its deliveries for as long as memory is short. */
	if (session->peer_ended) {
		if (is_publish && sessions->memory_level == WH_MEMORY_EXHAUSTED)
			wh_session_end(session,
				       "it went away while blocked, and memory is exhausted");
		else if (is_publish && is_operators(session))
			wh_session_end(session, "");
	} else if (is_publish && in_transaction && sessions->memory_level == WH_MEMORY_EXHAUSTED) {
		wh_session_fault(session, 0,
				 wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
					     "no memory is left for this transaction"));
	} else if (is_publish && !in_transaction && sessions->memory_level != WH_MEMORY_AMPLE) {
		wh_session_set_blocked(session, true);
		park(session, &sessions->blocked);
	} else if (congested != 0) {
		wh_session_set_blocked(session, false);
		park(session, &sessions->held);
	} else if (is_publish && channel->throttlers != 0) {
		wh_session_set_blocked(session, false);
		park(session, &sessions->throttled);
	}
	return !session->parked;
}

static struct wh_session *release(struct wh_list *waiting)
{
	struct wh_session *session = WH_LIST_POP(waiting, struct wh_session, waiting_link);

	wh_session_unpark(session, WH_PARKED_FOR_ROOM);
	return session;
}

void wh_sessions_release_held(struct wh_sessions *sessions)
{
	while (!wh_list_empty(&sessions->held))
		release(&sessions->held);
}

void wh_sessions_throttle(struct wh_sessions *sessions, const struct wh_mail_throttle *mail,
			  unsigned shard)
{
	struct wh_channel *channel = wh_idmap_get(&sessions->channels, mail->channel);

	if (channel == NULL)
		return;
	if (mail->waits) {
		channel->throttlers |= wh_bit(shard);
		return;
	}
	channel->throttlers &= ~wh_bit(shard);
	/* Whatever else it waits for parks it again. */
	wh_session_unpark(channel->session, WH_PARKED_FOR_ROOM);
}

void wh_sessions_memory_level(struct wh_sessions *sessions, const struct wh_mail_memory_level *mail)
{
	bool is_tight = mail->level >= WH_MEMORY_TIGHT;

	if (is_tight && sessions->memory_level < WH_MEMORY_TIGHT)
		wh_sessions_return_credit(sessions);
	sessions->unsent_bytes_low = is_tight ? WH_TIGHT_CREDIT_BYTES : WH_UNSENT_BYTES_LOW;
	sessions->is_wanted = mail->is_wanted;
	sessions->disk_is_low = mail->disk_level != WH_DISK_AMPLE;
	sessions->memory_level =
		sessions->disk_is_low ? WH_MAX(mail->level, WH_MEMORY_SHORT) : mail->level;
	/* One that was only held or throttled tries again, and may learn that it is blocked. */
	wh_sessions_release_held(sessions);
	while (!wh_list_empty(&sessions->throttled))
		release(&sessions->throttled);
	while (sessions->memory_level == WH_MEMORY_AMPLE && !wh_list_empty(&sessions->blocked))
		wh_session_set_blocked(release(&sessions->blocked), false);
}
