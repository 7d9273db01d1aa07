#include "control/meta/policy.h"

#include "control/meta/exchange.h"
#include "control/meta/persist.h"

/* The limit for all of a vhost's patterns of one class, so that many slow ones cannot add up. */
#define SELECT_STEPS_MAX 250000
#define STEPS_PER_TYPICAL_MATCH 32

static struct wh_policy *policy_at(const struct wh_list *link)
{
	return WH_CONTAINER_OF(link, struct wh_policy, vhost_link);
}

struct wh_policy *wh_policy_find(const struct wh_vhost *vhost, enum wh_policy_class policy_class,
				 struct wh_bytes name)
{
	WH_LIST_FOR_EACH(link, &vhost->policies[policy_class]) {
		if (wh_bytes_equal(policy_at(link)->name, name))
			return policy_at(link);
	}
	return NULL;
}

/* At equal priority the name that sorts first wins, so that a restart changes nothing. */
static bool outranks(const struct wh_policy *policy, const struct wh_policy *other)
{
	if (policy->priority != other->priority)
		return policy->priority > other->priority;

	int order = memcmp(policy->name.data, other->name.data,
			   WH_MIN(policy->name.size, other->name.size));

	return order != 0 ? order < 0 : policy->name.size < other->name.size;
}

struct wh_policy *wh_policy_add(struct wh_meta *meta, struct wh_vhost *vhost,
				enum wh_policy_class policy_class, struct wh_bytes table,
				uint64_t store_id)
{
	struct wh_policy *policy = wh_heap_zalloc(meta->heap, sizeof(*policy));
	struct wh_list *before = vhost->policies[policy_class].next;
	char problem[WH_PATTERN_ERROR_BYTES];
	struct wh_error error;

	wh_meta_record_put(meta, &policy->record,
			   policy_class == WH_OPERATOR_POLICY ? WH_META_OPERATOR_POLICY
							      : WH_META_POLICY,
			   table, store_id);
	policy->vhost = vhost;
	policy->policy_class = policy_class;
	policy->name = wh_field(policy->record.table, "name");
	policy->definition = wh_field_of(policy->record.table, "definition", WH_VALUE_TABLE);
	policy->priority = wh_integer_field(table, "priority");
	policy->pattern = wh_pattern_compile(meta->heap, wh_field(table, "pattern"), problem);
	/* Ignore errors: store format 1 allowed any dead-letter-strategy. The other keys apply. */
	wh_policy_parse(policy->definition, &policy->args, &error);
	policy->targets = wh_policy_targets_of(table, policy_class);
	while (before != &vhost->policies[policy_class] && outranks(policy_at(before), policy))
		before = before->next;
	wh_list_append(before, &policy->vhost_link);
	wh_registry_add(&meta->policies, &policy->registry_link);
	vhost->policy_count++;
	return policy;
}

void wh_policy_unlink(struct wh_meta *meta, struct wh_policy *policy)
{
	wh_list_remove(&policy->vhost_link);
	wh_registry_remove(&meta->policies, &policy->registry_link);
	policy->vhost->policy_count--;
}

void wh_policy_destroy(struct wh_meta *meta, struct wh_policy *policy)
{
	wh_meta_record_delete(meta, &policy->record);
	wh_pattern_free(policy->pattern);
	wh_heap_free(meta->heap, policy);
}

unsigned wh_policy_target_of_queue(const struct wh_meta_queue_options *options)
{
	if (wh_meta_queue_is_internal(options))
		return 0;
	return options->quorum ? WH_POLICY_QUORUM : WH_POLICY_CLASSIC;
}

/* As in RabbitMQ, no policy applies to the default exchange. */
unsigned wh_policy_target_of(const struct wh_resource *resource)
{
	if (resource->is_exchange)
		return resource->named.name.size > 0 ? WH_POLICY_EXCHANGE : 0;
	return wh_policy_target_of_queue(
		&WH_CONTAINER_OF(resource, const struct wh_meta_queue, resource)->options);
}

static struct wh_policy_match try_policy(const struct wh_policy *policy, unsigned target,
					 struct wh_bytes name, uint32_t *steps_left)
{
	enum wh_match match = (policy->targets & target) != 0
				      ? wh_pattern_match_within(policy->pattern, name, steps_left)
				      : WH_NO_MATCH;

	return (struct wh_policy_match){ match != WH_NO_MATCH ? policy : NULL,
					 match == WH_MATCH_UNDECIDED };
}

static struct wh_policy_match select_policy(const struct wh_list *policies, unsigned target,
					    struct wh_bytes name, uint32_t *steps_left)
{
	WH_LIST_FOR_EACH(link, policies) {
		struct wh_policy_match selected =
			try_policy(policy_at(link), target, name, steps_left);

		if (selected.policy != NULL)
			return selected;
	}
	return (struct wh_policy_match){ 0 };
}

static struct wh_error undecided_error(const struct wh_policy *policy, unsigned target,
				       struct wh_bytes name)
{
	return WH_PRECONDITION_ERROR(
		"matching takes too many steps at policy '%.*s' for %s '%.*s' in vhost "
		"'%.*s'",
		WH_BYTES_ARGS(policy->name), target == WH_POLICY_EXCHANGE ? "exchange" : "queue",
		WH_BYTES_ARGS(name), WH_BYTES_ARGS(policy->vhost->named.name));
}

