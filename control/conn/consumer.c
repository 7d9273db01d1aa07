#include "control/conn/consumer.h"

#define CONSUMER_AT(link) WH_CONTAINER_OF(link, struct wh_ctrl_consumer, queue_link)

struct wh_ctrl_consumer *wh_ctrl_consumer_find(const struct wh_ctrl_channel *channel,
					       struct wh_bytes tag)
{
	struct wh_named *named = wh_namemap_get(&channel->consumers_by_tag, tag);

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_ctrl_consumer, tag) : NULL;
}

uint32_t wh_ack_timeout_ms(const struct wh_meta_queue *queue, uint64_t timeout_ms)
{
	if (timeout_ms == 0)
		timeout_ms = queue->consumer_timeout_ms;
	if (timeout_ms == 0)
		timeout_ms = queue->meta->base->settings.consumer_timeout_ms;
	return (uint32_t)WH_MIN(timeout_ms, UINT32_MAX);
}

static uint16_t prefetch_for(const struct wh_ctrl_consumer *consumer)
{
	return consumer->own_prefetch > 0 || consumer->no_ack ||
			       consumer->channel->prefetch.limit > 0
		       ? consumer->own_prefetch
		       : consumer->queue->default_prefetch;
}

static void send_to_shard(const struct wh_ctrl_consumer *consumer,
			  const struct wh_meta_consumer_args *arguments, bool no_wait)
{
	const struct wh_meta_queue *queue = consumer->queue;
	struct wh_bytes tag = consumer->tag.name;
	struct wh_bytes rest = queue->options.is_reply_to ? queue->options.name : arguments->filter;
	struct wh_msg_consume *msg =
		wh_ipc_open(consumer->channel->conns->ipc, wh_id_core(consumer->id), WH_MSG_CONSUME,
			    sizeof(*msg) + tag.size + rest.size);

	*msg = (struct wh_msg_consume){
		.conn = consumer->channel->connection->id,
		.channel = consumer->channel->id,
		.queue = queue->resource.id,
		.consumer = consumer->id,
		.priority = arguments->priority,
		.timeout_ms = wh_ack_timeout_ms(queue, arguments->timeout_ms),
		.prefetch = consumer->prefetch,
		.channel_number = consumer->channel->number,
		.tag_bytes = (uint8_t)tag.size,
		.no_ack = consumer->no_ack,
		.no_wait = no_wait,
		.is_stream = queue->options.stream,
		.stream = arguments->stream,
	};
	if (consumer->position != NULL)
		msg->stream.position = consumer->position->state.id;
	wh_copy(wh_copy((uint8_t *)(msg + 1), tag), rest);
}

/* A single active consumer is the first in the list, which a quorum queue sorts by priority. */
static struct wh_list *insertion_point(struct wh_meta_queue *queue, int64_t priority)
{
	struct wh_list *before = &queue->consumers;

	while (queue->options.quorum && queue->options.single_active &&
	       before->prev != &queue->consumers && CONSUMER_AT(before->prev)->priority < priority)
		before = before->prev;
	return before;
}

static void join_position(struct wh_ctrl_consumer *consumer, struct wh_bytes name)
{
	consumer->position = wh_meta_position_find(consumer->queue, name)
				     ?: wh_meta_position_create(consumer->queue, name);
	if (consumer->position->consumer_count++ == 0)
		consumer->position->active_consumer = consumer->id;
}

/* The consumer must still be in its queue's list, where those that stand by come after it. */
static void leave_position(const struct wh_ctrl_consumer *consumer)
{
	struct wh_meta_position *position = consumer->position;
	const struct wh_list *next = consumer->queue_link.next;

	if (--position->consumer_count == 0 || position->active_consumer != consumer->id)
		return;
	while (CONSUMER_AT(next)->position != position)
		next = next->next;
	position->active_consumer = CONSUMER_AT(next)->id;
}

