/* Publishing: from basic.publish, content header and body to an IPC message for each queue. */
#include <inttypes.h>

#include "dataplane/conn/private.h"

#define BATCH_TARGETS_MAX 2048 /* a wider fanout takes the slow path */

WH_HOT_INLINE bool is_repeated(const struct wh_conn_channel *channel, struct wh_bytes payload)
{
	const struct wh_conn_route_cache *last = channel->cache;

	return last != NULL && last->routes_version == channel->conn->table->routes->version &&
	       wh_bytes_equal(payload, wh_bytes_of(last->method, last->method_bytes));
}

void wh_conn_publish_method(struct wh_conn_channel *channel, struct wh_bytes payload)
{
	if (is_repeated(channel, payload) || wh_conn_route_decode(channel, payload))
		channel->content = WH_AWAIT_HEADER;
}

void wh_conn_channel_count_published(struct wh_conn_channel *channel, uint64_t shards, size_t count)
{
	struct wh_traffic *traffic = &channel->conn->table->traffic;

	channel->conn->barrier.shards |= shards;
	if (channel->confirms != NULL) {
		wh_conn_confirms_add(channel, shards);
		traffic->received_confirm += count;
	}
	traffic->received += count;
	channel->published += count;
}

/* A message counts against its tenant's limits from its header on. Otherwise any number of
 * connections could each begin a message under the same quota. */
static void charge_tenant(struct wh_conn_channel *channel, size_t bytes)
{
	wh_conn_channel_spend_quota(channel, 1, bytes);
	channel->body.charged_bytes = bytes;
	channel->body.charged_account = wh_account_of(channel->conn->tenant->number, WH_FOR_QUEUED);
	wh_heap_adjust(channel->conn->table->heap, channel->body.charged_account, (int64_t)bytes);
}

static void uncharge_tenant(struct wh_conn_channel *channel)
{
	if (channel->body.charged_bytes > 0)
		wh_heap_adjust(channel->conn->table->heap, channel->body.charged_account,
			       -(int64_t)channel->body.charged_bytes);
	channel->body.charged_bytes = 0;
}

/* Allocates the whole message, so that its body can be filled in as it arrives. */
static void start_body(struct wh_conn_channel *channel, struct wh_bytes properties,
		       size_t body_bytes)
{
	struct wh_conn *conn = channel->conn;
	struct wh_conn_table *conns = conn->table;

	if (conn->bodies.bytes <= conns->limits.body_bytes_max && !wh_heap_is_overfull(conns->heap))
		channel->body.message = wh_message_create(
			conns->ipc, wh_conn_cached_route(channel->cache), properties, body_bytes,
			channel->cache->target_count, &channel->body.at);
	if (channel->body.message == NULL) {
		wh_conn_raise(conn, channel->number,
			      wh_error_of(WH_RESOURCE_ERROR, WH_BASIC_PUBLISH,
					  "no room for another unfinished message of %zu bytes",
					  body_bytes));
		return;
	}
	channel->content = WH_AWAIT_BODY;
	channel->body.left = body_bytes;
	wh_conn_body_count(channel, properties.size + body_bytes);
	charge_tenant(channel,
		      channel->cache->target_count * wh_message_total_bytes(channel->body.message));
	if (body_bytes == 0)
		wh_conn_publish_finish(channel);
}

__attribute__((cold)) static void refuse_header(struct wh_conn_channel *channel, uint16_t class_id,
						uint64_t body_bytes)
{
	size_t limit = channel->conn->table->limits.body_bytes_max;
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
	wh_conn_raise(channel->conn, channel->number, error);
}

void wh_conn_publish_header(struct wh_conn_channel *channel, struct wh_bytes payload)
{
	struct wh_conn_table *conns = channel->conn->table;
	struct wh_bytes bytes = wh_bytes_from(payload, WH_CONTENT_HEAD_BYTES);
	uint16_t class_id = wh_get_be16(payload.data);
	uint64_t body_bytes = wh_get_be64(payload.data + 4);
	struct wh_properties properties;
	uint8_t *rewritten = NULL;

	if (class_id != WH_CLASS_BASIC || body_bytes > conns->limits.body_bytes_max ||
	    !wh_properties_read(bytes, &properties)) {
		refuse_header(channel, class_id, body_bytes);
		return;
	}
	if (wh_conn_needs_validation(&properties)) {
		if (!wh_conn_validate(channel, &properties) ||
		    !wh_conn_channel_authorize_cc(channel, payload, &properties))
			return;
		rewritten = wh_conn_rewrite_properties(channel, &properties, &bytes);
	}
	if (!channel->cache->routed || properties.has_cc)
		wh_conn_route_match(channel, wh_conn_cached_route(channel->cache), &properties);
	start_body(channel, bytes, body_bytes);
	wh_heap_free(conns->heap, rewritten);
}