bool wh_policies_are_decidable(const struct wh_vhost *vhost, unsigned target, struct wh_bytes name,
			       struct wh_error *error)
{
	for (unsigned policy_class = 0; policy_class < WH_POLICY_CLASSES; policy_class++) {
		struct wh_policy_match selected =
			select_policy(&vhost->policies[policy_class], target, name,
				      &(uint32_t){ SELECT_STEPS_MAX });

		if (selected.is_undecided) {
			*error = undecided_error(selected.policy, target, name);
			return false;
		}
	}
	return true;
}

static size_t cost_in_matches(uint32_t steps_left)
{
	return (SELECT_STEPS_MAX - steps_left) / STEPS_PER_TYPICAL_MATCH;
}

bool wh_policy_pattern_is_decidable(const struct wh_pattern *pattern, struct wh_bytes name,
				    size_t *cost)
{
	uint32_t steps_left = SELECT_STEPS_MAX;
	enum wh_match match = wh_pattern_match_within(pattern, name, &steps_left);

	*cost += 1 + cost_in_matches(steps_left);
	return match != WH_MATCH_UNDECIDED;
}

static void set_match(struct wh_meta *meta, struct wh_resource *resource,
		      enum wh_policy_class policy_class, struct wh_policy_match selected)
{
	resource->policies[policy_class] = selected;
	if (!selected.is_undecided)
		return;

	struct wh_error error = undecided_error(selected.policy, wh_policy_target_of(resource),
						resource->named.name);

	wh_control_log(meta->base, "%s; it %s until the pattern is simpler", error.text,
		       resource->is_exchange ? "has that policy" : "refuses publishes");
}

void wh_policies_select(struct wh_meta *meta, struct wh_resource *resource)
{
	for (unsigned policy_class = 0; policy_class < WH_POLICY_CLASSES; policy_class++)
		set_match(meta, resource, policy_class,
			  select_policy(&resource->vhost->policies[policy_class],
					wh_policy_target_of(resource), resource->named.name,
					&(uint32_t){ SELECT_STEPS_MAX }));
}

size_t wh_policy_reapply(struct wh_meta *meta, struct wh_resource *resource,
			 const struct wh_policy *added, const struct wh_policy *removed)
{
	enum wh_policy_class policy_class =
		added != NULL ? added->policy_class : removed->policy_class;
	struct wh_policy_match current = resource->policies[policy_class], next = current;
	unsigned target = wh_policy_target_of(resource);
	uint32_t steps_left = SELECT_STEPS_MAX;
	size_t cost = 1;

	if (current.is_undecided || (current.policy != NULL && current.policy == removed)) {
		next = select_policy(&resource->vhost->policies[policy_class], target,
				     resource->named.name, &steps_left);
		cost = resource->vhost->policy_count;
	} else if (added != NULL && (current.policy == NULL || outranks(added, current.policy))) {
		next = try_policy(added, target, resource->named.name, &steps_left);
		next = next.policy != NULL ? next : current;
	}
	cost += cost_in_matches(steps_left);
	if (next.policy == current.policy && next.is_undecided == current.is_undecided)
		return cost;
	set_match(meta, resource, policy_class, next);
	if (resource->is_exchange)
		wh_exchange_apply_policy(meta,
					 WH_CONTAINER_OF(resource, struct wh_exchange, resource));
	else
		wh_meta_queue_apply_policy(
			WH_CONTAINER_OF(resource, struct wh_meta_queue, resource));
	return cost;
}

static bool is_undecided(const struct wh_resource *queue)
{
	return queue->policies[WH_REGULAR_POLICY].is_undecided ||
	       queue->policies[WH_OPERATOR_POLICY].is_undecided;
}

static struct wh_bytes definition_of(struct wh_policy_match selected)
{
	return selected.policy != NULL ? selected.policy->definition : wh_text("");
}

void wh_policies_write_effective(struct wh_writer *definition, const struct wh_resource *queue)
{
	if (is_undecided(queue)) {
		wh_write_integer(wh_entry(definition, "max-length"), 0);
		wh_write_string(wh_entry(definition, "overflow"),
				wh_text(wh_overflow_names[WH_REJECT_PUBLISH]));
	} else {
		wh_policy_combine(definition, definition_of(queue->policies[WH_REGULAR_POLICY]),
				  definition_of(queue->policies[WH_OPERATOR_POLICY]));
	}
}

void wh_policies_apply(const struct wh_resource *queue, struct wh_meta_queue_args *arguments)
{
	uint8_t buffer[WH_POLICY_CLASSES * WH_META_RECORD_BYTES_MAX];
	struct wh_writer definition = wh_writer_of(buffer, sizeof(buffer));
	struct wh_policy_args args;
	struct wh_error error;

	wh_policies_write_effective(&definition, queue);
	if (wh_written(&definition).size == 0)
		return;
	wh_policy_parse(wh_written(&definition), &args, &error);
	/* Undecided means a max-length of 0, at which the queue's own drop-head would empty it. */
	arguments->has_overflow &= !is_undecided(queue);
	wh_policy_merge(arguments, &args.queue);
}
