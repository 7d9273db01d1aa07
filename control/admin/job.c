#include "control/admin/job.h"

#include "control/admin/columns.h"
#include "control/store/store.h"
#include "control/topology/exchange.h"
#include "control/topology/subscription.h"
#include "dataplane/base/assert.h"

/* A row holds at most one table from a client, which came in one frame. */
#define ROW_BYTES_MAX (WH_MAIL_BYTES_MAX - sizeof(struct wh_mail))

struct wh_admin_job {
	struct wh_mail_command command;
	struct wh_mail_done done;
	struct wh_roster *roster; /* until it has been walked */
	unsigned queries;         /* that shards have yet to answer */
	struct wh_ticket ticket;  /* for a purge or a delete */
	uint8_t row[ROW_BYTES_MAX];
};

/* A queue that is being deleted is freed only after its shard has answered every earlier query. */
struct query {
	struct wh_ticket ticket;
	const struct wh_queue *queue;
	wh_id session;
};

static void send_row(struct wh_control *control, const struct wh_writer *row)
{
	WH_ASSERT(!row->failed);
	wh_post_send(control->post, control->post->admin, WH_MAIL_ROW, wh_written(row),
		     wh_text(""));
}

static void list(struct wh_control *control, struct wh_subject subject)
{
	struct wh_admin_job *job = control->job;
	const struct wh_column *columns = wh_columns_of(job->command.command);
	struct wh_writer row = wh_writer_of(job->row, sizeof(job->row));

	WH_FOR_EACH_BIT(at, job->command.columns) {
		wh_write_shortstr(&row, wh_text(columns[at].name));
		columns[at].write(&row, &subject);
	}
	send_row(control, &row);
}

static void on_answer(struct wh_control *control, struct wh_ticket *ticket)
{
	struct query *query = WH_CONTAINER_OF(ticket, struct query, ticket);
	struct wh_admin_job *job = control->job;

	if (!ticket->answer.refused)
		list(control,
		     (struct wh_subject){ .queue = query->queue, .counts = &ticket->answer });
	job->queries--;
	wh_heap_free(control->heap, query);
}

static void count_messages(struct wh_control *control, const struct wh_queue *queue)
{
	struct query *query = wh_heap_alloc(control->heap, sizeof(*query));

	query->queue = queue;
	control->job->queries++;
	wh_ticket_query(control, &query->ticket, queue->terminus.id, WH_QUERY_COUNT, on_answer);
}

static void on_measured(struct wh_control *control, struct wh_ticket *ticket)
{
	struct query *query = WH_CONTAINER_OF(ticket, struct query, ticket);
	struct wh_subject subject = {
		.connection = wh_idmap_get(&control->connections_by_id, query->session),
		.figures = ticket->answer.figures,
	};

	if (subject.connection != NULL)
		list(control, subject);
	control->job->queries--;
	wh_heap_free(control->heap, query);
}

static void visit_connection(struct wh_control *control, const struct wh_connection *connection)
{
	if (!wh_columns_need_figures(control->job->command.columns)) {
		list(control, (struct wh_subject){ .connection = connection });
		return;
	}

	struct query *query = wh_heap_alloc(control->heap, sizeof(*query));

	query->session = connection->id;
	control->job->queries++;
	wh_ticket_query(control, &query->ticket, connection->id, WH_QUERY_MEASURE, on_measured);
}

static void on_emptied(struct wh_control *control, struct wh_ticket *ticket)
{
	control->job->done = (struct wh_mail_done){ .not_empty = ticket->answer.refused,
						    .messages = ticket->answer.ready };
	control->job->queries--;
}

static void purge_or_delete(struct wh_control *control, struct wh_ticket *ticket)
{
	struct wh_admin_job *job = control->job;
	struct wh_queue *queue = wh_queue_find(control, wh_name_bytes(&job->command.target));

	job->done.not_found = queue == NULL;
	job->done.in_use = queue != NULL && job->command.if_unused && queue->consumer_count > 0;
	job->queries = !job->done.not_found && !job->done.in_use;
	if (queue == NULL || job->done.in_use)
		return;
	if (queue->changing)
		wh_queue_await(queue, ticket, purge_or_delete);
	else if (job->command.command == WH_COMMAND_PURGE_QUEUE)
		wh_ticket_query(control, ticket, queue->terminus.id, WH_QUERY_PURGE, on_emptied);
	else
		wh_queue_delete(control, queue, job->command.if_empty, ticket, on_emptied);
}

