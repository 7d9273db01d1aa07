#include "control/mgmt/shovel/pump.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "control/meta/record.h"
#include "control/mgmt/memory.h"
#include "control/mgmt/shovel/ends.h"
#include "control/mgmt/shovel/rewrite.h"

#define COPIES_MAX 1024
#define COPIES_BYTES ((size_t)WH_MIB) /* the last message may exceed it */
#define OUTPUT_BYTES (64 * WH_KIB)
#define PROPERTIES_BYTES_MAX ((size_t)WH_FRAME_MAX_HIGHEST + 2 * WH_META_RECORD_BYTES_MAX)
#define BODY_FRAME_BYTES (WH_FRAME_MAX_LOWEST - WH_FRAME_OVERHEAD) /* suits any destination */
#define REFUSAL_DELAY_MS 200
#define DRAIN_TIMEOUT_MS 3000
#define IDLE_MS 1000

/* A message that is not yet confirmed, or follows one that is not. Owner: its pump. */
struct copy {
	size_t bytes;   /* of its frames */
	uint64_t tag;   /* at the destination, or 0 unless it awaits an answer */
	int64_t offset; /* in the source, if that is a stream, or -1 */
	bool is_confirmed;
};

/* Owner: the shovel's thread. */
struct pump {
	struct wh_link_context *context;
	const char *vhost;
	const struct wh_shovel_definition *definition;
	struct wh_pump_status status;
	struct wh_link source, destination;
	struct wh_source_position position;
	char fanout[sizeof("wirehare.shovel.0123456789abcdef")];
	struct wh_buffer hop, scratch;

	/* Copies are numbered by the source's delivery tags, less one. Their frames are back to
	 * back, from `acked_bytes`. Those of a message that is arriving follow `received_bytes`. */
	struct copy copies[COPIES_MAX];
	struct wh_buffer frames;
	uint64_t acked, sent, received;
	size_t acked_bytes, sent_bytes, received_bytes;
	size_t partial_bytes;                 /* what has been sent of the copy `sent` */
	struct wh_name exchange, routing_key; /* of the message that is arriving */

	uint64_t source_acked;       /* what the source has been told of `acked` */
	int64_t acked_ms;            /* when `acked` last rose */
	uint64_t waiting_body_bytes; /* of the message that lacks memory */
	bool has_consumer, has_cancelled, lacks_memory;

	uint64_t last_tag, unanswered; /* at the destination */
	uint64_t careful_until;        /* the copies before this go one at a time */
	bool was_refused, is_given_up;
	int64_t resume_ms, drained_by_ms;
};

static struct copy *copy_at(struct pump *pump, uint64_t number)
{
	return &pump->copies[number % COPIES_MAX];
}

static bool is_open(const struct wh_link *link)
{
	return link->context != NULL;
}

/* The default exchange can neither keep a routing key nor ignore a CC header. */
static struct wh_method route_of(const struct pump *pump, const struct wh_properties *properties)
{
	const struct wh_shovel_end *end = &pump->definition->destination;
	struct wh_method route = { WH_BASIC_PUBLISH, .exchange = wh_name_bytes(&pump->exchange),
				   .routing_key = wh_name_bytes(&pump->routing_key),
				   .mandatory = end->queue.data != NULL };

	if (!route.mandatory) {
		route.exchange = end->exchange.data != NULL ? end->exchange : route.exchange;
		route.routing_key = end->key.data != NULL ? end->key : route.routing_key;
	} else if (pump->definition->keeps_routing_key &&
		   (properties->has_cc || !wh_bytes_equal(route.routing_key, end->queue))) {
		route.exchange = wh_text(pump->fanout);
	} else {
		route.exchange = wh_text("");
		route.routing_key = end->queue;
	}
	return route;
}

static struct wh_writer spare_room(struct wh_buffer *buffer)
{
	return wh_writer_of(buffer->data + buffer->size, buffer->capacity - buffer->size);
}

