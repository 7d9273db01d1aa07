/* When a session has to wait before it makes more work: for an alarm, its tenant's quota, the
 * core's credit, a core that is behind, or just for other sessions to have their turn. */
#include "dataplane/session/private.h"
#include "dataplane/shard/shard.h"

/* What a session may do in one round, in bytes of credit. That takes under a millisecond. */
#define WORK_PER_ROUND ((int64_t)WH_MIB)

#define EXEMPT_BYTES_MAX WH_MIB

void wh_session_set_blocked(struct wh_session *session, enum wh_blockage why)
{
	struct wh_post *post = session->core->post;
	bool blocked = why != WH_NOT_BLOCKED && why != WH_PAUSED;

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
				.reply_text = wh_text(wh_blockage_names[why]),
			});
}

/* Returns false, for the caller to return. */
static bool park(struct wh_session *session, struct wh_list *waiting, enum wh_blockage why)
{
	wh_session_set_blocked(session, why);
	session->parked |= WH_PARKED_FOR_ROOM;
	wh_list_remove(&session->waiting_link);
	wh_list_append(waiting, &session->waiting_link);
	return false;
}

bool wh_session_admit_method(struct wh_session *session)
{
	struct wh_post *post = session->core->post;

	return (post->congested & wh_bit(post->control)) == 0 ||
	       park(session, &session->core->held, WH_NOT_BLOCKED);
}

static enum wh_blockage lack_of(const struct wh_credit *credit, struct wh_cost cost)
{
	if (wh_credit_refuses(credit, (struct wh_cost){ .disk = cost.disk }))
		return WH_BLOCKED_FOR_DISK;
	return wh_credit_refuses(credit, cost) ? WH_BLOCKED_FOR_MEMORY : WH_NOT_BLOCKED;
}

bool wh_session_admit_copy(struct wh_session *session, struct wh_cost cost)
{
	struct wh_sessions *sessions = session->core;

	if (session->round != sessions->round) {
		session->round = sessions->round;
		session->work_left = WORK_PER_ROUND;
	}
	if (sessions->post->congested != 0)
		return park(session, &sessions->held, WH_NOT_BLOCKED);
	if (session->work_left <= 0)
		return park(session, &sessions->yielded, WH_NOT_BLOCKED);
	return wh_credit_covers(sessions->credit, cost) ||
	       park(session, &sessions->starved, lack_of(sessions->credit, cost));
}

bool wh_channel_is_unthrottled(struct wh_channel *channel)
{
	return (channel->throttlers | channel->lagging_queues) == 0 ||
	       park(channel->session, &channel->session->core->throttled, WH_NOT_BLOCKED);
}

/* What a client has left behind waits as any publish does. But where its input is itself what fills
 * the memory, only to publish it can help. Returns whether it goes on although it is blocked. */
static bool frees_input(const struct wh_session *session, enum wh_blockage why)
{
	return session->peer_ended && why == WH_BLOCKED_FOR_MEMORY && session->core->is_sparing &&
	       session->inbox.capacity > WH_INBOX_BYTES_SMALL;
}

static bool block(struct wh_session *session, enum wh_blockage why)
{
	struct wh_sessions *sessions = session->core;

	if (session->peer_ended && sessions->memory_level == WH_MEMORY_EXHAUSTED) {
		wh_session_end(session, "it went away while blocked, and memory is exhausted");
		return false;
	}
	return frees_input(session, why) ||
	       park(session,
		    session->tenant->blockage != WH_NOT_BLOCKED ? &session->tenant->waiting
								: &sessions->blocked,
		    why);
}

/* Blocked, it could never reach the commit that lets consumers free what it holds. */
static bool admit_to_transaction(struct wh_session *session)
{
	struct wh_sessions *sessions = session->core;

	if (sessions->memory_level != WH_MEMORY_EXHAUSTED &&
	    lack_of(sessions->credit, WH_LEAST_COST) != WH_BLOCKED_FOR_MEMORY)
		return wh_session_admit_copy(session, (struct wh_cost){ WH_LEAST_COST.memory });
	wh_session_fault(session, 0,
			 wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
				     "no memory is left for this transaction"));
	return false;
}

/* The operator's client goes away only after it has reported its publish as refused. */
static bool is_operators(const struct wh_session *session)
{
	return session->stream->security != NULL && session->stream->security->is_operator;
}

