/* Control's record of each queue. Only control creates and deletes queues.
 *
 * Either takes two round trips: first the shard, then every core's routing table. In between the
 * queue is `changing`, and whoever wants it waits and then looks again. */
#pragma once

#include "control/base/completion.h"
#include "control/meta/arguments.h"
#include "control/meta/chore.h"
#include "control/meta/vhost.h"

/* Which policy of one class applies to a queue or an exchange. Owner: that of the terminus. */
struct wh_policy_choice {
	const struct wh_policy *policy; /* or NULL */
	bool is_undecided; /* the steps ran out at this policy's pattern; see policy.h */
};

/* What a binding leads to: a part of a queue or of an exchange. Owner: the control core. */
struct wh_terminus {
	struct wh_named named;
	struct wh_vhost *vhost;
	struct wh_policy_choice choices[WH_POLICY_CLASSES];
	wh_id id;
	uint64_t key; /* of its definition in the store, or 0 */
	bool is_exchange;
	bool is_deleted;         /* its bindings have no effect, and are being removed */
	struct wh_list incoming; /* bindings */
};

/* What is stored is not auto-deleted just because the broker's stop takes its users away. */
static inline bool wh_outlasts_stop(const struct wh_control *control,
				    const struct wh_terminus *terminus)
{
	return control->stopping && terminus->key != 0;
}

/* Owner: whoever holds it. The bytes are borrowed. */
struct wh_queue_options {
	struct wh_bytes name, arguments;
	bool durable, auto_delete, quorum, single_active;
	bool for_replies; /* it stands behind amq.rabbitmq.reply-to */
	wh_id owner;      /* the session that an exclusive queue belongs to, or 0 */
};

/* Owner: the control core. */
struct wh_queue {
	struct wh_terminus terminus;
	struct wh_queue_options options;
	uint64_t expires_ms, consumer_timeout_ms; /* by its arguments and its policy; 0 for none */
	uint16_t default_prefetch;                /* for consumers that have none; 0 for none */
	uint16_t subqueues;
	struct wh_idmap stored_attempts; /* see attempts.h */
	struct wh_control *control;
	struct wh_timer expiry;

	struct wh_list consumers;
	size_t consumer_count;
	struct wh_chore chore;       /* goes through them */
	struct wh_list *next_review; /* the first that has yet to get the default prefetch */
	bool in_exclusive_use;
	uint64_t taken_serial; /* of the record that says that it has been taken from, or 0 */

	bool changing;
	bool doomed; /* to be deleted as soon as it has stopped changing */
	struct wh_completion completion;
	struct wh_completion *deleter;
	struct wh_list waiting;

	struct wh_list registry_link, owner_link;
	uint8_t storage[];
};

struct wh_queue *wh_queue_find(const struct wh_vhost *vhost, struct wh_bytes name);

/* No client can give a queue such a name. */
static inline bool wh_queue_is_holder(const struct wh_queue *queue)
{
	return wh_bytes_start_with(queue->options.name, wh_text(WH_HOLDER_PREFIX));
}

/* The name of the exchange whose messages a holder has. */
static inline struct wh_bytes wh_holder_exchange_name(const struct wh_queue *holder)
{
	return wh_bytes_from(holder->options.name, strlen(WH_HOLDER_PREFIX));
}

/* The queues that the broker makes for its own ends take no policy, and count against no limit of
 * a virtual host. */
static inline bool wh_queue_is_internal(const struct wh_queue_options *options)
{
	return options->for_replies ||
	       wh_bytes_start_with(options->name, wh_text(WH_HOLDER_PREFIX));
}

/* All but the owner. */
struct wh_queue_options wh_queue_options_of(const struct wh_method *declare,
					    const struct wh_queue_arguments *arguments);

/* Returns the queue, which is `changing`. Its arguments have been checked, and `key` may be 0. */
struct wh_queue *wh_queue_create(struct wh_control *control, struct wh_vhost *vhost,
				 const struct wh_queue_options *options, uint64_t key);

/* Tells its shard and its consumers, after its policy has changed. */
void wh_queue_apply_policy(struct wh_control *control, struct wh_queue *queue);

/* Starts anew the time after which a queue with x-expires and no consumer is deleted. */
void wh_queue_note_use(struct wh_queue *queue);

/* Calls `then` once the queue has stopped changing. By then it may be gone, or changing again. */
void wh_queue_await(struct wh_queue *queue, struct wh_completion *completion,
		    wh_completion_fn *then);

/* The queue must not be changing. `then` finds the shard's answer in the ticket. */
void wh_queue_delete(struct wh_control *control, struct wh_queue *queue, bool if_empty,
		     struct wh_completion *completion, wh_completion_fn *then);

/* Deletes an exclusive or auto-delete queue whose time has come, whatever its state. */
void wh_queue_doom(struct wh_control *control, struct wh_queue *queue);
