/* Checking, timing and acknowledging each message that arrives. */
#include "perf/load/private.h"

#define ACK_BYTES (WH_METHOD_ID_BYTES + 8 + 1)

static uint64_t acks_held_max(const struct wh_workload *workload)
{
	if (!workload->shuffle_acks)
		return workload->ack_every;
	return WH_MIN(workload->prefetch > 0 ? (workload->prefetch + 1) / 2 : UINT64_MAX,
		      WH_SHUFFLED_ACKS_MAX);
}

void wh_consumers_init(struct wh_load *load)
{
	size_t flows_per_queue = load->producers / load->queues + 1;

	wh_list_init(&load->holding);
	for (uint32_t at = 0; at < load->consumers; at++) {
		struct wh_receiver *receiver = &load->clients[at].receiver;

		wh_list_init(&receiver->holding_link);
		if (load->consumers > load->queues)
			receiver->next_sequence =
				wh_heap_zalloc(load->host.heap, flows_per_queue * sizeof(uint64_t));
		if (load->workload->shuffle_acks)
			receiver->held_tags = wh_heap_alloc(
				load->host.heap, acks_held_max(load->workload) * sizeof(uint64_t));
	}
}

static void write_ack(struct wh_client *client, uint64_t tag, bool multiple)
{
	struct wh_sendq *out = &client->transport->out;
	uint8_t *at = wh_sendq_reserve(out, ACK_BYTES + WH_FRAME_OVERHEAD);

	at = wh_frame_write_head(at, WH_FRAME_METHOD, WH_LOAD_CHANNEL, ACK_BYTES);
	at = wh_store_be64(wh_store_be32(at, WH_BASIC_ACK), tag);
	*at++ = multiple;
	wh_sendq_commit(out, wh_frame_write_end(at));
}

static void send_held_acks(struct wh_client *client)
{
	struct wh_receiver *receiver = &client->receiver;
	uint64_t *tags = receiver->held_tags;

	if (!client->load->workload->shuffle_acks) {
		write_ack(client, receiver->last_whole_tag, true);
	} else {
		for (uint64_t left = receiver->unacknowledged; left > 0; left--) {
			uint64_t pick = wh_random_below(&client->load->random, left);

			write_ack(client, tags[pick], false);
			tags[pick] = tags[left - 1];
		}
	}
	receiver->unacknowledged = 0;
	wh_list_remove(&receiver->holding_link);
	client->transport->ops->flush(client->transport);
}

static void acknowledge(struct wh_client *client)
{
	const struct wh_workload *workload = client->load->workload;
	struct wh_receiver *receiver = &client->receiver;

	if (workload->ack_every == 1 && !workload->shuffle_acks) {
		write_ack(client, receiver->tag, false);
		return;
	}
	if (workload->shuffle_acks)
		receiver->held_tags[receiver->unacknowledged] = receiver->tag;
	receiver->last_whole_tag = receiver->tag;
	wh_list_join(&client->load->holding, &receiver->holding_link);
	if (++receiver->unacknowledged == acks_held_max(workload))
		send_held_acks(client);
}

/* With several consumers on a queue, each must see rising numbers, and none one that another saw.
 */
static const char *check_shared(struct wh_client *client, struct wh_flow *flow, uint64_t sequence)
{
	struct wh_window *window = &flow->outstanding;
	struct wh_window_entry *entry = NULL;
	uint64_t *next = &client->receiver.next_sequence[flow->rank];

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

static const char *check(struct wh_client *client, struct wh_flow *flow)
{
	const struct wh_receiver *receiver = &client->receiver;
	uint32_t behind = (uint32_t)flow->published - receiver->stamp.sequence;
	uint64_t sequence = flow->published - behind;

	if (behind == 0 || behind > flow->published)
		return "was never published";
	if (receiver->body_bytes != wh_body_bytes(client->load->workload, receiver->stamp))
		return "has the wrong size";
	if (receiver->next_sequence != NULL)
		return check_shared(client, flow, sequence);
	if (sequence != flow->consumed)
		return sequence < flow->consumed
			       ? "was delivered twice"
			       : "came too soon: an earlier one was lost or reordered";
	return NULL;
}

static void record_latencies(struct wh_load *load)
{
	if (load->same_count > 0)
		wh_histogram_add(&load->tally.latency_ns, load->arrival_ns - load->same_stamp_ns,
				 load->same_count);
	load->same_count = 0;
}

void wh_consumer_on_message(struct wh_client *client)
{
	struct wh_load *load = client->load;
	struct wh_stamp stamp = client->receiver.stamp;

	if (stamp.flow >= load->flow_count) {
		wh_load_fail(load, "a message arrived that this run did not publish");
		return;
	}

	struct wh_flow *flow = &load->flows[stamp.flow];
	const char *problem = check(client, flow);

	if (problem != NULL) {
		char name[WH_SHORTSTR_MAX + 1];

		wh_load_fail(load, "message %u of producer %u in queue %.*s %s", stamp.sequence,
			     flow->producer->index,
			     WH_BYTES_ARGS(wh_queue_name(load, flow->queue, name)), problem);
		return;
	}
	flow->consumed++;
	flow->producer->producer.consumed++;
	wh_producer_wake(flow->producer);
	load->consumed++;
	load->tally.consumed++;
	load->tally.consumed_bytes += client->receiver.body_bytes;
	if (stamp.sent_ns != load->same_stamp_ns)
		record_latencies(load);
	load->same_stamp_ns = stamp.sent_ns;
	load->same_count++;
	if (!load->workload->auto_ack)
		acknowledge(client);
}

void wh_consumers_finish_turn(struct wh_load *load, bool idle)
{
	record_latencies(load);
	while (idle && !wh_list_empty(&load->holding))
		send_held_acks(
			WH_LIST_FIRST(&load->holding, struct wh_client, receiver.holding_link));
}
