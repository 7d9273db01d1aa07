/* The verifier has an exclusive queue, and so an exact model of it. It does not wait for its
 * publishes or nacks, yet every count and get must reflect them, with each requeued message back in
 * its original position. */
#include "tests/sim/broker.h"
#include "tests/sim/channel.h"

#define QUEUED_MAX 40

static bool is_ready(const struct message *message)
{
	return !message->settled && message->held_by == NULL;
}

static void forget_settled(struct messages *messages)
{
	size_t kept = 0;

	for (size_t at = 0; at < messages->count; at++) {
		if (!messages->at[at]->settled)
			messages->at[kept++] = messages->at[at];
	}
	messages->count = kept;
}

static void declare(struct channel *channel)
{
	channel_call(channel, channel->own_queue,
		     (struct wh_method){ WH_QUEUE_DECLARE, .exclusive = true });
}

static void publish(struct channel *channel)
{
	size_t body_bytes = run.plan.short_of_memory ? 0 : outbound_draw_body_bytes();

	messages_add(&channel->own_messages,
		     outbound_publish(channel, channel->own_queue, body_bytes));
}

static bool verifier_act(struct channel *channel)
{
	uint64_t choice = draw(100);

	if (channel_waits(channel))
		return false;
	forget_settled(&channel->own_messages);
	if (channel->own_queue == NULL) {
		channel->own_queue = oracle_new_private_queue();
		declare(channel);
	} else if (run.stage != STAGE_STRESS || choice < 2) {
		channel_close(channel);
	} else if (choice < 35 && channel->own_messages.count < QUEUED_MAX) {
		publish(channel);
	} else if (choice < 65) {
		inbound_get(channel, channel->own_queue, chance(10));
	} else if (choice < 85) {
		return inbound_settle_any(channel, 60);
	} else if (choice < 95) {
		declare(channel);
	} else if (choice < 98) {
		inbound_recover(channel);
	} else {
		channel_call(channel, channel->own_queue, (struct wh_method){ WH_QUEUE_PURGE });
	}
	return true;
}

static void verifier_answered(struct channel *channel, const struct wh_method *answer,
			      const struct message *got)
{
	const struct messages *messages = &channel->own_messages;
	const char *name = channel->own_queue != NULL ? channel->own_queue->name : "";
	uint32_t ready = 0;

	/* The oracle does not track what a channel in doubt holds. */
	if (channel->call.queue == NULL || channel->incarnation->in_doubt)
		return;
	if (answer->id == WH_BASIC_GET_EMPTY && broker_read_may_fail(channel->call.sent_us))
		return;
	for (size_t at = 0; at < messages->count; at++) {
		struct message *message = messages->at[at];

		if (!is_ready(message))
			continue;
		EXPECT(got == NULL || got->id < message->id, "%s gave message %lu before %lu", name,
		       got->id, message->id);
		ready++;
		message->settled = answer->id == WH_QUEUE_PURGE_OK;
	}
	EXPECT(answer->message_count == ready, "%s has %u messages ready instead of %u", name,
	       answer->message_count, ready);
}

const struct behaviour verifier = { "verifier", .act = verifier_act,
				    .answered = verifier_answered };
