#include "control/meta/holder.h"

#include "control/meta/durable.h"
#include "control/meta/exchange.h"

static struct wh_name holder_name(struct wh_bytes exchange)
{
	struct wh_name name = wh_name_of(wh_text(WH_HOLDER_PREFIX));

	exchange.size = WH_MIN(exchange.size, WH_SHORTSTR_MAX - (size_t)name.size);
	wh_copy(name.data + name.size, exchange);
	name.size += (uint8_t)exchange.size;
	return name;
}

struct wh_queue *wh_holder_find(const struct wh_vhost *vhost, struct wh_bytes exchange)
{
	struct wh_name name = holder_name(exchange);

	return wh_queue_find(vhost, wh_name_bytes(&name));
}

struct wh_queue *wh_holder_create(struct wh_control *control, struct wh_vhost *vhost,
				  struct wh_bytes exchange, bool durable)
{
	struct wh_name name = holder_name(exchange);
	struct wh_method declare = { WH_QUEUE_DECLARE, .queue = wh_name_bytes(&name),
				     .virtual_host = vhost->named.name, .durable = durable };

	return wh_queue_create(control, vhost,
			       &(struct wh_queue_options){ declare.queue, wh_text(""), durable },
			       durable ? wh_durable_define(control, &declare) : 0);
}

static bool has_exchange(const struct wh_queue *holder)
{
	const struct wh_exchange *exchange =
		wh_exchange_find(holder->terminus.vhost, wh_holder_exchange_name(holder));

	return exchange != NULL && exchange->delays;
}

void wh_holders_restore(struct wh_control *control)
{
	WH_LIST_FOR_EACH(link, &control->queues.items) {
		struct wh_queue *queue = WH_CONTAINER_OF(link, struct wh_queue, registry_link);

		if (wh_queue_is_holder(queue) && !has_exchange(queue))
			wh_queue_doom(control, queue);
	}
	WH_LIST_FOR_EACH(link, &control->exchanges.items) {
		struct wh_exchange *exchange =
			WH_CONTAINER_OF(link, struct wh_exchange, registry_link);
		struct wh_terminus *terminus = &exchange->terminus;

		if (!exchange->delays)
			continue;
		if (wh_holder_find(terminus->vhost, terminus->named.name) == NULL)
			wh_holder_create(control, terminus->vhost, terminus->named.name, true);
		/* Its holder may have been defined after it. */
		wh_exchange_apply_policy(control, exchange);
	}
}
