/* The mock card's implementation of ethdev's control functions. */
#include "tests/unit/dpdk/card.h"

#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

#include <rte_timer.h>

#include "dataplane/lib/random.h"

#define PAUSE_FRAMES_ID 17

struct card card;

static rte_eth_dev_cb_fn callbacks_by_event[RTE_ETH_EVENT_MAX];
static void *event_contexts[CARD_PORTS];
static uint64_t listened_events[CARD_PORTS];
static struct rte_timer watchdog;

static bool is_member(uint16_t port_id)
{
	return port_id > 0 && port_id < CARD_PORTS && card.names[port_id] != NULL;
}

static bool is_port(uint16_t port_id)
{
	return port_id == 0 || is_member(port_id);
}

static uint16_t refuse_burst(void *queue, struct rte_mbuf **mbufs, uint16_t count)
{
	(void)queue, (void)mbufs, (void)count;
	cr_assert_fail("a queue was used while the card was stopped");
	return 0;
}

static void set_bursts(bool started)
{
	static void *rx[CARD_QUEUES_MAX], *tx[CARD_QUEUES_MAX], *callbacks[CARD_QUEUES_MAX];
	eth_tx_prep_t prepare = card.model.has_prepare ? card_tx_prepare : NULL;

	for (unsigned at = 0; at < CARD_QUEUES_MAX; at++) {
		rx[at] = at < card.now.queue_count ? &card.rx[at] : NULL;
		tx[at] = at < card.now.queue_count ? &card.tx[at] : NULL;
	}
	rte_eth_fp_ops[0] = (struct rte_eth_fp_ops){
		.rx_pkt_burst = started ? card_rx_burst : refuse_burst,
		.tx_pkt_burst = started ? card_tx_burst : refuse_burst,
		.tx_pkt_prepare = started ? prepare : refuse_burst,
		.rxq = { rx, callbacks },
		.txq = { tx, callbacks },
	};
	if (started && card.bond.exists)
		card_bond_start();
}

static void forget_settings(void)
{
	struct wh_random random = { card.seen.resets };

	memset(&card.now, 0, sizeof(card.now));
	card.now.mtu = RTE_ETHER_MTU;
	for (size_t at = 0; at < CARD_KEY_BYTES_MAX; at++)
		card.now.key[at] = (uint8_t)wh_random_next(&random);
	card.mac = (struct rte_ether_addr){ { 2, 0, 0, 0, 0, 1 } };
	if (card.model.changes_mac)
		card.mac.addr_bytes[4] = (uint8_t)card.seen.resets;
}

void card_plug(const struct card_model *model, const char *name,
	       void (*wire)(struct wh_bytes frame))
{
	card.model = *model;
	card.names[0] = name;
	card.wire = wire;
	card.link_up = true;
	forget_settings();
}

void card_raise(enum rte_eth_event_type event)
{
	uint16_t port = card.bond.exists ? 1 : 0;

	REQUIRE(listened_events[port] & wh_bit(event), "nobody listens for the event");
	if (event != RTE_ETH_EVENT_INTR_RMV || card.now.conf.intr_conf.rmv)
		callbacks_by_event[event](port, event, event_contexts[port], NULL);
}

static void run_watchdog(struct rte_timer *timer, void *context)
{
	(void)timer, (void)context;
	if (card.now.is_hung)
		card_raise(RTE_ETH_EVENT_INTR_RESET);
}

void card_hang(void)
{
	card.now.is_hung = true;
	if (!card.model.has_watchdog)
		card_raise(RTE_ETH_EVENT_INTR_RESET);
}

uint16_t rte_eth_find_next(uint16_t port_id)
{
	return is_port(port_id) && !card.model.is_absent ? port_id : RTE_MAX_ETHPORTS;
}

/* As from 25.11 on, most options may be given only once. */
int rte_eal_init(int argc, char **argv)
{
	__typeof__(rte_eal_init) *original = dlsym(RTLD_NEXT, __func__);

	for (int at = 1; at < argc; at++) {
		size_t bytes = argv[at][1] == '-' ? strcspn(argv[at], "=") : 2;
		bool may_repeat = argv[at][1] == 'd' ||
				  wh_bytes_start_with(wh_text(argv[at]), wh_text("--allow="));

		for (int earlier = 1; earlier < at; earlier++)
			REQUIRE(strncmp(argv[at], argv[earlier], bytes) != 0 || may_repeat,
				"an option of EAL is repeated");
	}
	return original(argc, argv);
}

const char *rte_dev_name(const struct rte_device *dev)
{
	return *(const char *const *)dev;
}

