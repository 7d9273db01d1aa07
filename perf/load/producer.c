/* Publishes within the confirm window, the limit on messages in flight, and the rate. */
#include <inttypes.h>

#include "perf/load/private.h"

#define UNSENT_BYTES_MAX (64 * WH_KIB)
#define BATCHES_PER_WINDOW 16

static struct wh_bytes copy_to_heap(struct wh_load *load, struct wh_bytes bytes)
{
	uint8_t *copy = wh_heap_alloc(load->host.heap, bytes.size);

	wh_copy(copy, bytes);
	return wh_bytes_of(copy, bytes.size);
}

static void add_flow(struct wh_load *load, struct wh_load_client *client, uint32_t queue)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));
	const struct wh_workload *workload = load->workload;
	char name[WH_SHORTSTR_MAX + 1], key[WH_SHORTSTR_MAX + 1], exchange[WH_SHORTSTR_MAX + 1];
	struct wh_method method = { WH_BASIC_PUBLISH };

	method.exchange = wh_load_exchange_name(load, exchange);
	method.routing_key =
		wh_routing_key(workload, wh_load_queue_name(load, queue, name), false, key);
	wh_method_encode(&writer, WH_LOAD_CHANNEL, &method);
	load->flows[load->flow_count++] = (struct wh_flow){
		.producer = client,
		.publish_frame = copy_to_heap(load, wh_written(&writer)),
		.queue = queue,
		.rank = workload->fans_out ? client->index : client->index / load->queues,
		.consumed_by_key =
			workload->orders_keys
				? wh_heap_zalloc(load->host.heap, workload->keys * sizeof(uint32_t))
				: NULL,
	};
}

static void add_flows(struct wh_load *load, struct wh_load_client *client)
{
	client->producer.flows = &load->flows[load->flow_count];
	if (load->workload->fans_out) {
		for (uint32_t queue = 0; queue < load->queues; queue++)
			add_flow(load, client, queue);
		client->producer.flow_count = 1;
		return;
	}
	WH_FOR_EACH_QUEUE(queue, load, client->index, load->producers) {
		add_flow(load, client, queue);
		client->producer.flow_count++;
	}
}

/* If consumers share queues, the message is noted as outstanding until one of them gets it. */
WH_HOT_INLINE void count_copy(struct wh_load *load, struct wh_flow *flow)
{
	struct wh_window *window = &flow->outstanding;
	struct wh_window_entry *entry = NULL;
	uint64_t sequence = flow->published++;

	if (!load->tracks_outstanding)
		return;
	if (!wh_window_empty(window))
		entry = wh_window_at(window, sizeof(*entry), window->end - 1);
	if (entry == NULL || entry->key != sequence / 64) {
		entry = wh_window_append(window, sizeof(*entry), load->host.heap);
		*entry = (struct wh_window_entry){ sequence / 64 };
	}
	entry->alive |= wh_bit(sequence % 64);
}

WH_HOT_INLINE void count_publish(struct wh_load *load, struct wh_flow *flow)
{
	for (uint32_t copy = 0; copy < load->copies; copy++)
		count_copy(load, &flow[copy]);
}

/* Counts what the publishing half sent, which went round-robin to the producer's queues. */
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
	wh_list_init(&load->runnable);
	load->filler = wh_heap_zalloc(load->host.heap, WH_FRAME_MAX_HIGHEST);
	for (unsigned set = 0; set < WH_PROPERTY_SETS; set++)
		load->properties[set] = wh_property_set_make(load, set);
	load->flows = wh_heap_alloc(load->host.heap,
				    WH_MAX(load->producers * load->copies, load->queues) *
					    sizeof(*load->flows));
	for (uint32_t at = 0; at < load->producers; at++) {
		struct wh_load_client *client = &load->clients[load->consumers + at];

		wh_list_init(&client->producer.run_link);
		add_flows(load, client);
		if (load->workload->half == WH_CONSUMING_HALF)
			assume_published(load, &client->producer);
	}
}

/* Writes the flow's message with that sequence number. */
WH_HOT_INLINE void write_message(struct wh_load_client *client, const struct wh_flow *flow,
				 uint64_t sequence, uint64_t sent_ns)
{
	struct wh_load *load = client->load;
	const struct wh_property_set *set =
		&load->properties[load->workload->vary
					  ? wh_random_below(&load->random, WH_PROPERTY_SETS)
					  : 0];
	struct wh_bytes properties = set->bytes;
	struct wh_stamp stamp = { (uint32_t)(flow - load->flows), (uint32_t)sequence, sent_ns };
	uint64_t body_bytes = wh_body_bytes(load->workload, stamp);
	size_t first_bytes = WH_MIN(body_bytes, client->frame_max - WH_FRAME_OVERHEAD);
	struct wh_sendq *out = &client->transport->out;
	uint8_t *at = wh_sendq_reserve(out, flow->publish_frame.size + 2 * WH_FRAME_OVERHEAD +
						    WH_CONTENT_HEAD_BYTES + properties.size +
						    first_bytes);

	at = wh_copy(at, flow->publish_frame);
	at = wh_frame_write_content_header(at, WH_LOAD_CHANNEL, body_bytes, properties);
	if ((set->key_at | set->id_at) != 0)
		wh_property_set_fill(load, set, at - 1 - properties.size, stamp);
	at = wh_frame_write_head(at, WH_FRAME_BODY, WH_LOAD_CHANNEL, first_bytes);
	at = wh_copy(at, wh_bytes_of(&stamp, sizeof(stamp)));
	at = wh_copy(at, wh_bytes_of(load->filler, first_bytes - sizeof(stamp)));
	wh_sendq_commit(out, wh_frame_write_end(at));
	for (uint64_t sent = first_bytes; sent < body_bytes; sent += first_bytes) {
		struct wh_bytes part = { load->filler, WH_MIN(body_bytes - sent, first_bytes) };
		struct wh_writer writer = wh_load_reserve(client, part.size + WH_FRAME_OVERHEAD);

		wh_amqp_write_frame(&writer, WH_FRAME_BODY, WH_LOAD_CHANNEL, part);
		wh_sendq_commit(out, writer.at);
	}
	load->totals.published_bytes += body_bytes;
}

