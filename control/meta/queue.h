/* The control core's queues. Only the control core creates and deletes queues.
 *
 * Each of those takes two round trips: first to the shard, then to every data core's routing table.
 * Meanwhile the queue `is_changing`, and other users wait and then look it up again. */
#pragma once

#include "control/base/task.h"
#include "control/meta/arguments.h"
#include "control/meta/vhost.h"

/* The policy of one class that applies to a resource. Owner: the control core. */
struct wh_policy_match {
	const struct wh_policy *policy; /* or NULL */
	bool is_undecided; /* the steps ran out at this policy's pattern; see policy.h */
};

/* The common part of queues and exchanges, to which bindings lead. Owner: the control core. */
struct wh_resource {
	struct wh_named named;
	struct wh_vhost *vhost;
	struct wh_policy_match policies[WH_POLICY_CLASSES];
	wh_id id;
	uint64_t store_id; /* of its definition in the store, or 0 */
	bool is_exchange;
	bool is_deleted;         /* its bindings have no effect, and are being removed */
	struct wh_list incoming; /* the bindings whose destination it is */
};

/* A stored queue or exchange is not auto-deleted when it is a shutdown that removes its users. */
static inline bool wh_survives_shutdown(const struct wh_meta *meta,
					const struct wh_resource *resource)
{
	return meta->base->is_stopping && resource->store_id != 0;
}

/* Owner: whoever holds it. The bytes are borrowed. */
struct wh_meta_queue_options {
	struct wh_bytes name, arguments;
	bool durable, auto_delete, quorum, stream, single_active;
	bool is_reply_to; /* the real queue behind amq.rabbitmq.reply-to */
	wh_id owner;      /* the connection that owns an exclusive queue, or 0 */
	wh_id declarer;   /* the client's connection that declares it, or 0 */
};

/* Owner: the control core. */
struct wh_meta_queue {
	struct wh_resource resource;
	struct wh_meta_queue_options options;
	uint64_t expires_ms, consumer_timeout_ms; /* effective values; 0 for none */
	uint16_t default_prefetch;                /* for consumers that have none; 0 for none */
	uint16_t subqueues;
	uint16_t position_count;
	struct wh_list positions;        /* of a stream's named consumers */
	struct wh_idmap delivery_counts; /* see delivery_counts.h */
	struct wh_meta *meta;
	struct wh_timer expiry;

	struct wh_list consumers; /* see struct wh_meta_consumer_hooks */
	size_t consumer_count;
	struct wh_task task;             /* cancels the consumers, or updates their prefetch */
	struct wh_list *prefetch_cursor; /* the next consumer whose prefetch the task updates */
	bool in_exclusive_use;
	uint64_t consumed_lsn; /* see wh_meta_persist_consumed; 0 before its first call */

	bool is_changing;
	bool delete_scheduled; /* to be deleted as soon as it has stopped changing */
	struct wh_completion completion;
	struct wh_completion *on_delete;
	struct wh_list waiters;

	struct wh_list registry_link, owner_link;
	uint8_t storage[];
};

struct wh_meta_queue *wh_meta_queue_find(const struct wh_vhost *vhost, struct wh_bytes name);

static inline const char *wh_meta_queue_type(const struct wh_meta_queue_options *options)
{
	if (options->stream)
		return "stream";
	return options->quorum ? "quorum" : "classic";
}

/* Clients cannot declare a name with this prefix. */
static inline bool wh_meta_is_delay_queue(const struct wh_meta_queue *queue)
{
	return wh_bytes_start_with(queue->options.name, wh_text(WH_DELAY_QUEUE_PREFIX));
}

static inline struct wh_bytes wh_meta_delayed_exchange_name(const struct wh_meta_queue *delay_queue)
{
	return wh_bytes_from(delay_queue->options.name, strlen(WH_DELAY_QUEUE_PREFIX));
}

/* The broker's own queues take no policy, and do not count against a vhost's max-queues. */
static inline bool wh_meta_queue_is_internal(const struct wh_meta_queue_options *options)
{
	return options->is_reply_to ||
	       wh_bytes_start_with(options->name, wh_text(WH_DELAY_QUEUE_PREFIX));
}

/* Leaves `owner` at 0. */
struct wh_meta_queue_options wh_meta_queue_options_of(const struct wh_method *declare,
						      const struct wh_meta_queue_args *arguments);

/* The arguments must be valid, and `store_id` may be 0. `policies` is as for wh_policies_set. The
 * new queue `is_changing`. */
struct wh_meta_queue *wh_meta_queue_create(struct wh_meta *meta, struct wh_vhost *vhost,
					   const struct wh_meta_queue_options *options,
					   uint64_t store_id,
					   const struct wh_policy_match *policies);

/* Updates the queue's shard and consumers after its policy has changed. */
void wh_meta_queue_apply_policy(struct wh_meta_queue *queue);

/* Restarts the x-expires timer, which deletes the queue if it then has no consumer. */
void wh_meta_queue_touch(struct wh_meta_queue *queue);

/* Calls `then` when the queue's change ends. By then the queue may be gone, or changing again. */
void wh_meta_queue_await(struct wh_meta_queue *queue, struct wh_completion *completion,
			 wh_completion_fn *then);

/* The queue must not be changing. `then` finds the shard's reply in the completion. */
void wh_meta_queue_delete(struct wh_meta_queue *queue, bool if_empty,
			  struct wh_completion *completion, wh_completion_fn *then);

/* Deletes the queue unconditionally: now, or as soon as it has stopped changing. */
void wh_meta_queue_schedule_delete(struct wh_meta_queue *queue);
