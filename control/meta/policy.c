#include "control/meta/policy.h"

#include "control/meta/exchange.h"
#include "control/meta/persist.h"
#include "control/meta/selection.h"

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
bool wh_policy_outranks(const struct wh_policy *policy, const struct wh_policy *other)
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
	while (before != &vhost->policies[policy_class] &&
	       wh_policy_outranks(policy_at(before), policy))
		before = before->next;
	wh_list_append(before, &policy->vhost_link);
	wh_registry_add(&meta->policies, &policy->registry_link);
	vhost->policy_count++;
	wh_policy_snapshot_outdate(meta, vhost);
	return policy;
}

void wh_policy_unlink(struct wh_meta *meta, struct wh_policy *policy)
{
	wh_list_remove(&policy->vhost_link);
	wh_registry_remove(&meta->policies, &policy->registry_link);
	policy->vhost->policy_count--;
	wh_policy_snapshot_outdate(meta, policy->vhost);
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
	if (options->stream)
		return WH_POLICY_STREAM;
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

struct wh_error wh_policy_undecided_error(const struct wh_policy *policy, unsigned target,
					  struct wh_bytes name)
{
	return WH_PRECONDITION_ERROR(
		"matching takes too many steps at policy '%.*s' for %s '%.*s' in vhost "
		"'%.*s'",
		WH_BYTES_ARGS(policy->name), target == WH_POLICY_EXCHANGE ? "exchange" : "queue",
		WH_BYTES_ARGS(name), WH_BYTES_ARGS(policy->vhost->named.name));
}

static void set_match(struct wh_meta *meta, struct wh_resource *resource,
		      enum wh_policy_class policy_class, struct wh_policy_match selected)
{
	resource->policies[policy_class] = selected;
	if (!selected.is_undecided)
		return;

	struct wh_error error = wh_policy_undecided_error(
		selected.policy, wh_policy_target_of(resource), resource->named.name);

	wh_control_log_at(
		meta->base, WH_LOG_WARNING, "%s; it %s until the pattern is simpler", error.text,
		resource->is_exchange                               ? "has that policy"
		: wh_policy_target_of(resource) == WH_POLICY_STREAM ? "has no policy"
								    : "refuses publishes");
}

void wh_policies_set(struct wh_meta *meta, struct wh_resource *resource,
		     const struct wh_policy_match *selected)
{
	struct wh_policy_selection selection;

	if (selected == NULL) {
		wh_policy_selection_init(&selection, meta, resource->vhost,
					 wh_policy_target_of(resource), resource->named.name);
		selection.work.run(&selection.work);
		wh_policy_selection_free(&selection, meta);
		selected = selection.selected;
	}
	for (unsigned policy_class = 0; policy_class < WH_POLICY_CLASSES; policy_class++)
		set_match(meta, resource, policy_class, selected[policy_class]);
}

void wh_policy_change(struct wh_meta *meta, struct wh_resource *resource,
		      enum wh_policy_class policy_class, struct wh_policy_match selected)
{
	struct wh_policy_match current = resource->policies[policy_class];

	if (selected.policy == current.policy && selected.is_undecided == current.is_undecided)
		return;
	set_match(meta, resource, policy_class, selected);
	if (resource->is_exchange)
		wh_exchange_apply_policy(meta,
					 WH_CONTAINER_OF(resource, struct wh_exchange, resource));
	else
		wh_meta_queue_apply_policy(
			WH_CONTAINER_OF(resource, struct wh_meta_queue, resource));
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
