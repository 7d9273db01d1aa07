/* The commands that only look. */
#include "control/command/job.h"
#include "control/conn/consumer.h"
#include "control/meta/exchange.h"
#include "control/meta/policy.h"
#include "control/meta/topic_permission.h"

/* A row that waits for a data core. A queue is freed only after its shard has answered every
 * earlier query; anything else may be gone by then, and is looked up again. */
struct query {
	struct wh_completion completion;
	const struct wh_queue *queue;
	const struct wh_vhost *vhost;
	wh_id id, holder;
	unsigned core;
	struct wh_stats sum;
	struct wh_bytes name;
	uint8_t storage[];
};

static struct query *ask(struct wh_control *control, enum wh_stats_subject what, wh_id id,
			 struct wh_bytes name, wh_completion_fn *then)
{
	struct query *query = wh_heap_alloc(control->heap, sizeof(*query) + name.size);

	query->id = id;
	query->core = wh_id_core(id);
	query->name = wh_bytes_of(query->storage, name.size);
	wh_copy(query->storage, name);
	control->job->queries++;
	wh_completion_describe(control, &query->completion, query->core,
			       (struct wh_msg_stats){ .id = id, .what = what }, then);
	return query;
}

static struct query *query_of(struct wh_completion *completion)
{
	return WH_CONTAINER_OF(completion, struct query, completion);
}

static void end_query(struct wh_control *control, struct wh_completion *completion)
{
	control->job->queries--;
	wh_heap_free(control->heap, query_of(completion));
}

static bool is_wanted(const struct wh_control *control, const struct wh_vhost *vhost,
		      struct wh_bytes name)
{
	const struct wh_admin_job *job = control->job;

	return (job->vhost == NULL || job->vhost == vhost) &&
	       (!job->has_filter[0] || wh_bytes_equal(job->filters[0], name));
}

static void on_queue(struct wh_control *control, struct wh_completion *completion)
{
	if (!completion->answer.refused)
		wh_job_list(control,
			    (struct wh_subject){ .queue = query_of(completion)->queue,
						 .stats = (const void *)completion->tail.data });
	end_query(control, completion);
}

static void visit_queue(struct wh_control *control, struct wh_list *link)
{
	const struct wh_queue *queue = WH_VISITED(wh_queue, link);

	if (queue->options.for_replies ||
	    !is_wanted(control, queue->terminus.vhost, queue->options.name))
		return;
	if (control->job->needs_stats)
		ask(control, WH_STATS_OF_QUEUE, queue->terminus.id, wh_text(""), on_queue)->queue =
			queue;
	else
		wh_job_list(control, (struct wh_subject){ .queue = queue });
}

static void on_connection(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_subject subject = {
		.connection = wh_idmap_get(&control->connections_by_id, query_of(completion)->id),
		.stats = (const void *)completion->tail.data,
	};

	if (subject.connection != NULL)
		wh_job_list(control, subject);
	end_query(control, completion);
}

static void visit_connection(struct wh_control *control, struct wh_list *link)
{
	const struct wh_connection *connection = WH_VISITED(wh_connection, link);

	if (connection->is_operator ||
	    !is_wanted(control, connection->vhost, wh_text(connection->name)))
		return;
	if (control->job->needs_stats)
		ask(control, WH_STATS_OF_CONN, connection->id, wh_text(""), on_connection);
	else
		wh_job_list(control, (struct wh_subject){ .connection = connection });
}

static void visit_channel(struct wh_control *control, struct wh_list *link)
{
	const struct wh_control_channel *channel = WH_VISITED(wh_control_channel, link);

	if (!channel->connection->is_operator &&
	    is_wanted(control, channel->connection->vhost, wh_text("")))
		wh_job_list(control, (struct wh_subject){ .channel = channel });
}

static void on_consumer(struct wh_control *control, struct wh_completion *completion)
{
	const struct query *query = query_of(completion);
	const struct wh_control_channel *channel = wh_channel_find(control, query->holder);
	const struct wh_subscription *consumer =
		channel != NULL ? wh_subscription_find(channel, query->name) : NULL;

	if (consumer != NULL && consumer->id == query->id)
		wh_job_list(control,
			    (struct wh_subject){ .subscription = consumer,
						 .stats = (const void *)completion->tail.data });
	end_query(control, completion);
}

static void visit_consumer(struct wh_control *control, struct wh_list *link)
{
	const struct wh_subscription *consumer = WH_VISITED(wh_subscription, link);

	if (!is_wanted(control, consumer->queue->terminus.vhost, consumer->queue->options.name))
		return;
	if (control->job->needs_stats)
		ask(control, WH_STATS_OF_CONSUMER, consumer->id, consumer->tag.name, on_consumer)
			->holder = consumer->channel->id;
	else
		wh_job_list(control, (struct wh_subject){ .subscription = consumer });
}

