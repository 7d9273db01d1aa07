/* Publishing, within the confirm window, the limit on messages in flight, and the rate. */
#include <inttypes.h>

#include "dataplane/amqp/properties.h"
#include "dataplane/amqp/table.h"
#include "perf/load/private.h"

#define UNSENT_BYTES_MAX (64 * WH_KIB)
#define BATCHES_PER_WINDOW 16
#define PERSISTENT 2

static struct wh_bytes keep(struct wh_load *load, struct wh_bytes bytes)
{
	uint8_t *copy = wh_heap_alloc(load->host.heap, bytes.size);

	wh_copy(copy, bytes);
	return wh_bytes_of(copy, bytes.size);
}

/* Set 0 is as bare as the workload allows. The others, for `vary`, are what applications send. */
static struct wh_bytes make_properties(struct wh_load *load, unsigned set)
{
	uint8_t buffer[WH_PROPERTIES_BYTES_MAX];
	struct wh_writer writer = wh_writer_of(buffer, sizeof(buffer));
	bool persistent = load->workload->persistent, typed = set & 1, traced = set & 2;

	wh_write_number(
		&writer,
		(typed ? wh_bit(WH_PROPERTY_CONTENT_TYPE) | wh_bit(WH_PROPERTY_TIMESTAMP) : 0) |
			(traced ? wh_bit(WH_PROPERTY_HEADERS) | wh_bit(WH_PROPERTY_MESSAGE_ID)
				: 0) |
			(persistent ? wh_bit(WH_PROPERTY_DELIVERY_MODE) : 0),
		WH_PROPERTY_FLAGS_BYTES);
	if (typed)
		wh_write_shortstr(&writer, wh_text("text/plain"));
	if (traced) {
		uint8_t *headers = wh_write_sized_begin(&writer);

		wh_write_integer(wh_entry(&writer, "try"), set);
		wh_write_sized_end(&writer, headers);
	}
	if (persistent)
		wh_write_number(&writer, PERSISTENT, 1);
	if (traced)
		wh_write_shortstr(&writer, wh_text("m-1234"));
	if (typed)
		wh_write_number(&writer, 1700000000, 8);
	return keep(load, wh_written(&writer));
}

static void add_flow(struct wh_load *load, struct wh_client *client, uint32_t queue)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));
	const struct wh_workload *workload = load->workload;
	char name[WH_SHORTSTR_MAX + 1], key[WH_SHORTSTR_MAX + 1];

	wh_method_encode(
		&writer, WH_LOAD_CHANNEL,
		&(struct wh_method){
			WH_BASIC_PUBLISH,
			.exchange = wh_text(workload->exchange_type != NULL ? workload->queue_prefix
									    : ""),
			.routing_key = wh_routing_key(workload, wh_queue_name(load, queue, name),
						      false, key) });
	load->flows[load->flow_count++] = (struct wh_flow){
		.producer = client,
		.publish_frame = keep(load, wh_written(&writer)),
		.queue = queue,
		.rank = client->index / load->queues,
	};
	client->producer.flow_count++;
}

static void note_outstanding(struct wh_load *load, struct wh_flow *flow)
{
	struct wh_window *window = &flow->outstanding;
	struct wh_window_entry *entry = NULL;

	if (!wh_window_empty(window))
		entry = wh_window_at(window, sizeof(*entry), window->end - 1);
	if (entry == NULL || entry->key != flow->published / 64) {
		entry = wh_window_append(window, sizeof(*entry), load->host.heap);
		*entry = (struct wh_window_entry){ flow->published / 64 };
	}
	entry->alive |= wh_bit(flow->published % 64);
}

static void count_publish(struct wh_load *load, struct wh_flow *flow)
{
	if (load->consumers > load->queues)
		note_outstanding(load, flow);
	flow->published++;
}

/* Accounts for what the publishing half sent: to each of the producer's queues in turn. */
static void assume_published(struct wh_load *load, struct wh_producer *producer)
{
	uint64_t messages = load->workload->messages;

	for (uint64_t number = 0; number < messages; number++)
		count_publish(load, &producer->flows[number % producer->flow_count]);
	producer->published = producer->confirmed = messages;
	load->published += messages;
	load->confirmed += messages;
}

