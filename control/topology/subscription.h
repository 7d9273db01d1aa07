/* Control's record of each consumer: the tie between a channel and a queue. */
#pragma once

#include "control/connection/channel.h"
#include "control/topology/queue.h"

/* Owner: the control core. */
struct wh_subscription {
	struct wh_named tag;
	wh_id id;
	struct wh_control_channel *channel;
	struct wh_queue *queue;
	struct wh_bytes arguments;
	uint16_t prefetch;
	bool no_ack;
	struct wh_list roster_link, channel_link, queue_link;
	uint8_t storage[];
};

struct wh_subscription *wh_subscription_find(const struct wh_control_channel *channel,
					     struct wh_bytes tag);

/* These two send their mail by way of the shard, and the session answers the method. */
void wh_subscription_start(struct wh_control *control, struct wh_control_channel *channel,
			   struct wh_queue *queue, const struct wh_method *consume);
void wh_subscription_cancel(struct wh_control *control, struct wh_subscription *subscription,
			    bool no_wait);

/* Cancels it because its queue is gone. */
void wh_subscription_evict(struct wh_control *control, struct wh_subscription *subscription);

/* Only removes the record, for a channel that the shards were told to release. */
void wh_subscription_remove(struct wh_control *control, struct wh_subscription *subscription);
