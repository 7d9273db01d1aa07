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
	struct wh_job *job;
	const struct wh_meta_queue *queue;
	const struct wh_vhost *vhost;
	enum wh_stats_subject what;
	wh_id id, channel;
	unsigned core;
	struct wh_stats sum;
	struct wh_bytes name;
	uint8_t storage[];
};

static void send_query(struct query *query, wh_completion_fn *then)
{
	struct wh_control_base *base = query->job->base;
	struct wh_msg_stats msg = { .id = query->id, .what = query->what };

	msg.completion = wh_completion_expect(base, &query->completion, 1, then);
	WH_SEND(base->ipc, query->core, WH_MSG_STATS, msg);
}

static struct query *ask(struct wh_job *job, enum wh_stats_subject what, wh_id id,
			 struct wh_bytes name, wh_completion_fn *then)
{
	struct query *query = wh_heap_alloc(job->base->heap, sizeof(*query) + name.size);

	*query = (struct query){ .job = job, .what = what, .id = id, .core = wh_id_core(id) };
	query->name = wh_bytes_of(query->storage, name.size);
	wh_copy(query->storage, name);
	job->queries++;
	send_query(query, then);
	return query;
}

static struct query *query_of(struct wh_completion *completion)
{
	return WH_CONTAINER_OF(completion, struct query, completion);
}

/* Sends the row, unless its object is gone. Without stats of its own, it has the core's reply. */
static void end_query(struct query *query, bool exists, struct wh_row_ctx row)
{
	if (row.stats == NULL)
		row.stats = (const void *)query->completion.tail.data;
	if (exists)
		wh_job_send_row(query->job, row);
	query->job->queries--;
	wh_heap_free(query->job->base->heap, query);
}

static bool is_wanted(const struct wh_job *job, const struct wh_vhost *vhost, struct wh_bytes name)
{
	return (job->vhost == NULL || job->vhost == vhost) &&
	       (!job->has_filter[0] || wh_bytes_equal(job->filters[0], name));
}

static void on_queue(struct wh_completion *completion)
{
	struct query *query = query_of(completion);

	end_query(query, !completion->reply.refused, (struct wh_row_ctx){ .queue = query->queue });
}

static void visit_queue(struct wh_job *job, struct wh_list *link)
{
	const struct wh_meta_queue *queue = WH_REGISTERED(wh_meta_queue, link);

	if (queue->options.is_reply_to ||
	    !is_wanted(job, queue->resource.vhost, queue->options.name))
		return;
	if (job->needs_stats)
		ask(job, WH_STATS_OF_QUEUE, queue->resource.id, wh_text(""), on_queue)->queue =
			queue;
	else
		wh_job_send_row(job, (struct wh_row_ctx){ .queue = queue });
}

static void on_connection(struct wh_completion *completion)
{
	struct query *query = query_of(completion);
	const struct wh_ctrl_conn *connection =
		wh_idmap_get(&query->job->conns->connections_by_id, query->id);

	end_query(query, connection != NULL, (struct wh_row_ctx){ .connection = connection });
}

static void visit_connection(struct wh_job *job, struct wh_list *link)
{
	const struct wh_ctrl_conn *connection = WH_REGISTERED(wh_ctrl_conn, link);

	if (connection->is_direct || !is_wanted(job, connection->vhost, wh_text(connection->name)))
		return;
	if (job->needs_stats)
		ask(job, WH_STATS_OF_CONN, connection->id, wh_text(""), on_connection);
	else
		wh_job_send_row(job, (struct wh_row_ctx){ .connection = connection });
}

static void visit_channel(struct wh_job *job, struct wh_list *link)
{
	const struct wh_ctrl_channel *channel = WH_REGISTERED(wh_ctrl_channel, link);

	if (!channel->connection->is_direct &&
	    is_wanted(job, channel->connection->vhost, wh_text("")))
		wh_job_send_row(job, (struct wh_row_ctx){ .channel = channel });
}

static void on_consumer(struct wh_completion *completion)
{
	struct query *query = query_of(completion);
	const struct wh_ctrl_channel *channel =
		wh_ctrl_channel_find(query->job->conns, query->channel);
	const struct wh_ctrl_consumer *consumer =
		channel != NULL ? wh_ctrl_consumer_find(channel, query->name) : NULL;

	end_query(query, consumer != NULL && consumer->id == query->id,
		  (struct wh_row_ctx){ .consumer = consumer });
}