/* Returns false if there is no memory for the whole message now. */
static bool take_header(struct pump *pump, struct wh_bytes content)
{
	uint64_t body_bytes = WH_MIN(pump->source.decoder.body_bytes, WH_BUFFER_BYTES_MAX);
	struct wh_writer new = wh_writer_of(pump->scratch.data, PROPERTIES_BYTES_MAX);
	struct wh_properties old;

	if (!wh_properties_read(content, &old))
		return wh_link_fail(&pump->source, "a message has malformed properties");
	wh_rewrite(&new, &old, pump->definition, wh_buffer_bytes(&pump->hop),
		   wh_writer_of(new.end, PROPERTIES_BYTES_MAX));
	if (new.failed)
		return wh_link_fail(&pump->source, "a message has too many headers");

	size_t bytes = (size_t)2 * WH_PLAIN_METHOD_FRAME_MAX + wh_written(&new).size + body_bytes +
		       body_bytes / 128;

	pump->lacks_memory = !wh_buffer_reserve(&pump->frames, bytes);
	pump->waiting_body_bytes = body_bytes;
	pump->frames.failed = false;
	if (pump->lacks_memory)
		return false;

	struct wh_writer out = spare_room(&pump->frames);
	struct wh_method route = route_of(pump, &old);
	struct wh_value offset =
		wh_table_find(wh_property(&old, WH_PROPERTY_HEADERS), WH_STREAM_OFFSET_HEADER);

	wh_method_encode(&out, WH_LINK_CHANNEL, &route);
	out.at = wh_frame_write_content_header(out.at, WH_LINK_CHANNEL,
					       pump->source.decoder.body_bytes, wh_written(&new));
	pump->frames.size += wh_written(&out).size;
	*copy_at(pump, pump->received) =
		(struct copy){ .offset = wh_value_is_integer(offset) ? wh_value_integer(offset)
								     : -1 };
	if (pump->position.next_offset < 0)
		pump->position.next_offset = copy_at(pump, pump->received)->offset;
	return true;
}

static bool take_body(struct pump *pump, struct wh_bytes part)
{
	while (part.size > 0) {
		size_t bytes = WH_MIN(part.size, (size_t)BODY_FRAME_BYTES);

		if (!wh_buffer_reserve(&pump->frames, bytes + WH_FRAME_OVERHEAD))
			return wh_link_fail(&pump->source, WH_NO_ROOM);

		struct wh_writer out = spare_room(&pump->frames);

		wh_amqp_write_frame(&out, WH_FRAME_BODY, WH_LINK_CHANNEL,
				    wh_bytes_of(part.data, bytes));
		pump->frames.size += wh_written(&out).size;
		part = wh_bytes_from(part, bytes);
	}
	return true;
}

static bool wants_message(const struct pump *pump)
{
	int64_t held = (int64_t)(pump->received - pump->acked);

	return held < COPIES_MAX && held != pump->position.remaining &&
	       pump->received_bytes - pump->acked_bytes < COPIES_BYTES;
}

/* Returns false if the frame has to wait. */
static bool take_frame(struct pump *pump, const struct wh_amqp_frame *frame)
{
	const struct wh_method *method = &frame->method;

	if (method->id == WH_BASIC_CANCEL)
		return wh_link_fail(&pump->source, "the queue is deleted, or is not available");
	if (method->id == WH_BASIC_CANCEL_OK)
		pump->has_consumer = false;
	if (method->id == WH_BASIC_DELIVER) {
		pump->exchange = wh_name_of(method->exchange);
		pump->routing_key = wh_name_of(method->routing_key);
		return method->delivery_tag == pump->received + 1
			       ? wants_message(pump)
			       : wh_link_fail(&pump->source, "a delivery tag is out of order");
	}
	if (frame->head.type != WH_FRAME_HEADER && frame->head.type != WH_FRAME_BODY)
		return true;
	if (!(frame->head.type == WH_FRAME_HEADER ? take_header : take_body)(pump, frame->content))
		return false;
	if (pump->source.decoder.expected == 0) {
		copy_at(pump, pump->received++)->bytes = pump->frames.size - pump->received_bytes;
		pump->received_bytes = pump->frames.size;
	}
	return true;
}

static bool read_source(struct pump *pump)
{
	bool has_read = false;

	while (!wh_link_has_failed(&pump->source) && wh_link_read(&pump->source)) {
		if (!take_frame(pump, &pump->source.frame)) {
			wh_link_unread(&pump->source);
			break;
		}
		has_read = true;
	}
	return has_read;
}

static bool may_send(const struct pump *pump)
{
	if (pump->sent == pump->received || pump->destination.output.size >= OUTPUT_BYTES)
		return false;
	return pump->partial_bytes > 0 ||
	       (!pump->was_refused && (pump->sent >= pump->careful_until || pump->unanswered == 0));
}