void wh_producers_init(struct wh_load *load)
{
	size_t filler_bytes = WH_FRAME_MAX_HIGHEST;

	wh_list_init(&load->due);
	load->filler = wh_bytes_of(wh_heap_zalloc(load->host.heap, filler_bytes), filler_bytes);
	for (unsigned set = 0; set < WH_PROPERTY_SETS; set++)
		load->properties[set] = make_properties(load, set);
	load->flows = wh_heap_alloc(load->host.heap,
				    WH_MAX(load->producers, load->queues) * sizeof(*load->flows));
	for (uint32_t at = 0; at < load->producers; at++) {
		struct wh_client *client = &load->clients[load->consumers + at];

		wh_list_init(&client->producer.due_link);
		client->producer.flows = &load->flows[load->flow_count];
		WH_FOR_EACH_QUEUE(queue, load, at, load->producers)
			add_flow(load, client, queue);
		if (load->workload->half == WH_CONSUMING_HALF)
			assume_published(load, &client->producer);
	}
}

static void write_further_frames(struct wh_client *client, uint64_t bytes)
{
	struct wh_sendq *out = &client->transport->out;

	while (bytes > 0) {
		size_t piece = WH_MIN(bytes, client->frame_max - WH_FRAME_OVERHEAD);
		uint8_t *at = wh_sendq_reserve(out, piece + WH_FRAME_OVERHEAD);

		at = wh_frame_write_head(at, WH_FRAME_BODY, WH_LOAD_CHANNEL, piece);
		wh_sendq_commit(out, wh_frame_write_end(wh_copy(
					     at, wh_bytes_of(client->load->filler.data, piece))));
		bytes -= piece;
	}
}

static void publish(struct wh_client *client, uint64_t sent_ns)
{
	struct wh_load *load = client->load;
	struct wh_producer *producer = &client->producer;
	struct wh_flow *flow = &producer->flows[producer->next_flow];
	struct wh_bytes properties = load->properties[0];

	if (load->workload->vary) {
		flow = &producer->flows[wh_random_below(&load->random, producer->flow_count)];
		properties = load->properties[wh_random_below(&load->random, WH_PROPERTY_SETS)];
	} else if (++producer->next_flow == producer->flow_count) {
		producer->next_flow = 0;
	}

	struct wh_stamp stamp = { (uint32_t)(flow - load->flows), (uint32_t)flow->published,
				  sent_ns };
	uint64_t body_bytes = wh_body_bytes(load->workload, stamp);
	size_t first_bytes = WH_MIN(body_bytes, client->frame_max - WH_FRAME_OVERHEAD);
	struct wh_sendq *out = &client->transport->out;
	uint8_t *at = wh_sendq_reserve(out, flow->publish_frame.size + 2 * WH_FRAME_OVERHEAD +
						    WH_CONTENT_HEAD_BYTES + properties.size +
						    first_bytes);

	at = wh_copy(at, flow->publish_frame);
	at = wh_frame_write_content_header(at, WH_LOAD_CHANNEL, body_bytes, properties);
	at = wh_frame_write_head(at, WH_FRAME_BODY, WH_LOAD_CHANNEL, first_bytes);
	at = wh_copy(at, wh_bytes_of(&stamp, sizeof(stamp)));
	at = wh_copy(at, wh_bytes_of(load->filler.data, first_bytes - sizeof(stamp)));
	wh_sendq_commit(out, wh_frame_write_end(at));
	write_further_frames(client, body_bytes - first_bytes);
	count_publish(load, flow);
	load->tally.published_bytes += body_bytes;
}

/* When a producer with a rate should send its message of this number. */
static uint64_t intended_ns(const struct wh_client *client, uint64_t number)
{
	const struct wh_workload *workload = client->load->workload;

	number -= workload->backlog;
	return client->producer.first_ns + number / workload->rate * WH_SECOND_NS +
	       number % workload->rate * WH_SECOND_NS / workload->rate;
}

