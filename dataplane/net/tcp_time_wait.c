/* TIME-WAIT (RFC 9293 3.6.1): a small record in place of the connection, to acknowledge the peer's
 * FIN again. Records expire in the order they were made, so one timer serves them all. */
#include "dataplane/net/tcp.h"

#define TIME_WAIT_US (60 * WH_SECOND_US)

/* Owner: the core whose table holds it. */
struct record {
	struct wh_list age;
	uint64_t key;
	uint64_t expires_us;
	uint32_t snd_nxt, rcv_nxt;
	uint32_t ts_recent, ts_offset;
	bool has_timestamps;
	bool refused_syn;
};

static struct record *oldest(struct wh_net *net)
{
	return WH_LIST_FIRST(&net->tcp.time_wait, struct record, age);
}

static void forget(struct wh_net *net, struct record *record)
{
	wh_idmap_remove(&net->tcp.time_wait_by_flow, net->heap, record->key);
	wh_list_remove(&record->age);
	wh_heap_free(net->heap, record);
}

static void forget_until(struct wh_net *net, uint64_t until_us)
{
	while (!wh_list_empty(&net->tcp.time_wait) && oldest(net)->expires_us <= until_us)
		forget(net, oldest(net));
}

static void on_timer(struct wh_timer *timer, uint64_t now_us)
{
	struct wh_net *net = WH_CONTAINER_OF(timer, struct wh_net, tcp.time_wait_timer);

	forget_until(net, now_us);
	if (!wh_list_empty(&net->tcp.time_wait))
		wh_timer_set(net->wheel, timer, oldest(net)->expires_us);
}

void wh_tcp_time_wait_init(struct wh_net *net)
{
	wh_list_init(&net->tcp.time_wait);
	wh_timer_init(&net->tcp.time_wait_timer, on_timer);
}

void wh_tcp_time_wait_clear(struct wh_net *net)
{
	forget_until(net, WH_NEVER);
	wh_timer_stop(&net->tcp.time_wait_timer);
}

/* If the device is busy, the peer's next FIN brings us back here. */
static void acknowledge(struct wh_net *net, const struct record *record, struct wh_flow flow,
			const uint8_t *peer_mac)
{
	struct wh_segment ack = {
		.flow = flow,
		.peer_mac = peer_mac,
		.seq = record->snd_nxt,
		.ack = record->rcv_nxt,
		.flags = TCP_ACK,
		.has_timestamp = record->has_timestamps,
		.timestamp = wh_tcp_timestamp(net, record->ts_offset),
		.timestamp_echo = record->ts_recent,
	};

	wh_segment_send(net, &ack);
}

void wh_tcp_time_wait_enter(const struct wh_tcp *conn)
{
	struct wh_net *net = conn->net;
	struct wh_tcp_table *table = &net->tcp;

	if (table->time_wait_by_flow.count >= net->limits.time_wait)
		forget(net, oldest(net));

	struct record *record = wh_heap_alloc(net->heap, sizeof(*record));

	*record = (struct record){
		.key = wh_flow_key(&net->interface, conn->flow),
		.expires_us = net->now_us + TIME_WAIT_US,
		.snd_nxt = conn->snd_nxt,
		.rcv_nxt = conn->rcv_nxt,
		.ts_recent = conn->ts_recent,
		.ts_offset = conn->ts_offset,
		.has_timestamps = conn->has_timestamps,
	};
	wh_list_append(&table->time_wait, &record->age);
	wh_idmap_put(&table->time_wait_by_flow, net->heap, record->key, record);
	wh_timer_set(net->wheel, &table->time_wait_timer, oldest(net)->expires_us);
	if (conn->acks_due > 0)
		acknowledge(net, record, conn->flow, conn->template + ETHER_DESTINATION);
}

/* RFC 6191 2 */
static bool is_newer(const struct record *record, const struct wh_segment *syn)
{
	if (syn->has_timestamp && !record->has_timestamps)
		return true;
	if (syn->has_timestamp && syn->timestamp != record->ts_recent)
		return wh_after(syn->timestamp, record->ts_recent);
	return !wh_before(syn->seq, record->rcv_nxt);
}

bool wh_tcp_time_wait_input(struct wh_net *net, const struct wh_segment *segment)
{
	struct record *record = wh_idmap_get(&net->tcp.time_wait_by_flow,
					     wh_flow_key(&net->interface, segment->flow));

	if (record == NULL)
		return false;
	if (segment->flags == TCP_SYN && is_newer(record, segment)) {
		forget(net, record);
		return false;
	}
	/* A stray reset does not cut the wait short (RFC 1337). But a peer that has restarted may
	 * have numbers that look old, and resets the ACK that its SYN draws (RFC 9293 3.5.1). */
	if ((segment->flags & TCP_RST) && record->refused_syn && segment->seq == record->rcv_nxt) {
		forget(net, record);
		return true;
	}
	record->refused_syn |= segment->flags == TCP_SYN;
	if (!(segment->flags & TCP_RST) && wh_segment_end(segment) != segment->seq &&
	    wh_net_may_reply(net, WH_NET_REPLY_RESET))
		acknowledge(net, record, segment->flow, segment->peer_mac);
	return true;
}
