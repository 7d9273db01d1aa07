/* Work that is too long for one poll of control, such as removing a million bindings.
 *
 * Chores take turns, a batch of steps in each poll. The next batch waits until every data core has
 * dealt with the mail of the last, so other clients' mail never lies behind more than one. */
#pragma once

#include "control/core/control.h"

#define WH_CHORE_STEPS_PER_BATCH 512

struct wh_chore;

/* Does a little, and is called again until the chore is ended. */
typedef void wh_chore_fn(struct wh_control *control, struct wh_chore *chore);

/* Sits in what it works on. Owner: the control core. */
struct wh_chore {
	struct wh_list link;
	wh_chore_fn *step;
};

static inline void wh_chore_init(struct wh_chore *chore)
{
	wh_list_init(&chore->link);
}

static inline bool wh_chore_is_running(const struct wh_chore *chore)
{
	return wh_list_linked(&chore->link);
}

/* It may be running already. */
static inline void wh_chore_start(struct wh_control *control, struct wh_chore *chore,
				  wh_chore_fn *step)
{
	chore->step = step;
	wh_list_join(&control->chores, &chore->link);
}

static inline void wh_chore_end(struct wh_chore *chore)
{
	wh_list_remove(&chore->link);
}

/* Takes a batch of steps. Returns whether there were any. */
bool wh_chores_advance(struct wh_control *control);

/* Whether a new one would wait long for its turn, so that whoever can should start no more. */
bool wh_chores_are_many(const struct wh_control *control);
