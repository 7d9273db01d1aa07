/* One channel of a random client. Its behaviour decides what it sends, and all that it receives is
 * checked here. It has at most one call outstanding, but may publish and acknowledge meanwhile. */
#pragma once

#include "dataplane/amqp/client.h"
#include "tests/sim/oracle.h"

#define SUBSCRIPTIONS_MAX (WORK_QUEUES_MAX + 4)

struct channel;

struct behaviour {
	const char *name;
	bool may_be_closed; /* the broker may close the channel for what it does */
	/* Returns whether it did anything. */
	bool (*act)(struct channel *channel);
	/* Optional. For a get-ok, `message` is the message that came with it. */
	void (*answered)(struct channel *channel, const struct wh_method *answer,
			 const struct message *message);
};

extern const struct behaviour publisher, consumer, churner, verifier, cleanup;

enum channel_state {
	CHANNEL_CLOSED,
	CHANNEL_OPEN,
	CHANNEL_FINISHED, /* closed for good */
};

struct subscription {
	struct queue *queue; /* NULL if this slot is free */
	uint64_t number;     /* its consumer tag */
	bool no_ack;
	unsigned prefetch, held;
	uint64_t *next_ids; /* per publisher: the lowest id that may come as a first delivery */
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
	size_t accepted;    /* how many of those a later reply has proved to be enqueued */
	bool confirms;      /* selected before the first publish */
	size_t unconfirmed; /* the index of the first unconfirmed one */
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
	size_t gone; /* how many of those a later reply has proved to be processed */
};

/* A synchronous method that awaits its reply. */
struct call {
	enum wh_method_id id;
	struct queue *queue;
	bool no_ack;
	uint64_t sent_us;
	size_t published, settled; /* counts on this channel when it was sent */
	uint64_t accepted;         /* the queue's count when it was sent */
};

/* A message that is coming in. */
struct arrival {
	struct wh_method method; /* without its strings */
	struct subscription *subscription;
	struct message *message;
	char routing_key[WH_SHORTSTR_MAX + 1];
};

struct channel {
	struct client *client;
	const struct behaviour *behaviour;
	uint16_t number;
	enum channel_state state;
	struct queue *own_queue;      /* for the behaviour; these two survive a reopening */
	struct messages own_messages; /* the messages in that queue */

	struct incarnation *incarnation;
	unsigned step; /* for the behaviour; starts at 0 whenever the channel opens */
	bool finishing;
	struct call call;
	struct arrival arrival;
	struct outbound out;
	struct inbound in;
};

/* channel.c */

bool channel_act(struct channel *channel);
void channel_on_method(struct channel *channel, const struct wh_method *method);
void channel_on_content(struct channel *channel, const struct wh_amqp_frame *frame);

static inline bool channel_waits(const struct channel *channel)
{
	return channel->call.id != WH_NO_METHOD;
}

void channel_send(struct channel *channel, struct wh_method method);

/* Sends a synchronous method, which names `queue` unless that is NULL. */
void channel_call(struct channel *channel, struct queue *queue, struct wh_method method);

/* During the stress stage the channel opens again later. After that stage it stays closed. */
void channel_close(struct channel *channel);

/* outbound.c */

/* May send only part of the body, and leave the rest to channel_act. */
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

/* Acks, nacks or rejects the held delivery at `index`, and with `multiple` all before it. */
void inbound_settle(struct channel *channel, size_t index, struct wh_method method);

/* Settles a random held delivery in a random way. Returns false if it cannot. */
bool inbound_settle_any(struct channel *channel, unsigned requeue_percent);

void inbound_requeue_all(struct channel *channel);

struct subscription *inbound_find(struct channel *channel, struct wh_bytes consumer_tag);
void inbound_on_delivery(struct channel *channel);
void inbound_on_cancelled(struct subscription *subscription);
void inbound_on_recovered(struct channel *channel);
