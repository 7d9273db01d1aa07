/* Sends a message to its queues, a copy at a time, as each is admitted. What has to wait stays in
 * the session's outbox, so no fanout or transaction is too large for a turn or for the room at
 * hand. */
#include "dataplane/mail/publish.h"
#include "dataplane/session/private.h"

struct wh_outgoing *wh_outgoing_create(struct wh_channel *channel, struct wh_message *message)
{
	struct wh_sessions *sessions = channel->session->core;
	const struct wh_publish *publish = channel->publish;
	size_t target_bytes = publish->target_count * sizeof(wh_id);
	struct wh_outgoing *outgoing =
		wh_heap_alloc(sessions->heap, sizeof(*outgoing) + target_bytes);

	*outgoing = (struct wh_outgoing){ .channel = channel,
					  .message = message,
					  .mandatory = publish->mandatory,
					  .target_count = publish->target_count,
					  .shards = publish->shards };
	wh_list_init(&outgoing->link);
	memcpy(outgoing->targets, publish->targets, target_bytes);
	wh_credit_use(
		sessions->credit,
		(struct wh_cost){ (int64_t)(sizeof(*outgoing) + target_bytes + message->bytes) });
	return outgoing;
}

void wh_outgoing_destroy(struct wh_outgoing *outgoing)
{
	struct wh_post *post = outgoing->channel->session->core->post;

	wh_list_remove(&outgoing->link);
	wh_message_destroy(post, outgoing->message);
	wh_heap_free(post->heap, outgoing);
}

static void send_back(struct wh_channel *channel, const struct wh_message *message)
{
	struct wh_reader route = wh_reader_of(wh_message_route(message));
	struct wh_method method = {
		.id = WH_BASIC_RETURN,
		.reply_code = WH_NO_ROUTE,
		.reply_text = wh_text(wh_reply_name(WH_NO_ROUTE)),
		.exchange = wh_read_shortstr(&route),
	};

	method.routing_key = wh_read_shortstr(&route);
	wh_session_send(channel->session, channel->number, &method);
	wh_session_replied(channel->session, wh_message_weight(message));
	if (message->in_blob)
		wh_blob_hold(wh_message_blob(message));
	wh_channel_write_content(channel, message);
}

/* Returns how many were admitted. If that is not all, the session is parked. */
static size_t send_copies(struct wh_channel *channel, const struct wh_message *message,
			  const wh_id *queues, size_t count)
{
	struct wh_session *session = channel->session;
	struct wh_publisher from = { channel->id, channel->published + 1 };
	struct wh_cost cost = wh_copy_cost(message);
	size_t sent = 0;

	for (; sent < count && wh_session_admit_copy(session, cost); sent++) {
		wh_publish_copy(session->core->post, session->core->credit, queues[sent], from,
				message);
		session->work_left -= cost.memory;
	}
	return sent;
}

static void conclude(struct wh_channel *channel, const struct wh_message *message, size_t queues,
		     uint64_t shards, bool mandatory)
{
	struct wh_traffic *traffic = &channel->session->core->traffic;

	if (queues == 0 && mandatory)
		send_back(channel, message);
	traffic->received_bytes += message->body_bytes;
	wh_traffic_count_size(traffic, message->body_bytes);
	traffic->routed += queues;
	traffic->unroutable_returned += queues == 0 && mandatory;
	traffic->unroutable_dropped += queues == 0 && !mandatory;
	wh_channel_count_published(channel, shards, 1);
}

void wh_publish_send(struct wh_channel *channel, struct wh_message *message)
{
	struct wh_session *session = channel->session;
	const struct wh_publish *publish = channel->publish;
	size_t sent = send_copies(channel, message, publish->targets, publish->target_count);

	if (sent == publish->target_count) {
		conclude(channel, message, sent, publish->shards, publish->mandatory);
		wh_message_destroy(session->core->post, message);
		return;
	}

	struct wh_outgoing *outgoing = wh_outgoing_create(channel, message);

	outgoing->sent = sent;
	wh_list_append(&session->outbox, &outgoing->link);
	session->parked |= WH_PARKED_FOR_OUTBOX;
}

void wh_session_send_outbox(struct wh_session *session)
{
	while (!wh_list_empty(&session->outbox)) {
		struct wh_outgoing *next =
			WH_LIST_FIRST(&session->outbox, struct wh_outgoing, link);

		if (next->sent == 0 && !wh_channel_is_unthrottled(next->channel))
			return;
		next->sent += send_copies(next->channel, next->message, next->targets + next->sent,
					  next->target_count - next->sent);
		if (next->sent < next->target_count)
			return;
		conclude(next->channel, next->message, next->sent, next->shards, next->mandatory);
		wh_outgoing_destroy(next);
	}
	session->parked &= ~(unsigned)WH_PARKED_FOR_OUTBOX;
}

/* The session parses nothing while its outbox has anything, so all of that is one channel's. */
void wh_channel_clear_outbox(struct wh_channel *channel)
{
	struct wh_session *session = channel->session;

	WH_LIST_FOR_EACH(link, &session->outbox) {
		struct wh_outgoing *outgoing = WH_CONTAINER_OF(link, struct wh_outgoing, link);

		if (outgoing->channel != channel)
			return;
		wh_outgoing_destroy(outgoing);
	}
	session->parked &= ~(unsigned)WH_PARKED_FOR_OUTBOX;
}
