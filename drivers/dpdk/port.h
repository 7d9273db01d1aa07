/* The main thread's private part of the DPDK driver. core.h has the data cores' part.
 *
 *     port.c          checks the settings, and runs the steps below
 *     eal.c           starts DPDK
 *     probe.c         finds the device, or says why DPDK could not
 *     device.c        chooses queues and offloads, and starts the device
 *     rss.c           the RSS key and redirection table
 *     ipv6.c          multicast, and the other needs of IPv6
 *     lcore_conf.c    each core's mempools and rings
 *     pin.c           maps heap memory for the NIC
 *     bond.c          makes one port of several devices
 *     link_monitor.c  the port's link, and pausing the cores
 *     member.c        each device's events, link and resets
 *     watchdog.c      notices a card that has stopped sending
 *     deadline.c      ends the process if a PMD does not return
 *     memif.c         a workaround for a race in the memif PMD
 *     stats.c         counters */
#pragma once

#include <net/if.h>
#include <stdatomic.h>
#include <stdio.h>

#include <rte_ethdev.h>

#include "drivers/dpdk/capture.h"
#include "drivers/dpdk/dpdk.h"
#include "drivers/dpdk/member.h"

#define WH_DPDK_DESCRIPTORS 1024
#define WH_DPDK_XDP_FILL_MBUFS 2048 /* af_xdp's fill ring, whatever it is configured with */
#define WH_DPDK_BURST_FRAMES 32     /* vector RX returns nothing if asked for under 8 */
#define WH_DPDK_RING_FRAMES 1024

/* How long a card may make no progress before it is reset, as under Linux. */
#define WH_DPDK_HANG_US (5 * WH_SECOND_US)

/* So many frames must be missing before a card's counter is held against it. */
#define WH_DPDK_UNSENT_FRAMES_MIN 4

/* The largest mbuf fits one descriptor on every Intel NIC, where the lowest limit is 16,288. */
#define WH_DPDK_LARGE_BYTES 16256

/* How many external buffers a core may have with the NIC at once. */
#define WH_DPDK_LOANS 2048

/* The shortest chain with an external buffer: the headers, that buffer, and the segment's rest. */
#define WH_DPDK_ZERO_COPY_CHAIN_MIN 3

/* Why a data core dropped a frame. */
enum wh_dpdk_drop {
	WH_DPDK_DROP_RING_FULL,
	WH_DPDK_DROP_TOO_LONG,
	WH_DPDK_DROP_TX_REFUSED,
	WH_DPDK_DROP_COUNT,
};

/* The buffer in which a set-up step explains its failure. Owner: the main thread. */
struct wh_dpdk_error {
	char *text;
	size_t bytes;
};

/* An external buffer that the NIC may still read. Owner: the data core that lent it, but whichever
 * thread frees the mbuf sets `is_back`. */
struct wh_dpdk_loan {
	struct rte_mbuf_ext_shared_info shared;
	struct wh_sendq_hold *hold;
	uint64_t lent_us;
	atomic_bool is_back;
};

/* One data core's mempools and rings. Owner: that core, once the port has started. */
struct wh_dpdk_lcore_conf {
	struct rte_mempool *pool;
	struct rte_mempool *large_pool;    /* NULL without TSO and zero-copy */
	struct rte_mempool *external_pool; /* mbufs without data room; NULL without zero-copy */
	struct wh_dpdk_loan *loans;        /* a ring, from `loans_returned` to `loans_made` */
	/* Frames for this core that another core received, indexed by that core. */
	struct rte_ring *redirected_from[WH_DPDK_CORES_MAX];
	/* The output of a core without a NIC queue, which core `index % queue_count` sends. */
	struct rte_ring *tx_ring;
	struct wh_capture_ring *capture;

	/* Written by the data core, and read by the main thread. */
	_Alignas(WH_CACHE_LINE) _Atomic uint64_t generation_seen;
	_Atomic(struct wh_net *) net; /* NULL unless the core is attached */
	_Atomic uint64_t drops[WH_DPDK_DROP_COUNT];
	atomic_bool is_duplicate; /* as wh_net_is_duplicate, on core 0 */
	_Atomic uint64_t loans_made, loans_returned;
	_Atomic uint64_t frames_taken, bursts_refused; /* by its TX queue, for the watchdog */
};

/* The device's settings, chosen once and reapplied after a reset. Owner: the main thread. */
struct wh_dpdk_plan {
	uint16_t rx_descriptors, tx_descriptors;
	uint64_t rx_offloads, tx_offloads;
	uint16_t chain_mbufs_max;
	bool allows_zero_copy, offloads_only_ipv4;
	uint64_t rss_fields;        /* 0: no RSS */
	uint16_t rss_table_entries; /* of the first device that took a table */
	uint8_t rss_key_bytes;
	uint8_t rss_key[UINT8_MAX];
	int node; /* the NUMA node, or SOCKET_ID_ANY */
};

/* A queue's counters as last seen. Owner: the main thread. */
struct wh_dpdk_queue_watch {
	uint64_t frames_taken, bursts_refused;
	uint64_t stuck_since_us; /* or WH_NEVER */
};

