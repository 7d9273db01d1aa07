/* The way in: from basic.publish, content header and body to a message in a shard's mail. */
#include <inttypes.h>

#include "dataplane/amqp/properties.h"
#include "dataplane/session/private.h"

static void set_blocked(struct wh_session *session, bool blocked)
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
				.reply_text = wh_text("low on memory"),
			});
}

bool wh_session_admit_publish(struct wh_session *session)
{
	struct wh_sessions *sessions = session->core;
	bool short_of_memory = sessions->memory_level != WH_MEMORY_AMPLE;

	/* A client that has gone must not keep its deliveries for as long as memory is short. */
	if (session->peer_ended && sessions->memory_level == WH_MEMORY_EXHAUSTED) {
		wh_session_end(session, "it went away while blocked, and memory is exhausted");
		return false;
	}
	set_blocked(session, short_of_memory && !session->peer_ended);
	if (!session->blocked && (sessions->post->congested == 0 || session->peer_ended))
		return true;
	session->parked |= WH_PARKED_AT_PUBLISH;
	wh_list_join(&sessions->held, &session->held_link);
	return false;
}

void wh_sessions_release_held(struct wh_sessions *sessions)
{
	while (!wh_list_empty(&sessions->held)) {
		struct wh_session *session =
			WH_LIST_POP(&sessions->held, struct wh_session, held_link);

		set_blocked(session, false);
		wh_session_unpark(session, WH_PARKED_AT_PUBLISH);
	}
}

void wh_sessions_memory_level(struct wh_sessions *sessions, const struct wh_mail_memory_level *mail)
{
	sessions->memory_level = mail->level;
	if (mail->level == WH_MEMORY_AMPLE)
		return;
	/* One that was waiting only for the post tries again, and learns that it is blocked. */
	WH_LIST_FOR_EACH(link, &sessions->held)
		wh_session_unpark(WH_CONTAINER_OF(link, struct wh_session, held_link),
				  WH_PARKED_AT_PUBLISH);
}

static struct wh_bytes route_of(const struct wh_publish *publish)
{
	return wh_bytes_of(publish->method + WH_PUBLISH_ROUTE_AT,
			   publish->method_bytes - WH_PUBLISH_ROUTE_AT - 1);
}

__attribute__((cold)) static void refuse_exchange(struct wh_channel *channel, struct wh_bytes name)
{
	static const char *const standard[] = { "amq.direct", "amq.fanout", "amq.topic",
						"amq.headers", "amq.match" };
	struct wh_error error = wh_error_of(WH_NOT_FOUND, WH_BASIC_PUBLISH,
					    "no exchange '%.*s' in vhost '/'", WH_BYTES_ARGS(name));

	for (size_t at = 0; at < WH_COUNT_OF(standard); at++) {
		if (wh_bytes_equal(name, wh_text(standard[at])))
			error = wh_error_of(WH_NOT_IMPLEMENTED, WH_BASIC_PUBLISH,
					    "only the default exchange is supported");
	}
	wh_session_fault(channel->session, channel->number, error);
}

/* Decodes and routes a basic.publish, or faults and returns false. */
static bool resolve(struct wh_channel *channel, struct wh_bytes payload)
{
	struct wh_session *session = channel->session;
	struct wh_reader reader = wh_reader_of(payload);

	wh_read_bytes(&reader, WH_PUBLISH_ROUTE_AT);

	struct wh_bytes exchange = wh_read_shortstr(&reader), key = wh_read_shortstr(&reader);
	uint64_t flags = wh_read_number(&reader, 1);

	if (!wh_reader_done(&reader)) {
		/* Control cannot decode it either, and says so. */
		wh_session_forward(session, channel->number, payload);
		return false;
	}
	if ((flags & 2) != 0) {
		wh_session_fault(
			session, channel->number,
			wh_error_of(WH_NOT_IMPLEMENTED, WH_BASIC_PUBLISH, "immediate=true"));
		return false;
	}
	if (exchange.size > 0) {
		refuse_exchange(channel, exchange);
		return false;
	}
	if (channel->publish == NULL)
		channel->publish = wh_heap_alloc(session->core->heap, sizeof(*channel->publish));
	channel->publish->queue = wh_routes_find_queue(session->core->routes, key);
	channel->publish->routes_version = session->core->routes->version;
	channel->publish->mandatory = (flags & 1) != 0;
	channel->publish->method_bytes = (uint32_t)payload.size;
	wh_copy(channel->publish->method, payload);
	return true;
}

static bool is_repeated(const struct wh_channel *channel, struct wh_bytes payload)
{
	const struct wh_publish *last = channel->publish;

	return last != NULL && last->routes_version == channel->session->core->routes->version &&
	       wh_bytes_equal(payload, wh_bytes_of(last->method, last->method_bytes));
}

