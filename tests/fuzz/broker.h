/* The real data cores, control core and management role, in one thread on a virtual clock. */
#pragma once

#include <jansson.h>

#include "control/core/control.h"
#include "dataplane/io/transport.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/disk.h"

#define BODY_BYTES_MAX (192 * WH_KIB)

/* Bits of the options byte that a broker is started with. */
enum broker_option {
	TWO_CORES = 1 << 0,
	WITH_STORE = 1 << 1,
	PAGES_AT_ONCE = 1 << 2,
	LITTLE_MEMORY = 1 << 3,
};

/* Owner: the target. */
struct broker {
	struct wh_control control;
	struct memory_disk disk;
	uint64_t now_us;
	bool reported_damage; /* since it started */
};

extern struct broker broker;

/* Makes a disk empty. It never fails, and has no latency. */
static inline void disk_erase(struct memory_disk *disk)
{
	memory_disk_reset(disk, (struct disk_options){ .trace = trace,
						       .capacity_bytes = 16 * WH_GIB,
						       .files_max = 256,
						       .is_basic = true });
}

/* Drops the previous broker as a crash would, keeping its disk. False if the store won't open. */
bool broker_start(uint8_t options);

const struct wh_transport_handler *broker_handler(unsigned core);
struct wh_heap *broker_heap(unsigned core);

/* Polls each role whose bit is set. Returns whether any had work. */
bool broker_poll(uint64_t roles);

/* Runs the roles and the clients until none has work. */
void broker_run_until_idle(void);

void broker_advance(uint64_t duration_us);

/* Runs a management command. It takes ownership of `request`, and the caller owns the result. */
json_t *broker_command(const char *name, json_t *request);

/* A new client consumes and acks what every queue has. Returns how many messages that was. */
uint64_t broker_drain(void);

/* Stops the broker as SIGTERM does. */
void broker_stop(void);

/* Resets every client and deletes everything. All memory must then have been freed. */
void broker_empty(void);
