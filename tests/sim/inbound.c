/* Consumers, deliveries and acks, with the checks on tags, order and prefetch. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/client.h"

#define TAG_BYTES 24

static struct wh_bytes tag_of(const struct subscription *subscription, char tag[TAG_BYTES])
{
	snprintf(tag, TAG_BYTES, "#%lu", subscription->number);
	return wh_text(tag);
}

static struct subscription *find_number(struct channel *channel, uint64_t number)
{
	for (size_t at = 0; at < SUBSCRIPTIONS_MAX; at++) {
		struct subscription *subscription = &channel->in.subscriptions[at];

		if (subscription->queue != NULL && subscription->number == number)
			return subscription;
	}
	return NULL;
}

struct subscription *inbound_find(struct channel *channel, struct wh_bytes consumer_tag)
{
	uint64_t number = 0;

	for (size_t at = 1; at < consumer_tag.size; at++)
		number = 10 * number + consumer_tag.data[at] - '0';
	return find_number(channel, number);
}

bool inbound_consume(struct channel *channel, struct queue *queue, bool no_ack, unsigned most)
{
	static uint64_t subscriptions;
	struct subscription *subscription = channel->in.subscriptions, *end = subscription + most;
	char tag[TAG_BYTES];

	while (subscription < end && subscription->queue != NULL)
		subscription++;
	if (subscription == end)
		return false;
	*subscription = (struct subscription){ queue, ++subscriptions, no_ack,
					       .prefetch = channel->in.consumer_prefetch };
	oracle_will_take(channel->incarnation, queue, no_ack);
	channel_call(
		channel, queue,
		(struct wh_method){ WH_BASIC_CONSUME, .consumer_tag = tag_of(subscription, tag),
				    .no_ack = no_ack,
				    .exclusive = channel->behaviour->may_be_closed && chance(10) });
	return true;
}

bool inbound_cancel(struct channel *channel)
{
	size_t first = draw(SUBSCRIPTIONS_MAX);
	char tag[TAG_BYTES];

	for (size_t at = first; at < first + SUBSCRIPTIONS_MAX; at++) {
		struct subscription *it = &channel->in.subscriptions[at % SUBSCRIPTIONS_MAX];

		if (it->queue == NULL)
			continue;
		channel_call(
			channel, NULL,
			(struct wh_method){ WH_BASIC_CANCEL, .consumer_tag = tag_of(it, tag) });
		return true;
	}
	return false;
}

/* `subscription` is NULL if the broker's cancel and ours have crossed. */
void inbound_on_cancelled(struct subscription *subscription)
{
	if (subscription == NULL)
		return;
	subscription->queue->open_auto_acks -= subscription->no_ack;
	free(subscription->next_ids);
	*subscription = (struct subscription){ 0 };
}

void inbound_get(struct channel *channel, struct queue *queue, bool no_ack)
{
	oracle_will_take(channel->incarnation, queue, no_ack);
	channel_call(channel, queue, (struct wh_method){ WH_BASIC_GET, .no_ack = no_ack });
}

/* Forgets the held deliveries from `first` up to `end`. */
static void forget_held(struct channel *channel, size_t first, size_t end)
{
	struct inbound *in = &channel->in;

	if (first == end)
		return;
	for (size_t at = first; at < end; at++) {
		struct subscription *subscription = find_number(channel, in->held[at].subscription);

		if (subscription != NULL)
			subscription->held--;
		in->shared_held -= in->held[at].subscription != 0;
	}
	memmove(&in->held[first], &in->held[end], (in->held_count - end) * sizeof(*in->held));
	in->held_count -= end - first;
}

void inbound_requeue_all(struct channel *channel)
{
	oracle_will_requeue_all(channel->incarnation);
	for (size_t at = 0; at < channel->in.held_count; at++)
		oracle_requeue(channel->in.held[at].message, channel->incarnation);
}

void inbound_recover(struct channel *channel)
{
	inbound_requeue_all(channel);
	channel_call(channel, NULL, (struct wh_method){ WH_BASIC_RECOVER, .requeue = true });
}

