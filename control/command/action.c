/* The commands that act on a queue, on connections, or on the broker as a whole. */
#include "control/command/job.h"
#include "control/conn/connection.h"
#include "control/meta/exchange.h"
#include "control/store/store.h"

static struct wh_bytes name_of(const struct wh_admin_job *job)
{
	return wh_field(job->parameters, "name");
}

/* A purge or a deletion, which may outlast its job. */
struct wh_emptying {
	struct wh_completion completion;
	bool is_stored, is_abandoned;
};

static void end_emptying(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_emptying *emptying = WH_CONTAINER_OF(completion, struct wh_emptying, completion);

	if (!emptying->is_abandoned)
		control->job->emptying = NULL;
	wh_heap_free(control->heap, emptying);
}

static bool is_abandoned(const struct wh_completion *completion)
{
	return WH_CONTAINER_OF(completion, const struct wh_emptying, completion)->is_abandoned;
}

static void on_emptied(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_admin_job *job = control->job;

	if (!is_abandoned(completion)) {
		job->done.messages = completion->answer.ready;
		if (completion->answer.refused)
			wh_job_fail(control, WH_REFUSED, "queue '%.*s' is not empty",
				    WH_BYTES_ARGS(name_of(job)));
	}
	end_emptying(control, completion);
}

static bool is_needed_holder(const struct wh_queue *queue)
{
	if (!wh_queue_is_holder(queue))
		return false;

	const struct wh_exchange *exchange =
		wh_exchange_find(queue->terminus.vhost,
				 wh_bytes_from(queue->options.name, strlen(WH_HOLDER_PREFIX)));

	return exchange != NULL && exchange->delays;
}

static struct wh_queue *queue_to_empty(struct wh_control *control)
{
	struct wh_admin_job *job = control->job;
	struct wh_bytes name = name_of(job);
	struct wh_queue *queue = wh_queue_find(job->vhost, name);

	if (queue == NULL)
		wh_job_fail(control, WH_MISSING, "there is no queue '%.*s'", WH_BYTES_ARGS(name));
	else if (wh_flag(job->parameters, "if_unused") && queue->consumer_count > 0)
		wh_job_fail(control, WH_REFUSED, "queue '%.*s' is in use", WH_BYTES_ARGS(name));
	else if (job->command.command == WH_COMMAND_DELETE_QUEUE && is_needed_holder(queue))
		wh_job_fail(control, WH_REFUSED, "queue '%.*s' goes with its exchange",
			    WH_BYTES_ARGS(name));
	else
		return queue;
	return NULL;
}

static void purge_or_delete(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_admin_job *job = control->job;
	struct wh_queue *queue = is_abandoned(completion) ? NULL : queue_to_empty(control);

	if (queue == NULL) {
		end_emptying(control, completion);
		return;
	}
	job->emptying->is_stored = queue->terminus.key != 0;
	if (queue->changing)
		wh_queue_await(queue, completion, purge_or_delete);
	else if (job->command.command == WH_COMMAND_PURGE_QUEUE)
		wh_completion_query(control, completion, queue->terminus.id, WH_QUERY_PURGE,
				    on_emptied);
	else
		wh_queue_delete(control, queue, wh_flag(job->parameters, "if_empty"), completion,
				on_emptied);
}

static bool await_emptying(struct wh_control *control)
{
	struct wh_emptying *emptying = control->job->emptying;

	if (emptying == NULL)
		return true;
	emptying->is_abandoned = emptying->is_stored && wh_job_disk_fails(control);
	if (emptying->is_abandoned)
		wh_job_fail(control, WH_UNAVAILABLE,
			    "the disk is failing: this may take effect once it works again");
	return emptying->is_abandoned;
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
	job->done = (struct wh_msg_command_done){ WH_DONE };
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
		wh_job_list(control, (struct wh_subject){ .kept = user->kept.table });
}

static size_t size_of(const struct wh_admin_job *job, const char *parameter)
{
	return (size_t)wh_value_integer(wh_table_find(job->parameters, parameter));
}

const struct wh_stage *wh_action_begin(struct wh_control *control)
{
	static const struct wh_stage closing[2] = { { WH_WALK(connections, close_if_named) } };
	static const struct wh_stage emptying[2] = { { .finish = await_emptying } };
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
	case WH_COMMAND_RESERVE:
		wh_job_reserve(control, size_of(job, "bytes"), size_of(job, "held"));
		return NULL;
	case WH_COMMAND_RELEASE:
		wh_budget_release(control, size_of(job, "bytes"));
		return NULL;
	case WH_COMMAND_AUTHENTICATE:
		authenticate(control);
		return NULL;
	default:
		job->emptying = wh_heap_zalloc(control->heap, sizeof(*job->emptying));
		purge_or_delete(control, &job->emptying->completion);
		return emptying;
	}
}
