/* Publisher confirms, paid for once per batch. After an iteration's publishes, a confirm barrier
 * goes to each shard that got any. It returns once they are enqueued and the persistent ones are
 * synced. One cumulative ack then covers all publishes up to the first that is unfinished. */
#include "dataplane/conn/private.h"

void wh_conn_confirms_select(struct wh_conn_channel *channel)
{
	struct wh_ipc *ipc = channel->conn->table->ipc;
	size_t bytes = sizeof(struct wh_conn_confirms) +
		       wh_ipc_data_cores(ipc) * sizeof(channel->confirms->shards[0]);

	if (channel->confirms != NULL)
		return;
	channel->confirms = wh_heap_zalloc(ipc->heap, bytes);
	channel->published = 0;
}

void wh_conn_confirms_free(struct wh_conn_channel *channel)
{
	struct wh_heap *heap = channel->conn->table->heap;

	if (channel->confirms != NULL)
		wh_idmap_clear(&channel->confirms->refused, heap);
	wh_heap_free(heap, channel->confirms);
	channel->confirms = NULL;
	wh_list_remove(&channel->confirming_link);
}

static void send_barriers(struct wh_conn_channel *channel)
{
	struct wh_conn_confirms *confirms = channel->confirms;
	struct wh_msg_barrier barrier = { channel->conn->id, channel->id, channel->published,
					  .publisher = channel->id };

	WH_FOR_EACH_BIT(shard, confirms->needs_barrier) {
		confirms->shards[shard].barrier_sent = channel->published;
		WH_SEND(channel->conn->table->ipc, shard, WH_MSG_BARRIER, barrier);
	}
	confirms->needs_barrier = 0;
}

/* Acks or nacks every unconfirmed publish up to publish number `last`. */
static void confirm(struct wh_conn_channel *channel, enum wh_method_id method, uint64_t last)
{
	struct wh_conn_confirms *confirms = channel->confirms;
	struct wh_sendq *out = &channel->conn->transport->out;

	if (last <= confirms->confirmed || channel->conn->stop.has_sent_close)
		return;

	uint8_t *at = wh_sendq_reserve(out, WH_ACK_BYTES + WH_FRAME_OVERHEAD);

	at = wh_frame_write_head(at, WH_FRAME_METHOD, channel->number, WH_ACK_BYTES);
	at = wh_put_be64(wh_put_be32(at, method), last);
	*at++ = last > confirms->confirmed + 1;
	wh_sendq_commit(out, wh_frame_write_end(at));
	wh_conn_count_reply(channel->conn, WH_ACK_BYTES + WH_FRAME_OVERHEAD);
	if (method == WH_BASIC_ACK)
		channel->conn->table->traffic.confirmed += last - confirms->confirmed;
	confirms->confirmed = last;
}

static void confirm_finished(struct wh_conn_channel *channel)
{
	struct wh_conn_confirms *confirms = channel->confirms;
	uint64_t finished = channel->published;

	WH_FOR_EACH_BIT(shard, confirms->unfinished)
		finished = WH_MIN(finished, confirms->shards[shard].finished);
	for (uint64_t next = confirms->confirmed + 1;
	     next <= finished && confirms->refused.count > 0; next++) {
		if (wh_idmap_get(&confirms->refused, next) == NULL)
			continue;
		wh_idmap_remove(&confirms->refused, channel->conn->table->heap, next);
		confirm(channel, WH_BASIC_ACK, next - 1);
		confirm(channel, WH_BASIC_NACK, next);
	}
	confirm(channel, WH_BASIC_ACK, finished);
}

/* REFUSED always arrives ahead of the barrier that follows its publish. */
void wh_conn_on_refused(struct wh_conn_table *conns, const struct wh_publisher *from)
{
	struct wh_conn_channel *channel = wh_idmap_get(&conns->channels, from->channel);

	if (channel == NULL)
		return;
	if (channel->confirms != NULL)
		wh_idmap_put(&channel->confirms->refused, conns->heap, from->sequence, channel);
	else if (channel->is_tx && channel->conn->state != WH_CONN_ENDING)
		wh_conn_raise(
			channel->conn, channel->number,
			wh_error_of(WH_PRECONDITION_FAILED, WH_TX_COMMIT, "partial tx completion"));
}

void wh_conn_send_confirms(struct wh_conn *conn)
{
	while (!wh_list_empty(&conn->confirming)) {
		struct wh_conn_channel *channel =
			WH_LIST_POP(&conn->confirming, struct wh_conn_channel, confirming_link);

		send_barriers(channel);
		confirm_finished(channel);
	}
}

void wh_conn_on_barrier_done(struct wh_conn_table *conns, const struct wh_msg_barrier *msg)
{
	unsigned shard = conns->ipc->sender;
	if (msg->channel == 0) {
		/* A connection is not freed before its barriers have returned. */
		wh_conn_count_barrier(wh_idmap_get(&conns->conns, msg->conn),
				      (uint16_t)msg->sequence);
		return;
	}

	struct wh_conn_channel *channel = wh_idmap_get(&conns->channels, msg->channel);

	if (channel == NULL)
		return;

	struct wh_conn_confirms *confirms = channel->confirms;

	confirms->shards[shard].finished = msg->sequence;
	if (msg->sequence == confirms->shards[shard].barrier_sent)
		confirms->unfinished &= ~wh_bit(shard) | confirms->needs_barrier;
	wh_list_join(&channel->conn->confirming, &channel->confirming_link);
	wh_conn_schedule(channel->conn);
}
