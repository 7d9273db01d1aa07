/* The queues that live on one data core, with their consumers. All of it is driven by mail. */
#pragma once

#include "dataplane/lib/idmap.h"
#include "dataplane/lib/timer.h"
#include "dataplane/queue/journal.h"
#include "dataplane/route/routes.h"

/* What a consumer may be sent before its session has to grant more. */
#define WH_CONSUMER_CREDIT_BYTES (128 * WH_KIB)
#define WH_TIGHT_CREDIT_BYTES (8 * WH_KIB) /* of that, while memory is tight */

/* Owner: one data core. */
struct wh_shard {
	struct wh_heap *heap;
	struct wh_ipc *ipc;
	struct wh_wheel *wheel;
	struct wh_routes *routes; /* for dead letters */
	struct wh_credit *credit;
	enum wh_memory_level memory_level;
	bool is_backlogged;            /* as control sees the store and all journals */
	bool has_waiting_consumers;    /* for credit */
	int64_t withheld_credit_bytes; /* of each consumer */
	uint64_t unacknowledged_max;   /* beyond which each consumer gets only a few */
	size_t waiting_bytes;          /* in messages that wait for a time, or to be forwarded */
	size_t promised_bytes;         /* that it would take to requeue all deliveries */
	uint64_t now_us;
	uint64_t epoch_us;   /* added to that, it gives Unix time */
	uint64_t steps_left; /* in this part of the turn, for work that can be of any length */
	struct wh_idmap queues, consumers, channels, conns;
	struct wh_list stirred; /* queues that may have something to dispatch */
	struct wh_list busy;    /* queues that have jobs */
	struct wh_timer jobs_timer;
	struct wh_list uncharged; /* queues whose tenant may be charged too much or too little */
	struct wh_list reporting; /* channels that may have something to tell control */

	/* Of all its queues together. */
	uint64_t ready, unacknowledged;
	struct wh_meter meter;
	struct wh_losses losses[2]; /* of classic queues, and of quorum queues */

	struct wh_journal journal;
	struct wh_msg_paging paging;

	/* Queues that may have messages in memory: those that shed.c has yet to visit in this
	 * round, and those for the next. */
	struct wh_list fronts, visited_fronts;
	struct wh_timer shedding;
	bool has_more_to_shed;   /* in a queue that this round has visited */
	uint64_t last_forwarded; /* the sequence of the latest copy that a queue forwarded */
	size_t batches;          /* of forwarded messages, that await their confirms */
	bool halted;
	wh_id halt_completion; /* until it is answered */
};

void wh_shard_init(struct wh_shard *shard, struct wh_ipc *ipc, struct wh_wheel *wheel,
		   struct wh_routes *routes, struct wh_credit *credit);

/* Dispatches a bounded amount. Queues that it did not get to stay `stirred`. Returns whether any
 * job has made progress. */
bool wh_shard_finish_turn(struct wh_shard *shard);

/* Brings the tenants' accounts, and `promised_bytes`, up to date with their queues. */
void wh_shard_charge_queues(struct wh_shard *shard);

void wh_shard_on_budget_grant(struct wh_shard *shard);

void wh_shard_on_publish(struct wh_shard *shard, const struct wh_msg_publish *msg);
void wh_shard_on_publish_one(struct wh_shard *shard, const struct wh_msg_publish *msg);

void wh_shard_on_barrier_done(struct wh_shard *shard, const struct wh_msg_barrier *msg);
void wh_shard_on_refused(struct wh_shard *shard, const struct wh_msg_refused *msg);
void wh_shard_on_query(struct wh_shard *shard, const struct wh_msg_query *msg);
void wh_shard_on_queue_args(struct wh_shard *shard, const struct wh_msg_queue_args *msg);

void wh_shard_on_peek(struct wh_shard *shard, const struct wh_msg_peek *msg);

/* These return whether it is there. */
bool wh_shard_describe_queue(struct wh_shard *shard, wh_id id, struct wh_stats *stats);
bool wh_shard_describe_consumer(const struct wh_shard *shard, wh_id id, struct wh_stats *stats);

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

void wh_shard_on_memory_level(struct wh_shard *shard, const struct wh_msg_memory_level *msg,
			      size_t budget_bytes);
void wh_shard_on_paging(struct wh_shard *shard, const struct wh_msg_paging *msg);
void wh_shard_on_restore(struct wh_shard *shard, const struct wh_msg_restore *msg);
void wh_shard_on_restore_count(struct wh_shard *shard, const struct wh_msg_delivery_count *msg);
void wh_shard_on_loaded(struct wh_shard *shard, const struct wh_msg_loaded *msg);
void wh_shard_on_barrier(struct wh_shard *shard, const struct wh_msg_barrier *msg);
void wh_shard_on_synced(struct wh_shard *shard, const struct wh_msg_empty *msg);
void wh_shard_on_flush(struct wh_shard *shard, const struct wh_msg_empty *msg);
void wh_shard_on_flushed(struct wh_shard *shard, const struct wh_msg_empty *msg);