/* Like RabbitMQ, it shows each queue as bound to the default exchange by its name. */
static void visit_queue(struct wh_control *control, struct wh_queue *queue)
{
	if (queue->options.for_replies)
		return;
	if (control->job->command.command == WH_COMMAND_LIST_QUEUES) {
		count_messages(control, queue);
		return;
	}

	struct wh_binding implied = { .source = wh_exchange_find(control, wh_text("")),
				      .destination = &queue->terminus,
				      .key = queue->options.name };

	list(control, (struct wh_subject){ .binding = &implied });
}

static void close_if_meant(struct wh_control *control, struct wh_connection *connection)
{
	struct wh_admin_job *job = control->job;
	struct wh_bytes target = wh_name_bytes(&job->command.target);
	char pid[WH_PID_BYTES];

	if (!control->stopping && !wh_bytes_equal(target, wh_text(connection->name)) &&
	    !wh_bytes_equal(target, wh_pid_of(connection->id, pid)))
		return;

	struct wh_error error =
		wh_error_of(WH_CONNECTION_FORCED, WH_NO_METHOD, "%s", job->command.reason);

	wh_connection_fail(control, connection, &error);
	job->done.not_found = false;
}

#define LISTED(type) WH_CONTAINER_OF(link, struct type, roster_link)

static void visit(struct wh_control *control, struct wh_list *link)
{
	const struct wh_roster *roster = control->job->roster;

	if (roster == &control->queues)
		visit_queue(control, LISTED(wh_queue));
	else if (roster == &control->channels)
		list(control, (struct wh_subject){ .channel = LISTED(wh_control_channel) });
	else if (roster == &control->consumers)
		list(control, (struct wh_subject){ .subscription = LISTED(wh_subscription) });
	else if (roster == &control->exchanges)
		list(control, (struct wh_subject){ .exchange = LISTED(wh_exchange) });
	else if (roster == &control->bindings)
		list(control, (struct wh_subject){ .binding = LISTED(wh_binding) });
	else if (control->job->command.command == WH_COMMAND_LIST_CONNECTIONS)
		visit_connection(control, LISTED(wh_connection));
	else
		close_if_meant(control, LISTED(wh_connection));
}

static void walk(struct wh_admin_job *job, struct wh_roster *roster)
{
	job->roster = roster;
	if (roster != NULL)
		wh_roster_rewind(roster);
}

static struct wh_roster *roster_for(struct wh_control *control, enum wh_command command)
{
	switch (command) {
	case WH_COMMAND_LIST_QUEUES:
		return &control->queues;
	case WH_COMMAND_LIST_CHANNELS:
		return &control->channels;
	case WH_COMMAND_LIST_CONSUMERS:
		return &control->consumers;
	case WH_COMMAND_LIST_EXCHANGES:
		return &control->exchanges;
	case WH_COMMAND_LIST_BINDINGS:
		return &control->bindings;
	default:
		return &control->connections;
	}
}

void wh_admin_on_command(struct wh_control *control, const struct wh_mail_command *command)
{
	struct wh_admin_job *job = wh_heap_alloc(control->heap, sizeof(*job));

	WH_ASSERT(control->job == NULL);
	control->job = job;
	job->command = *command;
	job->done = (struct wh_mail_done){ command->command == WH_COMMAND_CLOSE_CONNECTION };
	job->roster = NULL;
	job->queries = 0;
	if (command->command == WH_COMMAND_STATUS) {
		struct wh_writer row = wh_writer_of(job->row, sizeof(job->row));

		wh_write_status(&row, control);
		send_row(control, &row);
	} else if (command->command == WH_COMMAND_PURGE_QUEUE ||
		   command->command == WH_COMMAND_DELETE_QUEUE) {
		purge_or_delete(control, &job->ticket);
	} else {
		control->stopping |= command->command == WH_COMMAND_STOP;
		walk(job, roster_for(control, command->command));
	}
}

static bool has_stopped(struct wh_control *control)
{
	return control->connections.count == 0 &&
	       (control->store == NULL || wh_store_close(control->store));
}

bool wh_admin_advance(struct wh_control *control)
{
	struct wh_admin_job *job = control->job;
	struct wh_post *post = control->post;
	unsigned steps = 0;

	for (; job->roster != NULL && steps + job->queries < WH_STEPS_PER_POLL &&
	       (post->congested & wh_bit(post->admin)) == 0;
	     steps++) {
		struct wh_list *link = wh_roster_visit(job->roster);

		if (link != NULL)
			visit(control, link);
		else
			walk(job, job->roster == &control->bindings ? &control->queues : NULL);
	}
	if (job->roster != NULL || job->queries > 0 || (control->stopping && !has_stopped(control)))
		return steps > 0;
	WH_SEND(post, post->admin, WH_MAIL_DONE, job->done);
	wh_heap_free(control->heap, job);
	control->job = NULL;
	return true;
}
