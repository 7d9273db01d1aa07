/* Policies give arguments to the queues and exchanges whose names they match. In each class, the
 * matching policy with the highest priority applies. Operator policies apply only to queues.
 *
 * If matching a name runs out of steps, the policy is "undecided". Such a name cannot be declared,
 * and a pattern that is undecided for an existing name cannot be set. It can still happen when
 * policies are selected again, at start-up or after one is removed. A queue then keeps its messages
 * and refuses publishes, and an exchange takes the policy at which the steps ran out. */
#pragma once

#include "control/meta/pattern.h"
#include "control/meta/queue.h"

#define WH_POLICIES_MAX 4096 /* in one vhost */

/* A policy's parsed definition. Owner: whoever holds it. */
struct wh_policy_args {
	struct wh_meta_queue_args queue;
	struct wh_exchange_args exchange;
};

/* Owner: the control core. */
struct wh_policy {
	struct wh_vhost *vhost;
	enum wh_policy_class policy_class;
	/* vhost, name, pattern, apply_to, passes_over, priority, definition */
	struct wh_meta_record record;
	struct wh_bytes name, definition;
	struct wh_pattern *pattern;
	int64_t priority;
	unsigned targets;
	size_t snapshot_index; /* in its vhost's snapshot, if there is one */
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
	WH_POLICY_KEY_UNKNOWN, /* a policy with such a key is refused */
	WH_POLICY_KEY_IGNORED, /* accepted and stored, but without effect */
	WH_POLICY_KEY_HONOURED,
};

/* policy_keys.c; any thread may call these. */

/* Returns the targets for a value of "apply-to", or 0 if it is unknown. Empty means "all". */
unsigned wh_policy_targets(struct wh_bytes apply_to);

/* Returns the targets in a policy's record: those of "apply_to", less those of "passes_over" and
 * the types that its keys rule out. */
unsigned wh_policy_targets_of(struct wh_bytes table, enum wh_policy_class policy_class);

enum wh_policy_key wh_policy_key_of(struct wh_bytes key, enum wh_policy_class policy_class);

/* Returns false, with the first error, if any key is invalid. The valid keys are still parsed. */
bool wh_policy_parse(struct wh_bytes definition, struct wh_policy_args *args,
		     struct wh_error *error);

/* The queue's own arguments win over the policy's, except that the lower of two limits wins. */
void wh_policy_merge(struct wh_meta_queue_args *own, const struct wh_meta_queue_args *policy);

/* Writes the entries of the definition that results from a regular and an operator policy. */
void wh_policy_combine(struct wh_writer *combined, struct wh_bytes regular,
		       struct wh_bytes override);

/* policy.c */

struct wh_policy *wh_policy_find(const struct wh_vhost *vhost, enum wh_policy_class policy_class,
				 struct wh_bytes name);

/* Any policy of the same name and class must be unlinked first. The new policy applies to queues
 * and exchanges that are created from now on; the caller updates the others. */
struct wh_policy *wh_policy_add(struct wh_meta *meta, struct wh_vhost *vhost,
				enum wh_policy_class policy_class, struct wh_bytes table,
				uint64_t store_id);

/* To delete a policy: unlink it, update all that may use it, and destroy it. */
void wh_policy_unlink(struct wh_meta *meta, struct wh_policy *policy);
void wh_policy_destroy(struct wh_meta *meta, struct wh_policy *policy);

/* These return a single enum wh_policy_target, or 0 if no policy can apply. */
unsigned wh_policy_target_of_queue(const struct wh_meta_queue_options *options);
unsigned wh_policy_target_of(const struct wh_resource *resource);

bool wh_policy_outranks(const struct wh_policy *policy, const struct wh_policy *other);

struct wh_error wh_policy_undecided_error(const struct wh_policy *policy, unsigned target,
					  struct wh_bytes name);

/* Sets a new resource's `policies` to those `selected`, one for each class. NULL has them selected
 * on the calling thread, which is for a restore, and for a resource to which none can apply. */
void wh_policies_set(struct wh_meta *meta, struct wh_resource *resource,
		     const struct wh_policy_match *selected);

/* Writes the entries of the effective definition of a queue's two policies. */
void wh_policies_write_effective(struct wh_writer *definition, const struct wh_resource *queue);

/* Merges that definition into the queue's own arguments. */
void wh_policies_apply(const struct wh_resource *queue, struct wh_meta_queue_args *arguments);

/* Gives a queue or an exchange its newly selected policy of one class, if that differs. */
void wh_policy_change(struct wh_meta *meta, struct wh_resource *resource,
		      enum wh_policy_class policy_class, struct wh_policy_match selected);