int rte_eth_dev_owner_get(const uint16_t port_id, struct rte_eth_dev_owner *owner)
{
	*owner = (struct rte_eth_dev_owner){ .id = card.model.owner != NULL };
	snprintf(owner->name, sizeof(owner->name), "%s", card.model.owner ?: "");
	return port_id == 0 ? 0 : -ENODEV;
}

int rte_eth_dev_is_removed(uint16_t port_id)
{
	return port_id == 0 && card.is_removed;
}

int rte_eth_dev_socket_id(uint16_t port_id)
{
	return port_id == 0 && card.model.is_on_last_node ? RTE_MAX_NUMA_NODES - 1 : SOCKET_ID_ANY;
}

int rte_eth_dev_info_get(uint16_t port_id, struct rte_eth_dev_info *dev_info)
{
	static uint32_t flags;
	const struct card_model *model = &card.model;

	flags = model->reports_removal ? RTE_ETH_DEV_INTR_RMV : 0;
	*dev_info = (struct rte_eth_dev_info){
		.device = (void *)&card.names[is_port(port_id) ? port_id : 0],
		.dev_flags = &flags,
		.driver_name = model->driver != NULL ? model->driver : "net_mock",
		.min_mtu = RTE_ETHER_MIN_MTU,
		.max_mtu = model->mtu_max,
		.max_rx_queues = model->queues_max,
		.max_tx_queues = model->queues_max,
		.rx_offload_capa = model->rx_offloads,
		.tx_offload_capa = model->tx_offloads,
		.flow_type_rss_offloads = model->rss_fields,
		.hash_key_size = model->key_bytes,
		.reta_size = card.now.is_configured ? model->table_entries : 0,
		.rx_desc_lim = model->descriptors,
		.tx_desc_lim = model->descriptors,
	};
	return is_port(port_id) ? 0 : -ENODEV;
}

int rte_dev_dma_map(struct rte_device *dev, void *addr, uint64_t iova, size_t len)
{
	(void)dev;
	REQUIRE(rte_mem_virt2memseg_list(addr) != NULL, "the memory is not registered");
	REQUIRE(iova == (uintptr_t)addr && card.mapped_count < CARD_QUEUES_MAX, "cannot map that");
	if (card.model.refuses_dma_map)
		return -1;
	card.mapped[card.mapped_count++] = wh_bytes_of(addr, len);
	return 0;
}

static uint16_t adjusted(uint16_t count)
{
	const struct rte_eth_desc_lim *limits = &card.model.descriptors;

	count = RTE_ALIGN_CEIL(count, limits->nb_align);
	return WH_MAX(WH_MIN(count, limits->nb_max), limits->nb_min);
}

int rte_eth_dev_adjust_nb_rx_tx_desc(uint16_t port_id, uint16_t *nb_rx_desc, uint16_t *nb_tx_desc)
{
	*nb_rx_desc = adjusted(*nb_rx_desc);
	*nb_tx_desc = adjusted(*nb_tx_desc);
	return is_port(port_id) ? 0 : -ENODEV;
}

static void configure_rss(const struct rte_eth_rss_conf *rss)
{
	REQUIRE(rss->rss_hf != 0 && (rss->rss_hf & ~card.model.rss_fields) == 0,
		"a hash was asked for that is not offered");
	REQUIRE(rss->rss_key == NULL || rss->rss_key_len == card.model.key_bytes,
		"the key has the wrong length");
	if (rss->rss_key != NULL && !card.model.keeps_own_key)
		memcpy(card.now.key, rss->rss_key, rss->rss_key_len);
	/* The default table is deliberately unusual, and differs after each reset. */
	for (unsigned at = 0; at < CARD_TABLE_ENTRIES_MAX; at++)
		card.now.table[at] = (at / 2 + card.seen.resets) % card.now.queue_count;
}

int rte_eth_dev_configure(uint16_t port_id, uint16_t nb_rx_queue, uint16_t nb_tx_queue,
			  const struct rte_eth_conf *eth_conf)
{
	const struct card_model *model = &card.model;

	REQUIRE(port_id == 0 && !card.now.is_started, "a running card was configured");
	REQUIRE(nb_rx_queue == nb_tx_queue && nb_rx_queue <= model->queues_max, "too many queues");
	REQUIRE((eth_conf->rxmode.offloads & ~model->rx_offloads) == 0 &&
			(eth_conf->txmode.offloads & ~model->tx_offloads) == 0,
		"an offload was asked for that is not offered");
	REQUIRE(model->reports_removal || !eth_conf->intr_conf.rmv, "there is no such interrupt");
	if (model->needs_power_of_two && !rte_is_power_of_2(nb_rx_queue))
		return -EINVAL;
	if (model->refuses_offloads && eth_conf->txmode.offloads != 0)
		return -EINVAL;
	card.now.is_configured = true;
	card.now.conf = *eth_conf;
	card.now.queue_count = nb_rx_queue;
	for (unsigned at = 0; at < CARD_QUEUES_MAX; at++)
		card.rx[at].size = card.tx[at].size = 0;
	if (eth_conf->rxmode.mq_mode == RTE_ETH_MQ_RX_RSS)
		configure_rss(&eth_conf->rx_adv_conf.rss_conf);
	return 0;
}

