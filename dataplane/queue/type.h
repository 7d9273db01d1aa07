/* The interface between a shard and a type of queue.
 *
 * The shard owns what all types share: the table of queues, consumers and their rotation, channel
 * prefetch, jobs and tenant accounting. A type owns the messages. It embeds struct wh_queue and
 * struct wh_queue_consumer as the first members of its own structs, and keeps their counters right.
 * The shard makes one call for each IPC message or dispatch, however many messages that covers. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/wal/format.h"

struct wh_queue;
struct wh_queue_consumer;
struct wh_wal_load;

enum wh_queue_type_index {
	WH_TYPE_CLASSIC,
	WH_TYPE_STREAM,
	WH_QUEUE_TYPES
};

/* Why a delivery is requeued. Owner: the caller. */
struct wh_requeue_reason {
	enum {
		WH_REQUEUE_NACKED,
		WH_REQUEUE_REJECTED,
		WH_REQUEUE_CLOSED,   /* the channel or connection was closed in good order */
		WH_REQUEUE_LOST,     /* the connection broke */
		WH_REQUEUE_SHUTDOWN, /* the broker is stopping, which counts against no message */
	} cause;
	bool held_several; /* other deliveries are requeued by the same close */
};

/* Owner: one data core. A type embeds this struct in its per-shard state. */
struct wh_queue_type {
	/* These two allocate and free a queue, and call wh_queue_init and wh_queue_fini. */
	struct wh_queue *(*create)(struct wh_queue_type *type, const struct wh_msg_query *msg,
				   const struct wh_queue_args *args);
	void (*destroy)(struct wh_queue *queue);
	void (*args_changed)(struct wh_queue *queue);

	/* These take in what the store has of the queue: at start-up, and when it was asked to
	 * read. The load is borrowed. */
	void (*restore)(struct wh_queue *queue, const struct wh_msg_restore *msg);
	void (*restore_note)(struct wh_queue *queue, struct wh_bytes text); /* may be NULL */
	void (*take_load)(struct wh_queue *queue, struct wh_wal_load *load);

	/* Stores or refuses each message of a batch, and takes their references to blobs. */
	void (*enqueue)(struct wh_queue *queue, const struct wh_msg_publish *msg);

	/* Takes the queue off the runnable list, does any timed work that is due, and delivers all
	 * that its consumers can take. Returns the bytes delivered. */
	size_t (*dispatch)(struct wh_queue *queue);
	void (*answer_gets)(struct wh_queue *queue); /* NULL if the control core refuses them */

	/* Returns the message count with which to answer a query that is about to run. */
	uint64_t (*count)(const struct wh_queue *queue, enum wh_query query);
	bool (*is_empty)(const struct wh_queue *queue); /* for queue.delete with if-empty */
	void (*purge)(struct wh_queue *queue);          /* NULL if the control core refuses that */

	/* Returns how many messages a deletion should wait for the queue to pass on. */
	uint64_t (*draining)(const struct wh_queue *queue);

	/* Returns all messages that the tenant pays for, in memory or on disk, and stores the
	 * memory that requeueing all deliveries would take. */
	struct wh_totals (*usage)(struct wh_queue *queue, uint64_t *requeue_bytes);

	/* Adds what only the type knows to stats whose common members are filled in. */
	void (*stats)(const struct wh_queue *queue, struct wh_stats *stats);

	/* Answers with wh_peek_answer, now or within a second. */
	void (*peek)(struct wh_queue *queue, const struct wh_msg_peek *msg);

	/* The shard allocates and frees consumers. The type sets up and clears its own part. `msg`
	 * is NULL for the hidden consumer of a basic.get. */
	size_t consumer_bytes;
	void (*init_consumer)(struct wh_queue_consumer *consumer, const struct wh_msg_consume *msg);
	void (*fini_consumer)(struct wh_queue_consumer *consumer);

	/* Settles deliveries, and returns their bits in the mask. Acks must all be settled. Nacks
	 * and rejects may be left for a later call. */
	uint64_t (*settle)(struct wh_queue_consumer *consumer, const struct wh_msg_settle *msg);

	/* Requeues the oldest `count` unacknowledged deliveries. With no reason, discards them. */
	void (*release)(struct wh_queue_consumer *consumer, uint64_t count,
			const struct wh_requeue_reason *why);

	/* Adds what only the type knows, as `stats` does. */
	void (*consumer_stats)(const struct wh_queue_consumer *consumer, struct wh_stats *stats);

	/* These prefetch for `enqueue` and `settle`, and for the dispatch that follows, from level
	 * 1 on; see dataplane/lib/prefetch.h. They may be NULL. */
	void (*prefetch_enqueue)(const struct wh_queue *queue, unsigned level);
	void (*prefetch_settle)(const struct wh_queue_consumer *consumer, unsigned level);

	/* These are about all queues of the type on one shard. They may be NULL. */
	void (*set_memory_level)(struct wh_queue_type *type);
	void (*set_paging)(struct wh_queue_type *type, const struct wh_msg_paging *msg);
	bool (*may_halt)(const struct wh_queue_type *type); /* asked until it is true */
};
