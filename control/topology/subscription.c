#include "control/topology/subscription.h"

struct wh_subscription *wh_subscription_find(const struct wh_control_channel *channel,
					     struct wh_bytes tag)
{
	struct wh_named *named = wh_namemap_get(&channel->consumers_by_tag, tag);

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_subscription, tag) : NULL;
}

void wh_subscription_start(struct wh_control *control, struct wh_control_channel *channel,
			   struct wh_queue *queue, const struct wh_method *consume)
{
	struct wh_bytes tag = consume->consumer_tag, arguments = consume->arguments;
	struct wh_subscription *subscription =
		wh_heap_alloc(control->heap, sizeof(*subscription) + tag.size + arguments.size);
	unsigned shard = wh_id_core(queue->id);

	*subscription = (struct wh_subscription){
		.tag.name = wh_bytes_of(subscription->storage, tag.size),
		.id = wh_control_new_id(control, shard),
		.channel = channel,
		.queue = queue,
		.arguments = wh_bytes_of(subscription->storage + tag.size, arguments.size),
		.prefetch = channel->consumer_prefetch,
		.no_ack = consume->no_ack,
	};
	wh_copy(wh_copy(subscription->storage, tag), arguments);
	wh_roster_add(&control->consumers, &subscription->roster_link);
	wh_namemap_add(&channel->consumers_by_tag, control->heap, &subscription->tag);
	wh_list_append(&channel->consumers, &subscription->channel_link);
	wh_list_append(&queue->consumers, &subscription->queue_link);
	channel->consumer_count++;
	queue->consumer_count++;
	queue->in_exclusive_use = consume->exclusive;

	wh_channel_use_shard(channel, shard);
	if (!consume->no_ack)
		wh_prefetch_add_shard(&channel->prefetch, control->post, shard);
	WH_SEND_WITH_TAIL(control->post, shard, WH_MAIL_CONSUME, tag,
			  (struct wh_mail_consume){
				  .session = channel->connection->id,
				  .channel = channel->id,
				  .queue = queue->id,
				  .consumer = subscription->id,
				  .prefetch = subscription->prefetch,
				  .no_ack = consume->no_ack,
				  .no_wait = consume->no_wait,
			  });
}

void wh_subscription_remove(struct wh_control *control, struct wh_subscription *subscription)
{
	struct wh_control_channel *channel = subscription->channel;
	struct wh_queue *queue = subscription->queue;

	wh_roster_remove(&control->consumers, &subscription->roster_link);
	wh_namemap_remove(&channel->consumers_by_tag, control->heap, &subscription->tag);
	wh_list_remove(&subscription->channel_link);
	wh_list_remove(&subscription->queue_link);
	wh_heap_free(control->heap, subscription);
	channel->consumer_count--;
	queue->in_exclusive_use = false;
	if (--queue->consumer_count == 0 && queue->options.auto_delete)
		wh_queue_doom(control, queue);
}

static void stop(struct wh_control *control, struct wh_subscription *subscription, bool by_client,
		 bool tell_client)
{
	WH_SEND(control->post, wh_id_core(subscription->id), WH_MAIL_CANCEL,
		(struct wh_mail_cancel){ subscription->channel->connection->id, subscription->id,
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