static void check_queue(uint16_t port_id, uint16_t queue, uint16_t descriptors)
{
	REQUIRE(port_id == 0 && !card.now.is_started && queue < card.now.queue_count,
		"no such queue");
	REQUIRE(descriptors == adjusted(descriptors), "a ring cannot have that size");
}

int rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
			   unsigned socket_id, const struct rte_eth_rxconf *rx_conf,
			   struct rte_mempool *mb_pool)
{
	(void)rx_conf;
	check_queue(port_id, rx_queue_id, nb_rx_desc);
	REQUIRE((int)socket_id == mb_pool->socket_id,
		"a queue and its pool are on different nodes");
	card.rx[rx_queue_id].size = nb_rx_desc;
	card.rx[rx_queue_id].pool = mb_pool;
	return 0;
}

int rte_eth_tx_queue_setup(uint16_t port_id, uint16_t tx_queue_id, uint16_t nb_tx_desc,
			   unsigned socket_id, const struct rte_eth_txconf *tx_conf)
{
	(void)socket_id, (void)tx_conf;
	check_queue(port_id, tx_queue_id, nb_tx_desc);
	card.tx[tx_queue_id].size = nb_tx_desc;
	return 0;
}

/* Like ENA, the card learns its MTU only through this call. */
int rte_eth_dev_set_mtu(uint16_t port_id, uint16_t mtu)
{
	REQUIRE(port_id == 0 && card.now.is_configured && !card.now.is_started &&
			mtu <= card.model.mtu_max,
		"the MTU cannot be set");
	card.now.mtu = mtu;
	return 0;
}

int rte_eth_dev_start(uint16_t port_id)
{
	REQUIRE(port_id == 0 && card.now.is_configured && !card.now.is_started, "cannot start");
	for (unsigned at = 0; at < card.now.queue_count; at++)
		REQUIRE(card.rx[at].size > 0 && card.tx[at].size > 0, "a queue is not set up");
	card.now.is_started = true;
	set_bursts(true);
	card_rx_start();
	if (card.model.has_watchdog) {
		rte_timer_init(&watchdog);
		rte_timer_reset_sync(&watchdog, 1, PERIODICAL, rte_lcore_id(), run_watchdog, NULL);
	}
	return 0;
}

int rte_eth_dev_stop(uint16_t port_id)
{
	if (is_member(port_id))
		return 0;
	while (card.never_stops || card.is_frozen_in_stop) {
		card.is_frozen_in_stop = false;
		/* Time passes at once, up to the alarm. */
		REQUIRE(alarm(0) > 0, "the process would wait for the card for ever");
		raise(SIGALRM);
	}
	/* Relaxed, like the updates in card_rx_burst: the driver must provide the order. */
	REQUIRE(port_id == 0 && atomic_load_explicit(&card.pollers, memory_order_relaxed) == 0,
		"the card was stopped under a core");
	if (!card.now.is_started)
		return 0;
	if (card.model.has_watchdog)
		rte_timer_stop_sync(&watchdog);
	set_bursts(false);
	card_rx_stop();
	card_tx_stop();
	card.now.is_started = card.now.is_hung = false;
	return 0;
}

int rte_eth_dev_reset(uint16_t port_id)
{
	if (!card.model.has_reset)
		return -ENOTSUP;
	rte_eth_dev_stop(port_id);
	card.seen.resets++;
	forget_settings();
	if (card.resets_to_fail == 0)
		return 0;
	card.resets_to_fail--;
	return -EAGAIN;
}

int rte_eth_dev_close(uint16_t port_id)
{
	REQUIRE(is_port(port_id) && !card.now.is_started && listened_events[port_id] == 0,
		"the card was closed while in use");
	return 0;
}

