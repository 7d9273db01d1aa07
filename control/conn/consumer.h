/* The control core's consumers, each of which links a channel to a queue. */
#pragma once

#include "control/conn/channel.h"
#include "control/meta/position.h"

/* Owner: the control core. */
struct wh_ctrl_consumer {
	struct wh_named tag;
	wh_id id;
	struct wh_ctrl_channel *channel;
	struct wh_meta_queue *queue;
	struct wh_meta_position *position; /* of a stream's named consumer, or NULL */
	struct wh_bytes arguments;
	int64_t priority;
	uint16_t prefetch, own_prefetch; /* the effective value, and the one from basic.qos */
	bool no_ack;
	struct wh_list registry_link, channel_link, queue_link;
	uint8_t storage[];
};

struct wh_ctrl_consumer *wh_ctrl_consumer_find(const struct wh_ctrl_channel *channel,
					       struct wh_bytes tag);

/* These two send an IPC message through the shard to the connection's data core, which answers the
 * method. `cancel` is the client's basic.cancel, or NULL if the broker cancels the consumer. */
void wh_ctrl_consumer_start(struct wh_ctrl_channel *channel, struct wh_meta_queue *queue,
			    const struct wh_method *consume,
			    const struct wh_meta_consumer_args *args);
void wh_ctrl_consumer_cancel(struct wh_ctrl_consumer *consumer, const struct wh_method *cancel);

/* Ends the consumer's deliveries without telling its client, which can still settle them. */
void wh_ctrl_consumer_stop(const struct wh_ctrl_consumer *consumer);

/* Also applies any change to the queue's default prefetch or to the channel's global limit. */
void wh_ctrl_consumer_set_prefetch(struct wh_ctrl_consumer *consumer, uint16_t own_prefetch);

/* False while the consumer waits behind a single active consumer, or one with its name. */
static inline bool wh_ctrl_consumer_is_active(const struct wh_ctrl_consumer *consumer)
{
	if (consumer->position != NULL)
		return consumer->position->active_consumer == consumer->id;
	return !consumer->queue->options.single_active ||
	       consumer->queue->consumers.next == &consumer->queue_link;
}

/* The ack timeout: the consumer's `timeout_ms` unless it is 0, else the queue's or the broker's. */
uint32_t wh_ack_timeout_ms(const struct wh_meta_queue *queue, uint64_t timeout_ms);

/* Frees the consumer without telling its shard. Use it once the shard has been sent a RELEASE. */
void wh_ctrl_consumer_remove(struct wh_ctrl_consumer *consumer);

/* For wh_meta_init. */
extern const struct wh_meta_consumer_hooks wh_ctrl_consumer_hooks;