/* It passes whole frames, so that a heartbeat can follow any of them. */
static bool send_copies(struct pump *pump)
{
	bool has_sent = false;

	for (; may_send(pump); has_sent = true) {
		struct copy *copy = copy_at(pump, pump->sent);
		const uint8_t *frame = pump->frames.data + pump->sent_bytes + pump->partial_bytes;
		size_t bytes = wh_frame_read_head(frame).size + WH_FRAME_OVERHEAD;

		if (!copy->is_confirmed) {
			wh_buffer_add(&pump->destination.output, wh_bytes_of(frame, bytes));
			pump->partial_bytes += bytes;
			if (pump->partial_bytes < copy->bytes)
				continue;
			copy->tag = ++pump->last_tag;
			pump->unanswered++;
		}
		pump->partial_bytes = 0;
		pump->sent_bytes += copy->bytes;
		pump->sent++;
	}
	return has_sent;
}

/* Goes back to the first copy that is not confirmed. */
static void rewind_copies(struct pump *pump)
{
	for (uint64_t at = pump->acked; at < pump->sent; at++)
		copy_at(pump, at)->tag = 0;
	pump->careful_until = WH_MAX(pump->careful_until, pump->sent);
	pump->sent = pump->acked;
	pump->sent_bytes = pump->acked_bytes;
	pump->partial_bytes = pump->unanswered = 0;
	pump->was_refused = false;
}

static void take_answer(struct pump *pump, const struct wh_method *answer)
{
	bool is_ack = answer->id == WH_BASIC_ACK;

	for (uint64_t at = pump->acked; at < pump->sent; at++) {
		struct copy *copy = copy_at(pump, at);

		if (copy->tag > answer->delivery_tag)
			break;
		if (copy->tag == 0 || (copy->tag < answer->delivery_tag && !answer->multiple))
			continue;
		copy->tag = 0;
		copy->is_confirmed = is_ack;
		pump->unanswered--;
	}
	pump->was_refused |= !is_ack;
	pump->status.is_blocked = pump->was_refused;
}

static void read_destination(struct pump *pump)
{
	struct wh_link *link = &pump->destination;
	bool is_trusted = true;

	while (is_trusted && wh_link_read(link)) {
		const struct wh_method *method = &link->frame.method;

		/* A return does not say which message it is, so no later confirm is trusted. */
		if (method->id == WH_BASIC_RETURN)
			is_trusted = wh_link_fail(link, "the queue is deleted");
		if (method->id == WH_BASIC_ACK || method->id == WH_BASIC_NACK)
			take_answer(pump, method);
	}
}

static void reclaim_frames(struct pump *pump)
{
	size_t bytes = pump->acked_bytes;

	if (bytes < pump->frames.size - bytes)
		return;
	wh_buffer_drop(&pump->frames, bytes);
	pump->acked_bytes = 0;
	pump->sent_bytes -= bytes;
	pump->received_bytes -= bytes;
	if (pump->frames.size == 0 && pump->frames.capacity > 3 * COPIES_BYTES) {
		wh_buffer_free(&pump->frames);
		wh_mgmt_mem_end_request();
	}
}

static bool release_confirmed(struct pump *pump)
{
	uint64_t before = pump->acked;

	while (pump->acked < pump->sent && copy_at(pump, pump->acked)->is_confirmed) {
		const struct copy *copy = copy_at(pump, pump->acked++);

		pump->acked_bytes += copy->bytes;
		pump->status.forwarded++;
		pump->position.remaining -= pump->position.remaining > 0;
		if (copy->offset >= 0 && copy->offset < INT64_MAX)
			pump->position.next_offset = copy->offset + 1;
	}
	if (pump->acked == before)
		return false;
	pump->acked_ms = wh_link_now_ms();
	reclaim_frames(pump);
	return true;
}

static void cancel_consumer(struct pump *pump)
{
	if (!pump->has_cancelled && pump->source.has_channel)
		wh_link_send(&pump->source,
			     (struct wh_method){ WH_BASIC_CANCEL,
						 .consumer_tag = wh_source_tag(pump->definition) });
	pump->has_cancelled = true;
}

/* It counts the message that is arriving. */
static int64_t pending(const struct pump *pump)
{
	return (int64_t)(pump->received - pump->acked) + (pump->frames.size > pump->received_bytes);
}

/* Each ack lets the source deliver another message. One beyond the shovel's last would have to be
 * requeued, so the acks that allow it wait for the cancel, or until the source has run dry. */
static void ack_source(struct pump *pump)
{
	uint64_t tag = pump->acked;

	if (tag == pump->source_acked || !pump->source.has_channel)
		return;
	if (pump->position.remaining >= 0 && !pump->has_cancelled) {
		uint64_t last = pump->acked + (uint64_t)pump->position.remaining;

		if (pump->received == last)
			cancel_consumer(pump);
		else if (pending(pump) > 0 || wh_link_now_ms() < pump->acked_ms + IDLE_MS)
			tag = WH_MIN(tag, last - pump->position.prefetch);
	}
	if (tag <= pump->source_acked)
		return;
	wh_link_send(&pump->source,
		     (struct wh_method){ WH_BASIC_ACK, .multiple = true, .delivery_tag = tag });
	pump->source_acked = tag;
}

