/* One DPDK port, with a network stack on each data core. No DPDK type shows here.
 *
 * The main thread starts the port, and from then on calls wh_dpdk_watch. Each data core's thread
 * attaches, loops over wh_dpdk_receive, its wheel, the application and wh_dpdk_transmit, and
 * detaches. */
#pragma once

#include "dataplane/net/net.h"

#define WH_DPDK_CORES_MAX 64

/* Owner: the caller of wh_dpdk_start, which borrows it. Addresses are in host order. */
struct wh_dpdk_config {
	const char *device; /* a PCI address, or a vdev string such as net_af_xdp0,iface=veth0 */
	uint32_t address;
	uint8_t prefix_bits;
	uint32_t gateway;     /* 0: none */
	uint16_t port;        /* 0: accept no connections */
	uint16_t second_port; /* 0: none; see wh_net_serve_second_port */
	uint16_t mtu;         /* 0: 1500 */
	uint16_t vlan;        /* 0: untagged */
	const unsigned *cpus; /* the CPU of each data core; they may repeat */
	unsigned core_count;
	char *const *eal_args; /* for experts, added to those that are derived */
	unsigned eal_arg_count;
	struct wh_net_limits limits;
	/* Each leaves to software what a card offers to do. TSO needs transmit checksums. */
	bool no_rss, no_rx_checksum, no_tx_checksum, no_tso;
};

/* Owner: the thread that started it. The cores only read it. */
struct wh_dpdk;

/* Owner: the thread that attached it. */
struct wh_dpdk_core;

/* How much memory DPDK will need, in huge pages if the device is a card. */
size_t wh_dpdk_memory_bytes(const struct wh_dpdk_config *config);

/* Initialises DPDK, which works once in a process, and starts the port. The caller's CPU affinity
 * is left as it was. On failure returns NULL, with a sentence for the operator in `error`. */
struct wh_dpdk *wh_dpdk_start(const struct wh_dpdk_config *config, char *error, size_t error_bytes);

/* Every core must have detached. */
void wh_dpdk_stop(struct wh_dpdk *dpdk);

/* One line for the log: driver, MAC address, queues, steering, kind of memory and offloads. */
const char *wh_dpdk_describe(const struct wh_dpdk *dpdk);

/* For the thread that started the port, at least every 100 ms. It does all that a data core must
 * not wait for: it follows the link, runs the device's watchdog, and resets a device that asks for
 * it, which can take seconds. It gives `log` a line for each event, and for each warning that
 * start-up left. */
void wh_dpdk_watch(struct wh_dpdk *dpdk, void (*log)(const char *line));

/* Makes the calling thread data core `index`. The heap and the wheel are that core's, and outlive
 * the attachment; the handler is copied. A thread may attach several cores. */
struct wh_dpdk_core *wh_dpdk_attach(struct wh_dpdk *dpdk, unsigned index, struct wh_heap *heap,
				    struct wh_wheel *wheel,
				    const struct wh_transport_handler *handler, uint64_t now_us)
	__attribute__((returns_nonnull));

/* Destroys the core's stack, and with it any stream that is left. */
void wh_dpdk_detach(struct wh_dpdk_core *core);

/* Feeds the stack a bounded burst from the device and from other cores. Returns how many frames. */
unsigned wh_dpdk_receive(struct wh_dpdk_core *core, uint64_t now_us);

/* Sends what the stack has to send, and returns how many frames that was. Sets `*handed_to` to a
 * mask of the cores that were handed frames in this turn: wake them if they sleep. */
unsigned wh_dpdk_transmit(struct wh_dpdk_core *core, uint64_t now_us, uint64_t *handed_to);

/* Whether output is waiting for the device, or frames from other cores are waiting for this one. */
bool wh_dpdk_pending(const struct wh_dpdk_core *core);

struct wh_net *wh_dpdk_net(struct wh_dpdk_core *core);

/* For the thread that started it, and not while a core detaches. Tells of each of the device's
 * counters, and of each of the stacks' summed over the cores, by a name in lower case that stays
 * the same. */
typedef void wh_dpdk_counter_fn(void *context, const char *name, uint64_t value);
void wh_dpdk_count(struct wh_dpdk *dpdk, wh_dpdk_counter_fn *tell, void *context);
