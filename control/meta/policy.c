#include "control/meta/policy.h"

#include "control/meta/exchange.h"

/* For all of a virtual host's patterns of one class, or many slow ones would stall control. */
#define CHOICE_STEPS_MAX 250000
#define STEPS_PER_USUAL_MATCH 32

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
				enum wh_policy_class policy_class, struct wh_bytes table,
				uint64_t stored_key)
{
	struct wh_policy *policy = wh_heap_zalloc(control->heap, sizeof(*policy));
	struct wh_value priority = wh_table_find(table, "priority");
	struct wh_list *before = vhost->policies[policy_class].next;
	char complaint[WH_PATTERN_COMPLAINT_BYTES];
	struct wh_error error;

	wh_kept_update(control, &policy->kept,
		       policy_class == WH_OPERATOR_POLICY ? WH_KEPT_OPERATOR_POLICY
							  : WH_KEPT_POLICY,
		       table, stored_key);
	policy->vhost = vhost;
	policy->policy_class = policy_class;
	policy->name = wh_field(policy->kept.table, "name");
	policy->definition = wh_field_of(policy->kept.table, "definition", WH_VALUE_TABLE);
	policy->priority = wh_value_is_integer(priority) ? wh_value_integer(priority) : 0;
	policy->pattern = wh_pattern_compile(control->heap, wh_field(table, "pattern"), complaint);
	/* One that format 1 stored may have any dead-letter-strategy, and its other keys still
	 * hold. */
	wh_policy_read(policy->definition, &policy->effect, &error);
	policy->targets = wh_policy_targets_of(table, policy_class);
	while (before != &vhost->policies[policy_class] && prevails(policy_at(before), policy))
		before = before->next;
	wh_list_append(before, &policy->vhost_link);
	wh_registry_add(&control->policies, &policy->registry_link);
	vhost->policy_count++;
	return policy;
}

void wh_policy_withdraw(struct wh_control *control, struct wh_policy *policy)
{
	wh_list_remove(&policy->vhost_link);
	wh_registry_remove(&control->policies, &policy->registry_link);
	policy->vhost->policy_count--;
}

void wh_policy_destroy(struct wh_control *control, struct wh_policy *policy)
{
	wh_kept_forget(control, &policy->kept);
	wh_pattern_free(policy->pattern);
	wh_heap_free(control->heap, policy);
}

unsigned wh_policy_target_of_queue(const struct wh_queue_options *options)
{
	if (wh_queue_is_internal(options))
		return 0;
	return options->quorum ? WH_POLICY_QUORUM : WH_POLICY_CLASSIC;
}

/* As in RabbitMQ, the default exchange takes none. */
unsigned wh_policy_target_of(const struct wh_terminus *terminus)
{
	if (terminus->is_exchange)
		return terminus->named.name.size > 0 ? WH_POLICY_EXCHANGE : 0;
	return wh_policy_target_of_queue(
		&WH_CONTAINER_OF(terminus, const struct wh_queue, terminus)->options);
}

static struct wh_policy_choice try_policy(const struct wh_policy *policy, unsigned target,
					  struct wh_bytes name, uint32_t *steps_left)
{
	enum wh_match match = (policy->targets & target) != 0
				      ? wh_pattern_match_within(policy->pattern, name, steps_left)
				      : WH_NO_MATCH;

	return (struct wh_policy_choice){ match != WH_NO_MATCH ? policy : NULL,
					  match == WH_MATCH_UNDECIDED };
}

static struct wh_policy_choice choose(const struct wh_list *policies, unsigned target,
				      struct wh_bytes name, uint32_t *steps_left)
{
	WH_LIST_FOR_EACH(link, policies) {
		struct wh_policy_choice choice =
			try_policy(policy_at(link), target, name, steps_left);

		if (choice.policy != NULL)
			return choice;
	}
	return (struct wh_policy_choice){ 0 };
}

static struct wh_error undecided(const struct wh_policy *policy, unsigned target,
				 struct wh_bytes name)
{
	return wh_error_of(WH_PRECONDITION_FAILED, WH_NO_METHOD,
			   "matching takes too many steps at policy '%.*s' for %s '%.*s' in vhost "
			   "'%.*s'",
			   WH_BYTES_ARGS(policy->name),
			   target == WH_POLICY_EXCHANGE ? "exchange" : "queue", WH_BYTES_ARGS(name),
			   WH_BYTES_ARGS(policy->vhost->named.name));
}

bool wh_policies_are_decided(const struct wh_vhost *vhost, unsigned target, struct wh_bytes name,
			     struct wh_error *error)
{
	for (unsigned policy_class = 0; policy_class < WH_POLICY_CLASSES; policy_class++) {
		struct wh_policy_choice choice = choose(&vhost->policies[policy_class], target,
							name, &(uint32_t){ CHOICE_STEPS_MAX });

		if (choice.is_undecided) {
			*error = undecided(choice.policy, target, name);
			return false;
		}
	}
	return true;
}