/* Takes the frame at the front of the input, if it is whole and is of this type and channel. */
WH_HOT_INLINE bool take_frame(struct wh_bytes *input, enum wh_frame_type type, uint16_t channel,
			      struct wh_bytes *payload)
{
	if (input->size < WH_FRAME_OVERHEAD)
		return false;

	uint64_t head = wh_get_be64(input->data) >> 8, size = (uint32_t)head;

	if (head >> 32 != ((uint64_t)type << 16 | channel) ||
	    size > input->size - WH_FRAME_OVERHEAD ||
	    input->data[WH_FRAME_HEAD_BYTES + size] != WH_FRAME_END)
		return false;
	*payload = wh_bytes_of(input->data + WH_FRAME_HEAD_BYTES, size);
	*input = wh_bytes_from(*input, size + WH_FRAME_OVERHEAD);
	return true;
}

/* Takes the content after a basic.publish, if it is whole and small and needs no validation. */
WH_HOT_INLINE bool take_content(struct wh_bytes *input, uint16_t channel, size_t bytes_max,
				struct wh_properties *properties, struct wh_bytes *body)
{
	struct wh_bytes header;

	if (!take_frame(input, WH_FRAME_HEADER, channel, &header) ||
	    header.size < WH_CONTENT_HEAD_BYTES + WH_PROPERTY_FLAGS_BYTES ||
	    wh_get_be16(header.data) != WH_CLASS_BASIC)
		return false;

	uint64_t body_bytes = wh_get_be64(header.data + 4);

	*body = wh_bytes_of(input->data, 0);
	return (body_bytes == 0 || take_frame(input, WH_FRAME_BODY, channel, body)) &&
	       body->size == body_bytes && header.size + body->size <= bytes_max &&
	       wh_properties_read(wh_bytes_from(header, WH_CONTENT_HEAD_BYTES), properties) &&
	       !wh_conn_needs_validation(properties);
}

/* `slack` is how far the input and the room both reach beyond the message. A short route has as
 * much behind it, in the input or in its cache. */
WH_HOT_INLINE uint8_t *write_message(uint8_t *at, struct wh_message header, struct wh_bytes route,
				     struct wh_bytes properties, struct wh_bytes body, size_t slack)
{
	*(struct wh_message *)(void *)at = header;

	uint8_t *next = wh_copy_wide(at + sizeof(header), route, slack);

	wh_copy_wide(wh_copy_wide(next, properties, slack), body, slack);
	return at + header.bytes;
}

/* Extends the PUBLISH that was just written for a single target, by up to `*bytes`, while the same
 * basic.publish frame repeats. Returns the number of messages added, and sets `*bytes` to their
 * size. Not inlined, so that its loop has the registers to itself. */
