#include "control/core/ticket.h"

static wh_id issue(struct wh_control *control, struct wh_ticket *ticket, unsigned answers)
{
	wh_id id = wh_control_new_id(control, 0);

	ticket->awaited = answers;
	wh_idmap_put(&control->tickets, control->heap, id, ticket);
	return id;
}

static void ask(struct wh_control *control, struct wh_ticket *ticket, uint64_t cores,
		struct wh_mail_query query, struct wh_bytes tail)
{
	query.ticket = issue(control, ticket, (unsigned)__builtin_popcountll(cores));
	WH_FOR_EACH_BIT(core, cores)
		WH_SEND_WITH_TAIL(control->post, core, WH_MAIL_QUERY, tail, query);
}

void wh_ticket_query(struct wh_control *control, struct wh_ticket *ticket, wh_id queue,
		     enum wh_query query, wh_ticket_fn *then)
{
	ticket->then = then;
	ask(control, ticket, wh_bit(wh_id_core(queue)),
	    (struct wh_mail_query){ .queue = queue, .query = query }, wh_text(""));
}

void wh_ticket_describe(struct wh_control *control, struct wh_ticket *ticket, unsigned core,
			struct wh_mail_describe describe, wh_ticket_fn *then)
{
	ticket->then = then;
	describe.ticket = issue(control, ticket, 1);
	WH_SEND(control->post, core, WH_MAIL_DESCRIBE, describe);
}

void wh_ticket_inspect(struct wh_control *control, struct wh_ticket *ticket,
		       struct wh_mail_inspect inspect, wh_ticket_fn *then)
{
	ticket->then = then;
	inspect.ticket = issue(control, ticket, 1);
	WH_SEND(control->post, wh_id_core(inspect.queue), WH_MAIL_INSPECT, inspect);
}

void wh_ticket_create_queue(struct wh_control *control, struct wh_ticket *ticket,
			    struct wh_mail_query create, const struct wh_queue_rules *rules,
			    wh_ticket_fn *then)
{
	ticket->then = then;
	create.query = WH_QUERY_CREATE;
	ask(control, ticket, wh_bit(wh_id_core(create.queue)), create,
	    wh_bytes_of(rules, rules != NULL ? sizeof(*rules) : 0));
}

void wh_ticket_halt(struct wh_control *control, struct wh_ticket *ticket, wh_ticket_fn *then)
{
	ticket->then = then;
	ask(control, ticket, wh_control_all_cores(control),
	    (struct wh_mail_query){ .query = WH_QUERY_HALT }, wh_text(""));
}

void wh_ticket_sync(struct wh_control *control, struct wh_ticket *ticket, uint64_t cores,
		    wh_ticket_fn *then)
{
	ticket->then = then;
	if (cores != 0)
		ask(control, ticket, cores, (struct wh_mail_query){ .query = WH_QUERY_SYNC },
		    wh_text(""));
	else
		then(control, ticket);
}

void wh_ticket_on_answer(struct wh_control *control, const struct wh_mail_answer *answer)
{
	struct wh_ticket *ticket = wh_idmap_get(&control->tickets, answer->ticket);

	if (--ticket->awaited > 0)
		return;
	wh_idmap_remove(&control->tickets, control->heap, answer->ticket);
	ticket->answer = *answer;
	ticket->tail = WH_MAIL_TAIL(answer);
	ticket->then(control, ticket);
}