/* Asks the next core, for what they all have a part of. Returns false after the last. */
static bool ask_next_core(struct wh_control *control, struct query *query,
			  enum wh_stats_subject what)
{
	if (++query->core == wh_ipc_data_cores(control->ipc))
		return false;
	wh_completion_describe(control, &query->completion, query->core,
			       (struct wh_msg_stats){ .id = query->id, .what = what },
			       query->completion.then);
	return true;
}

static void on_exchange(struct wh_control *control, struct wh_completion *completion)
{
	struct query *query = query_of(completion);

	wh_meter_reading_add(&query->sum.flows,
			     &((const struct wh_stats *)completion->tail.data)->flows);
	if (ask_next_core(control, query, WH_STATS_OF_EXCHANGE))
		return;

	const struct wh_exchange *exchange = wh_exchange_find(query->vhost, query->name);

	if (exchange != NULL && exchange->terminus.id == query->id)
		wh_job_list(control,
			    (struct wh_subject){ .exchange = exchange, .stats = &query->sum });
	end_query(control, completion);
}

static void visit_exchange(struct wh_control *control, struct wh_list *link)
{
	const struct wh_exchange *exchange = WH_VISITED(wh_exchange, link);
	const struct wh_terminus *it = &exchange->terminus;

	if (wh_exchange_is_deleted(exchange) || !is_wanted(control, it->vhost, it->named.name))
		return;
	if (!control->job->needs_stats) {
		wh_job_list(control, (struct wh_subject){ .exchange = exchange });
		return;
	}

	struct query *query =
		ask(control, WH_STATS_OF_EXCHANGE, it->id, it->named.name, on_exchange);

	query->vhost = it->vhost;
	query->sum = (struct wh_stats){ 0 };
}

static void list_binding(struct wh_control *control, const struct wh_binding *binding)
{
	const struct wh_admin_job *job = control->job;

	if (is_wanted(control, binding->destination->vhost, binding->source->terminus.named.name) &&
	    (!job->has_filter[1] ||
	     wh_bytes_equal(job->filters[1], binding->destination->named.name)))
		wh_job_list(control, (struct wh_subject){ .binding = binding });
}

static void visit_binding(struct wh_control *control, struct wh_list *link)
{
	const struct wh_binding *binding = WH_VISITED(wh_binding, link);

	if (!binding->source->terminus.is_deleted && !binding->destination->is_deleted)
		list_binding(control, binding);
}

/* Like RabbitMQ, it shows each queue as bound to the default exchange by its name. */
static void visit_implied_binding(struct wh_control *control, struct wh_list *link)
{
	struct wh_queue *queue = WH_VISITED(wh_queue, link);
	struct wh_binding implied = { .source =
					      wh_exchange_find(queue->terminus.vhost, wh_text("")),
				      .destination = &queue->terminus,
				      .key = queue->options.name };

	if (!queue->options.for_replies)
		list_binding(control, &implied);
}

static void visit_vhost(struct wh_control *control, struct wh_list *link)
{
	const struct wh_vhost *vhost = WH_VISITED(wh_vhost, link);

	if (is_wanted(control, vhost, vhost->named.name))
		wh_job_list(control, (struct wh_subject){ .tenant = &vhost->tenant,
							  .kept = vhost->kept.table });
}

static void visit_user(struct wh_control *control, struct wh_list *link)
{
	const struct wh_user *user = WH_VISITED(wh_user, link);

	if (is_wanted(control, NULL, user->named.name))
		wh_job_list(control, (struct wh_subject){ .kept = user->kept.table });
}

static void visit_permission(struct wh_control *control, struct wh_list *link)
{
	const struct wh_permission *permission = WH_VISITED(wh_permission, link);

	if (is_wanted(control, permission->vhost, permission->user->named.name))
		wh_job_list(control, (struct wh_subject){ .kept = permission->kept.table });
}

static void visit_topic_permission(struct wh_control *control, struct wh_list *link)
{
	const struct wh_topic_permission *permission = WH_VISITED(wh_topic_permission, link);

	if (is_wanted(control, permission->vhost, permission->user->named.name))
		wh_job_list(control, (struct wh_subject){ .kept = permission->kept.table });
}

static void visit_policy(struct wh_control *control, struct wh_list *link)
{
	const struct wh_policy *policy = WH_VISITED(wh_policy, link);
	bool wants_operators = control->job->command.command == WH_COMMAND_LIST_OPERATOR_POLICIES;

	if ((policy->policy_class == WH_OPERATOR_POLICY) == wants_operators &&
	    is_wanted(control, policy->vhost, policy->name))
		wh_job_list(control,
			    (struct wh_subject){ .kept = policy->kept.table, .policy = policy });
}

