/* The transport handler. It parses frames in place, and reads only the stamp of each body. */
#include "perf/load/private.h"

#define DELIVER_BYTES_MIN (WH_METHOD_ID_BYTES + 1 + 8 + 1)

/* basic.deliver and basic.ack come for every message, so they bypass the general decoder. */
static void on_method(struct wh_load_client *client, struct wh_bytes payload)
{
	uint32_t id = payload.size > WH_METHOD_ID_BYTES ? wh_get_be32(payload.data) : 0;
	const uint8_t *fields = payload.data + WH_METHOD_ID_BYTES;

	if (id == WH_BASIC_DELIVER && !client->is_producer &&
	    payload.size >= (size_t)DELIVER_BYTES_MIN + fields[0])
		client->consumer.tag = wh_get_be64(fields + 1 + fields[0]);
	else if (id == WH_BASIC_ACK && client->is_producer && payload.size == WH_AMQP_ACK_BYTES)
		wh_producer_on_ack(client, wh_get_be64(fields), (fields[8] & 1) != 0);
	else
		wh_load_on_method(client, payload);
}

static void on_header(struct wh_load_client *client, struct wh_bytes payload)
{
	if (client->is_producer || !wh_amqp_begin_body(&client->consumer.decoder, payload) ||
	    client->consumer.decoder.body_bytes < WH_STAMP_BYTES)
		wh_load_fail(client->load, "a message arrived that this run did not publish");
}

static void on_body(struct wh_load_client *client, const uint8_t *payload, size_t bytes)
{
	struct wh_amqp_decoder *decoder = &client->consumer.decoder;
	bool is_first = decoder->body_left == decoder->body_bytes;

	if (client->is_producer || bytes > decoder->body_left ||
	    (is_first && bytes < WH_STAMP_BYTES)) {
		wh_load_fail(client->load, "a body frame does not fit its header");
		return;
	}
	if (is_first)
		memcpy(&client->consumer.stamp, payload, WH_STAMP_BYTES);
	decoder->body_left -= bytes;
	if (decoder->body_left == 0)
		wh_load_on_message(client);
}

/* How many bytes of the frame that starts here are needed to handle it. */
static size_t bytes_needed(struct wh_bytes start)
{
	if (start.size < WH_FRAME_HEAD_BYTES)
		return WH_FRAME_HEAD_BYTES;

	struct wh_frame_head head = wh_frame_read_head(start.data);

	return WH_FRAME_HEAD_BYTES +
	       (head.type == WH_FRAME_BODY ? WH_MIN(head.size, WH_STAMP_BYTES) : (size_t)head.size);
}

/* Returns the length of the whole frame, which may reach beyond the input. */
static size_t on_frame(struct wh_load_client *client, const uint8_t *frame)
{
	struct wh_frame_head head = wh_frame_read_head(frame);
	struct wh_bytes payload = wh_bytes_of(frame + WH_FRAME_HEAD_BYTES, head.size);

	if (head.type == WH_FRAME_METHOD)
		on_method(client, payload);
	else if (head.type == WH_FRAME_HEADER)
		on_header(client, payload);
	else if (head.type == WH_FRAME_BODY)
		on_body(client, payload.data, payload.size);
	else if (head.type != WH_FRAME_HEARTBEAT)
		wh_load_fail(client->load, "the broker sent a frame of type %u", head.type);
	return payload.size + WH_FRAME_OVERHEAD;
}

/* Buffers a frame that straddles packets. Returns how many bytes of input to skip. */
static size_t gather(struct wh_load_client *client, struct wh_bytes input)
{
	size_t needed = bytes_needed(wh_bytes_of(client->partial, client->partial_bytes));
	size_t taken = WH_MIN(needed - client->partial_bytes, input.size);

	if (needed > WH_FRAME_MAX_HIGHEST) {
		wh_load_fail(client->load,
			     "the broker sent a frame of %zu bytes; is it AMQP 0-9-1?", needed);
		return input.size;
	}
	if (needed > client->partial_capacity) {
		client->partial_capacity = 2 * needed;
		client->partial = wh_heap_resize(client->load->host.heap, client->partial,
						 client->partial_bytes, client->partial_capacity);
	}
	wh_copy(client->partial + client->partial_bytes, wh_bytes_of(input.data, taken));
	client->partial_bytes += taken;
	if (client->partial_bytes ==
	    bytes_needed(wh_bytes_of(client->partial, client->partial_bytes))) {
		taken += on_frame(client, client->partial) - client->partial_bytes;
		client->partial_bytes = 0;
	}
	return taken;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	struct wh_load_client *client = owner;
	struct wh_load *load = client->load;
	size_t skip = client->skip_bytes;

	if (load->arrival_ns == 0)
		load->arrival_ns = load->host.now_ns();
	while (skip < bytes.size && client->transport != NULL && load->phase != WH_LOAD_FAILED) {
		bytes = wh_bytes_from(bytes, skip);
		skip = client->partial_bytes == 0 && bytes.size >= bytes_needed(bytes)
			       ? on_frame(client, bytes.data)
			       : gather(client, bytes);
	}
	client->skip_bytes = skip - WH_MIN(skip, bytes.size);
	if (client->transport != NULL && wh_transport_unsent_bytes(client->transport) > 0)
		client->transport->ops->flush(client->transport);
}

static bool on_opened(void *context, struct wh_transport *transport)
{
	(void)context;
	wh_sendq_write(&transport->out, wh_bytes_of(WH_PROTOCOL_HEADER, WH_PROTOCOL_HEADER_BYTES));
	transport->ops->flush(transport);
	return true;
}

static void on_sent(void *owner)
{
	wh_producer_wake(owner);
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	struct wh_load_client *client = owner;

	wh_load_fail(client->load,
		     how == WH_TRANSPORT_BROKEN
			     ? "a connection to the broker was refused, reset or timed out"
			     : "the broker closed a connection");
}

const struct wh_transport_handler wh_load_handler = { NULL, on_opened, on_received, on_sent,
						      on_ended };
