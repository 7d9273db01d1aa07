/* The real driver and its stacks on the mock card, and a peer's stack at the other end of the wire.
 * One thread runs them all, on a clock of its own. Whoever accepts a connection echoes, and whoever
 * opened it checks every byte that comes back. */
#pragma once

#include "drivers/dpdk/dpdk.h"
#include "tests/unit/dpdk/card.h"

#define RIG_CORES_MAX 4
#define RIG_CALLS_MAX 128
#define RIG_DEVICE "0000:ff:1f.7"
#define RIG_ADDRESS 0x0a000001
#define RIG_PEER_ADDRESS 0x0a000002
#define RIG_PORT 5672

/* A stack and what it runs on. Owner: the test's thread, or one that it lends a core to. */
struct host {
	struct wh_heap heap;
	struct wh_wheel wheel;
	struct wh_net *net;
	struct wh_dpdk_core *core; /* NULL for the peer */
	unsigned accepted;
	bool is_stalled;
};

/* One end of a connection. Owner: the test's thread. */
struct call {
	struct wh_transport *transport;
	bool echoes, is_open, is_broken, may_break;
	size_t sent_bytes, echoed_bytes;
};

/* Owner: the test's thread. */
struct rig {
	struct wh_dpdk *dpdk;
	struct wh_dpdk_config config;
	struct host cores[RIG_CORES_MAX], peer;
	uint64_t now_us;
	char error[512], log[4096];
	struct call calls[RIG_CALLS_MAX];
	size_t call_count;

	/* For the test to set: what the wire does to TCP. */
	unsigned lose_one_in;    /* of the card's frames */
	unsigned corrupt_one_in; /* of the peer's frames with data */
	uint16_t peer_mss;       /* not 0: the peer's SYN has this as its only option */

	uint64_t announcements, corrupted;
};

extern struct rig rig;

/* The device, the addresses and the CPUs are filled in. Returns false with `rig.error` set. */
bool rig_try_start(const struct card_model *model, struct wh_dpdk_config config);

/* Also attaches the cores and makes the peer. */
void rig_start(const struct card_model *model, struct wh_dpdk_config config);
void rig_attach(unsigned core);

/* Checks that the peer saw nothing malformed, and that no buffer was lost. */
void rig_stop(void);

void rig_watch(void);

/* One turn of each core that is not stalled. Returns whether there was work. */
bool rig_turn_cores(void);
bool rig_turn_peer(void);

/* Turns all, and the watch every 100 ms. */
void rig_run_ms(unsigned ms);

/* Runs until every call that is not broken is open and has its echo. */
void rig_settle(void);

struct call *rig_call(struct host *from, uint16_t port);
void rig_send(struct call *call, size_t bytes);

/* The peer opens so many connections. */
void rig_connect(unsigned count);

/* On each connection that was opened, without running anything. */
void rig_send_all(size_t bytes);

/* Connects, and echoes small writes and large ones. */
void rig_exercise(unsigned connections);

/* A counter of wh_dpdk_count. */
uint64_t rig_count(const char *name);

/* How often the watch has logged this text. */
unsigned rig_logged(const char *text);

#define assert_has(text, part) cr_assert(strstr(text, part) != NULL, "'%s' lacks '%s'", text, part)
