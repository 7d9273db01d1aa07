/* Checks, times and acknowledges each message that arrives. */
#include "perf/load/private.h"

static uint64_t acks_held_max(const struct wh_workload *workload)
{
	if (!workload->shuffle_acks)
		return workload->ack_every;
	return WH_MIN(workload->prefetch > 0 ? (workload->prefetch + 1) / 2 : UINT64_MAX,
		      WH_SHUFFLED_ACKS_MAX);
}

void wh_load_init_consumers(struct wh_load *load)
{
	bool fans_out = load->workload->fans_out;
	size_t flows_per_queue = fans_out ? load->producers : load->producers / load->queues + 1;

	wh_list_init(&load->unflushed);
	for (uint32_t at = 0; at < load->consumers; at++) {
		struct wh_load_consumer *consumer = &load->clients[at].consumer;

		wh_list_init(&consumer->flush_link);
		consumer->flow_offset = fans_out ? at % load->queues : 0;
		if (load->consumers > load->queues)
			consumer->next_sequence =
				wh_heap_zalloc(load->host.heap, flows_per_queue * sizeof(uint64_t));
		if (load->workload->shuffle_acks)
			consumer->held_tags = wh_heap_alloc(
				load->host.heap, acks_held_max(load->workload) * sizeof(uint64_t));
	}
}

static void write_ack(struct wh_load_client *client, uint64_t tag, bool multiple)
{
	struct wh_sendq *out = &client->transport->out;
	uint8_t *at = wh_sendq_reserve(out, WH_AMQP_ACK_BYTES + WH_FRAME_OVERHEAD);

	wh_sendq_commit(out, wh_amqp_write_ack(at, WH_LOAD_CHANNEL, tag, multiple));
}

static void send_held_acks(struct wh_load_client *client)
{
	struct wh_load_consumer *consumer = &client->consumer;
	uint64_t *tags = consumer->held_tags;

	if (!client->load->workload->shuffle_acks) {
		write_ack(client, consumer->last_whole_tag, true);
	} else {
		for (uint64_t left = consumer->unacknowledged; left > 0; left--) {
			uint64_t pick = wh_random_below(&client->load->random, left);

			write_ack(client, tags[pick], false);
			tags[pick] = tags[left - 1];
		}
	}
	consumer->unacknowledged = 0;
	wh_list_remove(&consumer->flush_link);
	client->transport->ops->flush(client->transport);
}

static void acknowledge(struct wh_load_client *client)
{
	const struct wh_workload *workload = client->load->workload;
	struct wh_load_consumer *consumer = &client->consumer;

	if (workload->ack_every == 1 && !workload->shuffle_acks) {
		write_ack(client, consumer->tag, false);
		return;
	}
	if (workload->shuffle_acks)
		consumer->held_tags[consumer->unacknowledged] = consumer->tag;
	consumer->last_whole_tag = consumer->tag;
	wh_list_join(&client->load->unflushed, &consumer->flush_link);
	if (++consumer->unacknowledged == acks_held_max(workload))
		send_held_acks(client);
}

/* Consumers that share a queue must each see rising sequence numbers, and never the same one. */
static const char *check_shared(struct wh_load_client *client, struct wh_flow *flow,
				uint64_t sequence)
{
	struct wh_window *window = &flow->outstanding;
	struct wh_window_entry *entry = NULL;
	uint64_t *next = &client->consumer.next_sequence[flow->rank];

	if (!wh_window_empty(window))
		entry = wh_window_at(window, sizeof(*entry),
				     wh_window_seek(window, sizeof(*entry), sequence / 64));
	if (entry == NULL || entry->key != sequence / 64 ||
	    (entry->alive & wh_bit(sequence % 64)) == 0)
		return "was delivered twice";
	if (sequence < *next)
		return "was delivered out of order";
	*next = sequence + 1;
	entry->alive &= ~wh_bit(sequence % 64);
	wh_window_trim(window, sizeof(*entry), client->load->host.heap);
	return NULL;
}

/* `next` is how many of a series have come, and `number` is this one's place in it. */
static const char *check_order(uint64_t number, uint64_t next)
{
	if (number == next)
		return NULL;
	return number < next ? "was delivered twice"
			     : "came too soon: an earlier one was lost or reordered";
}

static const char *check(struct wh_load_client *client, struct wh_flow *flow)
{
	const struct wh_load_consumer *consumer = &client->consumer;
	uint32_t behind = (uint32_t)flow->published - consumer->stamp.sequence;
	uint64_t sequence = flow->published - behind;

	if (behind == 0 || behind > flow->published)
		return "was never published";
	if (consumer->decoder.body_bytes != wh_body_bytes(client->load->workload, consumer->stamp))
		return "has the wrong size";
	if (flow->consumed_by_key != NULL) {
		uint64_t keys = client->load->workload->keys;

		return check_order((uint32_t)(sequence / keys),
				   flow->consumed_by_key[sequence % keys]++);
	}
	if (client->load->tracks_outstanding)
		return check_shared(client, flow, sequence);
	return check_order(sequence, consumer->next_sequence != NULL
					     ? consumer->next_sequence[flow->rank]++
					     : flow->consumed);
}

static void record_latencies(struct wh_load *load)
{
	if (load->same_count > 0)
		wh_histogram_add(&load->totals.latency_ns, load->arrival_ns - load->same_stamp_ns,
				 load->same_count);
	load->same_count = 0;
}

void wh_load_on_message(struct wh_load_client *client)
{
	struct wh_load *load = client->load;
	struct wh_stamp stamp = client->consumer.stamp;
	uint64_t flow_index = stamp.flow + client->consumer.flow_offset;

	if (flow_index >= load->flow_count) {
		wh_load_fail(load, "a message arrived that this run did not publish");
		return;
	}

	struct wh_flow *flow = &load->flows[flow_index];
	const char *problem = check(client, flow);

	if (problem != NULL) {
		char name[WH_SHORTSTR_MAX + 1];

		wh_load_fail(load, "message %u of producer %u in queue %.*s %s", stamp.sequence,
			     flow->producer->index,
			     WH_BYTES_ARGS(wh_load_queue_name(load, flow->queue, name)), problem);
		return;
	}
	flow->consumed++;
	flow->producer->producer.consumed++;
	wh_producer_wake(flow->producer);
	load->consumed++;
	load->totals.consumed++;
	load->totals.consumed_bytes += client->consumer.decoder.body_bytes;
	if (stamp.sent_ns != load->same_stamp_ns)
		record_latencies(load);
	load->same_stamp_ns = stamp.sent_ns;
	load->same_count++;
	if (!load->workload->auto_ack)
		acknowledge(client);
}

void wh_load_flush_consumers(struct wh_load *load, bool idle)
{
	record_latencies(load);
	while (idle && !wh_list_empty(&load->unflushed))
		send_held_acks(WH_LIST_FIRST(&load->unflushed, struct wh_load_client,
					     consumer.flush_link));
}
