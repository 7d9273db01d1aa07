#include "control/topology/policy.h"

#include "control/topology/exchange.h"

/* For all of a virtual host's patterns together, or many slow ones would stall control. */
#define CHOICE_STEPS_MAX 250000
#define STEPS_PER_USUAL_MATCH 32

static struct wh_policy *policy_at(const struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_policy, vhost_link);
}

struct wh_policy *wh_policy_find(const struct wh_vhost *vhost, struct wh_bytes name)
{
	WH_LIST_FOR_EACH(link, &vhost->policies) {
		if (wh_bytes_equal(policy_at(link)->name, name))
			return policy_at(link);
	}
	return NULL;
}

/* Among equals the first name does, so that a restart changes nothing. */
static bool prevails(const struct wh_policy *one, const struct wh_policy *other)
{
	if (one->priority != other->priority)
		return one->priority > other->priority;

	int order =
		memcmp(one->name.data, other->name.data, WH_MIN(one->name.size, other->name.size));

	return order != 0 ? order < 0 : one->name.size < other->name.size;
}

struct wh_policy *wh_policy_add(struct wh_control *control, struct wh_vhost *vhost,
				struct wh_bytes table, uint64_t stored_key)
{
	struct wh_policy *policy = wh_heap_zalloc(control->heap, sizeof(*policy));
	struct wh_value priority = wh_table_find(table, "priority");
	struct wh_list *before = vhost->policies.next;
	char complaint[WH_PATTERN_COMPLAINT_BYTES];
	struct wh_error error;

	wh_kept_update(control, &policy->kept, WH_KEPT_POLICY, table, stored_key);
	policy->vhost = vhost;
	policy->name = wh_field(policy->kept.table, "name");
	policy->definition = wh_field_of(policy->kept.table, "definition", WH_VALUE_TABLE);
	policy->priority = wh_value_is_integer(priority) ? wh_value_integer(priority) : 0;
	policy->pattern = wh_pattern_compile(control->heap, wh_field(table, "pattern"), complaint);
	if (wh_policy_read(policy->definition, &policy->effect, &error))
		policy->targets = wh_policy_targets(wh_field(table, "apply_to"));
	while (before != &vhost->policies && prevails(policy_at(before), policy))
		before = before->next;
	wh_list_append(before, &policy->vhost_link);
	wh_roster_add(&control->policies, &policy->roster_link);
	vhost->policy_count++;
	return policy;
}

void wh_policy_withdraw(struct wh_control *control, struct wh_policy *policy)
{
	wh_list_remove(&policy->vhost_link);
	wh_roster_remove(&control->policies, &policy->roster_link);
	policy->vhost->policy_count--;
}

void wh_policy_destroy(struct wh_control *control, struct wh_policy *policy)
{
	wh_kept_forget(control, &policy->kept);
	wh_pattern_free(policy->pattern);
	wh_heap_free(control->heap, policy);
}

/* As in RabbitMQ, the default exchange takes none. */
static unsigned target_of(const struct wh_terminus *terminus)
{
	if (terminus->is_exchange)
		return terminus->named.name.size > 0 ? WH_POLICY_EXCHANGE : 0;

	const struct wh_queue *queue = WH_CONTAINER_OF(terminus, const struct wh_queue, terminus);

	if (queue->options.for_replies || wh_queue_is_holder(queue))
		return 0;
	return queue->options.quorum ? WH_POLICY_QUORUM : WH_POLICY_CLASSIC;
}

static bool matches(const struct wh_policy *policy, const struct wh_terminus *terminus,
		    uint32_t *steps_left)
{
	return (policy->targets & target_of(terminus)) != 0 &&
	       wh_pattern_matches_within(policy->pattern, terminus->named.name, steps_left);
}

static const struct wh_policy *choose(const struct wh_terminus *terminus, uint32_t *steps_left)
{
	WH_LIST_FOR_EACH(link, &terminus->vhost->policies) {
		if (matches(policy_at(link), terminus, steps_left))
			return policy_at(link);
	}
	return NULL;
}

const struct wh_policy *wh_policy_choose(const struct wh_terminus *terminus)
{
	return choose(terminus, &(uint32_t){ CHOICE_STEPS_MAX });
}

size_t wh_policy_reconsider(struct wh_control *control, struct wh_terminus *terminus,
			    const struct wh_policy *added, const struct wh_policy *withdrawn)
{
	const struct wh_policy *current = terminus->policy;
	uint32_t steps_left = CHOICE_STEPS_MAX;
	size_t looked_at = 1;

	if (current != NULL && current == withdrawn) {
		terminus->policy = choose(terminus, &steps_left);
		looked_at = terminus->vhost->policy_count;
	} else if (added != NULL && (current == NULL || prevails(added, current)) &&
		   matches(added, terminus, &steps_left)) {
		terminus->policy = added;
	}
	looked_at += (CHOICE_STEPS_MAX - steps_left) / STEPS_PER_USUAL_MATCH;
	if (terminus->policy == current)
		return looked_at;
	if (terminus->is_exchange)
		wh_exchange_apply_policy(control,
					 WH_CONTAINER_OF(terminus, struct wh_exchange, terminus));
	else
		wh_queue_apply_policy(control,
				      WH_CONTAINER_OF(terminus, struct wh_queue, terminus));
	return looked_at;
}
