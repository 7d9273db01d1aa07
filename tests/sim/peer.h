/* A connection with one channel, for a scene to drive. A function here that waits lets the rest of
 * the world run meanwhile, and fails the run if what it waits for never comes. */
#pragma once

#include "dataplane/amqp/method.h"
#include "tests/sim/world.h"

#define PEERS_MAX 8
#define LETTERS_MAX 256 /* that one peer publishes, and that it has not yet looked at */
#define PROPERTIES_BYTES_MAX 600

#define METHOD_OF(...) ((struct wh_method){ __VA_ARGS__ })

/* A message to publish. Its body follows from its id. */
struct letter {
	uint64_t id;
	const char *exchange, *key;        /* NULL is the default exchange, or the empty key */
	const char *expiration, *reply_to; /* optional */
	uint64_t delay_ms;                 /* for x-delay, unless it is 0 */
	uint8_t priority;
	bool mandatory, persistent;
};

/* A message that has arrived intact. */
struct receipt {
	uint64_t id, tag, arrived_us;
	uint64_t digest; /* of its exchange, its key and its properties */
	bool redelivered, has_expiration, persistent;
	char consumer[WH_SHORTSTR_MAX + 1]; /* empty for a get */
	char key[WH_SHORTSTR_MAX + 1], reply_to[WH_SHORTSTR_MAX + 1];
	int64_t delivery_count, delay_ms; /* 0 without the header */
	unsigned deaths;                  /* over all of x-death */
	uint64_t death_unix_s;
	char death_reason[WH_SHORTSTR_MAX + 1], death_queue[WH_SHORTSTR_MAX + 1];
};

/* All zeroes is an empty list. */
struct ids {
	uint64_t at[LETTERS_MAX];
	size_t count;
};

/* Queue or consumer arguments. All zeroes is an empty table. */
struct arguments {
	uint8_t bytes[320];
	size_t size;
};

/* For a driver that must hear of things as they happen. It must not wait. */
struct peer_listener {
	void (*confirmed)(void *context, size_t index, bool acked);
	void (*answered)(void *context,
			 const struct wh_method *answer); /* a get, after its message */
	void (*received)(void *context, const struct receipt *receipt); /* in place of the inbox */
};

struct peer {
	struct client *client;
	const struct peer_listener *listener; /* optional */
	void *context;
	bool reckless;           /* the broker may close its channel */
	uint16_t closed_with;    /* the reply code, once it has */
	unsigned awaited;        /* answers */
	struct wh_method answer; /* the latest, without its strings */

	size_t published, confirmed;
	enum wh_method_id verdicts[LETTERS_MAX]; /* ack or nack, in the order of publishing */
	struct ids returned;

	enum wh_method_id arriving;
	struct receipt arrival;
	size_t body_received;
	struct receipt inbox[LETTERS_MAX];
	size_t received, taken;
};

static inline struct wh_bytes text_or_empty(const char *text)
{
	return wh_text(text != NULL ? text : "");
}

/* letter.c */

/* Ids rise, and say how long the body is. */
uint64_t letter_id(size_t body_bytes);

void letter_number_from(uint64_t number);

/* With a body of any size, unless memory is short. */
uint64_t letter_draw_id(void);

struct wh_bytes letter_body(uint64_t id);
void letter_write_properties(struct wh_writer *writer, const struct letter *letter);

/* What the receipt of a letter must have, and the part of that which comes from the route. */
uint64_t letter_digest(const struct letter *letter);
uint64_t letter_route_digest(struct wh_bytes exchange, struct wh_bytes key);

void letter_read_properties(struct receipt *receipt, struct wh_bytes bytes);
void letter_copy_name(char to[WH_SHORTSTR_MAX + 1], struct wh_bytes name);

void ids_add(struct ids *ids, uint64_t id);
uint64_t ids_remove(struct ids *ids, size_t index);

/* It must be there. */
size_t ids_find(const struct ids *ids, uint64_t id);

void arguments_add_number(struct arguments *arguments, const char *name, uint64_t value);
void arguments_add_text(struct arguments *arguments, const char *name, const char *value);
void arguments_add_flag(struct arguments *arguments, const char *name);

/* peer.c */

struct peer *peer_connect(void);
void peer_reopen(struct peer *peer);

/* For a driver that opens the channel again itself. */
void peer_forget_channel(struct peer *peer);

/* Both free the peer. After a reset, the broker may take long to notice. */
void peer_close(struct peer *peer);
void peer_reset(struct peer *peer);

/* For a method without an answer. */
void peer_send(struct peer *peer, struct wh_method method);

/* These are for a method with an answer. The first does not wait for it, and the last may or may
 * not, or may set no-wait. */
void peer_ask(struct peer *peer, struct wh_method method);
struct wh_method peer_call(struct peer *peer, struct wh_method method);
void peer_tell(struct peer *peer, struct wh_method method);

/* Returns once all that the peer has sent has taken effect. */
void peer_sync(struct peer *peer);

uint64_t peer_publish(struct peer *peer, struct letter letter);
void peer_await_confirms(struct peer *peer);

/* Waits for the next message. */
struct receipt peer_take(struct peer *peer);

/* The same, and it must be that one. */
struct receipt peer_expect(struct peer *peer, uint64_t id);

void peer_expect_nothing(struct peer *peer);

/* `arguments` may be NULL. */
void peer_declare(struct peer *peer, const char *queue, const struct arguments *arguments);
void peer_consume(struct peer *peer, const char *queue, bool no_ack,
		  const struct arguments *arguments);
void peer_cancel(struct peer *peer, const char *queue);
struct wh_method peer_inspect(struct peer *peer, const char *queue);
void peer_expect_count(struct peer *peer, const char *queue, size_t ready);

/* Checks that the queue holds exactly these, and deletes it. At least the first `redelivered` must
 * be flagged so, and if that is 0, none may be. */
void peer_finish_queue(struct peer *peer, const char *queue, const struct ids *ids,
		       size_t redelivered);

/* For client.c. */
void peer_on_method(struct peer *peer, const struct wh_method *method);
void peer_on_content(struct peer *peer, uint8_t type, struct wh_bytes payload);