static void visit_consumer(struct wh_job *job, struct wh_list *link)
{
	const struct wh_ctrl_consumer *consumer = WH_REGISTERED(wh_ctrl_consumer, link);

	if (!is_wanted(job, consumer->queue->resource.vhost, consumer->queue->options.name))
		return;
	if (job->needs_stats)
		ask(job, WH_STATS_OF_CONSUMER, consumer->id, consumer->tag.name, on_consumer)
			->channel = consumer->channel->id;
	else
		wh_job_send_row(job, (struct wh_row_ctx){ .consumer = consumer });
}

/* Asks the next core, for what they all have a part of. Returns false after the last. */
static bool ask_next_core(struct query *query)
{
	if (++query->core == wh_ipc_data_cores(query->job->base->ipc))
		return false;
	send_query(query, query->completion.then);
	return true;
}

static void on_exchange(struct wh_completion *completion)
{
	struct query *query = query_of(completion);

	wh_rate_reading_add(&query->sum.events,
			    &((const struct wh_stats *)completion->tail.data)->events);
	if (ask_next_core(query))
		return;

	const struct wh_exchange *exchange = wh_exchange_find(query->vhost, query->name);

	end_query(query, exchange != NULL && exchange->resource.id == query->id,
		  (struct wh_row_ctx){ .exchange = exchange, .stats = &query->sum });
}

static void visit_exchange(struct wh_job *job, struct wh_list *link)
{
	const struct wh_exchange *exchange = WH_REGISTERED(wh_exchange, link);
	const struct wh_resource *it = &exchange->resource;

	if (it->is_deleted || !is_wanted(job, it->vhost, it->named.name))
		return;
	if (job->needs_stats)
		ask(job, WH_STATS_OF_EXCHANGE, it->id, it->named.name, on_exchange)->vhost =
			it->vhost;
	else
		wh_job_send_row(job, (struct wh_row_ctx){ .exchange = exchange });
}

static void list_binding(struct wh_job *job, const struct wh_binding *binding)
{
	if (is_wanted(job, binding->destination->vhost, binding->source->resource.named.name) &&
	    (!job->has_filter[1] ||
	     wh_bytes_equal(job->filters[1], binding->destination->named.name)))
		wh_job_send_row(job, (struct wh_row_ctx){ .binding = binding });
}

static void visit_binding(struct wh_job *job, struct wh_list *link)
{
	const struct wh_binding *binding = WH_REGISTERED(wh_binding, link);

	if (!binding->source->resource.is_deleted && !binding->destination->is_deleted)
		list_binding(job, binding);
}

/* Like RabbitMQ, it shows each queue as bound to the default exchange by its name. */
static void visit_implied_binding(struct wh_job *job, struct wh_list *link)
{
	struct wh_meta_queue *queue = WH_REGISTERED(wh_meta_queue, link);
	struct wh_binding implied = { .source =
					      wh_exchange_find(queue->resource.vhost, wh_text("")),
				      .destination = &queue->resource,
				      .key = queue->options.name };

	if (!queue->options.is_reply_to)
		list_binding(job, &implied);
}

static void visit_vhost(struct wh_job *job, struct wh_list *link)
{
	const struct wh_vhost *vhost = WH_REGISTERED(wh_vhost, link);

	if (is_wanted(job, vhost, vhost->named.name))
		wh_job_send_row(job, (struct wh_row_ctx){ .tenant = &vhost->tenant,
							  .record = vhost->record.table });
}

static void visit_user(struct wh_job *job, struct wh_list *link)
{
	const struct wh_user *user = WH_REGISTERED(wh_user, link);

	if (is_wanted(job, NULL, user->named.name))
		wh_job_send_row(job, (struct wh_row_ctx){ .record = user->record.table });
}

static void visit_permission(struct wh_job *job, struct wh_list *link)
{
	const struct wh_permission *permission = WH_REGISTERED(wh_permission, link);

	if (is_wanted(job, permission->vhost, permission->user->named.name))
		wh_job_send_row(job, (struct wh_row_ctx){ .record = permission->record.table });
}

static void visit_topic_permission(struct wh_job *job, struct wh_list *link)
{
	const struct wh_topic_permission *permission = WH_REGISTERED(wh_topic_permission, link);

	if (is_wanted(job, permission->vhost, permission->user->named.name))
		wh_job_send_row(job, (struct wh_row_ctx){ .record = permission->record.table });
}