static void close_destination(struct pump *pump)
{
	struct wh_link *link = &pump->destination;

	/* No method may follow a part of a message. */
	link->is_broken |= pump->partial_bytes > 0;
	if (link->has_channel && pump->fanout[0] != '\0')
		wh_link_send(link, (struct wh_method){ WH_EXCHANGE_DELETE, .no_wait = true,
						       .exchange = wh_text(pump->fanout) });
	wh_link_close(link);
	rewind_copies(pump);
	pump->last_tag = 0;
}

/* The source requeues whatever has had no ack, so the copies are dropped. */
static void close_source(struct pump *pump)
{
	close_destination(pump);
	if (pump->source_acked < pump->acked) {
		cancel_consumer(pump);
		ack_source(pump);
	}
	wh_link_close(&pump->source);
	wh_buffer_free(&pump->frames);
	wh_mgmt_mem_end_request();
	pump->source_acked = pump->acked = pump->sent = pump->received = pump->careful_until = 0;
	pump->acked_bytes = pump->sent_bytes = pump->received_bytes = 0;
	pump->has_consumer = pump->has_cancelled = pump->lacks_memory = false;
}

static void recover(struct pump *pump)
{
	const struct wh_shovel_definition *definition = pump->definition;
	struct wh_pump_status *status = &pump->status;
	bool is_source = wh_link_has_failed(&pump->source);
	const json_t *uris = is_source ? definition->source.uris : definition->destination.uris;
	size_t *uri = is_source ? &status->source_uri : &status->destination_uri;

	snprintf(status->reason, sizeof(status->reason), "the %s: %s",
		 is_source ? "source" : "destination",
		 is_source ? pump->source.failure : pump->destination.failure);
	(is_source ? close_source : close_destination)(pump);
	*uri = (*uri + 1) % wh_shovel_uri_count(uris);
	status->is_running = status->is_blocked = false;
	pump->is_given_up = definition->reconnect_delay_s == 0;
	pump->resume_ms = wh_link_now_ms() + definition->reconnect_delay_s * INT64_C(1000);
}

static void add_text(struct wh_writer *table, const char *name, struct wh_bytes text)
{
	if (text.data != NULL)
		wh_write_string(wh_entry(table, name), text);
}

static void add_address(struct wh_writer *table, const char *name, struct wh_bytes uri)
{
	json_t *address = wh_uri_address(uri);

	add_text(table, name, wh_json_bytes(address));
	json_decref(address);
}

/* The entry of x-shovelled, with RabbitMQ's fields. */
static void describe_hop(struct pump *pump)
{
	const struct wh_shovel_end *from = &pump->definition->source;
	const struct wh_shovel_end *to = &pump->definition->destination;
	struct wh_writer table = wh_writer_of(pump->hop.data, pump->hop.capacity);

	add_text(&table, "shovel-type", wh_text("dynamic"));
	add_text(&table, "shovel-name", wh_text(pump->context->name));
	add_text(&table, "shovel-vhost", wh_text(pump->vhost));
	add_address(&table, "src-uri", wh_shovel_uri(from->uris, pump->status.source_uri));
	add_address(&table, "dest-uri", wh_shovel_uri(to->uris, pump->status.destination_uri));
	add_text(&table, "src-queue", from->queue);
	add_text(&table, "src-exchange", from->exchange);
	add_text(&table, "src-exchange-key", from->key);
	add_text(&table, "dest-queue", to->queue);
	add_text(&table, "dest-exchange", to->exchange);
	add_text(&table, "dest-exchange-key", to->key);
	pump->hop.size = wh_written(&table).size;
}

/* The destination comes first, so that nothing is taken that has nowhere to go. */
static void connect_ends(struct pump *pump)
{
	const struct wh_shovel_definition *definition = pump->definition;
	struct wh_uri uri;

	wh_uri_parse(wh_shovel_uri(definition->destination.uris, pump->status.destination_uri),
		     &uri);
	if (!wh_destination_open(&pump->destination, pump->context, &uri, &definition->destination,
				 wh_text(pump->fanout)))
		return;
	wh_uri_parse(wh_shovel_uri(definition->source.uris, pump->status.source_uri), &uri);
	if (!is_open(&pump->source) &&
	    !wh_source_open(&pump->source, pump->context, &uri, definition, &pump->position))
		return;
	describe_hop(pump);
	pump->has_consumer = !pump->has_cancelled;
	pump->status.is_running = true;
	pump->status.reason[0] = '\0';
}