/* Owner: the main thread. */
struct wh_dpdk_watchdog {
	struct wh_dpdk_queue_watch queues[WH_DPDK_CORES_MAX];
	uint64_t frames_sent, frames_taken; /* as they were when the card's count last moved */
	uint64_t silent_since_us;           /* or WH_NEVER */
	uint64_t pause_frames, pause_frames_due_us; /* as last counted, and when to count again */
	uint64_t excused_until_us;
	bool is_throttled; /* flow control has kept the port from sending for as long as a hang */
};

/* The link monitor's state. Owner: the main thread. */
struct wh_dpdk_monitor {
	uint64_t (*clock_us)(void);
	uint64_t clock_read_us;        /* what that last said */
	uint64_t now_us, stats_due_us; /* leaving out the time for which the process was frozen */
	int interface_socket;          /* for asking the kernel about its interfaces; or -1 */
	uint32_t speed_mbps;
	uint64_t link_downs;
	bool is_duplicate; /* as last logged */
	struct wh_dpdk_watchdog watchdog;
	char warnings[8 * WH_DPDK_LINE_BYTES]; /* lines that are yet to be logged */
	char alarm[WH_DPDK_LINE_BYTES];
};

struct wh_dpdk {
	struct wh_net_interface interface;
	struct wh_net_limits limits;
	uint16_t port_id;     /* the bond's, or that of the only member */
	uint16_t queue_count; /* cores below this index have a queue pair each */
	bool is_hardware;     /* a card on PCI or vmbus, and not a vdev */
	bool has_huge_pages, eal_started, has_bond_port;
	enum wh_dpdk_bond bond;

	/* link_monitor.c writes these three, and memif.c also advances the generation. While the
	 * generation is odd, no core may touch the device. */
	_Atomic uint64_t generation;
	_Atomic uint64_t link_ups; /* also counts each change to another member */
	atomic_bool link_up;

	int group_socket; /* holds our multicast groups on the kernel's interface; or -1 */
	struct wh_dpdk_plan plan;
	struct wh_bytes pinned[WH_DPDK_CORES_MAX];
	unsigned pinned_count;
	struct wh_dpdk_monitor monitor;
	struct wh_dpdk_member members[WH_DPDK_MEMBERS_MAX];
	unsigned member_count;
	const char *name; /* for messages */
	char description[240];

	/* DPDK's log during start-up, for our error message. NULL if it goes to stderr. */
	FILE *log;
	char log_text[1024];

	struct wh_dpdk_lcore_conf lcores[WH_DPDK_CORES_MAX];
};

#define WH_DPDK_FOR_EACH_MEMBER(member, dpdk)                            \
	for (__typeof__ (&(dpdk)->members[0])(member) = (dpdk)->members; \
	     (member) < (dpdk)->members + (dpdk)->member_count; (member)++)

static inline bool wh_dpdk_is_bonded(const struct wh_dpdk *dpdk)
{
	return dpdk->bond != WH_DPDK_NO_BOND;
}

/* Writes the message and returns false. */
bool wh_dpdk_fail(struct wh_dpdk_error *error, const char *format, ...) WH_PRINTF(2, 3);

/* Appends to the message, as far as there is room. */
void wh_dpdk_append(struct wh_dpdk_error *error, const char *format, ...) WH_PRINTF(2, 3);

static inline bool wh_dpdk_is_hardware(const char *device)
{
	return wh_dpdk_is_pci_address(device) || wh_dpdk_is_vmbus_id(device);
}

static inline uint16_t wh_dpdk_mtu(const struct wh_dpdk_config *config)
{
	return config->mtu != 0 ? config->mtu : RTE_ETHER_MTU;
}

/* Without TSO, only a jumbo frame has room for a piece that is worth sending in place. A member
 * that falls out of a bond would keep what it was lent, and with it all later loans. */
static inline bool wh_dpdk_wants_zero_copy(const struct wh_dpdk_config *config, bool has_tso)
{
	return !config->no_zero_copy && config->bond == WH_DPDK_NO_BOND &&
	       (has_tso || wh_dpdk_mtu(config) > WH_NET_ZERO_COPY_BYTES_MIN);
}

static inline bool wh_dpdk_is_paused(uint64_t generation)
{
	return generation % 2 == 1;
}

bool wh_dpdk_eal_start(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
		       struct wh_dpdk_error *error);

/* Sends DPDK's log to stderr from now on. Appends the log so far to `error`, unless NULL. */
void wh_dpdk_eal_release_log(struct wh_dpdk *dpdk, struct wh_dpdk_error *error);

void wh_dpdk_eal_stop(struct wh_dpdk *dpdk);

/* Whether the limit on locked memory has room for `bytes` more. */
bool wh_dpdk_can_lock(size_t bytes);

/* Whether the NIC can be given addresses in our heaps, once those are mapped for it. */
bool wh_dpdk_can_reach_heaps(const struct rte_eth_dev_info *info);