/* `number` counts the producer's publishes from 1. A duplicate must not be delivered, so it counts
 * as consumed at once. */
static void publish(struct wh_load_client *client, uint64_t number, uint64_t sent_ns)
{
	struct wh_load *load = client->load;
	struct wh_producer *producer = &client->producer;
	bool repeats =
		load->workload->resend_every > 0 && number % load->workload->resend_every == 0;

	if (!repeats && load->workload->vary)
		producer->last_flow =
			(uint32_t)wh_random_below(&load->random, producer->flow_count);
	else if (!repeats && (number == 1 || ++producer->last_flow == producer->flow_count))
		producer->last_flow = 0;

	struct wh_flow *flow = &producer->flows[producer->last_flow];

	if (repeats) {
		producer->consumed += load->deliveries;
		load->consumed += load->deliveries;
	} else {
		count_publish(load, flow);
	}
	write_message(client, flow, flow->published - 1, sent_ns);
}

/* When a rate-limited producer should send the message with this number. */
static uint64_t intended_ns(const struct wh_load_client *client, uint64_t number)
{
	const struct wh_workload *workload = client->load->workload;

	number -= workload->backlog;
	return client->producer.first_ns + number / workload->rate * WH_SECOND_NS +
	       number % workload->rate * WH_SECOND_NS / workload->rate;
}

/* How many messages the producer may have published by now, by every limit but the rate. */
static uint64_t allowed(const struct wh_load_client *client)
{
	const struct wh_workload *workload = client->load->workload;
	uint64_t consumed = client->producer.consumed / client->load->deliveries;
	uint64_t most = workload->backlog + consumed + workload->in_flight;
	uint64_t window =
		WH_MIN(workload->in_flight,
		       workload->confirm_window > 0 ? workload->confirm_window : UINT64_MAX);

	if (workload->half == WH_PUBLISHING_HALF)
		most = UINT64_MAX;
	if (client->load->phase == WH_LOAD_FILLING)
		most = workload->backlog;
	if (workload->confirm_window > 0)
		most = WH_MIN(most, client->producer.confirmed + workload->confirm_window);
	/* Without a rate, wait until a whole batch fits. Otherwise a slow consumer would pace the
	 * producer one message at a time. */
	if (workload->rate == 0 && client->load->phase == WH_LOAD_RUNNING &&
	    most < client->producer.published + window / BATCHES_PER_WINDOW)
		return 0;
	return workload->messages > 0 ? WH_MIN(most, workload->backlog + workload->messages) : most;
}

static void publish_some(struct wh_load_client *client, uint64_t now_ns)
{
	struct wh_load *load = client->load;
	struct wh_transport *transport = client->transport;
	bool paced = load->workload->rate > 0 && load->phase == WH_LOAD_RUNNING;
	uint64_t first = client->producer.published, next = first, most = allowed(client);

	for (; next < most && wh_transport_unsent_bytes(transport) < UNSENT_BYTES_MAX; next++) {
		/* A late message carries the time at which it was due, so that a stall shows in the
		 * latency of every message that it delayed. */
		uint64_t sent_ns = paced ? intended_ns(client, next) : now_ns;

		if (sent_ns > now_ns) {
			load->next_due_ns = WH_MIN(load->next_due_ns, sent_ns);
			break;
		}
		publish(client, next + 1, sent_ns);
	}
	if (next > first && client->producer.timed_tag <= client->producer.confirmed) {
		client->producer.timed_tag = first + 1;
		client->producer.timed_ns = now_ns;
	}
	client->producer.published = next;
	load->published += next - first;
	load->totals.published += next - first;
	transport->wants_sent = wh_transport_unsent_bytes(transport) >= UNSENT_BYTES_MAX;
	if (next > first)
		transport->ops->flush(transport);
}

void wh_producers_publish(struct wh_load *load, uint64_t now_ns)
{
	while (!wh_list_empty(&load->runnable))
		publish_some(WH_LIST_POP(&load->runnable, struct wh_load_client, producer.run_link),
			     now_ns);
}

void wh_producer_on_ack(struct wh_load_client *client, uint64_t tag, bool multiple)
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
		wh_histogram_add(&load->totals.latency_ns, load->arrival_ns - producer->timed_ns,
				 1);
	producer->confirmed = tag;
	load->confirmed += tag - before;
	load->totals.confirmed += tag - before;
	wh_producer_wake(client);
}
