/* A model of one queue across all boots of the broker: what its only client knows about each
 * message, and what the guarantees then allow. It is told of each method and of each reply. */
#pragma once

#include "tests/sim/peer.h"

#define COPIES_MAX 1500
#define DLQS 2
#define NO_LIMIT UINT32_MAX
#define NAME_BYTES 24
#define PLAIN_PROPERTIES_BYTES_MAX 64

/* Whether a queue, an exchange or a binding exists. */
struct existence {
	bool is_true; /* once all requests have taken effect */
	enum {
		SURE,
		ASKED,
		UNKNOWN /* the broker went down before it replied */
	} certainty;
};

enum copy_state {
	UNCOMMITTED,
	READY,
	REQUEUED, /* later messages may be on their way already */
	WAITING,  /* requeued, and perhaps in its retry delay */
	HELD,
	GONE, /* but a crash may bring it back */
	GONE_FOR_GOOD,
};

enum redelivered_flag {
	UNFLAGGED,
	MAYBE_FLAGGED,
	FLAGGED
};

/* One message in one queue. */
struct copy {
	uint64_t id, digest;
	/* To compute the digest once x-delivery-count has been added: */
	uint64_t route_digest;
	uint8_t properties[PLAIN_PROPERTIES_BYTES_MAX], properties_bytes;

	enum copy_state state;
	enum redelivered_flag redelivered;
	uint8_t subqueue;
	unsigned boot, crashes_before, stops_without_room_before;
	uint32_t ttl_ms, length_max, delivery_limit;
	uint64_t sent_us, accepted_us;     /* Unix times before and after it was enqueued */
	uint64_t published_at, settled_at; /* how many calls the client had made by then */

	uint32_t requeues_min; /* as this boot must have counted them */
	uint32_t requeues_max;
	uint32_t closes;   /* of a channel that may have held it */
	uint64_t retry_us; /* when its retry is surely due, or 0 until that is known */

	bool persists;      /* persistent, in a durable queue */
	bool guaranteed;    /* and confirmed */
	bool may_be_lost;   /* a crash or a stop may have removed it */
	bool taken_unseen;  /* perhaps, in this boot, by an auto-ack consumer */
	bool consumed;      /* in this boot, by an ack or an auto-ack consumer */
	bool in_snapshot;   /* it was in the queue before the latest call on that queue */
	bool being_removed; /* by a purge or a delete that is yet to be answered */

	bool owes_dead_letter; /* it has a DLX, and no client can have removed it */
	bool has_dlqs, at_least_once, rejected;
	unsigned dead_letters[DLQS];
	bool dead_letter_acked[DLQS];
};

/* The delay queue of a delayed-message exchange is modelled as a queue whose messages expire after
 * their delay, since that exchange routes them to the DLQs. */
struct queue_model {
	char name[NAME_BYTES];
	struct existence exists, bound;
	bool is_delay_queue, durable, exclusive, has_dlqs, at_least_once, is_quorum;
	uint8_t priority_max;
	uint32_t ttl_ms, length_max, delivery_limit;
	uint32_t retry_ms_max; /* 0 unless it delays retries */
	const char *retry_type;
	bool idle; /* nothing consumes from it until the last boot */

	bool taken_from;
	bool taking, no_ack; /* it has a consumer, or an unanswered get */
	uint64_t asked_us;   /* when that consume or get was sent */
	uint64_t deleted_us; /* when its latest delete was sent */

	size_t first, count; /* the copies before `first` are gone for good */
	struct copy copies[COPIES_MAX];
};

/* What all models share. */
struct history {
	unsigned boot, crashes;
	unsigned stops_without_room; /* clean stops at which dead letters had to wait for room */
	bool stopped_without_room;   /* the boot that ended last had such a stop */
	bool finished;
	uint64_t ended_us; /* the Unix time at which the previous boot ended */
};

extern struct history *history;

static inline uint64_t unix_us(void)
{
	return run.now_us + run.epoch_us;
}

static inline bool counts_deliveries(const struct queue_model *model)
{
	return model->delivery_limit != NO_LIMIT || model->retry_ms_max > 0;
}

static inline struct copy *first_copy(struct queue_model *model)
{
	return model->copies + model->first;
}

static inline const struct copy *copies_end(const struct queue_model *model)
{
	return model->copies + model->count;
}

/* model.c: what the client does. `calls` is the number of calls that it has made. */

struct copy *model_publish(struct queue_model *model, const struct outgoing *message,
			   uint32_t ttl_ms, uint64_t calls, bool in_transaction);
void model_commit(struct queue_model *model, uint64_t calls);
void model_roll_back(struct queue_model *model);
void model_settle(struct copy *copy, const struct wh_method *settlement, uint64_t calls);

/* Notes which messages are in the queue, before a call on it. It must have no consumer. */
void model_snapshot(struct queue_model *model);

/* That call is answered, so the queue has seen every earlier requeue and started its delay. */
void model_time_retries(struct queue_model *model);

void model_will_take(struct queue_model *model, bool no_ack);
void model_will_purge(struct queue_model *model);
void model_will_delete(struct queue_model *model);

/* The channel has closed, and any deliveries on their way to it are lost. */
void model_close(struct queue_model *model);

/* `answered_calls` is how many calls had been answered when the broker went down. */
void model_end_boot(struct queue_model *model, bool crashed, uint64_t answered_calls);

/* checker.c: what the broker sends. */

void copy_confirmed(struct copy *copy);
void model_answered(struct queue_model *model, uint64_t calls, bool committed);
struct copy *model_delivered(struct queue_model *model, const struct incoming *incoming);
void model_counted(struct queue_model *model, uint64_t count);
void model_counted_by_deletion(struct queue_model *model, uint64_t count);
void model_purged(struct queue_model *model);
void model_deleted(struct queue_model *model);

/* Returns false if the get-empty proves nothing. */
bool model_found_empty(struct queue_model *model);

/* A dead letter from this queue has been delivered from that DLQ. */
struct copy *model_dead_lettered(struct queue_model *model, unsigned dlq,
				 const struct incoming *incoming);

/* A message whose dead letter has yet to come, or NULL. The queue must be empty. */
const struct copy *model_missing_dead_letter(const struct queue_model *model);
