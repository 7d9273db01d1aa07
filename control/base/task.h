/* Work that is too long for one poll of control, such as removing a million bindings.
 *
 * Tasks take turns, a batch of steps in each poll. The next batch waits until every data core has
 * dealt with the mail of the last, so other clients' mail never lies behind more than one. */
#pragma once

#include "control/base/base.h"

#define WH_TASK_STEPS_PER_BATCH 512

struct wh_task;

/* Does a little, and is called again until the task is ended. */
typedef void wh_task_fn(struct wh_task *task);

/* Sits in what it works on. Owner: the control core. */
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

/* It may be running already. */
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

/* Takes a batch of steps. Returns whether there were any. */
bool wh_tasks_advance(struct wh_control_base *base);

/* Whether a new one would wait long for its turn, so that whoever can should start no more. */
bool wh_tasks_are_backlogged(const struct wh_control_base *base);
