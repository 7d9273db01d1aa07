/* A mock NIC that is as strict as hardware. It fails the test where hardware would hang, send
 * garbage or lose frames.
 *
 * Debian ships no headers for writing a PMD. So the mock defines ethdev's control functions, which
 * the linker prefers to the library's, and puts its burst functions in rte_eth_fp_ops. The driver
 * is the one that wirehare links, and EAL, mempools, mbufs, rings and timers are real. */
#pragma once

#include <stdatomic.h>

#include <criterion/criterion.h>
#include <rte_ethdev.h>

#include "dataplane/lib/bytes.h"

#define CARD_QUEUES_MAX 4
#define CARD_DESCRIPTORS_MAX 4096
#define CARD_KEY_BYTES_MAX 52
#define CARD_TABLE_ENTRIES_MAX 512
#define CARD_GROUPS_MAX 4
#define CARD_FRAME_BYTES_MAX 9728
#define CARD_PORTS 3 /* its own, and those of two members if it plays a bond */
#define CARD_PREPARED RTE_MBUF_F_FIRST_FREE

/* A cr_assert reports to the runner even when it holds, which is too slow for every frame. */
#define REQUIRE(condition, complaint)                                     \
	do {                                                              \
		if (!(condition))                                         \
			cr_assert_fail("%s (%s)", complaint, #condition); \
	} while (0)

/* How the card reports a TCP checksum, whether or not the offload is enabled. */
enum card_rx_checksum {
	CARD_CHECKS, /* GOOD or BAD */
	CARD_SAYS_UNKNOWN,
	CARD_SAYS_NONE, /* only if enabled; also corrupts the field, as virtio does within a host */
	CARD_SAYS_GOOD, /* even for a bad checksum */
};

/* The capabilities and quirks of one kind of NIC. Owner: the card, which copies it. */
struct card_model {
	const char *driver; /* NULL for one that wirehare does not know */
	uint16_t queues_max, mtu_max;
	bool needs_power_of_two; /* of queues */
	struct rte_eth_desc_lim descriptors;
	bool is_on_last_node; /* of NUMA; otherwise its node is unknown */

	uint64_t rss_fields; /* 0: no RSS */
	uint8_t key_bytes;
	uint16_t table_entries; /* 0: the redirection table cannot be set */
	bool keeps_own_key;     /* ignores our key, and picks a new one at each reset */

	uint64_t rx_offloads, tx_offloads;
	enum card_rx_checksum rx_checksum;
	uint16_t rx_buffer_bytes_max;
	unsigned second_ring_factor; /* it fills another RX ring, of this many times the size */
	bool has_second_ring_only_to_scatter;
	bool strips_vlan;
	bool passes_only_joined_vlans;
	int group_list_error, all_groups_error; /* with -ENOTSUP for both, it has no such filter */

	uint16_t tx_burst_max;
	bool has_prepare;
	bool has_indirect_descriptors; /* a short chain takes one slot of the ring */
	bool refuses_dma_map;
	bool sums_wrongly, sums_only_ipv4;

	bool has_reset, has_watchdog, changes_mac;
	bool counts_when_queued; /* its count of sent frames is made in software */
	bool reports_removal;
	bool is_absent, refuses_offloads;
	const char *owner; /* the PMD that manages its port, or NULL */
};

/* Owner: the core that polls it. */
struct card_rx_queue {
	struct rte_mempool *pool;
	unsigned size, empty_count;
	struct rte_mbuf *empty[CARD_DESCRIPTORS_MAX];
	struct rte_mbuf *second_ring[CARD_DESCRIPTORS_MAX];
	unsigned second_count;
	uint64_t taken, filled;
	struct rte_mbuf *frames[CARD_DESCRIPTORS_MAX];
};

/* A TX descriptor. A frame's mbuf is in the last of its descriptors. Owner: its queue. */
struct card_tx_slot {
	struct rte_mbuf *mbuf;
	uint64_t fingerprint;
};

/* Owner: the core that sends on it. */
struct card_tx_queue {
	unsigned size;
	uint64_t sent, queued;
	struct card_tx_slot slots[CARD_DESCRIPTORS_MAX];
};

/* Owner: the test's thread, except for the queues. */
struct card {
	struct card_model model;
	const char *names[CARD_PORTS];
	void (*wire)(struct wh_bytes frame);

	/* For the test to set at any time. */
	bool link_up;
	bool is_slow;      /* it takes frames, but does not read them yet */
	bool never_frees;  /* it loses the mbufs that it should free */
	bool is_throttled; /* pause frames arrive, so it does not send */
	bool is_removed;
	int link_error; /* what a query of the link returns */
	unsigned resets_to_fail;
	bool never_stops;       /* rte_eth_dev_stop does not return */
	bool is_frozen_in_stop; /* so is the whole process, for over a minute */
	unsigned refuse_one_in; /* tx_prepare rejects one frame in this many */

	struct {
		bool exists, is_recovering; /* the first member is */
		bool has_member[CARD_PORTS];
		uint16_t active;
		unsigned frames_to_refuse; /* the members never prepare the next so many */
	} bond;

	/* What the driver has configured. A reset clears it. */
	struct {
		bool is_configured, is_started, is_hung;
		struct rte_eth_conf conf;
		uint16_t queue_count, mtu, vlan;
		struct rte_ether_addr groups[CARD_GROUPS_MAX];
		bool hears_all_groups;
		uint8_t key[CARD_KEY_BYTES_MAX];
		uint16_t table[CARD_TABLE_ENTRIES_MAX];
		struct rte_eth_stats stats;
	} now;
	struct rte_ether_addr mac;
	struct wh_bytes mapped[CARD_QUEUES_MAX]; /* for DMA, besides DPDK's own memory */
	unsigned mapped_count;
	struct card_rx_queue rx[CARD_QUEUES_MAX];
	struct card_tx_queue tx[CARD_QUEUES_MAX];
	_Atomic unsigned pollers; /* threads in card_rx_burst, for rte_eth_dev_stop to check */

	/* What has happened, for the test to check. */
	struct {
		uint64_t received[CARD_QUEUES_MAX], padded, stripped, scattered;
		uint64_t summed, segmented, prepared, refused, partial_bursts;
		uint64_t external_bytes, largest_frame_bytes, longest_chain;
		uint64_t resets, pause_frames;
	} seen;
};

extern struct card card;

/* Based on what DPDK's PMDs report and check, but with few queues. */
extern const struct card_model like_ixgbe, like_ixgbe_vf, like_i40e, like_mlx5, like_ena, like_bnxt,
	like_ice, like_vmxnet3, like_virtio, like_e1000, like_nothing_offered;

void card_plug(const struct card_model *model, const char *name,
	       void (*wire)(struct wh_bytes frame));

/* Makes the card play an active-backup bond of the device that was plugged, and of another. */
void card_plug_second(const char *name);

/* A frame arrives from the wire. */
void card_receive(struct wh_bytes frame);

/* Puts the queued frames on the wire, unless the link is down. */
void card_transmit(void);

/* The card stops moving frames, and asks for a reset: at once, or when its watchdog next runs. */
void card_hang(void);

/* Calls the driver back, as the PMD of the card or of the bond's first member would. */
void card_raise(enum rte_eth_event_type event);

/* Shared by the mock's own files. */
void card_bond_start(void);
void card_rx_start(void);
void card_rx_stop(void);
void card_tx_stop(void);
uint16_t card_rx_burst(void *queue, struct rte_mbuf **mbufs, uint16_t count);
uint16_t card_tx_prepare(void *queue, struct rte_mbuf **mbufs, uint16_t count);
uint16_t card_tx_burst(void *queue, struct rte_mbuf **mbufs, uint16_t count);
