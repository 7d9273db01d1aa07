#include "control/meta/chore.h"

#include "control/base/completion.h"

#define STEPS_PER_TURN 32

/* Stands first in the list, without a step, until the data cores have answered.
 * Owner: the control core. */
struct pause {
	struct wh_chore chore;
	struct wh_completion completion;
};

static void on_caught_up(struct wh_control *control, struct wh_completion *completion)
{
	struct pause *pause = WH_CONTAINER_OF(completion, struct pause, completion);

	wh_chore_end(&pause->chore);
	wh_heap_free(control->heap, pause);
}

bool wh_chores_advance(struct wh_control *control)
{
	struct wh_list *chores = &control->chores;

	for (unsigned steps = 0; steps < WH_CHORE_STEPS_PER_BATCH; steps++) {
		if (wh_list_empty(chores))
			return steps > 0;

		struct wh_chore *chore = WH_LIST_FIRST(chores, struct wh_chore, link);

		if (chore->step == NULL)
			return false;
		if (steps % STEPS_PER_TURN == STEPS_PER_TURN - 1)
			wh_list_append(chores, wh_list_pop(chores));
		chore->step(control, chore);
	}

	struct pause *pause = wh_heap_zalloc(control->heap, sizeof(*pause));

	wh_list_prepend(chores, &pause->chore.link);
	wh_completion_sync(control, &pause->completion, wh_control_all_cores(control),
			   on_caught_up);
	return true;
}

bool wh_chores_are_many(const struct wh_control *control)
{
	unsigned count = 0;

	WH_LIST_FOR_EACH(link, &control->chores) {
		if (++count > WH_STEPS_PER_POLL)
			return true;
	}
	return false;
}