/* How many the producer may have published by now, going by everything but the rate. */
static uint64_t allowed(const struct wh_client *client)
{
	const struct wh_workload *workload = client->load->workload;
	uint64_t most = workload->backlog + client->producer.consumed + workload->in_flight;
	uint64_t window =
		WH_MIN(workload->in_flight,
		       workload->confirm_window > 0 ? workload->confirm_window : UINT64_MAX);

	if (workload->half == WH_PUBLISHING_HALF)
		most = UINT64_MAX;
	if (client->load->phase == WH_LOAD_FILLING)
		most = workload->backlog;
	if (workload->confirm_window > 0)
		most = WH_MIN(most, client->producer.confirmed + workload->confirm_window);
	/* Without a rate it waits for room for a batch, or a slow consumer would set its pace one
	 * message at a time. */
	if (workload->rate == 0 && client->load->phase == WH_LOAD_RUNNING &&
	    most < client->producer.published + window / BATCHES_PER_WINDOW)
		return 0;
	return workload->messages > 0 ? WH_MIN(most, workload->backlog + workload->messages) : most;
}

static void publish_some(struct wh_client *client, uint64_t now_ns)
{
	struct wh_load *load = client->load;
	struct wh_transport *transport = client->transport;
	bool paced = load->workload->rate > 0 && load->phase == WH_LOAD_RUNNING;
	uint64_t first = client->producer.published, next = first, most = allowed(client);

	for (; next < most && wh_transport_unsent_bytes(transport) < UNSENT_BYTES_MAX; next++) {
		/* A message that is late carries the time that it should have left, so that a stall
		 * shows in the latency of all that it held up. */
		uint64_t sent_ns = paced ? intended_ns(client, next) : now_ns;

		if (sent_ns > now_ns) {
			load->next_due_ns = WH_MIN(load->next_due_ns, sent_ns);
			break;
		}
		publish(client, sent_ns);
	}
	if (next > first && client->producer.timed_tag <= client->producer.confirmed) {
		client->producer.timed_tag = first + 1;
		client->producer.timed_ns = now_ns;
	}
	client->producer.published = next;
	load->published += next - first;
	load->tally.published += next - first;
	transport->wants_sent = wh_transport_unsent_bytes(transport) >= UNSENT_BYTES_MAX;
	if (next > first)
		transport->ops->flush(transport);
}

void wh_producers_publish(struct wh_load *load, uint64_t now_ns)
{
	while (!wh_list_empty(&load->due))
		publish_some(WH_LIST_POP(&load->due, struct wh_client, producer.due_link), now_ns);
}

void wh_producer_on_ack(struct wh_client *client, uint64_t tag, bool multiple)
{
	struct wh_producer *producer = &client->producer;
	struct wh_load *load = client->load;
	uint64_t before = producer->confirmed;

	if (tag <= before || tag > producer->published ||
	    wh_idmap_get(&producer->confirmed_early, tag) != NULL) {
		wh_load_fail(load,
			     "the broker confirmed publish %" PRIu64
			     " twice, or before it was made",
			     tag);
		return;
	}
	if (!multiple && tag > before + 1) {
		wh_idmap_put(&producer->confirmed_early, load->host.heap, tag, client);
		return;
	}
	for (uint64_t covered = before + 1; producer->confirmed_early.count > 0; covered++) {
		if (covered > tag && wh_idmap_get(&producer->confirmed_early, covered) == NULL)
			break;
		wh_idmap_remove(&producer->confirmed_early, load->host.heap, covered);
		tag = WH_MAX(tag, covered);
	}
	if (load->workload->half == WH_PUBLISHING_HALF && before < producer->timed_tag &&
	    producer->timed_tag <= tag)
		wh_histogram_add(&load->tally.latency_ns, load->arrival_ns - producer->timed_ns, 1);
	producer->confirmed = tag;
	load->confirmed += tag - before;
	load->tally.confirmed += tag - before;
	wh_producer_wake(client);
}
