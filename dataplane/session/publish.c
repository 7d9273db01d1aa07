/* The way in: from basic.publish, content header and body to a message in a shard's mail. */
#include <inttypes.h>

#include "dataplane/session/private.h"

WH_HOT_INLINE bool is_repeated(const struct wh_channel *channel, struct wh_bytes payload)
{
	const struct wh_publish *last = channel->publish;

	return last != NULL && last->routes_version == channel->session->core->routes->version &&
	       wh_bytes_equal(payload, wh_bytes_of(last->method, last->method_bytes));
}

void wh_publish_method(struct wh_channel *channel, struct wh_bytes payload)
{
	if (is_repeated(channel, payload) || wh_target_read_method(channel, payload))
		channel->content = WH_AWAIT_HEADER;
}

static struct wh_publisher next_publisher(const struct wh_channel *channel)
{
	return (struct wh_publisher){ channel->id, channel->published + 1 };
}

static void published(struct wh_channel *channel, uint64_t shards, size_t count)
{
	struct wh_traffic *traffic = &channel->session->core->traffic;

	channel->session->unfenced |= shards;
	if (channel->confirms != NULL) {
		wh_confirms_add(channel, shards);
		traffic->received_confirm += count;
	}
	traffic->received += count;
	channel->published += count;
}

static void count_body(struct wh_traffic *traffic, size_t body_bytes)
{
	traffic->received_bytes += body_bytes;
	wh_traffic_count_size(traffic, body_bytes);
}

/* Reserves the whole message, for its body to be filled in as it arrives. */
static void stage(struct wh_channel *channel, struct wh_bytes properties, size_t body_bytes)
{
	struct wh_session *session = channel->session;
	struct wh_sessions *sessions = session->core;

	if (session->staged_bytes <= sessions->limits.body_bytes_max &&
	    !wh_heap_is_overfull(sessions->heap))
		channel->staged = wh_message_create(
			sessions->post, wh_publish_route(channel->publish), properties, body_bytes,
			channel->publish->target_count, &channel->body_at);
	if (channel->staged == NULL) {
		wh_session_fault(session, channel->number,
				 wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
					     "no room for another unfinished message of %zu bytes",
					     body_bytes));
		return;
	}
	channel->content = WH_AWAIT_BODY;
	channel->body_left = body_bytes;
	wh_channel_count_staged(channel, properties.size + body_bytes);
	if (body_bytes == 0)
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
	struct wh_sessions *sessions = channel->session->core;
	struct wh_bytes bytes = wh_bytes_from(payload, WH_CONTENT_HEAD_BYTES);
	uint16_t class_id = wh_load_be16(payload.data);
	uint64_t body_bytes = wh_load_be64(payload.data + 4);
	struct wh_properties properties;
	uint8_t *rewritten = NULL;

	if (class_id != WH_CLASS_BASIC || body_bytes > sessions->limits.body_bytes_max ||
	    !wh_properties_read(bytes, &properties)) {
		refuse_header(channel, class_id, body_bytes);
		return;
	}
	if (wh_properties_need_vetting(&properties)) {
		if (!wh_properties_vet(channel, &properties) ||
		    !wh_channel_may_copy(channel, payload, &properties))
			return;
		rewritten = wh_properties_rewrite(channel, &properties, &bytes);
	}
	if (!channel->publish->routed || properties.has_copies)
		wh_target_route(channel, &properties);
	stage(channel, bytes, body_bytes);
	wh_heap_free(sessions->heap, rewritten);
}

