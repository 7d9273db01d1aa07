/* Sends queries to data cores, and runs a completion's callback on the last reply. */
#include "control/base/completion.h"

wh_id wh_completion_expect(struct wh_control_base *base, struct wh_completion *completion,
			   unsigned replies, wh_completion_fn *then)
{
	wh_id id = wh_control_new_id(base, 0);

	completion->then = then;
	completion->pending = replies;
	wh_idmap_put(&base->completions, base->heap, id, completion);
	return id;
}

void wh_completion_ask(struct wh_control_base *base, struct wh_completion *completion,
		       uint64_t cores, struct wh_msg_query query, struct wh_bytes tail,
		       wh_completion_fn *then)
{
	query.completion =
		wh_completion_expect(base, completion, (unsigned)__builtin_popcountll(cores), then);
	WH_FOR_EACH_BIT(core, cores)
		WH_SEND_WITH_TAIL(base->ipc, core, WH_MSG_QUERY, tail, query);
}

void wh_completion_query(struct wh_control_base *base, struct wh_completion *completion,
			 wh_id queue, enum wh_query query, wh_completion_fn *then)
{
	wh_completion_ask(base, completion, wh_bit(wh_id_core(queue)),
			  (struct wh_msg_query){ .queue = queue, .query = query }, wh_text(""),
			  then);
}

void wh_completion_sync(struct wh_control_base *base, struct wh_completion *completion,
			uint64_t cores, wh_completion_fn *then)
{
	if (cores != 0)
		wh_completion_ask(base, completion, cores,
				  (struct wh_msg_query){ .query = WH_QUERY_SYNC }, wh_text(""),
				  then);
	else
		then(completion);
}

void wh_completions_run(struct wh_list *waiters)
{
	struct wh_list due;

	wh_list_init(&due);
	wh_list_splice(&due, waiters);
	while (!wh_list_empty(&due)) {
		struct wh_completion *completion = WH_LIST_POP(&due, struct wh_completion, link);

		completion->then(completion);
	}
}

void wh_completion_on_msg(struct wh_control_base *base, const struct wh_msg_completion *reply)
{
	struct wh_completion *completion = wh_idmap_get(&base->completions, reply->completion);

	if (--completion->pending > 0)
		return;
	wh_idmap_remove(&base->completions, base->heap, reply->completion);
	completion->reply = *reply;
	completion->tail = WH_MSG_TAIL(reply);
	completion->then(completion);
}