int rte_eth_dev_callback_register(uint16_t port_id, enum rte_eth_event_type event,
				  rte_eth_dev_cb_fn cb_fn, void *cb_arg)
{
	REQUIRE(is_port(port_id) && event < RTE_ETH_EVENT_MAX, "no such event");
	callbacks_by_event[event] = cb_fn;
	event_contexts[port_id] = cb_arg;
	listened_events[port_id] |= wh_bit(event);
	return 0;
}

int rte_eth_dev_callback_unregister(uint16_t port_id, enum rte_eth_event_type event,
				    rte_eth_dev_cb_fn cb_fn, void *cb_arg)
{
	if (is_port(port_id) && cb_fn == callbacks_by_event[event] &&
	    cb_arg == event_contexts[port_id])
		listened_events[port_id] &= ~wh_bit(event);
	return 0;
}

int rte_eth_dev_rss_reta_update(uint16_t port_id, struct rte_eth_rss_reta_entry64 *reta_conf,
				uint16_t reta_size)
{
	REQUIRE(port_id == 0 && card.now.is_started && reta_size > 0 &&
			reta_size == card.model.table_entries,
		"the table has another size");
	for (unsigned at = 0; at < reta_size; at++) {
		const struct rte_eth_rss_reta_entry64 *group = &reta_conf[at / 64];

		if (group->mask & wh_bit(at % 64))
			card.now.table[at] = group->reta[at % 64];
		REQUIRE(card.now.table[at] < card.now.queue_count, "no such queue");
	}
	return 0;
}

int rte_eth_dev_rss_hash_conf_get(uint16_t port_id, struct rte_eth_rss_conf *rss_conf)
{
	REQUIRE(port_id == 0 && rss_conf->rss_key_len >= card.model.key_bytes,
		"no room for the key");
	memcpy(rss_conf->rss_key, card.now.key, card.model.key_bytes);
	return 0;
}

int rte_eth_dev_vlan_filter(uint16_t port_id, uint16_t vlan_id, int on)
{
	REQUIRE(port_id == 0 && (card.now.conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER),
		"the VLAN filter is off");
	card.now.vlan = on ? vlan_id : 0;
	return 0;
}

int rte_eth_dev_set_mc_addr_list(uint16_t port_id, struct rte_ether_addr *mc_addr_set,
				 uint32_t nb_mc_addr)
{
	REQUIRE(port_id == 0 && nb_mc_addr <= CARD_GROUPS_MAX, "too many groups");
	if (card.model.group_list_error == 0)
		memcpy(card.now.groups, mc_addr_set, nb_mc_addr * sizeof(*mc_addr_set));
	return card.model.group_list_error;
}

int rte_eth_allmulticast_enable(uint16_t port_id)
{
	card.now.hears_all_groups = is_port(port_id) && card.model.all_groups_error == 0;
	return card.model.all_groups_error;
}

int rte_eth_macaddr_get(uint16_t port_id, struct rte_ether_addr *mac_addr)
{
	*mac_addr = card.mac;
	return is_port(port_id) ? 0 : -ENODEV;
}

int rte_eth_dev_default_mac_addr_set(uint16_t port_id, struct rte_ether_addr *mac_addr)
{
	card.mac = *mac_addr;
	return port_id == 0 ? 0 : -ENODEV;
}

int rte_eth_link_get_nowait(uint16_t port_id, struct rte_eth_link *link)
{
	REQUIRE(is_port(port_id) && card.now.is_started, "a stopped card was asked for its link");
	*link = (struct rte_eth_link){ .link_status = card.link_up,
				       .link_speed = card.link_up ? RTE_ETH_SPEED_NUM_25G : 0 };
	return card.link_error;
}

int rte_eth_stats_get(uint16_t port_id, struct rte_eth_stats *stats)
{
	REQUIRE(is_port(port_id) && card.now.is_started,
		"a stopped card was asked for its counters");
	*stats = card.now.stats;
	if (card.model.counts_when_queued) {
		stats->opackets = 0;
		for (unsigned at = 0; at < card.now.queue_count; at++)
			stats->opackets += card.tx[at].queued;
	}
	return 0;
}

int rte_eth_xstats_get_id_by_name(uint16_t port_id, const char *xstat_name, uint64_t *id)
{
	*id = PAUSE_FRAMES_ID;
	return is_port(port_id) && strcmp(xstat_name, "rx_xoff_packets") == 0 ? 0 : -EINVAL;
}

int rte_eth_xstats_get_by_id(uint16_t port_id, const uint64_t *ids, uint64_t *values, unsigned size)
{
	REQUIRE(is_port(port_id) && card.now.is_started && size == 1 && *ids == PAUSE_FRAMES_ID,
		"there is no such counter");
	*values = card.seen.pause_frames;
	return 1;
}
