/* Control's record of each consumer: the tie between a channel and a queue. */
#pragma once

#include "control/conn/channel.h"
#include "control/meta/queue.h"

/* Owner: the control core. */
struct wh_ctrl_consumer {
	struct wh_named tag;
	wh_id id;
	struct wh_ctrl_channel *channel;
	struct wh_meta_queue *queue;
	struct wh_bytes arguments;
	int64_t priority;
	uint16_t prefetch, own_prefetch; /* the former may be its queue's default */
	bool no_ack;
	struct wh_list registry_link, channel_link, queue_link;
	uint8_t storage[];
};

struct wh_ctrl_consumer *wh_ctrl_consumer_find(const struct wh_ctrl_channel *channel,
					       struct wh_bytes tag);

/* These two send their mail by way of the shard, and the session answers the method. */
void wh_ctrl_consumer_start(struct wh_ctrl_channel *channel, struct wh_meta_queue *queue,
			    const struct wh_method *consume,
			    const struct wh_meta_consumer_args *args);
void wh_ctrl_consumer_cancel(struct wh_ctrl_consumer *consumer, bool no_wait);

/* Also applies any change to its queue's default, or to its channel's limit. */
void wh_ctrl_consumer_set_prefetch(struct wh_ctrl_consumer *consumer, uint16_t own_prefetch);

/* Whether it is not waiting behind a single active consumer. */
static inline bool wh_ctrl_consumer_is_active(const struct wh_ctrl_consumer *consumer)
{
	return !consumer->queue->options.single_active ||
	       consumer->queue->consumers.next == &consumer->queue_link;
}

/* How long a delivery from the queue may wait for its ack. The consumer's own wish may be 0. */
uint32_t wh_ack_timeout_ms(const struct wh_meta_queue *queue, uint64_t timeout_ms);

/* Cancels it because its queue is gone. */
void wh_ctrl_consumer_force_cancel(struct wh_ctrl_consumer *consumer);

/* Only removes the record, for a channel that the shards were told to release. */
void wh_ctrl_consumer_remove(struct wh_ctrl_consumer *consumer);

/* For wh_meta_init. */
extern const struct wh_meta_consumer_hooks wh_ctrl_consumer_hooks;