__attribute__((noinline)) static size_t add_repeats(const struct wh_conn_channel *channel,
						    struct wh_bytes *input, struct wh_bytes frame,
						    size_t *bytes)
{
	struct wh_ipc *ipc = channel->conn->table->ipc;
	unsigned shard = wh_id_core(channel->cache->targets[0]);
	struct wh_bytes route = wh_conn_cached_route(channel->cache), left = *input, body;
	size_t bytes_max = WH_CONTENT_HEAD_BYTES + WH_INLINE_CONTENT_MAX, count = 0;
	uint8_t *end, *start = wh_ipc_spare(ipc, shard, &end), *at = start;
	struct wh_traffic *traffic = &channel->conn->table->traffic;
	struct wh_properties properties;
	uint16_t number = channel->number;
	size_t body_bytes = 0;

	end = start + WH_MIN((size_t)(end - start), *bytes);
	while (wh_bytes_start_with(left, frame)) {
		struct wh_bytes next = wh_bytes_from(left, frame.size);

		if (!take_content(&next, number, bytes_max, &properties, &body))
			break;

		struct wh_message header =
			wh_message_header(route.size, properties.bytes.size, body.size, false);

		if ((size_t)(end - at) < header.bytes + WH_WIDE_COPY_BYTES)
			break;
		at = write_message(at, header, route, properties.bytes, body, next.size);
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

/* Publishes that have yet to be added to their exchange's rates. Owner: the caller. */
struct exchange_tally {
	const struct wh_destination *exchange; /* or NULL */
	uint64_t published, routed;
};

WH_HOT_INLINE void count_for_exchange(const struct wh_conn *conn, struct exchange_tally tally)
{
	if (tally.exchange == NULL)
		return;
	wh_rate_add(tally.exchange->rate, conn->table->now_us, WH_PUBLISHED, tally.published);
	wh_rate_add(tally.exchange->rate, conn->table->now_us, WH_DELIVERED, tally.routed);
}

WH_HOT_INLINE void add_to_tally(const struct wh_conn *conn, struct exchange_tally *tally,
				const struct wh_conn_route_cache *cache, size_t count)
{
	if (tally->exchange != cache->exchange) {
		count_for_exchange(conn, *tally);
		*tally = (struct exchange_tally){ cache->exchange };
	}
	tally->published += count;
	tally->routed += count * cache->target_count;
}

/* What a batch of publishes has sent, and its limits. It pays its credit once, at the end. */
struct batch {
	size_t count, msgs, bytes;
	size_t blob_bytes, shared_bytes; /* of content in blobs: once, and once for each queue */
	uint64_t shards;
	int64_t cost_max;
	size_t count_max;
};

static struct batch start_batch(const struct wh_conn *conn)
{
	const struct wh_conn_tenant *tenant = conn->tenant;
	struct wh_cost credit = conn->table->credit->left;
	struct batch batch = { .cost_max = WH_MIN(credit.memory, credit.disk),
			       .count_max = SIZE_MAX };

	if (tenant->is_limited) {
		batch.cost_max = WH_MIN(batch.cost_max, tenant->bytes_left);
		batch.count_max = (size_t)WH_MAX(tenant->publishes_left, 0);
	}
	return batch;
}

/* The batch's memory or its disk space, whichever is more. */
WH_HOT_INLINE int64_t cost_of(const struct batch *batch)
{
	return wh_cost_of(batch->msgs, batch->bytes, batch->shared_bytes).disk;
}

WH_HOT_INLINE bool may_continue(const struct wh_conn *conn, const struct batch *batch)
{
	return batch->count < batch->count_max && cost_of(batch) < conn->flow.work_left;
}

static void end_batch(struct wh_conn_channel *channel, const struct batch *batch)
{
	struct wh_conn *conn = channel->conn;
	struct wh_credit *credit = conn->table->credit;

	wh_credit_use(credit, (struct wh_cost){ (int64_t)batch->blob_bytes });
	wh_publish_pay(conn->table->ipc, credit, batch->msgs, batch->bytes, batch->shared_bytes);
	wh_conn_channel_spend_quota(channel, batch->count, batch->bytes + batch->shared_bytes);
	conn->flow.work_left -= cost_of(batch);
	wh_conn_channel_count_published(channel, batch->shards, batch->count);
}

/* Copies the content into a blob, and gives each target a reference to that. */
static void share_content(const struct wh_conn_channel *channel, struct batch *batch,
			  struct wh_message header, struct wh_bytes properties,
			  struct wh_bytes body)
{
	const struct wh_conn_route_cache *cache = channel->cache;
	struct wh_ipc *ipc = channel->conn->table->ipc;
	struct wh_publisher from = { channel->id, channel->published + batch->count + 1 };
	struct wh_blob *blob = wh_blob_create(ipc, properties.size + body.size);

	wh_copy(wh_copy(blob->data, properties), body);
	blob->references = cache->target_count;
	for (size_t at = 0; at < cache->target_count; at++) {
		struct wh_message *message = (void *)wh_publish_room(ipc, cache->targets[at], from,
								     header, &batch->msgs);

		*message = header;
		wh_message_set_blob(message, blob);
		wh_copy((uint8_t *)wh_message_route(message).data, wh_conn_cached_route(cache));
	}
	batch->blob_bytes += properties.size + body.size;
	batch->shared_bytes += cache->target_count * (properties.size + body.size);
}

/* Takes the properties by value, so that the caller's can stay in registers. */
WH_HOT_INLINE void match(struct wh_conn_channel *channel, struct wh_bytes method,
			 struct wh_properties properties)
{
	wh_conn_route_match(channel, wh_publish_route(method),
			    &(struct wh_properties){ properties.bytes, properties.flags });
}

/* Gives each target a copy of the content. `slack` is how far the input reaches beyond that. */
WH_HOT_INLINE void copy_content(const struct wh_conn_channel *channel, struct batch *batch,
				struct wh_message header, struct wh_bytes route,
				struct wh_bytes properties, struct wh_bytes body, size_t slack)
{
	const struct wh_conn_route_cache *cache = channel->cache;
	struct wh_ipc *ipc = channel->conn->table->ipc;
	struct wh_publisher from = { channel->id, channel->published + batch->count + 1 };

	for (size_t at = 0, count = cache->target_count; at < count; at++) {
		wh_id queue = cache->targets[at];
		uint8_t *room = wh_publish_room(ipc, queue, from, header, &batch->msgs), *end;
		const uint8_t *spare = wh_ipc_spare(ipc, wh_id_core(queue), &end);

		write_message(room, header, route, properties, body,
			      WH_MIN((size_t)(end - spare), slack));
	}
}

/* Not inlined, or GCC would take its loop for a rare branch, and optimise it for size. */
__attribute__((noinline)) size_t wh_conn_publish_batch(struct wh_conn_channel *channel,
						       struct wh_bytes input)
{
	struct wh_conn *conn = channel->conn;
	struct wh_traffic *traffic = &conn->table->traffic;
	struct wh_bytes left = input, next = input, method, body;
	struct wh_properties properties;
	struct batch batch = start_batch(conn);
	struct exchange_tally tally = { 0 };
	size_t bytes_max = WH_MIN(conn->frame_max, WH_CONTENT_HEAD_BYTES + WH_SMALL_CONTENT_MAX);
	uint16_t number = channel->number;

	while (may_continue(conn, &batch) && take_frame(&next, WH_FRAME_METHOD, number, &method) &&
	       method.size > WH_METHOD_ID_BYTES && wh_get_be32(method.data) == WH_BASIC_PUBLISH) {
		bool repeated = is_repeated(channel, method);

		if (!take_content(&next, number, bytes_max, &properties, &body)) {
			/* Usually the packet ends here. The content takes the slow path. */
			if (repeated) {
				channel->content = WH_AWAIT_HEADER;
				left = wh_bytes_from(left, method.size + WH_FRAME_OVERHEAD);
			}
			break;
		}
		if (!repeated && !wh_conn_route_decode(channel, method)) {
			left = wh_bytes_from(left, method.size + WH_FRAME_OVERHEAD);
			break;
		}
		if (!channel->cache->routed)
			match(channel, method, properties);

		const struct wh_conn_route_cache *cache = channel->cache;
		struct wh_bytes route = wh_publish_route(method);
		size_t targets = cache->target_count, count = 1;
		struct wh_message header = wh_message_header(
			route.size, properties.bytes.size, body.size,
			!wh_content_is_inline(properties.bytes.size + body.size, targets));

		if (targets == 0 || targets > BATCH_TARGETS_MAX ||
		    (conn->table->ipc->congested & cache->shards) != 0 ||
		    cost_of(&batch) + (int64_t)targets * wh_copy_cost(&header).disk >
			    batch.cost_max)
			break;
		if (header.in_blob)
			share_content(channel, &batch, header, properties.bytes, body);
		else
			copy_content(channel, &batch, header, route, properties.bytes, body,
				     next.size);
		batch.bytes += targets * header.bytes;
		if (repeated && targets == 1 && cache->routed && !header.in_blob &&
		    batch.count_max - batch.count > WH_RING_BYTES) {
			size_t bytes = (size_t)(batch.cost_max - cost_of(&batch)) / 2;

			count += add_repeats(
				channel, &next,
				wh_bytes_of(left.data, method.size + WH_FRAME_OVERHEAD), &bytes);
			batch.bytes += bytes;
		}
		traffic->received_bytes += body.size;
		wh_traffic_count_size(traffic, body.size);
		traffic->routed += count * targets;
		add_to_tally(conn, &tally, cache, count);
		batch.shards |= cache->shards;
		batch.count += count;
		left = next;
	}
	count_for_exchange(conn, tally);
	if (batch.count > 0)
		end_batch(channel, &batch);
	return input.size - left.size;
}

void wh_conn_publish_finish(struct wh_conn_channel *channel)
{
	struct wh_message *message = channel->body.message;

	channel->body.message = NULL;
	channel->content = WH_AWAIT_METHOD;
	if (!channel->body.is_reserved)
		wh_credit_use(channel->conn->table->credit,
			      (struct wh_cost){ (int64_t)wh_message_blob_bytes(message) });
	wh_conn_body_uncount(channel);
	uncharge_tenant(channel);
	if (channel->cache->has_lost_targets) {
		struct wh_properties properties =
			wh_properties_trusted(wh_message_properties(message));

		properties.has_cc = true; /* finding out would cost as much as matching them */
		wh_conn_route_match(channel, wh_conn_cached_route(channel->cache), &properties);
	}
	count_for_exchange(channel->conn,
			   (struct exchange_tally){ wh_conn_route_exchange(channel), 1,
						    channel->cache->target_count });
	if (channel->is_tx)
		wh_conn_tx_add(channel, message);
	else
		wh_conn_publish_send(channel, message);
}

void wh_conn_publish_abandon(struct wh_conn_channel *channel)
{
	struct wh_conn *conn = channel->conn;

	if (channel->body.message != NULL)
		wh_message_destroy(conn->table->ipc, channel->body.message);
	wh_conn_channel_drop_pending(channel);
	wh_conn_channel_drop_header(channel);
	wh_conn_route_free(channel);
	channel->body.message = NULL;
	channel->content = WH_AWAIT_METHOD;
	channel->body.left = 0;
	wh_conn_body_uncount(channel);
	uncharge_tenant(channel);
	if (conn->parser.body_channel == channel)
		conn->parser.body_channel = NULL;
}
