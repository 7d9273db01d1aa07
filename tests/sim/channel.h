/* One channel of a client. What it does is up to its habit; what it is told is checked here. It has
 * at most one method that awaits an answer, but may publish and acknowledge meanwhile. */
#pragma once

#include "dataplane/amqp/method.h"
#include "tests/sim/oracle.h"

#define SUBSCRIPTIONS_MAX (WORK_QUEUES_MAX + 4)

struct channel;

struct habit {
	const char *name;
	bool reckless; /* it does things that the broker may close the channel for */
	/* Returns whether it did anything. */
	bool (*act)(struct channel *channel);
	/* Optional. For a get-ok, `message` is what came with it. */
	void (*answered)(struct channel *channel, const struct wh_method *answer,
			 const struct message *message);
};

extern const struct habit publisher, consumer, churner, auditor, janitor;

enum channel_state {
	CHANNEL_CLOSED,
	CHANNEL_OPEN,
	CHANNEL_FINISHED, /* closed for good */
};

struct subscription {
	struct queue *queue; /* NULL if this place is free */
	uint64_t number;     /* its consumer tag */
	bool no_ack;
	unsigned prefetch, held;
	uint64_t *next_ids; /* by publisher: the lowest id that may still come unflagged */
	size_t publishers;
};

struct delivery {
	uint64_t tag;
	struct message *message;
	uint64_t subscription; /* its number, or 0 for a get */
};

/* The channel's side of publishing. */
struct outbound {
	struct messages published;
	size_t accepted;    /* how many of them an answer has vouched for */
	bool confirms;      /* selected before the first publish */
	size_t unconfirmed; /* the first that is */
	struct message *unfinished;
	size_t body_sent;
};

/* The channel's side of consuming. */
struct inbound {
	struct subscription subscriptions[SUBSCRIPTIONS_MAX];
	unsigned consumer_prefetch;
	unsigned shared_prefetch, shared_held; /* the highest channel-wide limit so far, or 0 */
	uint64_t last_tag;
	struct delivery *held; /* by tag */
	size_t held_count, held_capacity;
	struct messages settled;
	size_t gone; /* how many of those an answer has vouched for */
};

/* A method that awaits its answer. */
struct call {
	enum wh_method_id id;
	struct queue *queue;
	bool no_ack;
	uint64_t sent_us;
	size_t published, settled; /* on this channel before it */
	uint64_t accepted;         /* by the queue before it */
};

/* A message that is coming in. */
struct arrival {
	struct wh_method method; /* without its strings; the id is 0 between messages */
	struct subscription *subscription;
	struct message *message;
	size_t body_received;
	char routing_key[WH_SHORTSTR_MAX + 1];
};

struct channel {
	struct client *client;
	const struct habit *habit;
	uint16_t number;
	enum channel_state state;
	struct queue *own_queue;      /* for the habit, like the next, and kept when it reopens */
	struct messages own_messages; /* those in it */

	struct tenure *tenure;
	unsigned step; /* for the habit, from 0 at each opening */
	bool finishing;
	struct call call;
	struct arrival arrival;
	struct outbound out;
	struct inbound in;
};

/* channel.c */

bool channel_act(struct channel *channel);
void channel_on_method(struct channel *channel, const struct wh_method *method);
void channel_on_content(struct channel *channel, uint8_t type, struct wh_bytes payload);

static inline bool channel_waits(const struct channel *channel)
{
	return channel->call.id != WH_NO_METHOD;
}

void channel_send(struct channel *channel, struct wh_method method);

/* Sends a method that has an answer, about `queue` unless that is NULL. */
void channel_call(struct channel *channel, struct queue *queue, struct wh_method method);

/* After the storm this is for good. */
void channel_close(struct channel *channel);

/* outbound.c */

/* May leave the body `unfinished`, for channel_act to go on with. */
struct message *outbound_publish(struct channel *channel, struct queue *queue, size_t body_bytes);

void outbound_continue(struct channel *channel);
void outbound_on_confirm(struct channel *channel, const struct wh_method *ack);

/* A size that suits the run, or 0 to 100 bytes once enough has been published. */
size_t outbound_draw_body_bytes(void);

bool outbound_has_room(const struct channel *channel);

/* inbound.c */

/* Returns false if the channel has `most` subscriptions already. */
bool inbound_consume(struct channel *channel, struct queue *queue, bool no_ack, unsigned most);

/* Cancels any subscription. Returns false if there is none. */
bool inbound_cancel(struct channel *channel);

void inbound_get(struct channel *channel, struct queue *queue, bool no_ack);
void inbound_recover(struct channel *channel);

/* Settles the held delivery at that index, and with `multiple` those before it. */
void inbound_settle(struct channel *channel, size_t index, struct wh_method method);

/* Settles some held delivery in any of the ways there are. Returns false if it cannot. */
bool inbound_settle_any(struct channel *channel, unsigned requeue_percent);

void inbound_requeue_all(struct channel *channel);

struct subscription *inbound_find(struct channel *channel, struct wh_bytes consumer_tag);
void inbound_on_delivery(struct channel *channel);
void inbound_on_cancelled(struct subscription *subscription);
void inbound_on_recovered(struct channel *channel);
