/* The real data cores, control and admin role in one thread, on a clock of their own. */
#pragma once

#include <jansson.h>

#include "control/core/control.h"
#include "dataplane/io/transport.h"
#include "tests/fuzz/disk.h"
#include "tests/fuzz/fuzz.h"

#define BODY_BYTES_MAX (192 * WH_KIB)

/* Bits of the byte that a broker is started with. */
enum broker_option {
	TWO_CORES = 1 << 0,
	WITH_STORE = 1 << 1,
	PAGES_AT_ONCE = 1 << 2,
	LITTLE_MEMORY = 1 << 3,
};

/* Owner: the target. */
struct broker {
	struct wh_control control;
	struct disk disk;
	uint64_t now_us;
	bool reported_damage; /* since it started */
};

extern struct broker broker;

/* Forgets the last broker, as a crash would, but for its disk. False if the store is refused. */
bool broker_start(uint8_t options);

const struct wh_transport_handler *broker_handler(unsigned core);
struct wh_heap *broker_heap(unsigned core);

/* Gives a turn to each role whose bit is set. Returns whether any had work. */
bool broker_turn(uint64_t roles);

/* Runs the roles and the clients until none has work. */
void broker_settle(void);

void broker_pass(uint64_t duration_us);

/* Runs an operator's command. It takes the parameters, and the caller owns the rows. */
json_t *broker_command(const char *name, json_t *request);

/* A new client consumes and acks what every queue has. Returns how many messages that was. */
uint64_t broker_drain(void);

/* Stops it as SIGTERM does. */
void broker_stop(void);

/* Resets every client and deletes all there is. All memory must then be back. */
void broker_empty(void);
