/* Control's record of each queue. Only control creates and deletes queues.
 *
 * Either takes two round trips: first the shard, then every core's routing table. In between the
 * queue is `is_changing`, and whoever wants it waits and then looks again. */
#pragma once

#include "control/base/task.h"
#include "control/meta/arguments.h"
#include "control/meta/vhost.h"

/* Which policy of one class applies to a queue or an exchange. Owner: that of the resource. */
struct wh_policy_match {
	const struct wh_policy *policy; /* or NULL */
	bool is_undecided; /* the steps ran out at this policy's pattern; see policy.h */
};

/* What a binding leads to: a part of a queue or of an exchange. Owner: the control core. */
struct wh_resource {
	struct wh_named named;
	struct wh_vhost *vhost;
	struct wh_policy_match policies[WH_POLICY_CLASSES];
	wh_id id;
	uint64_t store_id; /* of its definition in the store, or 0 */
	bool is_exchange;
	bool is_deleted;         /* its bindings have no effect, and are being removed */
	struct wh_list incoming; /* bindings */
};

/* What is stored is not auto-deleted just because the broker's stop takes its users away. */
static inline bool wh_survives_shutdown(const struct wh_meta *meta,
					const struct wh_resource *resource)
{
	return meta->base->is_stopping && resource->store_id != 0;
}

/* Owner: whoever holds it. The bytes are borrowed. */
struct wh_meta_queue_options {
	struct wh_bytes name, arguments;
	bool durable, auto_delete, quorum, single_active;
	bool is_reply_to; /* it stands behind amq.rabbitmq.reply-to */
	wh_id owner;      /* the session that an exclusive queue belongs to, or 0 */
};

/* Owner: the control core. */
struct wh_meta_queue {
	struct wh_resource resource;
	struct wh_meta_queue_options options;
	uint64_t expires_ms, consumer_timeout_ms; /* by its arguments and its policy; 0 for none */
	uint16_t default_prefetch;                /* for consumers that have none; 0 for none */
	uint16_t subqueues;
	struct wh_idmap delivery_counts; /* see delivery_counts.h */
	struct wh_meta *meta;
	struct wh_timer expiry;

	struct wh_list consumers; /* see struct wh_meta_consumer_hooks */
	size_t consumer_count;
	struct wh_task task;             /* goes through them */
	struct wh_list *prefetch_cursor; /* the first that has yet to get the default prefetch */
	bool in_exclusive_use;
	uint64_t consumed_lsn; /* of the record that says that it has been taken from, or 0 */

	bool is_changing;
	bool delete_scheduled; /* to be deleted as soon as it has stopped changing */
	struct wh_completion completion;
	struct wh_completion *on_delete;
	struct wh_list waiters;

	struct wh_list registry_link, owner_link;
	uint8_t storage[];
};

struct wh_meta_queue *wh_meta_queue_find(const struct wh_vhost *vhost, struct wh_bytes name);

/* No client can give a queue such a name. */
static inline bool wh_meta_is_delay_queue(const struct wh_meta_queue *queue)
{
	return wh_bytes_start_with(queue->options.name, wh_text(WH_DELAY_QUEUE_PREFIX));
}

/* The name of the exchange whose messages a delay queue has. */
static inline struct wh_bytes wh_meta_delayed_exchange_name(const struct wh_meta_queue *delay_queue)
{
	return wh_bytes_from(delay_queue->options.name, strlen(WH_DELAY_QUEUE_PREFIX));
}

/* The queues that the broker makes for its own ends take no policy, and count against no limit of
 * a virtual host. */
static inline bool wh_meta_queue_is_internal(const struct wh_meta_queue_options *options)
{
	return options->is_reply_to ||
	       wh_bytes_start_with(options->name, wh_text(WH_DELAY_QUEUE_PREFIX));
}

/* All but the owner. */
struct wh_meta_queue_options wh_meta_queue_options_of(const struct wh_method *declare,
						      const struct wh_meta_queue_args *arguments);

/* Returns the queue, which is `is_changing`. Its arguments have been checked, and `store_id` may be
 * 0. */
struct wh_meta_queue *wh_meta_queue_create(struct wh_meta *meta, struct wh_vhost *vhost,
					   const struct wh_meta_queue_options *options,
					   uint64_t store_id);

/* Tells its shard and its consumers, after its policy has changed. */
void wh_meta_queue_apply_policy(struct wh_meta_queue *queue);

/* Starts anew the time after which a queue with x-expires and no consumer is deleted. */
void wh_meta_queue_touch(struct wh_meta_queue *queue);

/* Calls `then` once the queue has stopped changing. By then it may be gone, or changing again. */
void wh_meta_queue_await(struct wh_meta_queue *queue, struct wh_completion *completion,
			 wh_completion_fn *then);

/* The queue must not be changing. `then` finds the shard's reply in the completion. */
void wh_meta_queue_delete(struct wh_meta_queue *queue, bool if_empty,
			  struct wh_completion *completion, wh_completion_fn *then);

/* Deletes an exclusive or auto-delete queue whose time has come, whatever its state. */
void wh_meta_queue_schedule_delete(struct wh_meta_queue *queue);
