/* A shard: the queues that live on one data core, and their consumers. IPC messages drive it. */
#pragma once

#include "dataplane/queue/dedup.h"
#include "dataplane/queue/type.h"
#include "dataplane/route/routes.h"
#include "dataplane/wal/buffer.h"

/* Owner: one data core. */
struct wh_shard {
	struct wh_heap *heap;
	struct wh_ipc *ipc;
	struct wh_wheel *wheel;
	struct wh_routes *routes; /* for queues that send messages on */
	struct wh_credit *credit;
	struct wh_queue_type *types[WH_QUEUE_TYPES]; /* each type's init function sets its own */
	size_t budget_bytes;                         /* an equal part of --memory for each shard */
	enum wh_memory_level memory_level;
	bool is_backlogged;            /* control reports that WAL writes are falling behind */
	bool has_waiting_consumers;    /* a consumer is waiting for a budget grant */
	int64_t withheld_credit_bytes; /* taken off each consumer's credit while memory is low */
	size_t requeue_bytes;          /* the memory that requeueing all deliveries would take */
	uint64_t now_us;
	uint64_t epoch_us;   /* now_us + epoch_us is Unix time */
	uint64_t steps_left; /* limits work of unbounded length in this part of the iteration */
	struct wh_idmap queues, consumers, channels, conns;
	struct wh_list runnable; /* queues that need a dispatch */
	struct wh_list yielded;  /* queues that need one too, but only in the next iteration */
	struct wh_list busy;     /* queues that have jobs */
	struct wh_timer jobs_timer;
	struct wh_list uncharged; /* queues whose tenant's charge may be out of date */
	struct wh_list reporting; /* channels that may owe control a prefetch report */

	/* Sums over all queues: */
	uint64_t ready, unacknowledged;
	struct wh_rate rate;
	struct wh_rate deliveries;  /* by enum wh_delivery_kind */
	struct wh_losses losses[2]; /* indexed by `is_quorum` */
	struct wh_dedup_shard dedup;

	struct wh_wal_buffer wal;
	bool halted;           /* the broker is stopping, so queues start no work of their own */
	wh_id halt_completion; /* 0 once the halt has been answered */
};

void wh_shard_init(struct wh_shard *shard, struct wh_ipc *ipc, struct wh_wheel *wheel,
		   struct wh_routes *routes, struct wh_credit *credit, size_t memory_bytes);

/* Runs jobs, dispatches a bounded amount, and passes WAL blocks to the store. Queues that it did
 * not reach stay runnable. Returns whether any job made progress. */
bool wh_shard_finish_iteration(struct wh_shard *shard);

/* Brings the tenants' accounts, and `requeue_bytes`, up to date with their queues. */
void wh_shard_charge_queues(struct wh_shard *shard);

/* These return false if the queue or the consumer does not exist. */
bool wh_shard_queue_stats(struct wh_shard *shard, wh_id id, struct wh_stats *stats);
bool wh_shard_consumer_stats(const struct wh_shard *shard, wh_id id, struct wh_stats *stats);

/* The handlers of IPC messages, which dataplane/ipc/msg.def lists. */
void wh_shard_on_publish(struct wh_shard *shard, const struct wh_msg_publish *msg);
void wh_shard_on_barrier(struct wh_shard *shard, const struct wh_msg_barrier *msg);
void wh_shard_on_synced(struct wh_shard *shard, const struct wh_msg_empty *msg);
void wh_shard_on_flush(struct wh_shard *shard, const struct wh_msg_empty *msg);
void wh_shard_on_flushed(struct wh_shard *shard, const struct wh_msg_empty *msg);
void wh_shard_on_paging(struct wh_shard *shard, const struct wh_msg_paging *msg);
void wh_shard_on_budget_grant(struct wh_shard *shard);
void wh_shard_on_memory_level(struct wh_shard *shard, const struct wh_msg_memory_level *msg);

void wh_shard_on_query(struct wh_shard *shard, const struct wh_msg_query *msg);
void wh_shard_on_queue_args(struct wh_shard *shard, const struct wh_msg_queue_args *msg);
void wh_shard_on_peek(struct wh_shard *shard, const struct wh_msg_peek *msg);
void wh_shard_on_restore(struct wh_shard *shard, const struct wh_msg_restore *msg);
void wh_shard_on_restore_note(struct wh_shard *shard, const struct wh_msg_restore_note *msg);
void wh_shard_on_loaded(struct wh_shard *shard, const struct wh_msg_loaded *msg);

void wh_shard_on_consume(struct wh_shard *shard, const struct wh_msg_consume *msg);
void wh_shard_on_get(struct wh_shard *shard, const struct wh_msg_get *msg);
void wh_shard_on_cancel(struct wh_shard *shard, const struct wh_msg_cancel *msg);
void wh_shard_on_prefetch(struct wh_shard *shard, const struct wh_msg_prefetch *msg);
void wh_shard_on_consumer_credit(struct wh_shard *shard, const struct wh_msg_consumer_credit *msg);
void wh_shard_on_settle(struct wh_shard *shard, const struct wh_msg_settle *msg);

void wh_shard_on_release(struct wh_shard *shard, const struct wh_msg_release *msg);
void wh_shard_on_channel_prefetch(struct wh_shard *shard,
				  const struct wh_msg_channel_prefetch *msg);
void wh_shard_on_prefetch_grant(struct wh_shard *shard, const struct wh_msg_prefetch_grant *msg);

/* These prefetch one level of what the IPC message's handler will touch. */
void wh_shard_prefetch_publish(const struct wh_shard *shard, const struct wh_msg_publish *msg,
			       unsigned level);
void wh_shard_prefetch_settle(const struct wh_shard *shard, const struct wh_msg_settle *msg,
			      unsigned level);
