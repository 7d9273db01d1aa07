/* The way in: from basic.publish, content header and body to a message in a shard's mail. */
#include <inttypes.h>

#include "dataplane/conn/private.h"

#define RUN_TARGETS_MAX 2048 /* more than these go a step at a time */

WH_HOT_INLINE bool is_repeated(const struct wh_channel *channel, struct wh_bytes payload)
{
	const struct wh_publish *last = channel->publish;

	return last != NULL && last->routes_version == channel->conn->core->routes->version &&
	       wh_bytes_equal(payload, wh_bytes_of(last->method, last->method_bytes));
}

void wh_publish_method(struct wh_channel *channel, struct wh_bytes payload)
{
	if (is_repeated(channel, payload) || wh_target_read_method(channel, payload))
		channel->content = WH_AWAIT_HEADER;
}

void wh_channel_count_published(struct wh_channel *channel, uint64_t shards, size_t count)
{
	struct wh_traffic *traffic = &channel->conn->core->traffic;

	channel->conn->unfenced |= shards;
	if (channel->confirms != NULL) {
		wh_confirms_add(channel, shards);
		traffic->received_confirm += count;
	}
	traffic->received += count;
	channel->published += count;
}

/* A message counts against its tenant's limits from its header on, or any number of connections
 * could begin one each under the same quota. */
static void book(struct wh_channel *channel, size_t bytes)
{
	wh_channel_spend_quota(channel, 1, bytes);
	channel->booked_bytes = bytes;
	channel->booked_account = wh_account_of(channel->conn->tenant->number, WH_FOR_QUEUED);
	wh_heap_book(channel->conn->core->heap, channel->booked_account, (int64_t)bytes);
}

static void unbook(struct wh_channel *channel)
{
	if (channel->booked_bytes > 0)
		wh_heap_book(channel->conn->core->heap, channel->booked_account,
			     -(int64_t)channel->booked_bytes);
	channel->booked_bytes = 0;
}

/* Reserves the whole message, for its body to be filled in as it arrives. */
static void stage(struct wh_channel *channel, struct wh_bytes properties, size_t body_bytes)
{
	struct wh_conn *conn = channel->conn;
	struct wh_conn_table *conns = conn->core;

	if (conn->staged_bytes <= conns->limits.body_bytes_max && !wh_heap_is_overfull(conns->heap))
		channel->staged = wh_message_create(
			conns->ipc, wh_publish_route(channel->publish), properties, body_bytes,
			channel->publish->target_count, &channel->body_at);
	if (channel->staged == NULL) {
		wh_conn_fault(conn, channel->number,
			      wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
					  "no room for another unfinished message of %zu bytes",
					  body_bytes));
		return;
	}
	channel->content = WH_AWAIT_BODY;
	channel->body_left = body_bytes;
	wh_channel_count_staged(channel, properties.size + body_bytes);
	book(channel, channel->publish->target_count * wh_message_weight(channel->staged));
	if (body_bytes == 0)
		wh_publish_finish(channel);
}

__attribute__((cold)) static void refuse_header(struct wh_channel *channel, uint16_t class_id,
						uint64_t body_bytes)
{
	size_t limit = channel->conn->core->limits.body_bytes_max;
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
	wh_conn_fault(channel->conn, channel->number, error);
}

