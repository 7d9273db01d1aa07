/* What the files of dataplane/queue share with each other, and no queue type needs. */
#pragma once

#include "dataplane/queue/consumer.h"

/* queue.c */

/* Carries out a query about a queue, which may be gone, and answers it. */
void wh_shard_run_query(struct wh_shard *shard, const struct wh_msg_query *msg);

/* consumer.c */

/* Returns the bits of the deliveries that were settled. May destroy a cancelled consumer. */
uint64_t wh_queue_consumer_settle(struct wh_queue_consumer *consumer,
				  const struct wh_msg_settle *msg);

/* Stops deliveries to the consumer, and removes it from its channel. */
void wh_queue_consumer_detach(struct wh_queue_consumer *consumer);

/* Requeues as many of a detached consumer's deliveries as there are steps left. After the last it
 * destroys the consumer, and returns true. */
bool wh_queue_consumer_requeue_some(struct wh_queue_consumer *consumer,
				    struct wh_requeue_reason why);

/* channel.c */

struct wh_shard_channel *wh_shard_channel_ensure(struct wh_shard *shard, wh_id conn_id, wh_id id);
void wh_shard_channel_settled(struct wh_shard *shard, struct wh_shard_channel *channel,
			      uint64_t count);
void wh_shard_report_prefetch(struct wh_shard *shard);

/* jobs.c: each of these works at once if it can, and otherwise leaves a job. */

void wh_queue_job_query(struct wh_queue *queue, const struct wh_msg_query *msg);
void wh_queue_job_settle(struct wh_queue *queue, const struct wh_msg_settle *msg);

/* Requeues a detached consumer's deliveries, and destroys it. */
void wh_queue_job_release(struct wh_queue_consumer *consumer, struct wh_requeue_reason why);

/* Adds a job that releases all of a channel's consumers, which must be this queue's, and then frees
 * the channel. The channel must be out of the shard's table. */
void wh_queue_job_release_channel(struct wh_queue *queue, struct wh_shard_channel *channel,
				  struct wh_requeue_reason why);

/* Returns whether any job made progress. */
bool wh_shard_run_jobs(struct wh_shard *shard);

/* charge.c */

void wh_queue_set_charge(struct wh_queue *queue, uint64_t queued_bytes, uint64_t requeue_bytes);