/* A session that was parked at one channel could not finish the transaction or the body that
 * another has begun, and would hold that memory for good. So it may publish a little more
 * meanwhile. */
static bool is_exempt(const struct wh_session *session)
{
	return (session->uncommitted_bytes > 0 || session->staged_bytes > 0) &&
	       session->exempt_bytes < EXEMPT_BYTES_MAX;
}

static bool admit_for_tenant(struct wh_session *session, enum wh_blockage why)
{
	struct wh_session_tenant *tenant = session->tenant;

	if (why != WH_NOT_BLOCKED)
		return is_exempt(session) || block(session, why);
	if (tenant->is_limited && !wh_tenant_has_quota(session->core, tenant))
		return park(session, &tenant->waiting, WH_NOT_BLOCKED);
	session->exempt_bytes = 0;
	return true;
}

bool wh_channel_admit_publish(struct wh_channel *channel)
{
	struct wh_session *session = channel->session;

	if (session->peer_ended && is_operators(session)) {
		wh_session_end(session, "");
		return false;
	}
	if (!wh_list_empty(&channel->uncommitted))
		return admit_to_transaction(session);
	return admit_for_tenant(session, wh_blockage_either(session->tenant->blockage,
							    session->core->blockage)) &&
	       (channel->transacts || wh_channel_is_unthrottled(channel)) &&
	       wh_session_admit_copy(session, WH_LEAST_COST);
}

bool wh_channel_admit_content(struct wh_channel *channel)
{
	struct wh_session *session = channel->session;

	if (!session->tenant->is_limited || !wh_list_empty(&channel->uncommitted) ||
	    admit_for_tenant(session, session->tenant->blockage))
		return true;
	if (session->blocked)
		wh_session_release_grant(session);
	return false;
}

/* Whatever else it waits for parks it again. */
static void release(struct wh_list *waiting)
{
	wh_session_unpark(WH_LIST_POP(waiting, struct wh_session, waiting_link),
			  WH_PARKED_FOR_ROOM);
}

void wh_sessions_release(struct wh_list *waiting)
{
	while (!wh_list_empty(waiting))
		release(waiting);
}

void wh_sessions_share_credit(struct wh_sessions *sessions)
{
	struct wh_list waiting;

	sessions->has_new_credit = false;
	wh_list_init(&waiting);
	wh_list_splice(&waiting, &sessions->starved);
	/* If there is none to be had, all try, and so learn that they are blocked. */
	while (!wh_list_empty(&waiting) && (wh_credit_covers(sessions->credit, WH_LEAST_COST) ||
					    wh_credit_refuses(sessions->credit, WH_LEAST_COST))) {
		release(&waiting);
		wh_sessions_attend(sessions);
	}
	wh_list_splice(&waiting, &sessions->starved);
	wh_list_splice(&sessions->starved, &waiting);
}

void wh_sessions_throttle(struct wh_sessions *sessions, const struct wh_mail_throttle *mail,
			  unsigned shard)
{
	struct wh_channel *channel = wh_idmap_get(&sessions->channels, mail->channel);

	if (channel == NULL)
		return;
	if (mail->by_queue)
		channel->lagging_queues += mail->waits ? 1 : -1;
	else if (mail->waits)
		channel->throttlers |= wh_bit(shard);
	else
		channel->throttlers &= ~wh_bit(shard);
	if (!mail->waits)
		wh_session_unpark(channel->session, WH_PARKED_FOR_ROOM);
}

void wh_sessions_memory_level(struct wh_sessions *sessions, const struct wh_mail_memory_level *mail)
{
	bool is_tight = mail->level >= WH_MEMORY_TIGHT;

	if (is_tight && sessions->memory_level < WH_MEMORY_TIGHT)
		wh_sessions_return_credit(sessions);
	sessions->unsent_bytes_low = is_tight ? WH_TIGHT_CREDIT_BYTES : WH_UNSENT_BYTES_LOW;
	sessions->is_wanted = mail->is_wanted;
	sessions->memory_level = mail->level;
	if (mail->blockage == sessions->blockage)
		return;
	sessions->blockage = mail->blockage;
	wh_sessions_release(&sessions->blocked);

	/* One that was only held or throttled tries again, and may learn that it is blocked. */
	wh_sessions_release(&sessions->held);
	wh_sessions_release(&sessions->throttled);
}