static void on_core(struct wh_control *control, struct wh_completion *completion)
{
	wh_lcore_stats_add(&control->job->totals, (const void *)completion->tail.data);
	if (ask_next_core(control, query_of(completion), WH_STATS_OF_CORE))
		return;
	wh_job_list(control, (struct wh_subject){ .totals = &control->job->totals });
	end_query(control, completion);
}

static const struct listing {
	const char *filters[2];
	struct wh_stage stages[3];
} listings[] = {
	[WH_COMMAND_LIST_QUEUES] = { { "name" }, { { WH_WALK(queues, visit_queue) } } },
	[WH_COMMAND_LIST_CONNECTIONS] = { { "name" },
					  { { WH_WALK(connections, visit_connection) } } },
	[WH_COMMAND_LIST_CHANNELS] = { { NULL }, { { WH_WALK(channels, visit_channel) } } },
	[WH_COMMAND_LIST_CONSUMERS] = { { "queue" }, { { WH_WALK(consumers, visit_consumer) } } },
	[WH_COMMAND_LIST_EXCHANGES] = { { "name" }, { { WH_WALK(exchanges, visit_exchange) } } },
	[WH_COMMAND_LIST_BINDINGS] = { { "source", "destination" },
				       { { WH_WALK(bindings, visit_binding) },
					 { WH_WALK(queues, visit_implied_binding) } } },
	[WH_COMMAND_LIST_VHOSTS] = { { "name" }, { { WH_WALK(vhosts, visit_vhost) } } },
	[WH_COMMAND_LIST_USERS] = { { "name" }, { { WH_WALK(users, visit_user) } } },
	[WH_COMMAND_LIST_PERMISSIONS] = { { "user" },
					  { { WH_WALK(permissions, visit_permission) } } },
	[WH_COMMAND_LIST_TOPIC_PERMISSIONS] = { { "user" },
						{ { WH_WALK(topic_permissions,
							    visit_topic_permission) } } },
	[WH_COMMAND_LIST_POLICIES] = { { "name" }, { { WH_WALK(policies, visit_policy) } } },
	[WH_COMMAND_LIST_OPERATOR_POLICIES] = { { "name" },
						{ { WH_WALK(policies, visit_policy) } } },
};

/* One virtual host, queue or exchange is found without a walk. Returns whether the job was for
 * such. */
static bool list_named(struct wh_control *control)
{
	const struct wh_admin_job *job = control->job;

	if (job->command.command == WH_COMMAND_LIST_VHOSTS && job->has_filter[0]) {
		struct wh_vhost *vhost = wh_vhost_find(control, job->filters[0]);

		if (vhost != NULL)
			visit_vhost(control, &vhost->registry_link);
		return true;
	}
	if (job->vhost == NULL || !job->has_filter[0])
		return false;
	if (job->command.command == WH_COMMAND_LIST_QUEUES) {
		struct wh_queue *queue = wh_queue_find(job->vhost, job->filters[0]);

		if (queue != NULL && wh_list_linked(&queue->registry_link))
			visit_queue(control, &queue->registry_link);
		return true;
	}

	struct wh_exchange *exchange = wh_exchange_find(job->vhost, job->filters[0]);

	if (job->command.command == WH_COMMAND_LIST_EXCHANGES && exchange != NULL)
		visit_exchange(control, &exchange->registry_link);
	return job->command.command == WH_COMMAND_LIST_EXCHANGES;
}

const struct wh_stage *wh_listing_begin(struct wh_control *control)
{
	struct wh_admin_job *job = control->job;
	enum wh_command command = job->command.command;

	if (command == WH_COMMAND_TENANTS)
		return wh_tenants_begin();
	if (command == WH_COMMAND_STATUS)
		wh_job_list(control, (struct wh_subject){ 0 });
	if (command == WH_COMMAND_SHOW_DIGEST)
		wh_job_list(control,
			    (struct wh_subject){ .kept = control->loaded_definitions.table });
	if (command == WH_COMMAND_TOTALS)
		ask(control, WH_STATS_OF_CORE, 0, wh_text(""), on_core);
	if (command >= WH_COUNT_OF(listings))
		return NULL;
	for (size_t at = 0; at < job->command.column_count; at++)
		job->needs_stats |=
			wh_columns_of(command)[job->command.columns[at]].source == WH_FROM_CORE;
	for (size_t at = 0; at < 2 && listings[command].filters[at] != NULL; at++) {
		struct wh_value value =
			wh_table_find(job->parameters, listings[command].filters[at]);

		job->has_filter[at] = value.kind == WH_VALUE_STRING;
		job->filters[at] = value.bytes;
	}
	return list_named(control) ? NULL : listings[command].stages;
}
