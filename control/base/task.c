/* Runs the background tasks round-robin, in batches that the data cores' progress paces. */
#include "control/base/task.h"

#include "control/base/completion.h"

#define STEPS_PER_SLICE 32

/* A task without a step function. It blocks the head of the list until every data core has handled
 * the previous batch's IPC messages. Owner: the control core. */
struct batch_wait {
	struct wh_task task;
	struct wh_completion completion;
	struct wh_heap *heap;
};

static void on_caught_up(struct wh_completion *completion)
{
	struct batch_wait *batch_wait = WH_CONTAINER_OF(completion, struct batch_wait, completion);

	wh_task_end(&batch_wait->task);
	wh_heap_free(batch_wait->heap, batch_wait);
}

bool wh_tasks_advance(struct wh_control_base *base)
{
	struct wh_list *tasks = &base->tasks;

	for (unsigned steps = 0; steps < WH_TASK_STEPS_PER_BATCH; steps++) {
		if (wh_list_empty(tasks))
			return steps > 0;

		struct wh_task *task = WH_LIST_FIRST(tasks, struct wh_task, link);

		if (task->step == NULL)
			return false;
		if (steps % STEPS_PER_SLICE == STEPS_PER_SLICE - 1)
			wh_list_append(tasks, wh_list_pop(tasks));
		task->step(task);
	}

	struct batch_wait *batch_wait = wh_heap_zalloc(base->heap, sizeof(*batch_wait));

	batch_wait->heap = base->heap;
	wh_list_prepend(tasks, &batch_wait->task.link);
	wh_completion_sync_all(base, &batch_wait->completion, on_caught_up);
	return true;
}

bool wh_tasks_are_backlogged(const struct wh_control_base *base)
{
	unsigned count = 0;

	WH_LIST_FOR_EACH(link, &base->tasks) {
		if (++count > WH_STEPS_PER_POLL)
			return true;
	}
	return false;
}
