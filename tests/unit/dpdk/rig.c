#include "tests/unit/dpdk/rig.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "dataplane/lib/random.h"
#include "tests/unit/dpdk/frame.h"

#define HEAP_BYTES (64 * WH_MIB)
#define BUSY_TURN_US 20
#define WATCH_US (100 * WH_MILLISECOND_US)
#define PATIENCE_US (90 * WH_SECOND_US)
#define PATTERN_BYTES 65521 /* a prime, so no misplaced buffer fits in */
#define ARP_SENDER 14
#define ARP_TARGET 24

struct rig rig;

static uint8_t pattern[PATTERN_BYTES], peer_frame[CARD_FRAME_BYTES_MAX];
static struct wh_random dice = { 1 };

static struct wh_bytes pattern_at(const struct call *call, size_t offset, size_t bytes_max)
{
	size_t at = ((size_t)(call - rig.calls) * 1009 + offset) % PATTERN_BYTES;

	return wh_bytes_of(pattern + at, WH_MIN(bytes_max, PATTERN_BYTES - at));
}

static struct call *new_call(void)
{
	REQUIRE(rig.call_count < RIG_CALLS_MAX, "too many connections");
	return &rig.calls[rig.call_count++];
}

static bool on_opened(void *context, struct wh_transport *transport)
{
	struct host *host = context;
	struct call *call = transport->owner;

	if (call == NULL) {
		transport->owner = call = new_call();
		*call = (struct call){ .transport = transport, .echoes = true };
		host->accepted++;
	}
	call->is_open = true;
	return true;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	struct call *call = owner;

	if (call->echoes) {
		wh_sendq_write(&call->transport->out, bytes);
		call->transport->ops->flush(call->transport);
		return;
	}
	REQUIRE(call->echoed_bytes + bytes.size <= call->sent_bytes,
		"more came back than was sent");
	while (bytes.size > 0) {
		struct wh_bytes expected = pattern_at(call, call->echoed_bytes, bytes.size);

		REQUIRE(wh_bytes_start_with(bytes, expected), "the echo differs");
		call->echoed_bytes += expected.size;
		bytes = wh_bytes_from(bytes, expected.size);
	}
}

static void on_sent(void *owner)
{
	(void)owner;
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	struct call *call = owner;

	REQUIRE(call->may_break && how == WH_TRANSPORT_BROKEN, "a connection ended");
	call->is_broken = true;
}

static struct wh_transport_handler set_up(struct host *host)
{
	void *memory = mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	REQUIRE(memory != MAP_FAILED, "no memory");
	wh_heap_init(&host->heap, memory, HEAP_BYTES);
	wh_wheel_init(&host->wheel, rig.now_us);
	return (struct wh_transport_handler){ host, on_opened, on_received, on_sent, on_ended };
}

static bool happens(unsigned one_in)
{
	return one_in > 0 && wh_random_below(&dice, one_in) == 0;
}

static void carry_to_peer(struct wh_bytes frame)
{
	const uint8_t *arp = frame.data + frame_link_bytes(frame.data);

	if (frame_is_arp(frame.data) && memcmp(arp + ARP_SENDER, arp + ARP_TARGET, 4) == 0)
		rig.announcements++;
	if (!frame_is_tcp(frame.data) || !happens(rig.lose_one_in))
		wh_net_receive(rig.peer.net, frame, false, rig.now_us);
}

static void rewrite_options(uint8_t *ip)
{
	uint8_t *segment = ip + IP_BYTES, *options = segment + SEGMENT_OPTIONS;

	memset(options, 0, segment_header_bytes(ip) - SEGMENT_OPTIONS);
	wh_store_be32(options, 0x02040000U | rig.peer_mss);
	wh_store_be16(segment + SEGMENT_SUM, 0);
	wh_store_be16(segment + SEGMENT_SUM, segment_checksum(ip));
}

static uint8_t *claim_peer_frame(void *context)
{
	(void)context;
	return peer_frame;
}

