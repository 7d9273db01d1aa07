/* Background tasks: work that is too long for one poll iteration, such as removing a million
 * bindings. Tasks run round-robin, in batches of steps. The next batch waits until every data core
 * has handled the IPC messages of the last, so other clients never wait behind more than one
 * batch. */
#pragma once

#include "control/base/base.h"

#define WH_TASK_STEPS_PER_BATCH 512

struct wh_task;

/* Does a bounded amount of work. It is called repeatedly until wh_task_end. */
typedef void wh_task_fn(struct wh_task *task);

/* Embedded in the object that the task works on. Owner: the control core. */
struct wh_task {
	struct wh_list link;
	wh_task_fn *step;
};

static inline void wh_task_init(struct wh_task *task)
{
	wh_list_init(&task->link);
}

static inline bool wh_task_is_running(const struct wh_task *task)
{
	return wh_list_linked(&task->link);
}

/* If the task is already running, this only replaces its step function. */
static inline void wh_task_start(struct wh_control_base *base, struct wh_task *task,
				 wh_task_fn *step)
{
	task->step = step;
	wh_list_join(&base->tasks, &task->link);
}

static inline void wh_task_end(struct wh_task *task)
{
	wh_list_remove(&task->link);
}

/* Runs a batch of steps. Returns whether there were any. */
bool wh_tasks_advance(struct wh_control_base *base);

/* Whether so many tasks are queued that callers who can wait should start no more. */
bool wh_tasks_are_backlogged(const struct wh_control_base *base);