void wh_publish_method(struct wh_channel *channel, struct wh_bytes payload)
{
	if (is_repeated(channel, payload) || resolve(channel, payload))
		channel->content = WH_AWAIT_HEADER;
}

/* Room for small messages in the mail to their queue. Neighbours share one mail. */
WH_HOT_INLINE uint8_t *mail_room(struct wh_post *post, wh_id queue, size_t bytes)
{
	unsigned shard = wh_id_core(queue);
	struct wh_mail_publish *mail = wh_post_latest(post, shard, WH_MAIL_PUBLISH);
	uint8_t *room =
		mail != NULL && mail->queue == queue ? wh_post_extend(post, shard, bytes) : NULL;

	if (room != NULL) {
		mail->count++;
		return room;
	}
	mail = wh_post_open(post, shard, WH_MAIL_PUBLISH, sizeof(*mail) + bytes);
	*mail = (struct wh_mail_publish){ queue, 1 };
	return (uint8_t *)(mail + 1);
}

static void published(struct wh_channel *channel, size_t count)
{
	wh_id queue = channel->publish->queue;
	uint64_t shards = queue != 0 ? wh_bit(wh_id_core(queue)) : 0;

	channel->content = WH_AWAIT_METHOD;
	channel->session->unfenced |= shards;
	if (channel->confirms != NULL)
		wh_confirms_add(channel, shards, count);
}

static void count_unfilled(struct wh_channel *channel, size_t body_left)
{
	size_t change = body_left - channel->body_left; /* wraps when it falls */

	channel->session->unfilled_bytes += change;
	channel->session->core->unfilled_bytes += change;
	channel->body_left = body_left;
}

/* Reserves the whole message, for its body to be filled in as it arrives. */
static void stage(struct wh_channel *channel, struct wh_message header, struct wh_bytes properties)
{
	struct wh_session *session = channel->session;
	struct wh_sessions *sessions = session->core;
	bool affordable = session->unfilled_bytes <= sessions->limits.body_bytes_max &&
			  !wh_sessions_overfull(sessions);
	struct wh_blob *blob = NULL;

	if (affordable && header.in_blob)
		blob = wh_blob_try_create(sessions->post, properties.size + header.body_bytes);
	if (!affordable || (header.in_blob && blob == NULL)) {
		wh_session_fault(session, channel->number,
				 wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
					     "no room for another unfinished message of %u bytes",
					     header.body_bytes));
		return;
	}

	struct wh_message *message = wh_heap_alloc(sessions->heap, header.bytes);

	*message = header;
	if (blob != NULL)
		wh_message_set_blob(message, blob);

	uint8_t *content =
		wh_copy((uint8_t *)wh_message_route(message).data, route_of(channel->publish));

	channel->staged = message;
	channel->body_at = wh_copy(blob != NULL ? blob->data : content, properties);
	channel->content = WH_AWAIT_BODY;
	count_unfilled(channel, header.body_bytes);
	if (header.body_bytes == 0)
		wh_publish_finish(channel);
}

__attribute__((cold)) static void refuse_header(struct wh_channel *channel, uint16_t class_id,
						uint64_t body_bytes)
{
	size_t limit = channel->session->core->limits.body_bytes_max;
	struct wh_error error;

	if (class_id != WH_CLASS_BASIC)
		error = wh_error_of(
			WH_UNEXPECTED_FRAME, WH_BASIC_PUBLISH,
			"expected content header for class 60, got one for class %u instead",
			class_id);
	else if (body_bytes > limit)
		error = wh_error_of(WH_PRECONDITION_FAILED, WH_BASIC_PUBLISH,
				    "message size %" PRIu64
				    " is larger than configured max size %zu",
				    body_bytes, limit);
	else
		error = wh_error_of(WH_FRAME_ERROR, WH_BASIC_PUBLISH,
				    "malformed message properties");
	wh_session_fault(channel->session, channel->number, error);
}

void wh_publish_header(struct wh_channel *channel, struct wh_bytes payload)
{
	struct wh_bytes properties = wh_bytes_from(payload, WH_CONTENT_HEAD_BYTES);
	uint16_t class_id = wh_load_be16(payload.data);
	uint64_t body_bytes = wh_load_be64(payload.data + 4);

	if (class_id != WH_CLASS_BASIC ||
	    body_bytes > channel->session->core->limits.body_bytes_max ||
	    !wh_properties_valid(properties))
		refuse_header(channel, class_id, body_bytes);
	else
		stage(channel,
		      wh_message_header(route_of(channel->publish).size, properties.size,
					body_bytes),
		      properties);
}