static void carry_to_card(void *context, size_t bytes)
{
	uint8_t *ip = peer_frame + frame_link_bytes(peer_frame);

	(void)context;
	/* A switch may set any priority. */
	if (frame_is_tagged(peer_frame))
		peer_frame[FRAME_TYPE + 2] |= 0xa0;
	if (frame_is_tcp(peer_frame)) {
		if (rig.peer_mss != 0 && (ip[IP_BYTES + SEGMENT_FLAGS] & FLAG_SYN))
			rewrite_options(ip);
		if (segment_bytes(ip) > segment_header_bytes(ip) && happens(rig.corrupt_one_in)) {
			ip[IP_BYTES + segment_bytes(ip) - 1] ^= 1;
			rig.corrupted++;
		}
	}
	card_receive(wh_bytes_of(peer_frame, bytes));
}

static void make_peer(void)
{
	struct wh_net_config config = {
		.interface = { .mac = { 2, 0, 0, 0, 0, 2 },
			       .address = RIG_PEER_ADDRESS,
			       .prefix_bits = 24,
			       .listen_port = RIG_PORT,
			       .mtu = rig.config.mtu != 0 ? rig.config.mtu : RTE_ETHER_MTU,
			       .vlan = rig.config.vlan,
			       .core_count = 1,
			       .secret = { 1, 2, 3, 4 } },
		.heap = &rig.peer.heap,
		.wheel = &rig.peer.wheel,
		.device = { .claim = claim_peer_frame, .send = carry_to_card },
		.handler = set_up(&rig.peer),
	};

	rig.peer.net = wh_net_create(&config, rig.now_us);
}

/* EAL loads every plug-in in its folder, which would take most of each test's time. So it is shown
 * a folder that has none, and is given the two that it needs. */
