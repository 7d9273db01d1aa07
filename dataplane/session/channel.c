/* A session's copy of its channels, which control opens and closes. */
#include "dataplane/session/private.h"

static void open_channel(struct wh_session *session, wh_id id, uint16_t number)
{
	struct wh_sessions *sessions = session->core;
	struct wh_channel *channel = wh_heap_alloc(sessions->heap, sizeof(*channel));

	*channel = (struct wh_channel){ .session = session, .id = id, .number = number };
	wh_list_init(&channel->consumers);
	wh_list_init(&channel->uncommitted);
	wh_list_init(&channel->confirming_link);
	wh_list_append(&session->channels, &channel->session_link);
	wh_idmap_put(&session->channels_by_number, sessions->heap, number, channel);
	wh_idmap_put(&sessions->channels, sessions->heap, id, channel);
}

/* From here on, mail from shards no longer finds the channel, and late deliveries are dropped. */
static void stop_channel(struct wh_channel *channel)
{
	struct wh_sessions *sessions = channel->session->core;

	channel->failed = true;
	WH_LIST_FOR_EACH(link, &channel->consumers)
		wh_consumer_forget(WH_CONTAINER_OF(link, struct wh_consumer, channel_link));
	wh_publish_abandon(channel);
	wh_transaction_end(channel, false);
	wh_confirms_forget(channel);
	wh_idmap_remove(&sessions->channels, sessions->heap, channel->id);
}

static void drop_channel(struct wh_channel *channel)
{
	struct wh_session *session = channel->session;

	stop_channel(channel);
	session->recent_channel = NULL;
	wh_list_remove(&channel->session_link);
	wh_idmap_remove(&session->channels_by_number, session->core->heap, channel->number);
	wh_heap_free(session->core->heap, channel);
}

void wh_session_drop_channels(struct wh_session *session)
{
	WH_LIST_FOR_EACH(link, &session->channels)
		drop_channel(WH_CONTAINER_OF(link, struct wh_channel, session_link));
	wh_session_leave_tenant(session);
}

void wh_session_abandon_transactions(struct wh_session *session)
{
	WH_LIST_FOR_EACH(link, &session->channels) {
		struct wh_channel *channel = WH_CONTAINER_OF(link, struct wh_channel, session_link);

		if (!channel->transacts || channel->failed || channel->id == session->committing)
			continue;
		stop_channel(channel);
		wh_session_unpark(session, WH_PARKED_FOR_ROOM);
	}
}

/* A client takes recover-ok for the line between the deliveries that were requeued and those that
 * it still has to settle. Only the session knows which tags it has written when it draws that. */
static void recover(struct wh_channel *channel)
{
	struct wh_post *post = channel->session->core->post;

	WH_SEND(post, post->control, WH_MAIL_ACK,
		(struct wh_mail_ack){ channel->id, .method = WH_BASIC_RECOVER, .multiple = true,
				      .requeue = true });
	wh_session_send(channel->session, channel->number,
			&(struct wh_method){ .id = WH_BASIC_RECOVER_OK });
}

void wh_sessions_channel(struct wh_sessions *sessions, const struct wh_mail_channel *mail)
{
	struct wh_session *session = wh_idmap_get(&sessions->sessions, mail->session);

	if (session == NULL)
		return;
	if (mail->change == WH_CHANNEL_OPENED) {
		open_channel(session, mail->channel, mail->number);
		return;
	}

	struct wh_channel *channel = wh_idmap_get(&session->channels_by_number, mail->number);

	if (channel == NULL)
		return;
	switch (mail->change) {
	case WH_CHANNEL_CONFIRMS:
		wh_confirms_select(channel);
		return;
	case WH_CHANNEL_TRANSACTS:
		channel->transacts = true;
		return;
	case WH_CHANNEL_CANCELS:
		wh_channel_cancel_tag(channel, WH_MAIL_TAIL(mail));
		return;
	case WH_CHANNEL_RECOVERS:
		recover(channel);
		return;
	case WH_CHANNEL_MAY_PUBLISH:
		wh_channel_may_publish(channel, WH_MAIL_TAIL(mail));
		return;
	default:
		break;
	}
	if (mail->change == WH_CHANNEL_FAILED)
		stop_channel(channel);
	else
		drop_channel(channel);
	/* The publish that it was parked at may now be one to discard. */
	wh_session_unpark(session, WH_PARKED_FOR_ROOM);
}
