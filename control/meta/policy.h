/* Policies give arguments to the queues and exchanges whose names they match. Of each class
 * one applies: that with the highest priority. Operator policies are for queues alone.
 *
 * If the patterns run out of steps for a name, nobody knows which limits are meant for it. So such
 * a name cannot be declared, and a pattern that runs out for an existing name cannot be set. That
 * leaves the choice that is made anew, at a start or when a policy goes. A queue then keeps what it
 * has and refuses publishes, and an exchange takes the policy at which the steps ran out. */
#pragma once

#include "control/meta/pattern.h"
#include "control/meta/queue.h"

#define WH_POLICIES_MAX 4096 /* in one virtual host */

/* What a definition asks for. Owner: whoever holds it. */
struct wh_policy_args {
	struct wh_meta_queue_args queue;
	struct wh_exchange_args exchange;
};

/* Owner: the control core. */
struct wh_policy {
	struct wh_vhost *vhost;
	enum wh_policy_class policy_class;
	struct wh_meta_record
		record; /* vhost, name, pattern, apply_to, passes_over, priority, definition */
	struct wh_bytes name, definition;
	struct wh_pattern *pattern;
	int64_t priority;
	unsigned targets;
	struct wh_policy_args args;
	struct wh_list vhost_link, registry_link;
};

enum wh_policy_target {
	WH_POLICY_CLASSIC = 1 << 0,
	WH_POLICY_QUORUM = 1 << 1,
	WH_POLICY_STREAM = 1 << 2,
	WH_POLICY_EXCHANGE = 1 << 3,
	WH_POLICY_QUEUES = WH_POLICY_CLASSIC | WH_POLICY_QUORUM | WH_POLICY_STREAM,
};

enum wh_policy_key {
	WH_POLICY_KEY_UNKNOWN, /* a policy that has one is refused */
	WH_POLICY_KEY_IGNORED, /* it is kept, and has no effect */
	WH_POLICY_KEY_HONOURED,
};

/* policy_keys.c; any thread may call these. */

/* The targets that a word for "apply-to" stands for, or 0. The empty one is "all". */
unsigned wh_policy_targets(struct wh_bytes apply_to);

/* Those of a policy's table: its "apply_to", without what its "passes_over" names. */
unsigned wh_policy_targets_of(struct wh_bytes table, enum wh_policy_class policy_class);

enum wh_policy_key wh_policy_key_of(struct wh_bytes key, enum wh_policy_class policy_class);

/* Returns false, with the reason in `error`, if something in it is not valid. The rest is read. */
bool wh_policy_parse(struct wh_bytes definition, struct wh_policy_args *args,
		     struct wh_error *error);

/* A queue's own arguments prevail, except that of two limits the lower one does. */
void wh_policy_merge(struct wh_meta_queue_args *own, const struct wh_meta_queue_args *policy);

/* Writes the entries of a definition that has the effect of a regular and an operator policy's. */
void wh_policy_combine(struct wh_writer *combined, struct wh_bytes regular,
		       struct wh_bytes operators);

/* policy.c */

struct wh_policy *wh_policy_find(const struct wh_vhost *vhost, enum wh_policy_class policy_class,
				 struct wh_bytes name);

/* Its namesake, if there is one, must be withdrawn. It applies to what is made from now on. */
struct wh_policy *wh_policy_add(struct wh_meta *meta, struct wh_vhost *vhost,
				enum wh_policy_class policy_class, struct wh_bytes table,
				uint64_t store_id);

/* Deleting takes two calls. After the first nothing chooses it; by the second nothing has it. */
void wh_policy_unlink(struct wh_meta *meta, struct wh_policy *policy);
void wh_policy_destroy(struct wh_meta *meta, struct wh_policy *policy);

/* The one target that it is, or 0 if it takes no policy. */
unsigned wh_policy_target_of_queue(const struct wh_meta_queue_options *options);
unsigned wh_policy_target_of(const struct wh_resource *resource);

/* Whether the policies of a new queue or exchange can be chosen. If not, fills `error`. */
bool wh_policies_are_decidable(const struct wh_vhost *vhost, unsigned target, struct wh_bytes name,
			       struct wh_error *error);

/* Whether a pattern comes to an answer for the name. Adds what that cost, in usual matches. */
bool wh_policy_pattern_is_decidable(const struct wh_pattern *pattern, struct wh_bytes name,
				    size_t *cost);

/* Fills in its choices. */
void wh_policies_select(struct wh_meta *meta, struct wh_resource *resource);

/* Writes the entries of the definition that a queue's policies come to. */
void wh_policies_write_effective(struct wh_writer *definition, const struct wh_resource *queue);

/* Merges that into the queue's own arguments. */
void wh_policies_apply(const struct wh_resource *queue, struct wh_meta_queue_args *arguments);

/* Puts a change into effect on one queue or exchange. One of the policies may be NULL. Returns what
 * that cost, in usual matches. */
size_t wh_policy_reapply(struct wh_meta *meta, struct wh_resource *resource,
			 const struct wh_policy *added, const struct wh_policy *removed);