bool wh_dpdk_is_pinned(const struct wh_dpdk *dpdk, struct wh_bytes bytes);

/* Compares two names, which may spell one PCI address or vmbus id differently. */
bool wh_dpdk_is_same_device(const char *one, const char *other);

/* Opens each member. */
bool wh_dpdk_find_ports(struct wh_dpdk *dpdk, struct wh_dpdk_error *error);

/* Queues a warning if a data core is not on the NIC's NUMA node. */
void wh_dpdk_check_nodes(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config);

/* Sets the queue count and the plan. */
bool wh_dpdk_plan(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
		  struct wh_dpdk_error *error);

/* Configures and starts a stopped device by the plan. Sets `*steers` to whether RSS will keep each
 * flow on one core, now and after any reset. */
bool wh_dpdk_bring_up(struct wh_dpdk *dpdk, bool *steers, struct wh_dpdk_error *error);

/* The last steps of that, which a member repeats whenever its bond has started it. */
bool wh_dpdk_finish_start(struct wh_dpdk *dpdk, const struct wh_dpdk_member *member, bool *steers,
			  struct wh_dpdk_error *error);

/* Creates the bond's port, and adds every member. */
bool wh_dpdk_bond_create(struct wh_dpdk *dpdk, struct wh_dpdk_error *error);
void wh_dpdk_bond_free(struct wh_dpdk *dpdk);
bool wh_dpdk_bond_set_filters(const struct wh_dpdk *dpdk, const struct wh_dpdk_member *member,
			      struct wh_dpdk_error *error);

/* The cores must be paused for these two. */
bool wh_dpdk_bond_enrol(struct wh_dpdk *dpdk, struct wh_dpdk_member *member,
			struct wh_dpdk_error *error);
void wh_dpdk_bond_withdraw(struct wh_dpdk *dpdk, const struct wh_dpdk_member *member);

/* The state of a member that is enrolled and has a link. */
enum wh_dpdk_member_state wh_dpdk_bond_state(const struct wh_dpdk *dpdk,
					     const struct wh_dpdk_member *member);

/* Whether the bond holds on to a member that is recovering, and so does not turn to a backup. */
bool wh_dpdk_bond_awaits_recovery(const struct wh_dpdk *dpdk);

void wh_dpdk_rss_plan(struct wh_dpdk *dpdk, const struct rte_eth_dev_info *info);

/* Sets the redirection table of a started device. Returns `steers` for wh_dpdk_bring_up. */
bool wh_dpdk_rss_apply(struct wh_dpdk *dpdk, const struct wh_dpdk_member *member);

/* Queues a warning if connections rely on RSS, and a device that was reset no longer `steers`. */
void wh_dpdk_rss_check(struct wh_dpdk *dpdk, const struct wh_dpdk_member *member, bool steers);

/* Opens the multicast filter of a started device. The interface must have its MAC address. */
bool wh_dpdk_join_groups(struct wh_dpdk *dpdk, struct wh_dpdk_error *error);

/* Sets the plan's `offloads_only_ipv4`. Call it once the port has started, before cores attach. */
void wh_dpdk_check_ipv6_offloads(struct wh_dpdk *dpdk);

/* Logs when another host turns out to have our IPv6 address, and when it has gone. */
void wh_dpdk_watch_duplicate(struct wh_dpdk *dpdk);

/* Marks a frame for the offloads, of those that are `enabled`, and adapts its headers to them. */
void wh_dpdk_request_offloads(struct rte_mbuf *mbuf, uint64_t enabled,
			      struct wh_net_offload offload);

/* The name of the mempool ops for our pools of mbufs. */
const char *wh_dpdk_pool_ops(void);

bool wh_dpdk_lcores_create(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
			   struct wh_dpdk_error *error);
void wh_dpdk_lcores_free(struct wh_dpdk *dpdk);

bool wh_dpdk_monitor_start(struct wh_dpdk *dpdk, const struct wh_dpdk_config *config,
			   struct wh_dpdk_error *error);
void wh_dpdk_monitor_stop(struct wh_dpdk *dpdk);

void wh_dpdk_watchdog_run(struct wh_dpdk *dpdk);

/* Forgets all signs of a hang. */
void wh_dpdk_watchdog_clear(struct wh_dpdk *dpdk);

/* The process exits if the deadline is not cleared within a minute of being set. */
void wh_dpdk_deadline_init(void);
void wh_dpdk_deadline_set(void);
void wh_dpdk_deadline_clear(void);

/* Call it with a net_memif port before cores attach, and with NULL after they have detached. */
void wh_dpdk_memif_guard(struct wh_dpdk *dpdk);

/* Queues a line for wh_dpdk_monitor to log. */
void wh_dpdk_warn(struct wh_dpdk *dpdk, const char *format, ...) WH_PRINTF(2, 3);

/* Refreshes the member's `stats`, if it is running. */
void wh_dpdk_stats_read(struct wh_dpdk_member *member);

/* Keeps the counters continuous across a reset, which clears them on some devices. */
void wh_dpdk_stats_carry(struct wh_dpdk_member *member);
