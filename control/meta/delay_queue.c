#include "control/meta/delay_queue.h"

#include "control/meta/exchange.h"
#include "control/meta/persist.h"

static struct wh_name delay_queue_name(struct wh_bytes exchange)
{
	struct wh_name name = wh_name_of(wh_text(WH_DELAY_QUEUE_PREFIX));

	exchange.size = WH_MIN(exchange.size, WH_SHORTSTR_MAX - (size_t)name.size);
	wh_copy(name.data + name.size, exchange);
	name.size += (uint8_t)exchange.size;
	return name;
}

struct wh_meta_queue *wh_meta_delay_queue_find(const struct wh_vhost *vhost,
					       struct wh_bytes exchange)
{
	struct wh_name name = delay_queue_name(exchange);

	return wh_meta_queue_find(vhost, wh_name_bytes(&name));
}

struct wh_meta_queue *wh_meta_delay_queue_create(struct wh_meta *meta, struct wh_vhost *vhost,
						 struct wh_bytes exchange, bool durable)
{
	struct wh_name name = delay_queue_name(exchange);
	struct wh_method declare = { WH_QUEUE_DECLARE, .queue = wh_name_bytes(&name),
				     .virtual_host = vhost->named.name, .durable = durable };

	return wh_meta_queue_create(
		meta, vhost, &(struct wh_meta_queue_options){ declare.queue, wh_text(""), durable },
		durable ? wh_meta_persist(meta, &declare) : 0, NULL);
}

bool wh_meta_delay_queue_is_in_use(const struct wh_meta_queue *delay_queue)
{
	const struct wh_exchange *exchange = wh_exchange_find(
		delay_queue->resource.vhost, wh_meta_delayed_exchange_name(delay_queue));

	return exchange != NULL && exchange->delays;
}

void wh_meta_delay_queues_restore(struct wh_meta *meta)
{
	WH_LIST_FOR_EACH(link, &meta->queues.items) {
		struct wh_meta_queue *queue = WH_REGISTERED(wh_meta_queue, link);

		if (wh_meta_is_delay_queue(queue) && !wh_meta_delay_queue_is_in_use(queue))
			wh_meta_queue_schedule_delete(queue);
	}
	WH_LIST_FOR_EACH(link, &meta->exchanges.items) {
		struct wh_exchange *exchange = WH_REGISTERED(wh_exchange, link);
		struct wh_resource *resource = &exchange->resource;

		if (!exchange->delays)
			continue;
		if (wh_meta_delay_queue_find(resource->vhost, resource->named.name) == NULL)
			wh_meta_delay_queue_create(meta, resource->vhost, resource->named.name,
						   true);
		/* The routing tables lack the delay queue's id if that was restored later. */
		wh_exchange_apply_policy(meta, exchange);
	}
}