static size_t usual_matches(uint32_t steps_left)
{
	return (CHOICE_STEPS_MAX - steps_left) / STEPS_PER_USUAL_MATCH;
}

bool wh_policy_pattern_decides(const struct wh_pattern *pattern, struct wh_bytes name, size_t *cost)
{
	uint32_t steps_left = CHOICE_STEPS_MAX;
	enum wh_match match = wh_pattern_match_within(pattern, name, &steps_left);

	*cost += 1 + usual_matches(steps_left);
	return match != WH_MATCH_UNDECIDED;
}

static void take(struct wh_control *control, struct wh_terminus *terminus,
		 enum wh_policy_class policy_class, struct wh_policy_choice choice)
{
	terminus->choices[policy_class] = choice;
	if (!choice.is_undecided)
		return;

	struct wh_error error =
		undecided(choice.policy, wh_policy_target_of(terminus), terminus->named.name);

	wh_control_log(control, "%s; it %s until the pattern is simpler", error.text,
		       terminus->is_exchange ? "has that policy" : "refuses publishes");
}

void wh_policies_choose(struct wh_control *control, struct wh_terminus *terminus)
{
	for (unsigned policy_class = 0; policy_class < WH_POLICY_CLASSES; policy_class++)
		take(control, terminus, policy_class,
		     choose(&terminus->vhost->policies[policy_class], wh_policy_target_of(terminus),
			    terminus->named.name, &(uint32_t){ CHOICE_STEPS_MAX }));
}

size_t wh_policy_reconsider(struct wh_control *control, struct wh_terminus *terminus,
			    const struct wh_policy *added, const struct wh_policy *withdrawn)
{
	enum wh_policy_class policy_class =
		added != NULL ? added->policy_class : withdrawn->policy_class;
	struct wh_policy_choice current = terminus->choices[policy_class], next = current;
	unsigned target = wh_policy_target_of(terminus);
	uint32_t steps_left = CHOICE_STEPS_MAX;
	size_t looked_at = 1;

	if (current.is_undecided || (current.policy != NULL && current.policy == withdrawn)) {
		next = choose(&terminus->vhost->policies[policy_class], target,
			      terminus->named.name, &steps_left);
		looked_at = terminus->vhost->policy_count;
	} else if (added != NULL && (current.policy == NULL || prevails(added, current.policy))) {
		next = try_policy(added, target, terminus->named.name, &steps_left);
		next = next.policy != NULL ? next : current;
	}
	looked_at += usual_matches(steps_left);
	if (next.policy == current.policy && next.is_undecided == current.is_undecided)
		return looked_at;
	take(control, terminus, policy_class, next);
	if (terminus->is_exchange)
		wh_exchange_apply_policy(control,
					 WH_CONTAINER_OF(terminus, struct wh_exchange, terminus));
	else
		wh_queue_apply_policy(control,
				      WH_CONTAINER_OF(terminus, struct wh_queue, terminus));
	return looked_at;
}

static bool is_undecided(const struct wh_terminus *queue)
{
	return queue->choices[WH_REGULAR_POLICY].is_undecided ||
	       queue->choices[WH_OPERATOR_POLICY].is_undecided;
}

static struct wh_bytes definition_of(struct wh_policy_choice choice)
{
	return choice.policy != NULL ? choice.policy->definition : wh_text("");
}

void wh_policies_write_effective(struct wh_writer *definition, const struct wh_terminus *queue)
{
	if (is_undecided(queue)) {
		wh_write_integer(wh_entry(definition, "max-length"), 0);
		wh_write_string(wh_entry(definition, "overflow"),
				wh_text(wh_overflow_names[WH_REJECT_PUBLISH]));
	} else {
		wh_policy_combine(definition, definition_of(queue->choices[WH_REGULAR_POLICY]),
				  definition_of(queue->choices[WH_OPERATOR_POLICY]));
	}
}

void wh_policies_apply(const struct wh_terminus *queue, struct wh_queue_arguments *arguments)
{
	uint8_t buffer[WH_POLICY_CLASSES * WH_KEPT_BYTES_MAX];
	struct wh_writer definition = wh_writer_of(buffer, sizeof(buffer));
	struct wh_policy_effect effect;
	struct wh_error error;

	wh_policies_write_effective(&definition, queue);
	if (wh_written(&definition).size == 0)
		return;
	wh_policy_read(wh_written(&definition), &effect, &error);
	/* With a limit of 0, the queue's own drop-head would empty it. */
	arguments->has_overflow &= !is_undecided(queue);
	wh_policy_merge(arguments, &effect.queue);
}
