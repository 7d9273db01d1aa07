/* Cuts the broker's bytes into frames. Of a body it reads only the stamp, and skips the rest. */
#include "perf/load/private.h"

#define DELIVER_BYTES_MIN (WH_METHOD_ID_BYTES + 1 + 8 + 1)

static void on_method(struct wh_client *client, struct wh_bytes payload)
{
	uint32_t id = payload.size > WH_METHOD_ID_BYTES ? wh_load_be32(payload.data) : 0;
	const uint8_t *fields = payload.data + WH_METHOD_ID_BYTES;

	if (id == WH_BASIC_DELIVER && !client->is_producer &&
	    payload.size >= (size_t)DELIVER_BYTES_MIN + fields[0])
		client->receiver.tag = wh_load_be64(fields + 1 + fields[0]);
	else if (id == WH_BASIC_ACK && client->is_producer &&
		 payload.size == WH_METHOD_ID_BYTES + 9)
		wh_producer_on_ack(client, wh_load_be64(fields), (fields[8] & 1) != 0);
	else
		wh_client_on_method(client, payload);
}

static void on_header(struct wh_client *client, struct wh_bytes payload)
{
	if (client->is_producer || payload.size < WH_CONTENT_HEAD_BYTES ||
	    client->receiver.body_left > 0 || wh_load_be64(payload.data + 4) < WH_STAMP_BYTES)
		wh_load_fail(client->load, "a message arrived that this run did not publish");
	else
		client->receiver.body_bytes = client->receiver.body_left =
			wh_load_be64(payload.data + 4);
}

static void on_body(struct wh_client *client, const uint8_t *payload, size_t bytes)
{
	struct wh_receiver *receiver = &client->receiver;
	bool is_first = receiver->body_left == receiver->body_bytes;

	if (client->is_producer || bytes > receiver->body_left ||
	    (is_first && bytes < WH_STAMP_BYTES)) {
		wh_load_fail(client->load, "a body frame does not fit its header");
		return;
	}
	if (is_first)
		memcpy(&receiver->stamp, payload, WH_STAMP_BYTES);
	receiver->body_left -= bytes;
	if (receiver->body_left == 0)
		wh_consumer_on_message(client);
}

/* How much of the frame that starts here must be at hand. */
static size_t bytes_needed(struct wh_bytes start)
{
	if (start.size < WH_FRAME_HEAD_BYTES)
		return WH_FRAME_HEAD_BYTES;

	struct wh_frame_head head = wh_frame_read_head(start.data);

	return WH_FRAME_HEAD_BYTES +
	       (head.type == WH_FRAME_BODY ? WH_MIN(head.size, WH_STAMP_BYTES) : (size_t)head.size);
}

/* Returns the length of the whole frame. */
static size_t on_frame(struct wh_client *client, const uint8_t *frame)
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

/* Gathers a frame that straddles packets, and returns how much of the input that took. */
static size_t gather(struct wh_client *client, struct wh_bytes input)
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
		client->skipping = on_frame(client, client->partial) - client->partial_bytes;
		client->partial_bytes = 0;
	}
	return taken;
}

void wh_client_receive(struct wh_client *client, struct wh_bytes bytes)
{
	struct wh_load *load = client->load;

	if (load->arrival_ns == 0)
		load->arrival_ns = load->host.now_ns();
	while (bytes.size > 0 && client->transport != NULL && load->phase != WH_LOAD_FAILED) {
		size_t used = client->skipping;

		if (used == 0)
			used = client->partial_bytes == 0 && bytes.size >= bytes_needed(bytes)
				       ? on_frame(client, bytes.data)
				       : gather(client, bytes);
		else
			client->skipping = 0;
		if (used > bytes.size) {
			client->skipping = used - bytes.size;
			break;
		}
		bytes = wh_bytes_from(bytes, used);
	}
	if (client->transport != NULL && wh_transport_unsent_bytes(client->transport) > 0)
		client->transport->ops->flush(client->transport);
}
