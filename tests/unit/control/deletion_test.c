/* The real control core. The tests play the part of the data cores. */
#include "control/topology/deletion.h"

#include <stdio.h>

#include "tests/unit/mail/fixture.h"

#define BINDINGS 5000

static struct wh_control control;
static struct wh_vhost *vhost;
static size_t unroutes;
static struct wh_ticket long_one, short_one;

static void on_mail(void *post, unsigned sender, const struct wh_mail *mail)
{
	const struct wh_mail_query *query = wh_mail_body(mail);

	unroutes += mail->type == WH_MAIL_UNROUTE && post == &posts[0];
	if (mail->type == WH_MAIL_QUERY)
		WH_SEND(post, sender, WH_MAIL_ANSWER,
			(struct wh_mail_answer){ .ticket = query->ticket });
}

/* Polls control many times, and then each core once. Returns how much the first had to remove. */
static size_t turn(void)
{
	for (int polls = 0; polls < 10; polls++)
		wh_control_poll(&control, 0);
	unroutes = 0;
	for (unsigned core = 0; core < DATA_CORES; core++) {
		wh_post_drain(&posts[core], on_mail, &posts[core]);
		wh_post_flush(&posts[core]);
	}
	return unroutes;
}

static struct wh_exchange *declare(const char *name, bool auto_delete)
{
	return wh_exchange_create(
		&control, vhost,
		&(struct wh_method){ .exchange = wh_text(name), .auto_delete = auto_delete },
		WH_EXCHANGE_DIRECT);
}

static void bind_many(struct wh_exchange *source, struct wh_exchange *destination)
{
	char key[16];

	for (int at = 0; at < BINDINGS; at++) {
		snprintf(key, sizeof(key), "%d", at);
		wh_bind(&control, source, &destination->terminus,
			&(struct wh_method){ .routing_key = wh_text(key),
					     .arguments = wh_text("") },
			0);
	}
	turn();
}

static void on_done(struct wh_control *ignored, struct wh_ticket *ticket)
{
	(void)ignored;
	ticket->then = NULL;
}

static void start_control(void)
{
	open_posts();
	wh_control_init(&control, &posts[CONTROL],
			&(struct wh_control_settings){ .memory_bytes = 64 * WH_MIB });
	turn();
	vhost = wh_vhost_find(&control, wh_text("/"));
}

TestSuite(deletion, .init = start_control);

Test(deletion, the_cores_get_one_batch_at_a_time_and_a_short_one_does_not_wait_for_the_end)
{
	size_t standard = control.exchanges.count;
	struct wh_exchange *first = declare("first", true), *second = declare("second", false);

	bind_many(first, second);
	bind_many(second, second);
	wh_delete_exchange(&control, second, &long_one, on_done);
	cr_assert_null(wh_exchange_find(vhost, wh_text("second")));
	turn();
	wh_delete_exchange(&control, declare("second", false), &short_one, on_done);
	turn();
	cr_assert(short_one.then == NULL && long_one.then != NULL);
	while (long_one.then != NULL)
		CHECK(turn() <= WH_CHORE_STEPS_PER_BATCH + 1);
	cr_assert(control.bindings.count == 0 && control.exchanges.count == standard);
}

Test(deletion, one_takes_over_from_another)
{
	struct wh_exchange *exchange = declare("many", false);

	bind_many(exchange, exchange);
	wh_delete_exchange(&control, exchange, &long_one, on_done);
	turn();
	wh_exchange_delete(&control, exchange);
	cr_assert_eq(control.bindings.count, 0);
	turn();
	cr_assert_null(long_one.then);
}
