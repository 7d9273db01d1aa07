#include "control/admin/job.h"

#include "control/admin/columns.h"
#include "control/topology/subscription.h"
#include "dataplane/base/assert.h"

/* A row holds at most one table from a client, which came in one frame. */
#define ROW_BYTES_MAX (WH_MAIL_BYTES_MAX - sizeof(struct wh_mail))

struct wh_admin_job {
	struct wh_mail_command command;
	struct wh_mail_done done;
	struct wh_roster *roster; /* until it has been walked */
	unsigned queries;         /* that shards have yet to answer */
	uint8_t row[ROW_BYTES_MAX];
};

/* A queue that is being deleted is freed only after its shard has answered every earlier query. */
struct query {
	struct wh_ticket ticket;
	const struct wh_queue *queue;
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

	if (job->command.command == WH_COMMAND_PURGE_QUEUE)
		job->done = (struct wh_mail_done){ ticket->answer.refused, ticket->answer.ready };
	else if (!ticket->answer.refused)
		list(control,
		     (struct wh_subject){ .queue = query->queue, .counts = &ticket->answer });
	job->queries--;
	wh_heap_free(control->heap, query);
}

static void ask_shard(struct wh_control *control, const struct wh_queue *queue, enum wh_query what)
{
	struct query *query = wh_heap_alloc(control->heap, sizeof(*query));

	query->queue = queue;
	control->job->queries++;
	wh_ticket_query(control, &query->ticket, queue->id, what, on_answer);
}

static struct wh_bytes target_of(const struct wh_mail_command *command)
{
	return wh_bytes_of(command->target, command->target_bytes);
}

static void close_if_meant(struct wh_control *control, struct wh_connection *connection)
{
	struct wh_admin_job *job = control->job;
	struct wh_bytes target = target_of(&job->command);
	char pid[WH_PID_BYTES];

	if (!control->stopping && !wh_bytes_equal(target, wh_text(connection->name)) &&
	    !wh_bytes_equal(target, wh_pid_of(connection->id, pid)))
		return;

	struct wh_error error =
		wh_error_of(WH_CONNECTION_FORCED, WH_NO_METHOD, "%s", job->command.reason);

	wh_connection_fail(control, connection, &error);
	job->done.not_found = false;
}

static void visit(struct wh_control *control, struct wh_list *link)
{
	switch (control->job->command.command) {
	case WH_COMMAND_LIST_QUEUES:
		ask_shard(control, WH_CONTAINER_OF(link, struct wh_queue, roster_link),
			  WH_QUERY_COUNT);
		break;
	case WH_COMMAND_LIST_CONNECTIONS:
		list(control,
		     (struct wh_subject){ .connection = WH_CONTAINER_OF(link, struct wh_connection,
									roster_link) });
		break;
	case WH_COMMAND_LIST_CHANNELS:
		list(control,
		     (struct wh_subject){ .channel = WH_CONTAINER_OF(
						  link, struct wh_control_channel, roster_link) });
		break;
	case WH_COMMAND_LIST_CONSUMERS:
		list(control,
		     (struct wh_subject){ .subscription = WH_CONTAINER_OF(
						  link, struct wh_subscription, roster_link) });
		break;
	default:
		close_if_meant(control, WH_CONTAINER_OF(link, struct wh_connection, roster_link));
	}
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
	} else if (command->command == WH_COMMAND_PURGE_QUEUE) {
		const struct wh_queue *queue = wh_queue_find(control, target_of(command));

		/* One that has left the roster may be freed before its shard answers, but a purge
		 * does not look at it again. */
		job->done.not_found = true;
		if (queue != NULL)
			ask_shard(control, queue, WH_QUERY_PURGE);
	} else {
		control->stopping |= command->command == WH_COMMAND_STOP;
		job->roster = roster_for(control, command->command);
		wh_roster_rewind(job->roster);
	}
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
			job->roster = NULL;
	}
	if (job->roster != NULL || job->queries > 0 ||
	    (control->stopping && control->connections.count > 0))
		return steps > 0;
	WH_SEND(post, post->admin, WH_MAIL_DONE, job->done);
	wh_heap_free(control->heap, job);
	control->job = NULL;
	return true;
}
