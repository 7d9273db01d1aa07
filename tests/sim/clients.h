/* The clients' host: one TCP stack, with as many clients as the current stage needs. */
#pragma once

#include "tests/sim/client.h"

#define CLIENT_NAME_BYTES 64

void clients_start(void);
void clients_poll(void);
uint64_t clients_due_us(void);

uint64_t clients_actions(void);
unsigned clients_count(void);
void clients_add_cleanup(void);

/* The caller frees this client, once it is gone. */
struct client *clients_add_peer(struct peer *peer);

/* Asks for a poll, because a script has written to a connection. */
void clients_wake(void);

/* Whether a client may still learn that a publish to a work queue was accepted. */
bool clients_are_publishing(void);

/* Whether a channel that is not in doubt has a consumer on the queue. */
bool clients_consume(const struct queue *queue);

/* Picks a client for the operator to close, and gives the broker's name for it. */
bool clients_pick_for_close(char name[CLIENT_NAME_BYTES]);

/* For when memory is exhausted: the broker may then close any client that could be declaring a new
 * queue. Those clients close themselves if it does not. */
void clients_close_declarers(void);

void clients_describe(void);