DIR *opendir(const char *name)
{
	int fd = open(strcmp(name, RTE_EAL_PMD_PATH) == 0 ? "/" : name,
		      O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 ? fdopendir(fd) : NULL;
}

bool rig_try_start(const struct card_model *model, struct wh_dpdk_config config)
{
	/* With --no-pci, EAL looks at none of this machine's devices. */
	static char *const eal_args[] = {
		"--no-huge",
		"--no-pci",
		"--iova-mode=va",
		"-dlibrte_bus_pci.so",
		"-dlibrte_mempool_ring.so",
	};
	static unsigned cpus[RIG_CORES_MAX];

	for (size_t at = 0; at < RIG_CORES_MAX; at++)
		cpus[at] = (unsigned)sched_getcpu();
	for (size_t at = 0; at < PATTERN_BYTES; at++)
		pattern[at] = (uint8_t)wh_random_next(&dice);
	config.device = RIG_DEVICE;
	config.address = RIG_ADDRESS;
	config.prefix_bits = 24;
	config.port = RIG_PORT;
	config.cpus = cpus;
	config.core_count = WH_MAX(config.core_count, 1);
	config.eal_args = eal_args;
	config.eal_arg_count = WH_COUNT_OF(eal_args);
	rig.config = config;
	rig.now_us = WH_SECOND_US;
	card_plug(model, carry_to_peer);
	rig.dpdk = wh_dpdk_start(&config, rig.error, sizeof(rig.error));
	return rig.dpdk != NULL;
}

void rig_attach(unsigned core)
{
	struct host *host = &rig.cores[core];
	struct wh_transport_handler handler = set_up(host);

	host->core =
		wh_dpdk_attach(rig.dpdk, core, &host->heap, &host->wheel, &handler, rig.now_us);
	host->net = wh_dpdk_net(host->core);
}

void rig_start(const struct card_model *model, struct wh_dpdk_config config)
{
	cr_assert(rig_try_start(model, config), "%s", rig.error);
	for (unsigned core = 0; core < rig.config.core_count; core++)
		rig_attach(core);
	make_peer();
	rig_watch();
}

static void check_pool(struct rte_mempool *pool, void *context)
{
	(void)context;
	cr_assert_eq(rte_mempool_avail_count(pool), pool->size, "%s has %u of %u", pool->name,
		     rte_mempool_avail_count(pool), pool->size);
}

void rig_stop(void)
{
	rig_run_ms(10);
	if (!card.model.sums_wrongly)
		cr_assert_eq(wh_net_count(rig.peer.net, WH_NET_DROP_CHECKSUM), 0);
	cr_assert_eq(wh_net_count(rig.peer.net, WH_NET_DROP_MALFORMED), 0);
	for (unsigned core = 0; core < rig.config.core_count; core++)
		wh_dpdk_detach(rig.cores[core].core);
	rte_eth_dev_stop(0);
	rte_mempool_walk(check_pool, NULL);
	wh_dpdk_stop(rig.dpdk);
}

static void log_line(const char *line)
{
	size_t used = strlen(rig.log);

	snprintf(rig.log + used, sizeof(rig.log) - used, "%s\n", line);
}

void rig_watch(void)
{
	wh_dpdk_watch(rig.dpdk, log_line);
}

bool rig_turn_cores(void)
{
	unsigned work = 0;

	for (unsigned at = 0; at < rig.config.core_count; at++) {
		struct host *host = &rig.cores[at];
		uint64_t handed_to;

		if (host->is_stalled)
			continue;
		work += wh_dpdk_receive(host->core, rig.now_us);
		work += wh_wheel_run(&host->wheel, rig.now_us);
		work += wh_dpdk_transmit(host->core, rig.now_us, &handed_to);
	}
	return work > 0;
}

bool rig_turn_peer(void)
{
	uint64_t sent_before = card.now.stats.opackets;

	card_transmit();
	wh_wheel_run(&rig.peer.wheel, rig.now_us);
	return wh_net_transmit(rig.peer.net, rig.now_us) > 0 ||
	       card.now.stats.opackets != sent_before;
}

static void step(void)
{
	bool worked = rig_turn_cores();
	uint64_t before_us = rig.now_us;

	worked |= rig_turn_peer();
	rig.now_us += worked ? BUSY_TURN_US : WH_MILLISECOND_US;
	if (rig.now_us / WATCH_US != before_us / WATCH_US)
		rig_watch();
}

void rig_run_ms(unsigned ms)
{
	for (uint64_t end_us = rig.now_us + ms * WH_MILLISECOND_US; rig.now_us < end_us;)
		step();
}

void rig_settle(void)
{
	uint64_t end_us = rig.now_us + PATIENCE_US;

	for (size_t at = 0; at < rig.call_count; at++) {
		const struct call *call = &rig.calls[at];

		while (!call->is_broken &&
		       (!call->is_open || call->echoed_bytes < call->sent_bytes)) {
			REQUIRE(rig.now_us < end_us, "a connection is stuck");
			step();
		}
	}
}

struct call *rig_call(struct host *from, uint16_t port)
{
	struct call *call = new_call();

	call->transport = wh_net_connect(
		from->net, from == &rig.peer ? RIG_ADDRESS : RIG_PEER_ADDRESS, port, call);
	REQUIRE(call->transport != NULL, "cannot connect");
	return call;
}

void rig_send(struct call *call, size_t bytes)
{
	for (size_t end = call->sent_bytes + bytes; call->sent_bytes < end;) {
		struct wh_bytes piece = pattern_at(call, call->sent_bytes, end - call->sent_bytes);

		wh_sendq_write(&call->transport->out, piece);
		call->sent_bytes += piece.size;
	}
	call->transport->ops->flush(call->transport);
}

void rig_connect(unsigned count)
{
	for (unsigned at = 0; at < count; at++)
		rig_call(&rig.peer, RIG_PORT);
	rig_settle();
	rig_run_ms(2);
}

void rig_send_all(size_t bytes)
{
	for (size_t at = 0; at < rig.call_count; at++) {
		if (!rig.calls[at].echoes && !rig.calls[at].is_broken)
			rig_send(&rig.calls[at], bytes);
	}
}

void rig_exercise(unsigned connections)
{
	static const size_t sizes[] = { 1, 2, 7, 1447, 1448, 1449, 2897, 20001 };

	rig_connect(connections);
	for (size_t at = 0; at < WH_COUNT_OF(sizes); at++) {
		rig_send_all(sizes[at]);
		rig_settle();
	}
	rig_send_all(2 * WH_MIB / connections);
	rig_settle();
}

/* Owner: rig_count. */
struct query {
	const char *name;
	unsigned answers;
	uint64_t value;
};

static void take_counter(void *context, const char *name, uint64_t value)
{
	struct query *query = context;

	if (strcmp(name, query->name) == 0) {
		query->answers++;
		query->value = value;
	}
}

uint64_t rig_count(const char *name)
{
	struct query query = { .name = name };

	wh_dpdk_count(rig.dpdk, take_counter, &query);
	REQUIRE(query.answers == 1, "not exactly one counter has the name");
	return query.value;
}

unsigned rig_logged(const char *text)
{
	unsigned count = 0;

	for (const char *at = rig.log; (at = strstr(at, text)) != NULL; at++)
		count++;
	return count;
}
