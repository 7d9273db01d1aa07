#include "control/command/job.h"

#include <stdio.h>

#include "control/meta/chore.h"
#include "control/meta/vhost.h"
#include "control/mgmt/account.h"
#include "control/store/store.h"
#include "dataplane/lib/assert.h"

#define ROWS_STEP_BYTES (256 * WH_KIB)

const struct wh_stage *wh_job_fail(struct wh_control *control, enum wh_outcome outcome,
				   const char *format, ...)
{
	struct wh_msg_command_done *done = &control->job->done;
	va_list arguments;

	done->outcome = outcome;
	va_start(arguments, format);
	vsnprintf(done->text, sizeof(done->text), format, arguments);
	va_end(arguments);
	return NULL;
}

bool wh_job_reserve(struct wh_control *control, size_t bytes, size_t held_bytes)
{
	/* A slow client can keep what is held for minutes, and messages must have room meanwhile.
	 */
	if (held_bytes <= control->settings.memory_bytes / 2 && wh_budget_reserve(control, bytes))
		return true;
	wh_job_fail(control, WH_UNAVAILABLE, WH_NO_ROOM);
	return false;
}

static bool make_room_for_row(struct wh_control *control, size_t bytes)
{
	struct wh_admin_job *job = control->job;
	const struct wh_row_terms *terms = &job->command.terms;

	job->listed_bytes += bytes;
	if (!terms->are_counted ||
	    job->listed_bytes <=
		    WH_MAX(terms->spare_bytes, WH_BUFFER_SMALL_BYTES) + job->done.reserved_bytes)
		return true;
	bytes = WH_MAX(bytes, ROWS_STEP_BYTES);
	if (!wh_job_reserve(control, bytes, terms->held_bytes + job->listed_bytes))
		return false;
	job->done.reserved_bytes += bytes;
	return true;
}

void wh_job_list(struct wh_control *control, struct wh_subject subject)
{
	struct wh_admin_job *job = control->job;
	const struct wh_column *columns = wh_columns_of(job->command.command);
	struct wh_writer row = wh_writer_of(job->row, WH_ROW_BYTES_MAX);

	if (job->done.outcome == WH_UNAVAILABLE)
		return;
	subject.control = control;
	for (size_t at = 0; at < job->command.column_count; at++)
		columns[job->command.columns[at]].write(&row, &subject);
	WH_ASSERT(!row.failed);
	if (make_room_for_row(control, wh_written(&row).size))
		wh_ipc_send(control->ipc, control->ipc->admin, WH_MSG_ROW, wh_written(&row),
			    wh_text(""));
}

bool wh_job_disk_fails(const struct wh_control *control)
{
	if (control->store == NULL)
		return false;

	struct wh_store_status status = wh_store_status(control->store);

	/* Nobody waits behind the import at the start, so a disk that is only slow does not end it.
	 */
	return status.is_failing && !(status.is_hung && control->settings.holds_clients);
}

static void enter(struct wh_control *control, const struct wh_stage *stage)
{
	struct wh_admin_job *job = control->job;

	job->stage =
		stage != NULL && (stage->visit != NULL || stage->finish != NULL) ? stage : NULL;
	if (job->stage == NULL || stage->visit == NULL)
		return;
	job->registry = (struct wh_registry *)(void *)((char *)control + stage->registry_at);
	wh_registry_rewind(job->registry);
}

static bool is_change(enum wh_command command)
{
	return command >= WH_COMMAND_PUT_VHOST && command <= WH_COMMAND_DELETE_POLICY;
}

static const struct wh_stage *begin(struct wh_control *control)
{
	struct wh_admin_job *job = control->job;
	struct wh_value vhost = wh_table_find(job->parameters, "vhost");
	enum wh_command command = job->command.command;

	job->vhost = vhost.kind == WH_VALUE_STRING ? wh_vhost_find(control, vhost.bytes) : NULL;
	if (vhost.kind == WH_VALUE_STRING && job->vhost == NULL)
		return wh_job_fail(control, WH_MISSING, "there is no virtual host '%.*s'",
				   WH_BYTES_ARGS(vhost.bytes));
	/* This goes by the order of commands.def. */
	if (command <= WH_COMMAND_TOTALS)
		return wh_listing_begin(control);
	if (command <= WH_COMMAND_PEEK)
		return wh_messages_begin(control);
	if (is_change(command))
		return wh_change_begin(control);
	return wh_action_begin(control);
}

void wh_command_on_msg(struct wh_control *control, const struct wh_msg_command *command)
{
	struct wh_bytes parameters = WH_MSG_TAIL(command);
	struct wh_admin_job *job =
		wh_heap_alloc(control->heap, sizeof(*job) + parameters.size + WH_ROW_BYTES_MAX);

	WH_ASSERT(control->job == NULL);
	*job = (struct wh_admin_job){ *command, wh_bytes_of(job->storage, parameters.size) };
	job->row = wh_copy(job->storage, parameters);
	control->job = job;
	enter(control, begin(control));
}

/* Returns false if it has to wait. */
static bool step(struct wh_control *control, struct wh_admin_job *job)
{
	if (job->registry != NULL) {
		struct wh_list *link = wh_registry_visit(job->registry);

		if (link != NULL)
			job->stage->visit(control, link);
		else
			job->registry = NULL;
		return true;
	}
	if (job->queries > 0 || (job->stage->finish != NULL && !job->stage->finish(control)))
		return false;
	enter(control, job->done.outcome > WH_CREATED ? NULL : job->stage + 1);
	return true;
}

static void on_caught_up(struct wh_control *control, struct wh_completion *completion)
{
	(void)completion;
	control->job->queries -= WH_STEPS_PER_POLL;
}

/* A change walks no faster than the data cores take its mail, as chores do. */
static void pause_walk(struct wh_control *control, struct wh_admin_job *job)
{
	if (job->registry == NULL || job->steps == 0 || job->queries > 0 ||
	    (control->ipc->unflushed & wh_control_all_cores(control)) == 0)
		return;
	job->queries += WH_STEPS_PER_POLL;
	wh_completion_sync(control, &job->completion, wh_control_all_cores(control), on_caught_up);
}

bool wh_admin_advance(struct wh_control *control)
{
	struct wh_admin_job *job = control->job;
	struct wh_ipc *ipc = control->ipc;
	bool changes = is_change(job->command.command);

	if (changes && job->registry != NULL && wh_chores_are_many(control))
		return false;
	job->steps = 0;
	while (job->stage != NULL && job->steps + job->queries < WH_STEPS_PER_POLL &&
	       (ipc->congested & wh_bit(ipc->admin)) == 0 && step(control, job))
		job->steps++;
	if (changes)
		pause_walk(control, job);
	if (job->stage != NULL || job->queries > 0)
		return job->steps > 0;
	WH_SEND(ipc, ipc->admin, WH_MSG_COMMAND_DONE, job->done);
	wh_pattern_free(job->trial);
	wh_heap_free(control->heap, job);
	control->job = NULL;
	return true;
}
