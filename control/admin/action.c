/* The commands that act on a queue, on connections, or on the broker as a whole. */
#include "control/admin/columns.h"
#include "control/admin/job.h"
#include "control/connection/connection.h"
#include "control/store/store.h"
#include "control/topology/queue.h"

static struct wh_bytes name_of(const struct wh_admin_job *job)
{
	return wh_field(job->parameters, "name");
}

static void on_emptied(struct wh_control *control, struct wh_ticket *ticket)
{
	struct wh_admin_job *job = control->job;

	if (ticket->answer.refused)
		wh_job_fail(control, WH_REFUSED, "queue '%.*s' is not empty",
			    WH_BYTES_ARGS(name_of(job)));
	job->done.messages = ticket->answer.ready;
	job->queries = 0;
}

static void purge_or_delete(struct wh_control *control, struct wh_ticket *ticket)
{
	struct wh_admin_job *job = control->job;
	struct wh_bytes name = name_of(job);
	struct wh_queue *queue = wh_queue_find(job->vhost, name);

	job->queries = 0;
	if (queue == NULL) {
		wh_job_fail(control, WH_MISSING, "there is no queue '%.*s'", WH_BYTES_ARGS(name));
		return;
	}
	if (wh_flag(job->parameters, "if_unused") && queue->consumer_count > 0) {
		wh_job_fail(control, WH_REFUSED, "queue '%.*s' is in use", WH_BYTES_ARGS(name));
		return;
	}
	job->queries = 1;
	if (queue->changing)
		wh_queue_await(queue, ticket, purge_or_delete);
	else if (job->command.command == WH_COMMAND_PURGE_QUEUE)
		wh_ticket_query(control, ticket, queue->terminus.id, WH_QUERY_PURGE, on_emptied);
	else
		wh_queue_delete(control, queue, wh_flag(job->parameters, "if_empty"), ticket,
				on_emptied);
}

static void close_if_named(struct wh_control *control, struct wh_list *link)
{
	struct wh_connection *connection = WH_VISITED(wh_connection, link);
	struct wh_admin_job *job = control->job;
	struct wh_bytes reason = wh_field(job->parameters, "reason");
	char pid[WH_PID_BYTES];

	if (!wh_bytes_equal(name_of(job), wh_text(connection->name)) &&
	    !wh_bytes_equal(name_of(job), wh_pid_of(connection->id, pid)))
		return;
	if (reason.size == 0)
		reason = wh_text("closed by an operator");

	struct wh_error error =
		wh_error_of(WH_CONNECTION_FORCED, WH_NO_METHOD, "%.*s", WH_BYTES_ARGS(reason));

	wh_connection_fail(control, connection, &error);
	job->done = (struct wh_mail_done){ WH_DONE };
}

static void close_for_stop(struct wh_control *control, struct wh_list *link)
{
	struct wh_error error =
		wh_error_of(WH_CONNECTION_FORCED, WH_NO_METHOD,
			    "broker forced connection closure with reason 'shutdown'");

	wh_connection_fail(control, WH_VISITED(wh_connection, link), &error);
}

static bool has_stopped(struct wh_control *control)
{
	return control->connections.count == 0 &&
	       (control->store == NULL || wh_store_close(control->store));
}

static void authenticate(struct wh_control *control)
{
	struct wh_bytes parameters = control->job->parameters;
	const struct wh_user *user = wh_user_find(control, wh_field(parameters, "name"));

	if (!wh_user_has_password(user, wh_field(parameters, "password")))
		wh_job_fail(control, WH_REFUSED, "wrong user or password");
	else if (wh_is_local_only(&control->settings.access, user->named.name) &&
		 !wh_flag(parameters, "from_loopback"))
		wh_job_fail(control, WH_REFUSED, "this user may log in from loopback only");
	else
		wh_listing_add_user(control, user);
}

const struct wh_stage *wh_action_begin(struct wh_control *control)
{
	static const struct wh_stage closing[2] = { { WH_WALK(connections, close_if_named) } };
	static const struct wh_stage stopping[2] = { { WH_WALK(connections, close_for_stop),
						       has_stopped } };
	struct wh_admin_job *job = control->job;

	switch (job->command.command) {
	case WH_COMMAND_CLOSE_CONNECTION:
		wh_job_fail(control, WH_MISSING, "there is no connection '%.*s'",
			    WH_BYTES_ARGS(name_of(job)));
		return closing;
	case WH_COMMAND_STOP:
		control->stopping = true;
		return stopping;
	case WH_COMMAND_ADMIT:
		control->settings.holds_clients = false;
		wh_connections_start_waiting(control);
		return NULL;
	case WH_COMMAND_AUTHENTICATE:
		authenticate(control);
		return NULL;
	default:
		purge_or_delete(control, &job->ticket);
		return NULL;
	}
}