void wh_ctrl_consumer_start(struct wh_ctrl_channel *channel, struct wh_meta_queue *queue,
			    const struct wh_method *consume,
			    const struct wh_meta_consumer_args *args)
{
	struct wh_ctrl_conns *conns = channel->conns;
	struct wh_bytes tag = consume->consumer_tag, arguments = consume->arguments;
	struct wh_ctrl_consumer *consumer =
		wh_heap_alloc(conns->heap, sizeof(*consumer) + tag.size + arguments.size);
	unsigned shard = wh_id_core(queue->resource.id);

	*consumer = (struct wh_ctrl_consumer){
		.tag.name = wh_bytes_of(consumer->storage, tag.size),
		.id = wh_control_new_id(conns->base, shard),
		.channel = channel,
		.queue = queue,
		.arguments = wh_bytes_of(consumer->storage + tag.size, arguments.size),
		.priority = args->priority,
		.own_prefetch = channel->consumer_prefetch,
		.no_ack = consume->no_ack,
	};
	consumer->prefetch = prefetch_for(consumer);
	wh_copy(wh_copy(consumer->storage, tag), arguments);
	wh_registry_add(&conns->consumers, &consumer->registry_link);
	wh_namemap_add(&channel->consumers_by_tag, conns->heap, &consumer->tag);
	wh_list_append(&channel->consumers, &consumer->channel_link);
	wh_list_append(insertion_point(queue, args->priority), &consumer->queue_link);
	channel->consumer_count++;
	channel->has_reply_consumer |= queue->options.is_reply_to;
	queue->consumer_count++;
	queue->in_exclusive_use = consume->exclusive;
	if (args->name.size > 0)
		join_position(consumer, args->name);

	wh_ctrl_channel_use_shard(channel, shard);
	if (!consume->no_ack)
		wh_prefetch_add_shard(&channel->prefetch, conns->ipc, shard);
	send_to_shard(consumer, args, consume->no_wait);
}

void wh_ctrl_consumer_set_prefetch(struct wh_ctrl_consumer *consumer, uint16_t own_prefetch)
{
	uint16_t before = consumer->prefetch;

	consumer->own_prefetch = own_prefetch;
	consumer->prefetch = prefetch_for(consumer);
	if (consumer->prefetch != before)
		WH_SEND(consumer->channel->conns->ipc, wh_id_core(consumer->id), WH_MSG_PREFETCH,
			(struct wh_msg_prefetch){ consumer->id, consumer->prefetch });
}

void wh_ctrl_consumer_remove(struct wh_ctrl_consumer *consumer)
{
	struct wh_ctrl_conns *conns = consumer->channel->conns;
	struct wh_ctrl_channel *channel = consumer->channel;
	struct wh_meta_queue *queue = consumer->queue;

	if (consumer->position != NULL)
		leave_position(consumer);
	wh_registry_remove(&conns->consumers, &consumer->registry_link);
	wh_namemap_remove(&channel->consumers_by_tag, conns->heap, &consumer->tag);
	wh_list_remove(&consumer->channel_link);
	if (queue->prefetch_cursor == &consumer->queue_link)
		queue->prefetch_cursor = consumer->queue_link.next;
	wh_list_remove(&consumer->queue_link);
	wh_heap_free(conns->heap, consumer);
	channel->consumer_count--;
	channel->has_reply_consumer &= !queue->options.is_reply_to;
	wh_meta_queue_touch(queue);
	queue->in_exclusive_use = false;
	if (--queue->consumer_count == 0 && queue->options.auto_delete &&
	    !wh_survives_shutdown(conns->meta, &queue->resource))
		wh_meta_queue_schedule_delete(queue);
}

void wh_ctrl_consumer_cancel(struct wh_ctrl_consumer *consumer, const struct wh_method *cancel)
{
	const struct wh_ctrl_conn *connection = consumer->channel->connection;
	bool tell_client = cancel != NULL ? !cancel->no_wait : connection->wants_cancel_notify;

	WH_SEND(connection->conns->ipc, wh_id_core(consumer->id), WH_MSG_CANCEL,
		(struct wh_msg_cancel){ connection->id, consumer->id, cancel != NULL, tell_client,
					consumer->channel->number });
	wh_ctrl_consumer_remove(consumer);
}

void wh_ctrl_consumer_stop(const struct wh_ctrl_consumer *consumer)
{
	const struct wh_ctrl_channel *channel = consumer->channel;

	if (channel->connection->state == WH_CONNECTION_RUNNING && !channel->is_released)
		WH_SEND(channel->conns->ipc, wh_id_core(consumer->id), WH_MSG_CANCEL,
			(struct wh_msg_cancel){ channel->connection->id, consumer->id });
}

static void on_queue_deleted(struct wh_list *link)
{
	wh_ctrl_consumer_cancel(CONSUMER_AT(link), NULL);
}

static void on_default_prefetch(struct wh_list *link)
{
	wh_ctrl_consumer_set_prefetch(CONSUMER_AT(link), CONSUMER_AT(link)->own_prefetch);
}

const struct wh_meta_consumer_hooks wh_ctrl_consumer_hooks = { on_queue_deleted,
							       on_default_prefetch };
