#include "control/meta/selection.h"

struct entry {
	const struct wh_policy *policy; /* never followed by the service thread */
	struct wh_pattern *pattern;
	unsigned targets;
};

/* A vhost's policies, class by class and best first. Owner: the control core, which changes nothing
 * but `references`. */
struct wh_policy_snapshot {
	size_t references;
	size_t ends[WH_POLICY_CLASSES];
	struct entry entries[];
};

static struct wh_policy_snapshot *take_snapshot(struct wh_meta *meta, const struct wh_vhost *vhost)
{
	struct wh_policy_snapshot *snapshot = wh_heap_alloc(
		meta->heap, sizeof(*snapshot) + vhost->policy_count * sizeof(struct entry));
	size_t count = 0;

	snapshot->references = 1;
	for (unsigned policy_class = 0; policy_class < WH_POLICY_CLASSES; policy_class++) {
		WH_LIST_FOR_EACH(link, &vhost->policies[policy_class]) {
			struct wh_policy *policy =
				WH_CONTAINER_OF(link, struct wh_policy, vhost_link);

			policy->snapshot_index = count;
			snapshot->entries[count++] =
				(struct entry){ policy, wh_pattern_hold(policy->pattern),
						policy->targets };
		}
		snapshot->ends[policy_class] = count;
	}
	return snapshot;
}

static void release(struct wh_meta *meta, struct wh_policy_snapshot *snapshot)
{
	if (snapshot == NULL || --snapshot->references > 0)
		return;
	for (size_t at = 0; at < snapshot->ends[WH_POLICY_CLASSES - 1]; at++)
		wh_pattern_free(snapshot->entries[at].pattern);
	wh_heap_free(meta->heap, snapshot);
}

void wh_policy_snapshot_outdate(struct wh_meta *meta, struct wh_vhost *vhost)
{
	release(meta, vhost->policy_snapshot);
	vhost->policy_snapshot = NULL;
}

static struct wh_policy_match select_in(const struct wh_policy_selection *selection,
					unsigned policy_class, uint32_t steps_left)
{
	for (size_t at = selection->tried[policy_class].first;
	     at < selection->tried[policy_class].end; at++) {
		const struct entry *entry = &selection->snapshot->entries[at];

		if ((entry->targets & selection->target) == 0)
			continue;

		enum wh_match match = wh_pattern_match_within(
			entry->pattern, wh_name_bytes(&selection->name), &steps_left);

		if (match != WH_NO_MATCH)
			return (struct wh_policy_match){ entry->policy,
							 match == WH_MATCH_UNDECIDED };
	}
	return (struct wh_policy_match){ 0 };
}

/* Returns whether every class is decided. */
static bool select_within(struct wh_policy_selection *selection, uint32_t steps)
{
	bool is_decided = true;

	for (unsigned policy_class = 0; policy_class < WH_POLICY_CLASSES; policy_class++) {
		selection->selected[policy_class] = select_in(selection, policy_class, steps);
		is_decided &= !selection->selected[policy_class].is_undecided;
	}
	return is_decided;
}

static void run(struct wh_work *work)
{
	select_within(WH_CONTAINER_OF(work, struct wh_policy_selection, work), WH_SELECT_STEPS_MAX);
}

bool wh_policy_selection_try(struct wh_policy_selection *selection)
{
	return select_within(selection, 0);
}

void wh_policy_selection_init(struct wh_policy_selection *selection, struct wh_meta *meta,
			      struct wh_vhost *vhost, unsigned target, struct wh_bytes name)
{
	*selection = (struct wh_policy_selection){ .work.run = run,
						   .target = target,
						   .name = wh_name_of(name) };
	if (vhost->policy_count == 0)
		return;
	if (vhost->policy_snapshot == NULL)
		vhost->policy_snapshot = take_snapshot(meta, vhost);
	selection->snapshot = vhost->policy_snapshot;
	selection->snapshot->references++;

	size_t first = 0;

	for (unsigned policy_class = 0; policy_class < WH_POLICY_CLASSES; policy_class++) {
		selection->tried[policy_class].first = first;
		first = selection->tried[policy_class].end =
			selection->snapshot->ends[policy_class];
	}
}

void wh_policy_selection_free(struct wh_policy_selection *selection, struct wh_meta *meta)
{
	release(meta, selection->snapshot);
}

void wh_policy_selection_narrow(struct wh_policy_selection *selection,
				enum wh_policy_class policy_class, const struct wh_policy *policy)
{
	for (unsigned other = 0; other < WH_POLICY_CLASSES; other++) {
		if (other != policy_class)
			selection->tried[other].end = 0;
	}
	if (policy == NULL)
		return;
	selection->tried[policy_class].first = policy->snapshot_index;
	selection->tried[policy_class].end = policy->snapshot_index + 1;
}

/* The selection holds its snapshot, so no newer one can have the same address. */
bool wh_policy_selection_is_current(const struct wh_policy_selection *selection,
				    const struct wh_vhost *vhost, unsigned target,
				    struct wh_bytes name)
{
	return selection->snapshot == vhost->policy_snapshot &&
	       (selection->snapshot != NULL || vhost->policy_count == 0) &&
	       selection->target == target && wh_bytes_equal(wh_name_bytes(&selection->name), name);
}
