/* A connection's consumers. Their shards add and remove them, in order with the deliveries. */
#include "dataplane/conn/private.h"

static void add_consumer(struct wh_conn_channel *channel, const struct wh_msg_consume *msg)
{
	struct wh_conn_table *conns = channel->conn->table;
	struct wh_bytes tag = wh_bytes_of(WH_MSG_TAIL(msg).data, msg->tag_bytes);
	struct wh_bytes address = wh_bytes_from(WH_MSG_TAIL(msg), tag.size);
	size_t prefix_bytes = WH_METHOD_ID_BYTES + 1 + tag.size;
	struct wh_conn_consumer *consumer =
		wh_heap_alloc(conns->heap, sizeof(*consumer) + prefix_bytes +
						   WH_MAX(address.size, WH_WIDE_COPY_BYTES));
	struct wh_writer prefix = wh_writer_of(consumer->prefix, prefix_bytes);

	*consumer = (struct wh_conn_consumer){
		.channel = channel,
		.id = msg->consumer,
		.reply_address = wh_bytes_of(consumer->prefix + prefix_bytes, address.size),
		.timeout_ms = msg->timeout_ms,
		.no_ack = msg->no_ack,
		.is_stream = msg->is_stream,
		.prefix_bytes = (uint16_t)prefix_bytes,
	};
	wh_write_number(&prefix, WH_BASIC_DELIVER, WH_METHOD_ID_BYTES);
	wh_write_shortstr(&prefix, tag);
	wh_copy(prefix.at, address);
	if (address.size > 0)
		channel->reply_consumer = consumer;
	wh_list_init(&consumer->owed_link);
	wh_list_append(&channel->consumers, &consumer->channel_link);
	wh_idmap_put(&conns->consumers, conns->heap, consumer->id, consumer);
	if (!msg->no_wait)
		wh_conn_send(channel->conn, channel->number,
			     &(struct wh_method){ .id = WH_BASIC_CONSUME_OK, .consumer_tag = tag });
}

void wh_conn_on_consume_ok(struct wh_conn_table *conns, const struct wh_msg_consume *msg)
{
	struct wh_conn_channel *channel = wh_idmap_get(&conns->channels, msg->channel);

	if (channel != NULL && !channel->conn->stop.has_sent_close)
		add_consumer(channel, msg);
	wh_conn_on_resume(conns, &(struct wh_msg_resume){ msg->conn, msg->channel_number });
}

void wh_conn_consumer_destroy(struct wh_conn_consumer *consumer)
{
	struct wh_conn_table *conns = consumer->channel->conn->table;

	if (consumer->channel->reply_consumer == consumer)
		consumer->channel->reply_consumer = NULL;
	wh_list_remove(&consumer->channel_link);
	wh_list_remove(&consumer->owed_link);
	wh_idmap_remove(&conns->consumers, conns->heap, consumer->id);
	wh_heap_free(conns->heap, consumer);
}

static struct wh_bytes tag_of(const struct wh_conn_consumer *consumer)
{
	return wh_bytes_from(wh_bytes_of(consumer->prefix, consumer->prefix_bytes),
			     WH_METHOD_ID_BYTES + 1);
}

/* For a basic.cancel that crossed the queue's deletion, whose CANCELLED is still on its way. */
void wh_conn_channel_cancel_tag(struct wh_conn_channel *channel, struct wh_bytes tag)
{
	WH_LIST_FOR_EACH(link, &channel->consumers) {
		struct wh_conn_consumer *consumer =
			WH_CONTAINER_OF(link, struct wh_conn_consumer, channel_link);

		if (wh_bytes_equal(tag_of(consumer), tag))
			wh_conn_consumer_destroy(consumer);
	}
}

void wh_conn_on_cancelled(struct wh_conn_table *conns, const struct wh_msg_cancel *msg)
{
	struct wh_conn_consumer *consumer = wh_idmap_get(&conns->consumers, msg->consumer);

	if (consumer != NULL) {
		struct wh_method method = {
			.id = msg->by_client ? WH_BASIC_CANCEL_OK : WH_BASIC_CANCEL,
			.consumer_tag = tag_of(consumer),
			.no_wait = true,
		};

		if (msg->tell_client)
			wh_conn_send(consumer->channel->conn, consumer->channel->number, &method);
		wh_conn_consumer_destroy(consumer);
	}
	if (msg->by_client)
		wh_conn_on_resume(conns, &(struct wh_msg_resume){ msg->conn, msg->channel_number });
}