/* Returns whether anything has happened. */
static bool step(struct pump *pump)
{
	bool is_due = wh_link_now_ms() >= pump->resume_ms;

	if (is_due && !is_open(&pump->destination))
		connect_ends(pump);

	bool has_worked = wh_link_transfer(&pump->source);

	has_worked |= read_source(pump);
	if (is_due && pump->status.is_running)
		has_worked |= send_copies(pump);
	has_worked |= wh_link_transfer(&pump->destination);
	read_destination(pump);
	has_worked |= release_confirmed(pump);
	ack_source(pump);
	if (wh_link_has_failed(&pump->source) || wh_link_has_failed(&pump->destination)) {
		recover(pump);
	} else if (pump->was_refused && pump->unanswered == 0 && pump->partial_bytes == 0) {
		/* A queue that stays nearly full would let later copies overtake again and again.
		 */
		pump->careful_until = pump->received + COPIES_MAX;
		rewind_copies(pump);
		pump->resume_ms = wh_link_now_ms() + REFUSAL_DELAY_MS;
	}
	return has_worked;
}

/* A shovel that is cancelled first finishes what it has taken, so that nothing arrives twice, and
 * nothing is requeued. */
static bool has_drained(struct pump *pump)
{
	if (!pump->status.is_running)
		return true;
	if (pump->drained_by_ms == 0) {
		pump->drained_by_ms = wh_link_now_ms() + DRAIN_TIMEOUT_MS;
		cancel_consumer(pump);
	}
	if (!pump->has_consumer && pump->acked == pump->received)
		return true;
	return wh_link_now_ms() > pump->drained_by_ms &&
	       (!pump->definition->drains_fully || pump->context->is_broker_stopping);
}

static struct wh_pump_status status_of(const struct pump *pump)
{
	struct wh_pump_status status = pump->status;

	status.is_blocked |= pump->destination.is_blocked;
	status.pending = pending(pump);
	status.remaining = pump->position.remaining;
	if (status.is_running && pump->lacks_memory && status.pending == 0) {
		status.is_blocked = true;
		snprintf(status.reason, sizeof(status.reason),
			 "the memory budget has no room for a message of %" PRIu64 " bytes",
			 pump->waiting_body_bytes);
	}
	return status;
}

static void run(struct pump *pump, wh_pump_report_fn *report)
{
	while (pump->position.remaining != 0 && !pump->is_given_up &&
	       !(pump->context->is_cancelled && has_drained(pump))) {
		bool has_worked = step(pump);
		struct wh_pump_status status = status_of(pump);

		report(pump->context, &status);
		if (!has_worked && pump->position.remaining != 0)
			wh_link_wait(pump->context, &pump->source, &pump->destination);
	}
	close_source(pump);
}

/* Returns NULL if there is no memory. */
static struct pump *create(void)
{
	struct pump *pump = calloc(1, sizeof(*pump));

	if (pump == NULL || (wh_buffer_reserve(&pump->hop, WH_META_RECORD_BYTES_MAX) &&
			     wh_buffer_reserve(&pump->scratch, 2 * PROPERTIES_BYTES_MAX)))
		return pump;
	wh_buffer_free(&pump->hop);
	free(pump);
	return NULL;
}

bool wh_pump_run(struct wh_link_context *context, const char *vhost,
		 const struct wh_shovel_definition *definition, wh_pump_report_fn *report)
{
	struct pump *pump;
	uint64_t suffix;

	while ((pump = create()) == NULL) {
		report(context, &(struct wh_pump_status){ .remaining = -1, .reason = WH_NO_ROOM });
		if (context->is_cancelled)
			return false;
		wh_link_wait(context, NULL, NULL);
	}
	pump->context = context;
	pump->vhost = vhost;
	pump->definition = definition;
	pump->position = (struct wh_source_position){ definition->delete_after, -1 };
	if (getrandom(&suffix, sizeof(suffix), 0) != sizeof(suffix))
		suffix = (uint64_t)wh_link_now_ms();
	if (definition->keeps_routing_key)
		snprintf(pump->fanout, sizeof(pump->fanout), "wirehare.shovel.%016" PRIx64, suffix);
	run(pump, report);

	bool is_complete = pump->position.remaining == 0;

	wh_buffer_free(&pump->hop);
	wh_buffer_free(&pump->scratch);
	free(pump);
	return is_complete;
}
