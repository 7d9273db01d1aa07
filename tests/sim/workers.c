/* The behaviours that use the work queues: publisher and consumer. */
#include "tests/sim/clients.h"
#include "tests/sim/content.h"

#define STRESS_SUBSCRIPTIONS_MAX 4

static struct queue *any_queue(void)
{
	return oracle_work_queue(draw(run.plan.work_queues));
}

static void declare(struct channel *channel, struct queue *queue)
{
	channel_call(channel, queue, (struct wh_method){ WH_QUEUE_DECLARE });
}

/* Step 0 sets the channel's mode. The steps after it declare the work queues. */
static bool is_preparing(const struct channel *channel)
{
	return channel->step <= run.plan.work_queues;
}

static bool prepare(struct channel *channel, void (*choose_mode)(struct channel *channel))
{
	if (channel_waits(channel))
		return false;
	if (channel->step == 0)
		choose_mode(channel);
	else
		declare(channel, oracle_work_queue(channel->step - 1));
	channel->step++;
	return true;
}

static void choose_confirms(struct channel *channel)
{
	channel->out.confirms = chance(70);
	if (channel->out.confirms)
		channel_call(channel, NULL, (struct wh_method){ WH_CONFIRM_SELECT });
}

static bool publish_burst(struct channel *channel)
{
	struct queue *queue = any_queue();
	bool scatters = chance(30);

	if (!outbound_has_room(channel))
		return false;
	/* While the client is not reading, returns pile up until the broker stops reading too. */
	if (run.plan.large_bodies > 10 && channel->client->reads_us > run.now_us + WH_SECOND_US) {
		outbound_publish(channel, oracle_missing_queue(), CONTENT_BODY_BYTES_MAX);
		return true;
	}
	for (uint64_t left = 1 + draw_magnitude(6); left > 0 && outbound_has_room(channel);
	     left--) {
		if (scatters)
			queue = chance(3) ? oracle_missing_queue() : any_queue();
		outbound_publish(channel, queue, outbound_draw_body_bytes());
	}
	return true;
}

static bool publisher_act(struct channel *channel)
{
	const struct outbound *out = &channel->out;

	if (is_preparing(channel))
		return prepare(channel, choose_confirms);
	if (run.stage != STAGE_STRESS) {
		if (channel_waits(channel) ||
		    (out->confirms && out->unconfirmed < out->published.count))
			return false;
		channel_close(channel);
	} else if (channel_waits(channel) || chance(92)) {
		return publish_burst(channel);
	} else if (chance(90)) {
		declare(channel, any_queue());
	} else {
		channel_close(channel);
	}
	return true;
}

const struct behaviour publisher = { "publisher", .act = publisher_act };

static void limit_channel(struct channel *channel, uint16_t limit)
{
	channel->in.shared_prefetch = WH_MAX(channel->in.shared_prefetch, limit);
	channel_call(channel, NULL,
		     (struct wh_method){ WH_BASIC_QOS, .prefetch_count = limit, .global = true });
}

static void limit_consumers(struct channel *channel)
{
	uint16_t limit = PICK(0, 1, 2, 10, 100);

	channel->in.consumer_prefetch = limit;
	channel_call(channel, NULL, (struct wh_method){ WH_BASIC_QOS, .prefetch_count = limit });
}

static void choose_prefetch(struct channel *channel)
{
	if (chance(50))
		limit_channel(channel, PICK(1, 2, 7, 100));
	else
		limit_consumers(channel);
}

/* Auto-ack may lose messages, so most queues are kept clear of it. */
static bool draw_no_ack(const struct queue *queue)
{
	return queue->number % 3 == 1 && chance(50);
}

static bool change_something(struct channel *channel)
{
	struct queue *queue = any_queue();
	bool is_idle = queue->number + run.plan.idle_queues >= run.plan.work_queues;
	uint64_t choice = draw(100);

	if (choice < 40)
		return !is_idle && inbound_consume(channel, queue, draw_no_ack(queue),
						   STRESS_SUBSCRIPTIONS_MAX);
	if (choice < 50)
		return inbound_cancel(channel);
	if (choice < 70 && !is_idle)
		inbound_get(channel, queue, draw_no_ack(queue));
	else if (choice < 80)
		declare(channel, queue);
	else if (choice < 86)
		inbound_recover(channel);
	else if (choice < 91 && channel->in.shared_prefetch > 0)
		limit_channel(channel, 1 + draw(channel->in.shared_prefetch + 1));
	else if (choice < 96)
		limit_consumers(channel);
	else
		channel_close(channel);
	return true;
}

/* A channel keeps to one way of acknowledging, as an application would. */
static bool settle_in_style(struct channel *channel)
{
	size_t count = channel->in.held_count;
	struct wh_method ack = { WH_BASIC_ACK };

	if (count == 0 || channel->call.id == WH_BASIC_RECOVER)
		return false;
	switch (channel->incarnation->number % 5) {
	case 0:
		inbound_settle(channel, 0, ack);
		return true;
	case 1:
		ack.multiple = true;
		inbound_settle(channel, draw(count), ack);
		return true;
	case 2:
		inbound_settle(channel, draw(count), ack);
		return true;
	case 3: /* It keeps its oldest delivery for the whole stress stage. */
		if (run.stage == STAGE_STRESS && count == 1)
			return false;
		inbound_settle(channel, count > 1, ack);
		return true;
	default:
		return inbound_settle_any(channel, run.stage == STAGE_STRESS ? 25 : 0);
	}
}

/* Only a queue without a consumer gets one, so that a stuck consumer stalls the run. */
static bool adopt_queue(struct channel *channel)
{
	for (unsigned at = 0; at < run.plan.work_queues; at++) {
		if (!clients_consume(oracle_work_queue(at)))
			return inbound_consume(channel, oracle_work_queue(at), false,
					       SUBSCRIPTIONS_MAX);
	}
	return false;
}

static bool consumer_act(struct channel *channel)
{
	bool settled = false;

	if (is_preparing(channel))
		return prepare(channel, choose_prefetch);
	for (uint64_t left = run.stage == STAGE_STRESS ? 1 + draw_magnitude(8) : UINT64_MAX;
	     left > 0 && settle_in_style(channel); left--)
		settled = true;
	if (channel_waits(channel))
		return settled;
	if (run.stage == STAGE_STRESS)
		return (chance(settled ? 5 : 25) && change_something(channel)) || settled;
	if (run.stage == STAGE_DRAIN)
		return adopt_queue(channel) || settled;
	if (!inbound_cancel(channel))
		channel_close(channel);
	return true;
}

const struct behaviour consumer = { "consumer", .act = consumer_act };
