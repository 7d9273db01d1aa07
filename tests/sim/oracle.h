/* What the random clients together know about every message, and what AMQP then allows.
 *
 * The oracle sees only what clients see, and two connections see events in no particular order. A
 * channel is "in doubt" if the broker may have requeued its deliveries without it knowing yet. What
 * such a channel receives may be stale, and what it holds may be delivered elsewhere. */
#pragma once

#include "tests/sim/run.h"

#define WORK_QUEUE_PREFIX "work-"
#define SCRATCH_QUEUES 3

enum queue_kind {
	WORK_QUEUE,    /* shared, and never purged or deleted: nothing may be lost */
	SCRATCH_QUEUE, /* shared, and anything may happen to it */
	PRIVATE_QUEUE, /* exclusive to one channel, which knows exactly what is in it */
	MISSING_QUEUE, /* never declared: mandatory messages come back */
};

struct queue {
	enum queue_kind kind;
	unsigned number;
	uint64_t published, accepted;
	bool exists; /* a work queue, once a declare has been answered */
	bool taken_from;
	bool requeued_unseen;    /* deliveries that no client saw may have been requeued */
	unsigned open_auto_acks; /* consumers and gets whose last delivery may not have been seen */
	char name[24];
};

/* One use of a channel, from open to close. It is never freed, as messages point to it. */
struct incarnation {
	unsigned number;
	bool in_doubt;
	uint64_t work_queues; /* a mask of the work queues that it has consumed from */
};

struct message {
	uint64_t id; /* rises in the order of publishing */
	struct queue *queue;
	const struct incarnation *publisher;
	size_t body_bytes, header_bytes;

	bool confirmed, returned;
	bool accepted;       /* confirmed, or a later method on its channel was answered */
	bool seen_unflagged; /* delivered without the redelivered flag */
	bool requeued;       /* at some time */
	bool settled;        /* acked, rejected or delivered with auto-ack */
	bool gone;           /* and the broker is known to have processed that */
	const struct incarnation *held_by; /* until that channel asks for a requeue */
};

/* A list that grows. All zeroes is an empty one. */
struct messages {
	struct message **at;
	size_t count, capacity;
};

void messages_add(struct messages *messages, struct message *message);

void oracle_start(void);

struct queue *oracle_work_queue(unsigned number);
struct queue *oracle_scratch_queue(void); /* any of them */
struct queue *oracle_scratch_queue_at(unsigned number);
struct queue *oracle_missing_queue(void);
struct queue *oracle_new_private_queue(void);

struct incarnation *oracle_new_incarnation(void);
void oracle_put_in_doubt(struct incarnation *incarnation);

/* Call these before the method is sent. */
void oracle_will_take(struct incarnation *incarnation, struct queue *queue, bool no_ack);
void oracle_will_requeue_all(const struct incarnation *incarnation);

struct message *oracle_publish(const struct incarnation *publisher, struct queue *queue);
struct message *oracle_find(uint64_t id);
void oracle_accepted(struct message *message);
void oracle_confirmed(struct message *message);
void oracle_returned(struct message *message, const struct incarnation *to);

/* `to` is NULL if the delivery is already known to have been requeued. */
void oracle_delivered(struct message *message, const struct incarnation *to, bool redelivered);

void oracle_requeue(struct message *message, const struct incarnation *by);

/* Checks the count in a declare-ok. `accepted` is the queue's count when the declare was sent. */
void oracle_counted(const struct queue *queue, uint64_t accepted, uint64_t count);

/* Checks that nothing was lost, once the work queues are empty. */
void oracle_finish(void);
