/* Finds the policies that apply to a name. The service thread does the matching, on a snapshot of
 * the vhost's policies, since those may change meanwhile. */
#pragma once

#include "control/meta/policy.h"

/* The limit for all of a vhost's patterns of one class, so that many slow ones cannot add up. */
#define WH_SELECT_STEPS_MAX 250000

/* Owner: as for its work. */
struct wh_policy_selection {
	struct wh_work work;
	struct wh_policy_snapshot *snapshot; /* NULL if the vhost has no policy */
	struct {
		size_t first, end;
	} tried[WH_POLICY_CLASSES]; /* the snapshot's entries that are tried, best first */
	unsigned target;
	struct wh_name name;
	/* The result. Its policies may be gone unless the selection is current. */
	struct wh_policy_match selected[WH_POLICY_CLASSES];
};

/* Prepares to try all of the vhost's policies. The work's `done` and `context` are left to set. */
void wh_policy_selection_init(struct wh_policy_selection *selection, struct wh_meta *meta,
			      struct wh_vhost *vhost, unsigned target, struct wh_bytes name);
void wh_policy_selection_free(struct wh_policy_selection *selection, struct wh_meta *meta);

/* Tries only this class and, unless it is NULL, only this policy of the vhost. */
void wh_policy_selection_narrow(struct wh_policy_selection *selection,
				enum wh_policy_class policy_class, const struct wh_policy *policy);

/* Finds the result on the calling thread, and returns true, if that takes no match. */
bool wh_policy_selection_try(struct wh_policy_selection *selection);

/* Whether it was made for this name, and no policy of the vhost has changed since. */
bool wh_policy_selection_is_current(const struct wh_policy_selection *selection,
				    const struct wh_vhost *vhost, unsigned target,
				    struct wh_bytes name);

/* Call it whenever a policy joins or leaves the vhost. */
void wh_policy_snapshot_outdate(struct wh_meta *meta, struct wh_vhost *vhost);
