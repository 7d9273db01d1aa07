/* The behaviours that declare and delete queues. Churners race on a few names, so most of their
 * methods may be refused. The cleanup client deletes what is left at the end. */
#include "tests/sim/channel.h"

#define SUBSCRIPTIONS 3

static void declare(struct channel *channel, struct queue *queue)
{
	struct wh_method method = { WH_QUEUE_DECLARE, .auto_delete = queue->number == 1 };

	method.passive = chance(10);
	method.exclusive = chance(queue->number == 2 ? 60 : 2);
	if (chance(10)) {
		method.queue = wh_text(queue->name);
		method.no_wait = true;
		channel_send(channel, method);
	} else {
		channel_call(channel, queue, method);
	}
}

static void delete_queue(struct channel *channel, struct queue *queue)
{
	struct wh_method method = { WH_QUEUE_DELETE, .if_unused = chance(20) };

	method.if_empty = chance(20);
	channel_call(channel, queue, method);
}

static void publish(struct channel *channel, struct queue *queue)
{
	/* These may never be consumed, so they must not be able to fill the memory. */
	for (uint64_t left = 1 + draw(4); left > 0 && outbound_has_room(channel); left--)
		outbound_publish(channel, queue,
				 run.plan.short_of_memory ? 0 : outbound_draw_body_bytes());
}

static bool churner_act(struct channel *channel)
{
	struct queue *queue = oracle_scratch_queue();
	uint64_t choice = draw(100);

	if (channel_waits(channel))
		return inbound_settle_any(channel, 20);
	if (run.stage != STAGE_STRESS || choice < 2)
		channel_close(channel);
	else if (choice < 32)
		declare(channel, queue);
	else if (choice < 57)
		publish(channel, queue);
	else if (choice < 69)
		return inbound_consume(channel, queue, chance(30), SUBSCRIPTIONS);
	else if (choice < 77)
		return inbound_cancel(channel);
	else if (choice < 83)
		inbound_get(channel, queue, chance(30));
	else if (choice < 87)
		channel_call(channel, queue, (struct wh_method){ WH_QUEUE_PURGE });
	else if (choice < 95)
		delete_queue(channel, queue);
	else if (choice < 97)
		inbound_recover(channel);
	else if (choice < 99)
		channel_send(channel, (struct wh_method){ WH_BASIC_ACK, .delivery_tag = 1000000 });
	else
		channel_send(channel,
			     (struct wh_method){ WH_BASIC_PUBLISH, .exchange = wh_text("none") });
	return true;
}

const struct behaviour churner = { "churner", .may_be_closed = true, .act = churner_act };

/* A delete is refused while an exclusive queue's owner lingers. The client then starts again. */
static bool cleanup_act(struct channel *channel)
{
	unsigned step = channel->step;

	if (channel_waits(channel))
		return false;
	if (step == SCRATCH_QUEUES + WORK_QUEUES_MAX)
		channel_close(channel);
	else
		channel_call(channel,
			     step < SCRATCH_QUEUES ? oracle_scratch_queue_at(step)
						   : oracle_work_queue(step - SCRATCH_QUEUES),
			     (struct wh_method){ WH_QUEUE_DELETE });
	channel->step++;
	return true;
}

const struct behaviour cleanup = { "cleanup client", .may_be_closed = true, .act = cleanup_act };
