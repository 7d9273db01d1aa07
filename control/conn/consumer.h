/* Control's record of each consumer: the tie between a channel and a queue. */
#pragma once

#include "control/conn/channel.h"
#include "control/meta/queue.h"

/* Owner: the control core. */
struct wh_subscription {
	struct wh_named tag;
	wh_id id;
	struct wh_control_channel *channel;
	struct wh_queue *queue;
	struct wh_bytes arguments;
	int64_t priority;
	uint16_t prefetch, own_prefetch; /* the former may be its queue's default */
	bool no_ack;
	struct wh_list registry_link, channel_link, queue_link;
	uint8_t storage[];
};

struct wh_subscription *wh_subscription_find(const struct wh_control_channel *channel,
					     struct wh_bytes tag);

/* These two send their mail by way of the shard, and the session answers the method. */
void wh_subscription_start(struct wh_control *control, struct wh_control_channel *channel,
			   struct wh_queue *queue, const struct wh_method *consume,
			   const struct wh_consumer_arguments *wishes);
void wh_subscription_cancel(struct wh_control *control, struct wh_subscription *subscription,
			    bool no_wait);

void wh_subscription_set_prefetch(struct wh_control *control, struct wh_subscription *subscription,
				  uint16_t prefetch);

/* After a change to its queue's default, or to its channel's limit. */
void wh_subscription_review_prefetch(struct wh_control *control,
				     struct wh_subscription *subscription);

/* Whether it is not waiting behind a single active consumer. */
static inline bool wh_subscription_is_active(const struct wh_subscription *subscription)
{
	return !subscription->queue->options.single_active ||
	       subscription->queue->consumers.next == &subscription->queue_link;
}

/* How long a delivery from the queue may wait for its ack. The consumer's own wish may be 0. */
uint32_t wh_ack_timeout_ms(const struct wh_queue *queue, uint64_t wish_ms);

/* Cancels it because its queue is gone. */
void wh_subscription_evict(struct wh_control *control, struct wh_subscription *subscription);

/* Only removes the record, for a channel that the shards were told to release. */
void wh_subscription_remove(struct wh_control *control, struct wh_subscription *subscription);
