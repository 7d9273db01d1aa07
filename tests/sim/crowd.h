/* The clients' host: one TCP stack, and as many clients on it as the stage calls for. */
#pragma once

#include "tests/sim/client.h"

#define CLIENT_NAME_BYTES 64

void crowd_start(void);
void crowd_turn(void);
uint64_t crowd_due_us(void);

uint64_t crowd_actions(void);
unsigned crowd_size(void);
void crowd_add_janitor(void);

/* The caller frees this client, once it is gone. */
struct client *crowd_add_peer(struct peer *peer);

/* Asks for a turn, because a scene has written to a connection. */
void crowd_wake(void);

/* Whether a client may still learn that a publish to a work queue was accepted. */
bool crowd_is_publishing(void);

/* Whether a channel that is not loose has a consumer on the queue. */
bool crowd_consumes(const struct queue *queue);

/* Picks a client for the operator to close, and gives the broker's name for it. */
bool crowd_condemn_one(char name[CLIENT_NAME_BYTES]);

/* The broker may close these while its memory is exhausted. Those that it does not, give up. */
void crowd_condemn_declarers(void);

void crowd_describe(void);
