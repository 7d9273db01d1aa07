#include "control/base/completion.h"

static wh_id issue(struct wh_control *control, struct wh_completion *completion, unsigned answers)
{
	wh_id id = wh_control_new_id(control, 0);

	completion->awaited = answers;
	wh_idmap_put(&control->completions, control->heap, id, completion);
	return id;
}

static void ask(struct wh_control *control, struct wh_completion *completion, uint64_t cores,
		struct wh_msg_query query, struct wh_bytes tail)
{
	query.completion = issue(control, completion, (unsigned)__builtin_popcountll(cores));
	WH_FOR_EACH_BIT(core, cores)
		WH_SEND_WITH_TAIL(control->ipc, core, WH_MSG_QUERY, tail, query);
}

void wh_completion_query(struct wh_control *control, struct wh_completion *completion, wh_id queue,
			 enum wh_query query, wh_completion_fn *then)
{
	completion->then = then;
	ask(control, completion, wh_bit(wh_id_core(queue)),
	    (struct wh_msg_query){ .queue = queue, .query = query }, wh_text(""));
}

void wh_completion_describe(struct wh_control *control, struct wh_completion *completion,
			    unsigned core, struct wh_msg_stats describe, wh_completion_fn *then)
{
	completion->then = then;
	describe.completion = issue(control, completion, 1);
	WH_SEND(control->ipc, core, WH_MSG_STATS, describe);
}

void wh_completion_inspect(struct wh_control *control, struct wh_completion *completion,
			   struct wh_msg_peek inspect, wh_completion_fn *then)
{
	completion->then = then;
	inspect.completion = issue(control, completion, 1);
	WH_SEND(control->ipc, wh_id_core(inspect.queue), WH_MSG_PEEK, inspect);
}

void wh_completion_create_queue(struct wh_control *control, struct wh_completion *completion,
				struct wh_msg_query create, const struct wh_queue_args *rules,
				wh_completion_fn *then)
{
	completion->then = then;
	create.query = WH_QUERY_CREATE;
	ask(control, completion, wh_bit(wh_id_core(create.queue)), create,
	    wh_bytes_of(rules, rules != NULL ? sizeof(*rules) : 0));
}

void wh_completion_halt(struct wh_control *control, struct wh_completion *completion,
			wh_completion_fn *then)
{
	completion->then = then;
	ask(control, completion, wh_control_all_cores(control),
	    (struct wh_msg_query){ .query = WH_QUERY_HALT }, wh_text(""));
}

void wh_completion_sync(struct wh_control *control, struct wh_completion *completion,
			uint64_t cores, wh_completion_fn *then)
{
	completion->then = then;
	if (cores != 0)
		ask(control, completion, cores, (struct wh_msg_query){ .query = WH_QUERY_SYNC },
		    wh_text(""));
	else
		then(control, completion);
}

void wh_completion_on_msg(struct wh_control *control, const struct wh_msg_completion *answer)
{
	struct wh_completion *completion = wh_idmap_get(&control->completions, answer->completion);

	if (--completion->awaited > 0)
		return;
	wh_idmap_remove(&control->completions, control->heap, answer->completion);
	completion->answer = *answer;
	completion->tail = WH_MSG_TAIL(answer);
	completion->then(control, completion);
}
