/* The control core's half of each channel, which includes its unacked map. */
#pragma once

#include "control/conn/connection.h"
#include "control/conn/prefetch.h"
#include "control/conn/unacked.h"

/* Owner: the control core. */
struct wh_ctrl_channel {
	struct wh_ctrl_conn *connection;
	struct wh_unacked unacked;
	struct wh_timer ack_timer; /* fires no later than the first ack timeout */
	struct wh_ctrl_conns *conns;
	wh_id id;
	uint16_t number;
	bool failed; /* we have sent channel.close, and await close-ok */
	bool confirms, has_reply_consumer;
	bool is_committing;         /* its client is gone, and left a tx.commit unanswered */
	uint16_t consumer_prefetch; /* for consumers that are started from now on */
	struct wh_prefetch prefetch;
	uint64_t shards; /* that have state for this channel */

	struct wh_namemap consumers_by_tag;
	struct wh_list consumers;
	size_t consumer_count;
	struct wh_task task;          /* see wh_ctrl_channel_run_deferred */
	struct wh_list waiters;       /* for the end of that task */
	bool is_released;             /* so its consumers are being removed */
	bool overrides_prefetch;      /* the updates give consumers `consumer_prefetch` */
	size_t prefetch_updates_left; /* consumers whose prefetch may be out of date */
	struct wh_list registry_link, connection_link;

	struct wh_name last_queue; /* what an empty queue name stands for */
};

void wh_ctrl_channel_open(struct wh_ctrl_conn *connection, uint16_t number);

/* Returns NULL unless both the channel and its connection are open, and not closing. */
struct wh_ctrl_channel *wh_ctrl_channel_find(const struct wh_ctrl_conns *conns, wh_id id);

/* Prefetches what acks and tag ranges will touch, for up to WH_PREFETCHED_MSGS channels. */
void wh_ctrl_channels_prefetch(const struct wh_ctrl_conns *conns, const wh_id *ids, size_t count);

void wh_ctrl_channel_notify(const struct wh_ctrl_channel *channel, enum wh_channel_change change,
			    struct wh_bytes tail);

/* Closes the channel, or its connection if the error calls for that. */
void wh_ctrl_channel_fail(struct wh_ctrl_channel *channel, const struct wh_error *error);

/* Processes the deferred acks, and then updates or removes consumers. After a poll iteration's
 * worth of steps it leaves the rest to a task, during which the channel's methods wait. */
void wh_ctrl_channel_run_deferred(struct wh_ctrl_channel *channel);

/* Calls `then` once the channel runs no task, which may be at once. It may be gone by then. */
void wh_ctrl_channel_await(struct wh_ctrl_channel *channel, struct wh_completion *completion,
			   wh_completion_fn *then);

/* The first step in closing a channel: requeues its deliveries and removes its consumers. */
void wh_ctrl_channel_release(struct wh_ctrl_channel *channel);

/* On the client's close or close-ok: tells the data core, and destroys the released channel. */
void wh_ctrl_channel_close(struct wh_ctrl_channel *channel);

/* Frees the channel, which must have no consumers left, without telling the data core. */
void wh_ctrl_channel_destroy(struct wh_ctrl_channel *channel);

static inline void wh_ctrl_channel_use_shard(struct wh_ctrl_channel *channel, unsigned shard)
{
	channel->shards |= wh_bit(shard);
	channel->connection->shards |= wh_bit(shard);
}

void wh_ctrl_channel_on_tag_range(struct wh_ctrl_conns *conns, const struct wh_msg_tag_range *msg);
void wh_ctrl_channel_on_ack(struct wh_ctrl_conns *conns, const struct wh_msg_ack *msg);
void wh_ctrl_channel_on_prefetch_report(struct wh_ctrl_conns *conns,
					const struct wh_msg_prefetch_report *msg);
