/* A peer is one channel of a client that a script drives. While a function here waits, the rest
 * of the simulation runs. If what it waits for never comes, the run fails. */
#pragma once

#include "dataplane/amqp/client.h"
#include "tests/sim/scheduler.h"

#define PEERS_MAX 8
#define MESSAGES_MAX 256 /* that a peer may publish, or have in its inbox */
#define PROPERTIES_BYTES_MAX 600
#define GROUP_HEADER "group"

#define METHOD_OF(...) ((struct wh_method){ __VA_ARGS__ })

/* A message to publish. Its body follows from its id. */
struct outgoing {
	uint64_t id;
	const char *exchange, *key;        /* NULL is the default exchange, or the empty key */
	const char *expiration, *reply_to; /* optional */
	uint64_t delay_ms;                 /* for x-delay, unless it is 0 */
	uint64_t group;                    /* for GROUP_HEADER, unless it is 0 */
	uint8_t priority;
	bool mandatory, persistent, has_message_id;
};

/* A message that has arrived intact. */
struct incoming {
	uint64_t id, tag, arrived_us;
	uint64_t digest; /* of its exchange, its key and its properties */
	bool redelivered, has_expiration, persistent;
	char consumer[WH_SHORTSTR_MAX + 1]; /* empty for a get */
	char key[WH_SHORTSTR_MAX + 1], reply_to[WH_SHORTSTR_MAX + 1];
	int64_t delivery_count, delay_ms, offset; /* 0 without the header */
	uint64_t group;
	unsigned deaths; /* over all of x-death */
	uint64_t death_unix_s;
	char death_reason[WH_SHORTSTR_MAX + 1], death_queue[WH_SHORTSTR_MAX + 1];
};

/* All zeroes is an empty list. */
struct ids {
	uint64_t at[MESSAGES_MAX];
	size_t count;
};

/* Queue or consumer arguments. All zeroes is an empty table. */
struct arguments {
	uint8_t bytes[320];
	size_t size;
};

/* For a script that must see events as they happen. The callbacks must not wait. */
struct peer_listener {
	void (*confirmed)(void *context, size_t index, bool acked);
	void (*answered)(void *context,
			 const struct wh_method *answer); /* a get-ok follows its message */
	void (*received)(void *context,
			 const struct incoming *incoming); /* in place of the inbox */
};

struct peer {
	struct client *conn;
	const struct peer_listener *listener; /* optional */
	void *context;
	bool may_be_closed; /* the broker may close its channel */
	uint16_t number;
	struct peer *next;       /* on the same connection */
	uint16_t closed_with;    /* the reply code of the broker's channel.close, or 0 */
	unsigned awaited;        /* replies outstanding */
	struct wh_method answer; /* the latest, without its strings */

	size_t published, confirmed;
	enum wh_method_id confirms[MESSAGES_MAX]; /* ack or nack, in the order of publishing */
	struct ids returned;

	enum wh_method_id arriving;
	struct incoming arrival;
	struct incoming inbox[MESSAGES_MAX];
	size_t received, taken;
};

static inline struct wh_bytes text_or_empty(const char *text)
{
	return wh_text(text != NULL ? text : "");
}

/* message.c */

/* Returns the next id. Ids rise, and encode the size of the body. */
uint64_t message_new_id(size_t body_bytes);

void message_number_from(uint64_t number);

/* The next id, with a random body size. Bodies are small if memory is short. */
uint64_t message_draw_id(void);

struct wh_bytes message_body(uint64_t id);
void message_write_properties(struct wh_writer *writer, const struct outgoing *message);

/* The digest that a message must arrive with, and the part of it that comes from the route. */
uint64_t message_digest(const struct outgoing *message);
uint64_t message_route_digest(struct wh_bytes exchange, struct wh_bytes key);

void message_read_properties(struct incoming *incoming, struct wh_bytes bytes);
void message_copy_name(char to[WH_SHORTSTR_MAX + 1], struct wh_bytes name);

void ids_add(struct ids *ids, uint64_t id);
uint64_t ids_remove(struct ids *ids, size_t index);

/* Returns the index of `id`, or fails the run. */
size_t ids_find(const struct ids *ids, uint64_t id);

void arguments_add_number(struct arguments *arguments, const char *name, uint64_t value);
void arguments_add_text(struct arguments *arguments, const char *name, const char *value);
void arguments_add_flag(struct arguments *arguments, const char *name);

/* peer.c */

struct peer *peer_connect(void);
void peer_reopen(struct peer *peer);

/* Opens another channel on the peer's connection. It is freed with that peer. */
struct peer *peer_add_channel(struct peer *peer);

/* Resets the channel's state, for a script that sends channel.open itself. */
void peer_forget_channel(struct peer *peer);

/* Both free the peer. After a reset, the broker may take long to notice. */
void peer_close(struct peer *peer);
void peer_reset(struct peer *peer);

/* Sends an asynchronous method. */
void peer_send(struct peer *peer, struct wh_method method);

/* These send a synchronous method. peer_ask does not wait for the reply, and peer_call does.
 * peer_request does either at random, or sets no-wait. */
void peer_ask(struct peer *peer, struct wh_method method);
struct wh_method peer_call(struct peer *peer, struct wh_method method);
void peer_request(struct peer *peer, struct wh_method method);

/* Returns once all that the peer has sent has taken effect. */
void peer_sync(struct peer *peer);

uint64_t peer_publish(struct peer *peer, struct outgoing message);
void peer_await_confirms(struct peer *peer);

/* Waits for the next message. */
struct incoming peer_take(struct peer *peer);

/* Waits for the next message, which must have this id. */
struct incoming peer_expect(struct peer *peer, uint64_t id);

void peer_expect_nothing(struct peer *peer);

/* `arguments` may be NULL. */
void peer_declare(struct peer *peer, const char *queue, const struct arguments *arguments);
void peer_consume(struct peer *peer, const char *queue, bool no_ack,
		  const struct arguments *arguments);
void peer_cancel(struct peer *peer, const char *queue);
struct wh_method peer_inspect(struct peer *peer, const char *queue);
void peer_expect_count(struct peer *peer, const char *queue, size_t ready);

/* Checks that the queue holds exactly these messages, and deletes it. At least the first
 * `redelivered` must have the redelivered flag, and if that is 0, none may have it. */
void peer_finish_queue(struct peer *peer, const char *queue, const struct ids *ids,
		       size_t redelivered);

/* For client.c. */
struct peer *peer_of_channel(struct peer *first, uint16_t number);
void peer_on_method(struct peer *peer, const struct wh_method *method);
void peer_on_content(struct peer *peer, const struct wh_amqp_frame *frame);