/* Takes the frame at the front of the input, if it is whole and is of this type and channel. */
static inline bool take_frame(struct wh_bytes *input, enum wh_frame_type type, uint16_t channel,
			      struct wh_bytes *payload)
{
	if (input->size < WH_FRAME_OVERHEAD)
		return false;

	uint64_t head = wh_load_be64(input->data) >> 8, size = (uint32_t)head;

	if (head >> 32 != ((uint64_t)type << 16 | channel) ||
	    size > input->size - WH_FRAME_OVERHEAD ||
	    input->data[WH_FRAME_HEAD_BYTES + size] != WH_FRAME_END)
		return false;
	*payload = wh_bytes_of(input->data + WH_FRAME_HEAD_BYTES, size);
	*input = wh_bytes_from(*input, size + WH_FRAME_OVERHEAD);
	return true;
}

/* Takes the content that follows a basic.publish, if it is whole, small and valid. */
static inline bool take_content(struct wh_bytes *input, uint16_t channel, size_t bytes_max,
				struct wh_bytes *properties, struct wh_bytes *body)
{
	struct wh_bytes header;

	if (!take_frame(input, WH_FRAME_HEADER, channel, &header) ||
	    header.size < WH_CONTENT_HEAD_BYTES + WH_PROPERTY_FLAGS_BYTES ||
	    wh_load_be16(header.data) != WH_CLASS_BASIC)
		return false;

	uint64_t body_bytes = wh_load_be64(header.data + 4);

	*properties = wh_bytes_from(header, WH_CONTENT_HEAD_BYTES);
	*body = wh_bytes_of(NULL, 0);
	return (body_bytes == 0 || take_frame(input, WH_FRAME_BODY, channel, body)) &&
	       body->size == body_bytes && header.size + body->size <= bytes_max &&
	       wh_properties_valid(*properties);
}

size_t wh_publish_run(struct wh_channel *channel, struct wh_bytes input)
{
	struct wh_session *session = channel->session;
	struct wh_post *post = session->core->post;
	size_t bytes_max = WH_MIN(session->frame_max, WH_SMALL_CONTENT_MAX), count = 0;
	struct wh_bytes left = input, next = input, method, properties, body;
	uint16_t number = channel->number;

	while (take_frame(&next, WH_FRAME_METHOD, number, &method) &&
	       method.size > WH_METHOD_ID_BYTES && wh_load_be32(method.data) == WH_BASIC_PUBLISH &&
	       take_content(&next, number, bytes_max, &properties, &body)) {
		if (!is_repeated(channel, method)) {
			if (count > 0)
				published(channel, count);
			count = 0;
			if (!resolve(channel, method))
				return input.size - left.size + method.size + WH_FRAME_OVERHEAD;
		}
		if (channel->publish->queue == 0)
			break;

		struct wh_bytes route = route_of(channel->publish);
		struct wh_message header =
			wh_message_header(route.size, properties.size, body.size);
		uint8_t *at = mail_room(post, channel->publish->queue, header.bytes);

		memcpy(at, &header, sizeof(header));
		wh_copy(wh_copy(wh_copy(at + sizeof(header), route), properties), body);
		left = next;
		count++;
	}
	if (count > 0)
		published(channel, count);
	return input.size - left.size;
}

void wh_publish_body(struct wh_channel *channel, struct wh_bytes bytes)
{
	channel->body_at = wh_copy(channel->body_at, bytes);
	count_unfilled(channel, channel->body_left - bytes.size);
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
	wh_channel_write_content(channel, message);
}

void wh_publish_finish(struct wh_channel *channel)
{
	struct wh_post *post = channel->session->core->post;
	struct wh_message *message = channel->staged;
	struct wh_bytes bytes = wh_bytes_of(message, message->bytes);
	wh_id queue = channel->publish->queue;

	if (queue != 0 && message->in_blob)
		WH_SEND_WITH_TAIL(post, wh_id_core(queue), WH_MAIL_PUBLISH_BLOB, bytes,
				  (struct wh_mail_publish){ queue, 1 });
	else if (queue != 0)
		wh_copy(mail_room(post, queue, bytes.size), bytes);
	else if (channel->publish->mandatory)
		send_back(channel, message);
	else
		wh_message_drop(post, message);
	wh_heap_free(post->heap, message);
	channel->staged = NULL;
	published(channel, 1);
}

void wh_publish_abandon(struct wh_channel *channel)
{
	struct wh_session *session = channel->session;

	if (channel->staged != NULL)
		wh_message_drop(session->core->post, channel->staged);
	wh_heap_free(session->core->heap, channel->staged);
	wh_heap_free(session->core->heap, channel->publish);
	channel->staged = NULL;
	channel->publish = NULL;
	channel->content = WH_AWAIT_METHOD;
	count_unfilled(channel, 0);
	if (session->body_channel == channel)
		session->body_channel = NULL;
}