/* Every delivery before recover-ok has been requeued, and none after it. */
void inbound_on_recovered(struct channel *channel)
{
	forget_held(channel, 0, channel->in.held_count);
}

void inbound_settle(struct channel *channel, size_t index, struct wh_method method)
{
	struct inbound *in = &channel->in;
	size_t first = method.multiple ? 0 : index;

	for (size_t at = first; at <= index; at++) {
		struct message *message = in->held[at].message;

		if (method.requeue) {
			oracle_requeue(message, channel->incarnation);
		} else {
			message->settled = true;
			messages_add(&in->settled, message);
		}
	}
	method.delivery_tag = in->held[index].tag;
	forget_held(channel, first, index + 1);
	channel_send(channel, method);
}

bool inbound_settle_any(struct channel *channel, unsigned requeue_percent)
{
	size_t count = channel->in.held_count;
	struct wh_method method = { .requeue = chance(requeue_percent) };

	if (count == 0 || channel->call.id == WH_BASIC_RECOVER)
		return false;
	method.id =
		method.requeue || chance(10) ? PICK(WH_BASIC_NACK, WH_BASIC_REJECT) : WH_BASIC_ACK;
	method.multiple = method.id != WH_BASIC_REJECT && chance(20);
	inbound_settle(channel, chance(50) ? 0 : draw(count), method);
	return true;
}

static void check_order(struct subscription *subscription, const struct message *message)
{
	size_t from = message->publisher->number;

	if (from >= subscription->publishers) {
		subscription->next_ids =
			reallocate(subscription->next_ids, (from + 1) * sizeof(uint64_t));
		while (subscription->publishers <= from)
			subscription->next_ids[subscription->publishers++] = 0;
	}
	EXPECT(message->id >= subscription->next_ids[from], "message %lu came after message %lu",
	       message->id, subscription->next_ids[from] - 1);
	subscription->next_ids[from] = message->id + 1;
}

static void check_prefetch(const struct channel *channel, const struct subscription *subscription)
{
	const struct inbound *in = &channel->in;

	EXPECT(subscription->prefetch == 0 || subscription->held <= subscription->prefetch,
	       "client %u.%u: a consumer holds %u, with a prefetch of %u", channel->client->number,
	       channel->number, subscription->held, subscription->prefetch);
	EXPECT(in->shared_prefetch == 0 || in->shared_held <= in->shared_prefetch,
	       "client %u.%u holds %u, with a channel-wide prefetch of %u", channel->client->number,
	       channel->number, in->shared_held, in->shared_prefetch);
}

static void hold(struct channel *channel, struct subscription *subscription,
		 struct message *message)
{
	struct inbound *in = &channel->in;

	if (in->held_count == in->held_capacity) {
		in->held_capacity = 2 * in->held_capacity + 16;
		in->held = reallocate(in->held, in->held_capacity * sizeof(*in->held));
	}
	in->held[in->held_count++] =
		(struct delivery){ in->last_tag, message,
				   subscription != NULL ? subscription->number : 0 };
	if (subscription == NULL)
		return;
	subscription->held++;
	in->shared_held++;
	check_prefetch(channel, subscription);
}

void inbound_on_delivery(struct channel *channel)
{
	const struct wh_method *method = &channel->arrival.method;
	struct subscription *subscription = channel->arrival.subscription;
	struct message *message = channel->arrival.message;
	bool no_ack = subscription != NULL ? subscription->no_ack : channel->call.no_ack;
	bool recovered = !no_ack && channel->call.id == WH_BASIC_RECOVER;

	EXPECT(method->delivery_tag == ++channel->in.last_tag, "client %u.%u got tag %lu for %lu",
	       channel->client->number, channel->number, method->delivery_tag,
	       channel->in.last_tag);
	EXPECT(message->queue == (subscription != NULL ? subscription->queue : channel->call.queue),
	       "message %lu came from the wrong queue", message->id);
	oracle_delivered(message, recovered ? NULL : channel->incarnation, method->redelivered);
	if (subscription != NULL && !method->redelivered)
		check_order(subscription, message);
	if (no_ack)
		message->settled = message->gone = true;
	else
		hold(channel, subscription, message);
}
