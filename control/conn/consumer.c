#include "control/conn/consumer.h"

struct wh_subscription *wh_subscription_find(const struct wh_control_channel *channel,
					     struct wh_bytes tag)
{
	struct wh_named *named = wh_namemap_get(&channel->consumers_by_tag, tag);

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_subscription, tag) : NULL;
}

uint32_t wh_ack_timeout_ms(const struct wh_queue *queue, uint64_t wish_ms)
{
	if (wish_ms == 0)
		wish_ms = queue->consumer_timeout_ms;
	if (wish_ms == 0)
		wish_ms = queue->control->settings.consumer_timeout_ms;
	return (uint32_t)WH_MIN(wish_ms, UINT32_MAX);
}

static uint16_t prefetch_for(const struct wh_subscription *subscription)
{
	return subscription->own_prefetch > 0 || subscription->no_ack ||
			       subscription->channel->prefetch.limit > 0
		       ? subscription->own_prefetch
		       : subscription->queue->default_prefetch;
}

static void send_to_shard(struct wh_control *control, const struct wh_subscription *subscription,
			  const struct wh_consumer_arguments *arguments, bool no_wait)
{
	const struct wh_queue *queue = subscription->queue;
	struct wh_bytes tag = subscription->tag.name;
	struct wh_bytes address = queue->options.for_replies ? queue->options.name : wh_text("");
	struct wh_msg_consume *msg =
		wh_ipc_open(control->ipc, wh_id_core(subscription->id), WH_MSG_CONSUME,
			    sizeof(*msg) + tag.size + address.size);

	*msg = (struct wh_msg_consume){
		.conn = subscription->channel->connection->id,
		.channel = subscription->channel->id,
		.queue = queue->terminus.id,
		.consumer = subscription->id,
		.priority = arguments->priority,
		.timeout_ms = wh_ack_timeout_ms(queue, arguments->timeout_ms),
		.prefetch = subscription->prefetch,
		.tag_bytes = (uint8_t)tag.size,
		.no_ack = subscription->no_ack,
		.no_wait = no_wait,
	};
	wh_copy(wh_copy((uint8_t *)(msg + 1), tag), address);
}

/* The first of a queue's consumers is the active one, and a quorum queue chooses it by priority. */
static struct wh_list *place_in_line(struct wh_queue *queue, int64_t priority)
{
	struct wh_list *before = &queue->consumers;

	while (queue->options.quorum && queue->options.single_active &&
	       before->prev != &queue->consumers &&
	       WH_CONTAINER_OF(before->prev, struct wh_subscription, queue_link)->priority <
		       priority)
		before = before->prev;
	return before;
}

void wh_subscription_start(struct wh_control *control, struct wh_control_channel *channel,
			   struct wh_queue *queue, const struct wh_method *consume,
			   const struct wh_consumer_arguments *wishes)
{
	struct wh_bytes tag = consume->consumer_tag, arguments = consume->arguments;
	struct wh_subscription *subscription =
		wh_heap_alloc(control->heap, sizeof(*subscription) + tag.size + arguments.size);
	unsigned shard = wh_id_core(queue->terminus.id);

	*subscription = (struct wh_subscription){
		.tag.name = wh_bytes_of(subscription->storage, tag.size),
		.id = wh_control_new_id(control, shard),
		.channel = channel,
		.queue = queue,
		.arguments = wh_bytes_of(subscription->storage + tag.size, arguments.size),
		.priority = wishes->priority,
		.own_prefetch = channel->consumer_prefetch,
		.no_ack = consume->no_ack,
	};
	subscription->prefetch = prefetch_for(subscription);
	wh_copy(wh_copy(subscription->storage, tag), arguments);
	wh_registry_add(&control->consumers, &subscription->registry_link);
	wh_namemap_add(&channel->consumers_by_tag, control->heap, &subscription->tag);
	wh_list_append(&channel->consumers, &subscription->channel_link);
	wh_list_append(place_in_line(queue, wishes->priority), &subscription->queue_link);
	channel->consumer_count++;
	channel->has_reply_consumer |= queue->options.for_replies;
	queue->consumer_count++;
	queue->in_exclusive_use = consume->exclusive;

	wh_channel_use_shard(channel, shard);
	if (!consume->no_ack)
		wh_prefetch_add_shard(&channel->prefetch, control->ipc, shard);
	send_to_shard(control, subscription, wishes, consume->no_wait);
}

void wh_subscription_set_prefetch(struct wh_control *control, struct wh_subscription *subscription,
				  uint16_t prefetch)
{
	subscription->own_prefetch = prefetch;
	wh_subscription_review_prefetch(control, subscription);
}

void wh_subscription_review_prefetch(struct wh_control *control,
				     struct wh_subscription *subscription)
{
	uint16_t prefetch = prefetch_for(subscription);

	if (prefetch == subscription->prefetch)
		return;
	subscription->prefetch = prefetch;
	WH_SEND(control->ipc, wh_id_core(subscription->id), WH_MSG_PREFETCH,
		(struct wh_msg_prefetch){ subscription->id, prefetch });
}

void wh_subscription_remove(struct wh_control *control, struct wh_subscription *subscription)
{
	struct wh_control_channel *channel = subscription->channel;
	struct wh_queue *queue = subscription->queue;

	wh_registry_remove(&control->consumers, &subscription->registry_link);
	wh_namemap_remove(&channel->consumers_by_tag, control->heap, &subscription->tag);
	wh_list_remove(&subscription->channel_link);
	if (queue->next_review == &subscription->queue_link)
		queue->next_review = subscription->queue_link.next;
	wh_list_remove(&subscription->queue_link);
	wh_heap_free(control->heap, subscription);
	channel->consumer_count--;
	channel->has_reply_consumer &= !queue->options.for_replies;
	wh_queue_note_use(queue);
	queue->in_exclusive_use = false;
	if (--queue->consumer_count == 0 && queue->options.auto_delete &&
	    !wh_outlasts_stop(control, &queue->terminus))
		wh_queue_doom(control, queue);
}

static void stop(struct wh_control *control, struct wh_subscription *subscription, bool by_client,
		 bool tell_client)
{
	WH_SEND(control->ipc, wh_id_core(subscription->id), WH_MSG_CANCEL,
		(struct wh_msg_cancel){ subscription->channel->connection->id, subscription->id,
					by_client, tell_client });
	wh_subscription_remove(control, subscription);
}

void wh_subscription_cancel(struct wh_control *control, struct wh_subscription *subscription,
			    bool no_wait)
{
	stop(control, subscription, true, !no_wait);
}

void wh_subscription_evict(struct wh_control *control, struct wh_subscription *subscription)
{
	stop(control, subscription, false, subscription->channel->connection->tell_cancel);
}