static void visit_policy(struct wh_job *job, struct wh_list *link)
{
	const struct wh_policy *policy = WH_REGISTERED(wh_policy, link);
	bool wants_operators = job->command.command == WH_COMMAND_LIST_OPERATOR_POLICIES;

	if ((policy->policy_class == WH_OPERATOR_POLICY) == wants_operators &&
	    is_wanted(job, policy->vhost, policy->name))
		wh_job_send_row(job, (struct wh_row_ctx){ .record = policy->record.table,
							  .policy = policy });
}

static void on_core(struct wh_completion *completion)
{
	struct query *query = query_of(completion);

	wh_lcore_stats_add(&query->job->totals, (const void *)completion->tail.data);
	if (!ask_next_core(query))
		end_query(query, true, (struct wh_row_ctx){ .totals = &query->job->totals });
}

static const struct listing {
	const char *filters[2];
	struct wh_stage stages[3];
} listings[WH_COMMANDS] = {
	[WH_COMMAND_LIST_QUEUES] = { { "name" }, { { WH_ALL_QUEUES, visit_queue } } },
	[WH_COMMAND_LIST_CONNECTIONS] = { { "name" },
					  { { WH_ALL_CONNECTIONS, visit_connection } } },
	[WH_COMMAND_LIST_CHANNELS] = { { NULL }, { { WH_ALL_CHANNELS, visit_channel } } },
	[WH_COMMAND_LIST_CONSUMERS] = { { "queue" }, { { WH_ALL_CONSUMERS, visit_consumer } } },
	[WH_COMMAND_LIST_EXCHANGES] = { { "name" }, { { WH_ALL_EXCHANGES, visit_exchange } } },
	[WH_COMMAND_LIST_BINDINGS] = { { "source", "destination" },
				       { { WH_ALL_BINDINGS, visit_binding },
					 { WH_ALL_QUEUES, visit_implied_binding } } },
	[WH_COMMAND_LIST_VHOSTS] = { { "name" }, { { WH_ALL_VHOSTS, visit_vhost } } },
	[WH_COMMAND_LIST_USERS] = { { "name" }, { { WH_ALL_USERS, visit_user } } },
	[WH_COMMAND_LIST_PERMISSIONS] = { { "user" },
					  { { WH_ALL_PERMISSIONS, visit_permission } } },
	[WH_COMMAND_LIST_TOPIC_PERMISSIONS] = { { "user" },
						{ { WH_ALL_TOPIC_PERMISSIONS,
						    visit_topic_permission } } },
	[WH_COMMAND_LIST_POLICIES] = { { "name" }, { { WH_ALL_POLICIES, visit_policy } } },
	[WH_COMMAND_LIST_OPERATOR_POLICIES] = { { "name" }, { { WH_ALL_POLICIES, visit_policy } } },
};

/* One virtual host, queue or exchange is found without a walk. Returns whether the job was for
 * such. */
static bool list_named(struct wh_job *job)
{
	if (job->command.command == WH_COMMAND_LIST_VHOSTS && job->has_filter[0]) {
		struct wh_vhost *vhost = wh_vhost_find(job->meta, job->filters[0]);

		if (vhost != NULL)
			visit_vhost(job, &vhost->registry_link);
		return true;
	}
	if (job->vhost == NULL || !job->has_filter[0])
		return false;
	if (job->command.command == WH_COMMAND_LIST_QUEUES) {
		struct wh_meta_queue *queue = wh_meta_queue_find(job->vhost, job->filters[0]);

		if (queue != NULL && wh_list_linked(&queue->registry_link))
			visit_queue(job, &queue->registry_link);
		return true;
	}

	struct wh_exchange *exchange = wh_exchange_find(job->vhost, job->filters[0]);

	if (job->command.command == WH_COMMAND_LIST_EXCHANGES && exchange != NULL)
		visit_exchange(job, &exchange->registry_link);
	return job->command.command == WH_COMMAND_LIST_EXCHANGES;
}

const struct wh_stage *wh_listing_begin(struct wh_job *job)
{
	enum wh_command command = job->command.command;

	if (command == WH_COMMAND_STATUS)
		wh_job_send_row(job, (struct wh_row_ctx){ 0 });
	if (command == WH_COMMAND_SHOW_DIGEST)
		wh_job_send_row(
			job, (struct wh_row_ctx){ .record = job->meta->definitions_digest.table });
	if (command == WH_COMMAND_TOTALS)
		ask(job, WH_STATS_OF_CORE, 0, wh_text(""), on_core);
	if (listings[command].stages[0].visit == NULL)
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
	return list_named(job) ? NULL : listings[command].stages;
}
