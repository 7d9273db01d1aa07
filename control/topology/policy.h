/* Policies give arguments to the queues and exchanges whose names they match. One applies to each:
 * that with the highest priority. */
#pragma once

#include "control/access/pattern.h"
#include "control/topology/queue.h"

#define WH_POLICIES_MAX 4096 /* in one virtual host */

/* What a definition asks for. Owner: whoever holds it. */
struct wh_policy_effect {
	struct wh_queue_arguments queue;
	struct wh_exchange_rules exchange;
};

/* Owner: the control core. */
struct wh_policy {
	struct wh_vhost *vhost;
	struct wh_kept kept; /* vhost, name, pattern, apply_to, priority, definition */
	struct wh_bytes name, definition;
	struct wh_pattern *pattern;
	int64_t priority;
	unsigned targets;
	struct wh_policy_effect effect;
	struct wh_list vhost_link, roster_link;
};

enum wh_policy_target {
	WH_POLICY_CLASSIC = 1 << 0,
	WH_POLICY_QUORUM = 1 << 1,
	WH_POLICY_STREAM = 1 << 2,
	WH_POLICY_EXCHANGE = 1 << 3,
};

enum wh_policy_key {
	WH_POLICY_KEY_UNKNOWN, /* a policy that has one is refused */
	WH_POLICY_KEY_IGNORED, /* it is kept, and has no effect */
	WH_POLICY_KEY_HONOURED,
};

/* policy_terms.c; any thread may call these. */

/* The targets that a word for "apply-to" stands for, or 0. The empty one is "all". */
unsigned wh_policy_targets(struct wh_bytes apply_to);

enum wh_policy_key wh_policy_key_of(struct wh_bytes key);

/* Returns false, with the reason in `error`, if something in it is not valid. */
bool wh_policy_read(struct wh_bytes definition, struct wh_policy_effect *effect,
		    struct wh_error *error);

/* A queue's own arguments prevail, except that of two limits the lower one does. */
void wh_policy_merge(struct wh_queue_arguments *own, const struct wh_queue_arguments *policy);

/* policy.c */

struct wh_policy *wh_policy_find(const struct wh_vhost *vhost, struct wh_bytes name);

/* Its namesake, if there is one, must be withdrawn. It applies to what is made from now on. */
struct wh_policy *wh_policy_add(struct wh_control *control, struct wh_vhost *vhost,
				struct wh_bytes table, uint64_t stored_key);

/* Deleting takes two calls. After the first nothing chooses it; by the second nothing has it. */
void wh_policy_withdraw(struct wh_control *control, struct wh_policy *policy);
void wh_policy_destroy(struct wh_control *control, struct wh_policy *policy);

/* The one that applies, or NULL. */
const struct wh_policy *wh_policy_choose(const struct wh_terminus *terminus);

/* Puts a change into effect on one queue or exchange. Either policy may be NULL. Returns what that
 * cost, in usual matches. */
size_t wh_policy_reconsider(struct wh_control *control, struct wh_terminus *terminus,
			    const struct wh_policy *added, const struct wh_policy *withdrawn);
