/* The cluster's clients, their connections, and the ledger of what they have been promised. Each
 * queue has a publisher and a consumer, and one more client declares and deletes things. Owner of
 * every struct: the simulator's one thread. */
#pragma once

#include "dataplane/amqp/client.h"
#include "tests/sim/cluster/cluster.h"

#define CLIENT_BUFFER_BYTES WH_MIB
#define BODY_BYTES_MOST (40 * WH_KIB)
#define PENDING_MAX 32

/* Each publish has an entry, so a message that is published again has two. */
struct message {
	uint64_t id;
	unsigned queue;
	unsigned published_on, published_in; /* the connection, and the process */
	size_t body_bytes;

	/* In a queue that deduplicates, all copies have the id of the first as their message_id.
	 * The first stands for them all in `is_confirmed`, `is_acked` and `queued`. Any other
	 * message is its own original. */
	struct message *original;
	const struct message *queued; /* the copy that was last delivered */
	unsigned queued_in;           /* by this process */

	bool is_confirmed, is_delivered, is_acked;
	unsigned acked_on;  /* the consumer's connection */
	unsigned acked_in;  /* the process that is known to have received the ack, or 0 */
	bool must_not_come; /* since that process has stopped cleanly */
};

struct pending {
	uint64_t tag;
	struct message *message;
};

struct client {
	enum {
		PUBLISHER,
		CONSUMER,
		DECLARER
	} kind;
	unsigned queue;
	uint64_t acts_us;

	/* Publishes without a confirm, or deliveries that are left unacknowledged. */
	struct pending pending[PENDING_MAX];
	unsigned pending_count;
	bool has_finished, has_deleted;

	struct connection {
		struct wire *wire; /* NULL while it is not connected */
		struct node *node;
		unsigned number;
		bool is_ready, is_closing;
		bool is_first; /* of this client to that process */
		uint64_t published, last_id;
		struct wh_amqp_decoder decoder;
		struct wh_method delivery;
		struct message *arriving;
		uint64_t offset, next_offset; /* in a stream; the latter is 0 before a delivery */
		size_t in_bytes, out_bytes;
	} conn;
	unsigned last_process;
	uint8_t in[CLIENT_BUFFER_BYTES], out[CLIENT_BUFFER_BYTES];
};

/* Until it notices, a primary that has been replaced may deliver duplicates and give old answers.
 */
static inline bool client_is_misled(const struct client *client)
{
	return node_epoch(client->conn.node) < audit.epoch;
}

/* client.c */

void clients_reset(void);
uint64_t clients_due_us(void);
void clients_step(void);

/* The node has begun to serve. */
void clients_notice(struct node *node);

/* These have the clients act at once. */
void clients_burst(void);
void clients_ack_stragglers(void);

/* Each publisher sends a last message, the consumers ack all, and every definition is verified. */
void clients_finish(void);
bool clients_have_finished(void);

/* The consumers delete the queues that keep something although they are drained. */
void clients_delete_queues(void);
bool clients_have_deleted(void);

void client_send(struct client *client, struct wh_method method);
void client_on_input(struct client *client);
void client_on_closed(struct client *client);

/* wire.c */

void wires_reset(void);

/* Connects the client to a data core of the node. */
void wire_open(struct client *client, struct node *node);

/* The client has written to `out`. */
void wire_flush(const struct client *client);

/* The client gives up its connection, of which the broker learns when it next serves. */
void wire_abandon(struct client *client);

void wires_drop(const struct node *node);

/* A data core's stages. They return whether there was anything to do. */
bool wires_receive(const struct node *node, unsigned core);
bool wires_transmit(const struct node *node, unsigned core);

/* ledger.c */

void ledger_reset(void);

/* `repeated` is the message that this one is a copy of, or NULL. */
struct message *ledger_publish(const struct client *client, size_t body_bytes,
			       const struct message *repeated);

/* The bytes are valid until the next call. */
struct wh_bytes ledger_body(const struct message *message);

/* Returns the message that a body begins with. */
struct message *ledger_identify(const struct client *client, struct wh_bytes front);

void ledger_deliver(struct client *client, struct message *message, bool is_flagged);

void ledger_confirm(const struct message *message);
void ledger_count_duplicates(void);

/* The broker has received all that the consumer has sent on its connection. */
void ledger_note_acks(const struct client *client);

/* That process has closed its store. */
void ledger_settle_acks(unsigned process);

/* Whether every confirmed message has been acked. */
bool ledger_is_drained(void);

/* Fails the run if a confirmed message is missing, although a later one has come. */
void ledger_check_losses(void);

/* declarer.c */

void declarer_reset(void);
void declarer_act(struct client *client, bool is_finishing);

/* The answer is a method that ends in -ok, or a channel.close. */
void declarer_on_answer(const struct client *client, const struct wh_method *answer);
void declarer_on_closed(void);