/* Takes the frame at the front of the input, if it is whole and is of this type and channel. */
WH_HOT_INLINE bool take_frame(struct wh_bytes *input, enum wh_frame_type type, uint16_t channel,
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

/* Takes the content that follows a basic.publish, if it is whole, small and plain. */
WH_HOT_INLINE bool take_content(struct wh_bytes *input, uint16_t channel, size_t bytes_max,
				struct wh_properties *properties, struct wh_bytes *body)
{
	struct wh_bytes header;

	if (!take_frame(input, WH_FRAME_HEADER, channel, &header) ||
	    header.size < WH_CONTENT_HEAD_BYTES + WH_PROPERTY_FLAGS_BYTES ||
	    wh_load_be16(header.data) != WH_CLASS_BASIC)
		return false;

	uint64_t body_bytes = wh_load_be64(header.data + 4);

	*body = wh_bytes_of(NULL, 0);
	return (body_bytes == 0 || take_frame(input, WH_FRAME_BODY, channel, body)) &&
	       body->size == body_bytes && header.size + body->size <= bytes_max &&
	       wh_properties_read(wh_bytes_from(header, WH_CONTENT_HEAD_BYTES), properties) &&
	       !wh_properties_need_vetting(properties);
}

WH_HOT_INLINE uint8_t *write_message(uint8_t *at, struct wh_message header, struct wh_bytes route,
				     struct wh_bytes properties, struct wh_bytes body)
{
	*(struct wh_message *)(void *)at = header;
	wh_copy(wh_copy(wh_copy(at + sizeof(header), route), properties), body);
	return at + header.bytes;
}

/* Adds to the mail that was just written for a publish with one target, for as long as the same
 * method follows. Returns how many messages that was. Out of line, its loop has the registers to
 * itself. */
__attribute__((noinline)) static size_t add_repeats(const struct wh_channel *channel,
						    struct wh_bytes *input, struct wh_bytes method)
{
	struct wh_post *post = channel->session->core->post;
	unsigned shard = wh_id_core(channel->publish->targets[0]);
	struct wh_bytes route = wh_publish_route(channel->publish), next = *input, left = next,
			again, body;
	size_t bytes_max = WH_MIN(channel->session->frame_max, WH_SMALL_CONTENT_MAX), count = 0;
	uint8_t *end, *start = wh_post_spare(post, shard, &end), *at = start;
	struct wh_traffic *traffic = &channel->session->core->traffic;
	struct wh_properties properties;
	uint16_t number = channel->number;
	size_t body_bytes = 0;

	while (take_frame(&next, WH_FRAME_METHOD, number, &again) &&
	       wh_bytes_equal(again, method) &&
	       take_content(&next, number, bytes_max, &properties, &body)) {
		struct wh_message header =
			wh_message_header(route.size, properties.bytes.size, body.size, false);

		if ((size_t)(end - at) < header.bytes)
			break;
		at = write_message(at, header, route, properties.bytes, body);
		wh_traffic_count_size(traffic, body.size);
		body_bytes += body.size;
		left = next;
		count++;
	}
	wh_post_extend(post, shard, (size_t)(at - start));

	struct wh_mail_publish *mail = wh_post_latest(post, shard, WH_MAIL_PUBLISH);

	mail->count += (uint32_t)count;
	mail->body_bytes += (uint32_t)body_bytes;
	traffic->received_bytes += body_bytes;
	*input = left;
	return count;
}

size_t wh_publish_run(struct wh_channel *channel, struct wh_bytes input)
{
	struct wh_post *post = channel->session->core->post;
	struct wh_traffic *traffic = &channel->session->core->traffic;
	struct wh_publisher from = next_publisher(channel);
	struct wh_bytes left = input, next = input, method, body;
	struct wh_properties properties;
	size_t frame_max = channel->session->frame_max;
	uint16_t number = channel->number;
	uint64_t shards = 0;

	while (post->congested == 0 && take_frame(&next, WH_FRAME_METHOD, number, &method) &&
	       method.size > WH_METHOD_ID_BYTES && wh_load_be32(method.data) == WH_BASIC_PUBLISH &&
	       take_content(&next, number, frame_max, &properties, &body)) {
		bool repeated = is_repeated(channel, method);

		if (!repeated && !wh_target_read_method(channel, method)) {
			left = wh_bytes_from(left, method.size + WH_FRAME_OVERHEAD);
			break;
		}
		if (!channel->publish->routed)
			wh_target_route(channel, &properties);

		const struct wh_publish *publish = channel->publish;
		struct wh_bytes route = wh_publish_route(publish);
		struct wh_message header =
			wh_message_header(route.size, properties.bytes.size, body.size, false);
		size_t targets = publish->target_count, count = 1;

		if (targets == 0 ||
		    !wh_content_is_small(properties.bytes.size + body.size, targets))
			break;
		for (size_t at = 0; at < targets; at++)
			write_message(wh_publish_room(post, publish->targets[at], from, header),
				      header, route, properties.bytes, body);
		if (repeated && targets == 1 && publish->routed)
			count += add_repeats(channel, &next, method);
		count_body(traffic, body.size);
		traffic->routed += count * targets;
		wh_target_meter(channel, count);
		shards |= publish->shards;
		from.sequence += count;
		left = next;
	}
	if (shards != 0)
		published(channel, shards, from.sequence - 1 - channel->published);
	return input.size - left.size;
}

void wh_publish_body(struct wh_channel *channel, struct wh_bytes bytes)
{
	channel->body_at = wh_copy(channel->body_at, bytes);
	channel->body_left -= bytes.size;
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

void wh_publish_send(struct wh_channel *channel, struct wh_message *message, const wh_id *queues,
		     size_t count, bool mandatory)
{
	struct wh_post *post = channel->session->core->post;
	struct wh_traffic *traffic = &channel->session->core->traffic;
	uint64_t shards = 0;

	for (size_t at = 0; at < count; at++) {
		wh_publish_copy(post, queues[at], next_publisher(channel), message);
		shards |= wh_bit(wh_id_core(queues[at]));
	}
	if (count == 0 && mandatory)
		send_back(channel, message);
	count_body(traffic, message->body_bytes);
	traffic->routed += count;
	traffic->unroutable_returned += count == 0 && mandatory;
	traffic->unroutable_dropped += count == 0 && !mandatory;
	wh_message_destroy(post, message);
	published(channel, shards, 1);
}

void wh_publish_finish(struct wh_channel *channel)
{
	const struct wh_publish *publish = channel->publish;
	struct wh_message *message = channel->staged;

	channel->staged = NULL;
	channel->content = WH_AWAIT_METHOD;
	wh_channel_uncount_staged(channel);
	wh_target_meter(channel, 1);
	if (channel->transacts)
		wh_transaction_add(channel, message);
	else
		wh_publish_send(channel, message, publish->targets, publish->target_count,
				publish->mandatory);
}

void wh_publish_abandon(struct wh_channel *channel)
{
	struct wh_session *session = channel->session;

	if (channel->staged != NULL)
		wh_message_destroy(session->core->post, channel->staged);
	wh_channel_drop_held_header(channel);
	wh_target_forget(channel);
	channel->staged = NULL;
	channel->content = WH_AWAIT_METHOD;
	channel->body_left = 0;
	wh_channel_uncount_staged(channel);
	if (session->body_channel == channel)
		session->body_channel = NULL;
}
