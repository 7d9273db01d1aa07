/* Tracks every message of the random clients, and checks what happens to it. */
#include "tests/sim/oracle.h"

#include <stdio.h>

static struct queue work_queues[WORK_QUEUES_MAX], scratch_queues[SCRATCH_QUEUES], missing_queue;
static struct messages all;
static unsigned incarnations, private_queues;

void messages_add(struct messages *messages, struct message *message)
{
	if (messages->count == messages->capacity) {
		messages->capacity = 2 * messages->capacity + 16;
		messages->at = reallocate(messages->at, messages->capacity * sizeof(void *));
	}
	messages->at[messages->count++] = message;
}

static void name_queue(struct queue *queue, enum queue_kind kind, const char *prefix,
		       unsigned number)
{
	*queue = (struct queue){ .kind = kind, .number = number };
	snprintf(queue->name, sizeof(queue->name), "%s%u", prefix, number);
}

void oracle_start(void)
{
	for (unsigned at = 0; at < WORK_QUEUES_MAX; at++)
		name_queue(&work_queues[at], WORK_QUEUE, WORK_QUEUE_PREFIX, at);
	for (unsigned at = 0; at < SCRATCH_QUEUES; at++)
		name_queue(&scratch_queues[at], SCRATCH_QUEUE, "scratch-", at);
	name_queue(&missing_queue, MISSING_QUEUE, "missing-", 0);
}

struct queue *oracle_work_queue(unsigned number)
{
	return &work_queues[number];
}

struct queue *oracle_scratch_queue(void)
{
	return &scratch_queues[draw(SCRATCH_QUEUES)];
}

struct queue *oracle_scratch_queue_at(unsigned number)
{
	return &scratch_queues[number];
}

struct queue *oracle_missing_queue(void)
{
	return &missing_queue;
}

struct queue *oracle_new_private_queue(void)
{
	struct queue *queue = allocate(sizeof(*queue));

	name_queue(queue, PRIVATE_QUEUE, "private-", private_queues++);
	return queue;
}

struct incarnation *oracle_new_incarnation(void)
{
	struct incarnation *incarnation = allocate(sizeof(*incarnation));

	incarnation->number = incarnations++;
	return incarnation;
}

void oracle_will_requeue_all(const struct incarnation *incarnation)
{
	WH_FOR_EACH_BIT(number, incarnation->work_queues)
		work_queues[number].requeued_unseen = true;
}

void oracle_put_in_doubt(struct incarnation *incarnation)
{
	incarnation->in_doubt = true;
	oracle_will_requeue_all(incarnation);
}

void oracle_will_take(struct incarnation *incarnation, struct queue *queue, bool no_ack)
{
	queue->taken_from = true;
	queue->open_auto_acks += no_ack;
	queue->requeued_unseen |= incarnation->in_doubt;
	if (queue->kind == WORK_QUEUE)
		incarnation->work_queues |= wh_bit(queue->number);
}

struct message *oracle_publish(const struct incarnation *publisher, struct queue *queue)
{
	struct message *message = allocate(sizeof(*message));

	*message = (struct message){ .id = all.count, .queue = queue, .publisher = publisher };
	messages_add(&all, message);
	queue->published++;
	return message;
}

struct message *oracle_find(uint64_t id)
{
	EXPECT(id < all.count, "message %lu arrived, but was never published", id);
	return all.at[id];
}

void oracle_accepted(struct message *message)
{
	EXPECT(message->queue->kind != MISSING_QUEUE || message->returned,
	       "message %lu has no queue to go to, but was not returned", message->id);
	message->queue->accepted += !message->accepted;
	message->accepted = true;
}

void oracle_confirmed(struct message *message)
{
	EXPECT(!message->confirmed, "message %lu was confirmed twice", message->id);
	message->confirmed = true;
	oracle_accepted(message);
}

void oracle_returned(struct message *message, const struct incarnation *to)
{
	EXPECT(message->queue->kind == MISSING_QUEUE && message->publisher == to &&
		       !message->returned,
	       "message %lu was wrongly returned", message->id);
	message->returned = true;
}

void oracle_delivered(struct message *message, const struct incarnation *to, bool redelivered)
{
	const struct queue *queue = message->queue;

	EXPECT(redelivered || !message->seen_unflagged,
	       "message %lu came twice without the redelivered flag", message->id);
	EXPECT(!redelivered || message->requeued || queue->requeued_unseen ||
		       queue->kind != WORK_QUEUE,
	       "message %lu is flagged as redelivered, but was never requeued", message->id);
	message->seen_unflagged |= !redelivered;
	if (to == NULL || to->in_doubt)
		return;
	EXPECT(redelivered || !message->requeued,
	       "message %lu was requeued, but is not flagged as redelivered", message->id);
	EXPECT(!message->gone, "message %lu came again after it was settled", message->id);
	EXPECT(message->held_by == NULL || message->held_by->in_doubt,
	       "message %lu came again while a channel holds it", message->id);
	message->held_by = to;
}

void oracle_requeue(struct message *message, const struct incarnation *by)
{
	message->requeued = true;
	if (message->held_by == by)
		message->held_by = NULL;
}

void oracle_counted(const struct queue *queue, uint64_t accepted, uint64_t count)
{
	EXPECT(count <= queue->published, "%s has %lu messages, of %lu published", queue->name,
	       count, queue->published);
	EXPECT(count >= accepted || queue->taken_from, "%s has %lu messages, of %lu confirmed",
	       queue->name, count, accepted);
}

void oracle_finish(void)
{
	for (size_t at = 0; at < all.count; at++) {
		const struct message *message = all.at[at];
		const struct queue *queue = message->queue;

		if (queue->kind == WORK_QUEUE && message->accepted && queue->open_auto_acks == 0)
			EXPECT(message->settled, "message %lu was lost from %s", message->id,
			       queue->name);
	}
	TRACE("%zu messages were published on %u channels", all.count, incarnations);
}
