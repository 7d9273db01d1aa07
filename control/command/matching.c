/* The steps of a change that match patterns. The service thread does that for a batch of objects at
 * a time. No other command runs meanwhile, so permissions and policies stay as they are, but
 * clients may remove the objects. A result therefore looks its object up again. */
#include "control/command/job.h"
#include "control/conn/authorize.h"
#include "control/conn/consumer.h"
#include "control/meta/exchange.h"
#include "control/meta/selection.h"

/* Owner of both: as for their work. */
struct consumer_check {
	struct wh_pattern_work matching;
	wh_id channel, consumer;
	struct wh_name tag;
};

struct reselection {
	struct wh_policy_selection selection;
	wh_id resource;
	bool tries_only_added;
};

static void on_consumer_checked(struct wh_work *work)
{
	struct consumer_check *check = WH_CONTAINER_OF(work, struct consumer_check, matching.work);
	struct wh_job *job = work->context;
	struct wh_ctrl_channel *channel = wh_ctrl_channel_find(job->conns, check->channel);
	const struct wh_ctrl_consumer *consumer =
		channel != NULL ? wh_ctrl_consumer_find(channel, wh_name_bytes(&check->tag)) : NULL;

	if (check->matching.result != WH_MATCH && consumer != NULL &&
	    consumer->id == check->consumer) {
		struct wh_error error = wh_ctrl_access_error(channel->connection, WH_READ, false,
							     consumer->queue->options.name);

		wh_ctrl_channel_fail(channel, &error);
	}
	wh_pattern_free(check->matching.pattern);
	wh_heap_free(job->base->heap, check);
	wh_job_on_work_done(job);
}

void wh_job_reauthorize_consumer(struct wh_job *job, const struct wh_ctrl_consumer *consumer)
{
	const struct wh_ctrl_channel *channel =
		wh_ctrl_channel_find(job->conns, consumer->channel->id);
	const struct wh_meta_queue_options *queue = &consumer->queue->options;
	struct wh_pattern *pattern;

	if (channel == NULL || queue->is_reply_to ||
	    wh_ctrl_allows_all(channel->connection, WH_READ, &pattern))
		return;

	struct consumer_check *check = wh_heap_alloc(job->base->heap, sizeof(*check));

	wh_pattern_work_init(&check->matching, pattern, queue->name, UINT32_MAX);
	check->channel = channel->id;
	check->consumer = consumer->id;
	check->tag = wh_name_of(consumer->tag.name);
	wh_job_submit(job, &check->matching.work, on_consumer_checked);
}

static void on_pattern_tried(struct wh_work *work)
{
	struct wh_pattern_work *matching = WH_CONTAINER_OF(work, struct wh_pattern_work, work);
	struct wh_job *job = work->context;

	if (matching->result == WH_MATCH_UNDECIDED && job->done.outcome <= WH_CREATED)
		wh_job_fail(
			job, WH_REFUSED,
			"the pattern takes too many steps to match the name '%.*s'; simplify it",
			WH_BYTES_ARGS(wh_name_bytes(&matching->name)));
	wh_pattern_free(matching->pattern);
	wh_heap_free(job->base->heap, matching);
	wh_job_on_work_done(job);
}

void wh_job_try_pattern(struct wh_job *job, const struct wh_resource *resource)
{
	if (job->done.outcome > WH_CREATED || wh_pattern_covers_all(job->candidate) ||
	    (job->candidate_targets & wh_policy_target_of(resource)) == 0)
		return;

	struct wh_pattern_work *matching = wh_heap_alloc(job->base->heap, sizeof(*matching));

	wh_pattern_work_init(matching, job->candidate, resource->named.name, WH_SELECT_STEPS_MAX);
	wh_job_submit(job, &matching->work, on_pattern_tried);
}

static enum wh_policy_class changed_class(const struct wh_job *job)
{
	return (job->added != NULL ? job->added : job->removed)->policy_class;
}

static struct wh_resource *find_resource(const struct wh_job *job,
					 const struct wh_policy_selection *selection)
{
	struct wh_bytes name = wh_name_bytes(&selection->name);

	if (selection->target == WH_POLICY_EXCHANGE) {
		struct wh_exchange *exchange = wh_exchange_find(job->vhost, name);

		return exchange != NULL ? &exchange->resource : NULL;
	}

	struct wh_meta_queue *queue = wh_meta_queue_find(job->vhost, name);

	return queue != NULL ? &queue->resource : NULL;
}

/* Frees the reselection. */
static void apply(struct wh_job *job, struct reselection *reselection)
{
	struct wh_resource *resource = find_resource(job, &reselection->selection);
	struct wh_policy_match selected = reselection->selection.selected[changed_class(job)];

	if (resource != NULL && resource->id == reselection->resource && !resource->is_deleted &&
	    (selected.policy != NULL || !reselection->tries_only_added))
		wh_policy_change(job->meta, resource, changed_class(job), selected);
	wh_policy_selection_free(&reselection->selection, job->meta);
	wh_heap_free(job->base->heap, reselection);
}

static void on_reselected(struct wh_work *work)
{
	struct wh_job *job = work->context;

	apply(job, WH_CONTAINER_OF(work, struct reselection, selection.work));
	wh_job_on_work_done(job);
}

void wh_job_reapply_policy(struct wh_job *job, const struct wh_resource *resource)
{
	struct wh_policy_match current = resource->policies[changed_class(job)];
	unsigned target = wh_policy_target_of(resource);
	bool tries_all =
		current.is_undecided || (current.policy != NULL && current.policy == job->removed);
	bool tries_added = job->added != NULL && (current.policy == NULL ||
						  wh_policy_outranks(job->added, current.policy));

	if (target == 0 || (!tries_all && !tries_added))
		return;

	struct reselection *reselection = wh_heap_alloc(job->base->heap, sizeof(*reselection));
	struct wh_policy_selection *selection = &reselection->selection;

	reselection->resource = resource->id;
	reselection->tries_only_added = !tries_all;
	wh_policy_selection_init(selection, job->meta, job->vhost, target, resource->named.name);
	wh_policy_selection_narrow(selection, changed_class(job), tries_all ? NULL : job->added);
	if (wh_policy_selection_try(selection))
		apply(job, reselection);
	else
		wh_job_submit(job, &selection->work, on_reselected);
}