void wh_publish_header(struct wh_channel *channel, struct wh_bytes payload)
{
	struct wh_conn_table *conns = channel->conn->core;
	struct wh_bytes bytes = wh_bytes_from(payload, WH_CONTENT_HEAD_BYTES);
	uint16_t class_id = wh_load_be16(payload.data);
	uint64_t body_bytes = wh_load_be64(payload.data + 4);
	struct wh_properties properties;
	uint8_t *rewritten = NULL;

	if (class_id != WH_CLASS_BASIC || body_bytes > conns->limits.body_bytes_max ||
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
	wh_heap_free(conns->heap, rewritten);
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
 * method follows, up to `*bytes`. Returns how many messages that was, and stores their bytes. Out
 * of line, its loop has the registers to itself. */
__attribute__((noinline)) static size_t add_repeats(const struct wh_channel *channel,
						    struct wh_bytes *input, struct wh_bytes method,
						    size_t *bytes)
{
	struct wh_ipc *ipc = channel->conn->core->ipc;
	unsigned shard = wh_id_core(channel->publish->targets[0]);
	struct wh_bytes route = wh_publish_route(channel->publish), next = *input, left = next,
			again, body;
	size_t bytes_max = WH_MIN(channel->conn->frame_max, WH_SMALL_CONTENT_MAX), count = 0;
	uint8_t *end, *start = wh_ipc_spare(ipc, shard, &end), *at = start;
	struct wh_traffic *traffic = &channel->conn->core->traffic;
	struct wh_properties properties;
	uint16_t number = channel->number;
	size_t body_bytes = 0;

	end = start + WH_MIN((size_t)(end - start), *bytes);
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
	*bytes = (size_t)(at - start);
	wh_ipc_extend(ipc, shard, *bytes);

	struct wh_msg_publish *msg = wh_ipc_latest(ipc, shard, WH_MSG_PUBLISH);

	msg->count += (uint32_t)count;
	msg->body_bytes += (uint32_t)body_bytes;
	traffic->received_bytes += body_bytes;
	*input = left;
	return count;
}

/* What a run of publishes has sent, and how much it may. It pays once, at its end. */
struct run {
	size_t count, msgs, bytes;
	uint64_t shards;
	int64_t cost_max;
	size_t count_max;
};

static struct run start_run(const struct wh_conn *conn)
{
	const struct wh_conn_tenant *tenant = conn->tenant;
	struct wh_cost credit = conn->core->credit->left;
	struct run run = { .cost_max = WH_MIN(credit.memory, credit.disk), .count_max = SIZE_MAX };

	if (tenant->is_limited) {
		run.cost_max = WH_MIN(run.cost_max, tenant->bytes_left);
		run.count_max = (size_t)WH_MAX(tenant->publishes_left, 0);
	}
	return run;
}

/* Negative if so many more mails and bytes are too much. */
WH_HOT_INLINE int64_t cost_left(const struct run *run, size_t msgs, size_t bytes)
{
	return run->cost_max - wh_cost_of(run->msgs + msgs, run->bytes + bytes, 0).memory;
}

WH_HOT_INLINE bool may_go_on(const struct wh_conn *conn, const struct run *run)
{
	return conn->core->ipc->congested == 0 && run->count < run->count_max &&
	       wh_cost_of(run->msgs, run->bytes, 0).memory < conn->work_left;
}

static void end_run(struct wh_channel *channel, const struct run *run)
{
	struct wh_conn *conn = channel->conn;

	wh_publish_pay(conn->core->ipc, conn->core->credit, run->msgs, run->bytes, 0);
	wh_channel_spend_quota(channel, run->count, run->bytes);
	conn->work_left -= wh_cost_of(run->msgs, run->bytes, 0).memory;
	wh_channel_count_published(channel, run->shards, run->count);
}

size_t wh_publish_run(struct wh_channel *channel, struct wh_bytes input)
{
	struct wh_conn *conn = channel->conn;
	struct wh_ipc *ipc = conn->core->ipc;
	struct wh_traffic *traffic = &conn->core->traffic;
	struct wh_publisher from = { channel->id, channel->published + 1 };
	struct wh_bytes left = input, next = input, method, body;
	struct wh_properties properties;
	struct run run = start_run(conn);
	size_t frame_max = conn->frame_max;
	uint16_t number = channel->number;

	while (may_go_on(conn, &run) && take_frame(&next, WH_FRAME_METHOD, number, &method) &&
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

		if (targets == 0 || targets > RUN_TARGETS_MAX ||
		    !wh_content_is_small(properties.bytes.size + body.size, targets) ||
		    cost_left(&run, targets, targets * header.bytes) < 0)
			break;
		for (size_t at = 0; at < targets; at++)
			write_message(
				wh_publish_room(ipc, publish->targets[at], from, header, &run.msgs),
				header, route, properties.bytes, body);
		run.bytes += targets * header.bytes;
		if (repeated && targets == 1 && publish->routed &&
		    run.count_max - run.count > WH_RING_BYTES) {
			size_t bytes = (size_t)cost_left(&run, 0, 0) / 2;

			count += add_repeats(channel, &next, method, &bytes);
			run.bytes += bytes;
		}
		traffic->received_bytes += body.size;
		wh_traffic_count_size(traffic, body.size);
		traffic->routed += count * targets;
		wh_target_meter(channel, count);
		run.shards |= publish->shards;
		run.count += count;
		from.sequence += count;
		left = next;
	}
	if (run.count > 0)
		end_run(channel, &run);
	return input.size - left.size;
}

void wh_publish_body(struct wh_channel *channel, struct wh_bytes bytes)
{
	channel->body_at = wh_copy(channel->body_at, bytes);
	channel->body_left -= bytes.size;
}

void wh_publish_finish(struct wh_channel *channel)
{
	struct wh_message *message = channel->staged;

	channel->staged = NULL;
	channel->content = WH_AWAIT_METHOD;
	wh_channel_uncount_staged(channel);
	unbook(channel);
	if (channel->publish->has_lost_targets)
		wh_target_recover(channel, message);
	wh_target_meter(channel, 1);
	if (channel->transacts)
		wh_transaction_add(channel, message);
	else
		wh_publish_send(channel, message);
}

void wh_publish_abandon(struct wh_channel *channel)
{
	struct wh_conn *conn = channel->conn;

	if (channel->staged != NULL)
		wh_message_destroy(conn->core->ipc, channel->staged);
	wh_channel_clear_outbox(channel);
	wh_channel_drop_held_header(channel);
	wh_target_forget(channel);
	channel->staged = NULL;
	channel->content = WH_AWAIT_METHOD;
	channel->body_left = 0;
	wh_channel_uncount_staged(channel);
	unbook(channel);
	if (conn->body_channel == channel)
		conn->body_channel = NULL;
}
