/* What the clients, taken together, know about every message, and what AMQP then allows.
 *
 * It sees only what clients see, and two connections see things in no particular order. A channel
 * that may have lost its deliveries without knowing it yet is "loose": what it receives can be old
 * news, and what it holds may turn up elsewhere. */
#pragma once

#include "tests/sim/run.h"

#define WORK_QUEUE_PREFIX "work-"
#define SCRATCH_QUEUES 3

enum queue_kind {
	WORK_QUEUE,    /* shared, and never purged or deleted: nothing may be lost */
	SCRATCH_QUEUE, /* shared, and anything may happen to it */
	PRIVATE_QUEUE, /* one channel's, which knows exactly what is in it */
	MISSING_QUEUE, /* never declared: mandatory messages come back */
};

struct queue {
	enum queue_kind kind;
	unsigned number;
	uint64_t published, accepted;
	bool exists; /* a work queue, once a declare has been answered */
	bool taken_from;
	bool requeued_unseen;    /* it may have taken back deliveries that no client saw */
	unsigned open_auto_acks; /* consumers and gets whose last delivery may not have been seen */
	char name[24];
};

/* One channel, from its opening to its end. It outlives the channel. */
struct tenure {
	unsigned number;
	bool loose;
	uint64_t work_queues; /* that it has taken from */
};

struct message {
	uint64_t id; /* rises in the order of publishing */
	struct queue *queue;
	const struct tenure *publisher;
	size_t body_bytes, header_bytes;

	bool confirmed, returned;
	bool accepted;               /* confirmed, or a later method on its channel was answered */
	bool seen_fresh;             /* delivered without the redelivered flag */
	bool requeued;               /* at some time */
	bool settled;                /* a client has taken responsibility for it */
	bool gone;                   /* and the broker is known to have heard so */
	const struct tenure *holder; /* until it asks for a requeue */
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

struct tenure *oracle_new_tenure(void);
void oracle_loosen(struct tenure *tenure);

/* Call these before the method is sent. */
void oracle_will_take(struct tenure *tenure, struct queue *queue, bool no_ack);
void oracle_will_requeue_all(const struct tenure *tenure);

struct message *oracle_publish(const struct tenure *publisher, struct queue *queue);
struct message *oracle_find(uint64_t id);
void oracle_accepted(struct message *message);
void oracle_confirmed(struct message *message);
void oracle_returned(struct message *message, const struct tenure *to);

/* `to` is NULL if the delivery is known to be requeued already. */
void oracle_delivered(struct message *message, const struct tenure *to, bool redelivered);

void oracle_requeue(struct message *message, const struct tenure *by);

/* Checks the count in a declare-ok. `accepted` is the queue's from when the declare was sent. */
void oracle_counted(const struct queue *queue, uint64_t accepted, uint64_t count);

/* Checks that nothing was lost, once the work queues are empty. */
void oracle_finish(void);
