/* The fixture of the DPDK driver's tests: the echo application, the wire and the poll loop. */
#include "tests/unit/dpdk/fixture.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "dataplane/lib/random.h"
#include "tests/unit/dpdk/frame.h"

#define HEAP_BYTES (64 * WH_MIB)
#define BUSY_ITERATION_US 20
#define MONITOR_US (100 * WH_MILLISECOND_US)
#define TIMEOUT_US (90 * WH_SECOND_US)
#define PATTERN_BYTES 65521 /* a prime, so that a misplaced buffer never matches */
#define FRAMING_BYTES 7
#define ARP_SENDER 14
#define ARP_TARGET 24

struct fixture fixture;

static uint8_t pattern[PATTERN_BYTES], peer_frame[CARD_FRAME_BYTES_MAX];
static struct wh_random rng = { 1 };

static struct wh_bytes pattern_at(const struct conn *conn, size_t offset, size_t bytes_max)
{
	size_t at = ((size_t)(conn - fixture.conns) * 1009 + offset) % PATTERN_BYTES;

	return wh_bytes_of(pattern + at, WH_MIN(bytes_max, PATTERN_BYTES - at));
}

static struct conn *new_conn(void)
{
	REQUIRE(fixture.conn_count < FIXTURE_CONNS_MAX, "too many connections");
	return &fixture.conns[fixture.conn_count++];
}

static bool on_opened(void *context, struct wh_transport *transport)
{
	struct host *host = context;
	struct conn *conn = transport->owner;

	if (conn == NULL) {
		transport->owner = conn = new_conn();
		*conn = (struct conn){ .transport = transport, .echoes = true };
		host->accepted++;
	}
	conn->is_open = true;
	return true;
}

static void on_received(void *owner, struct wh_bytes bytes)
{
	struct conn *conn = owner;

	if (conn->echoes) {
		wh_sendq_write(&conn->transport->out, bytes);
		conn->transport->ops->flush(conn->transport);
		return;
	}
	REQUIRE(conn->echoed_bytes + bytes.size <= conn->sent_bytes,
		"more came back than was sent");
	while (bytes.size > 0) {
		struct wh_bytes expected = pattern_at(conn, conn->echoed_bytes, bytes.size);

		REQUIRE(wh_bytes_start_with(bytes, expected), "the echo differs");
		conn->echoed_bytes += expected.size;
		bytes = wh_bytes_from(bytes, expected.size);
	}
}

static void on_ended(void *owner, enum wh_transport_end how)
{
	struct conn *conn = owner;

	REQUIRE(conn->may_break && how == WH_TRANSPORT_BROKEN, "a connection ended");
	conn->is_broken = true;
}

static struct wh_transport_handler set_up(struct host *host)
{
	void *memory = mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	REQUIRE(memory != MAP_FAILED, "no memory");
	host->memory = memory;
	wh_heap_init(&host->heap, memory, HEAP_BYTES);
	wh_wheel_init(&host->wheel, fixture.now_us);
	return (struct wh_transport_handler){ host, on_opened, on_received, .ended = on_ended };
}

static bool happens(unsigned one_in)
{
	return one_in > 0 && wh_random_below(&rng, one_in) == 0;
}

static void carry_to_peer(struct wh_bytes frame)
{
	const uint8_t *arp = frame.data + frame_link_bytes(frame.data);

	if (frame_is_arp(frame.data) && memcmp(arp + ARP_SENDER, arp + ARP_TARGET, 4) == 0)
		fixture.announcements++;
	if (!frame_is_tcp(frame.data) || !happens(fixture.lose_one_in))
		wh_net_receive(fixture.peer.net, frame, false, fixture.now_us);
}

static void rewrite_options(uint8_t *ip)
{
	uint8_t *segment = ip + ip_bytes(ip), *options = segment + SEGMENT_OPTIONS;

	memset(options, 0, segment_header_bytes(ip) - SEGMENT_OPTIONS);
	wh_put_be32(options, 0x02040000U | fixture.peer_mss);
	wh_put_be16(segment + SEGMENT_SUM, 0);
	wh_put_be16(segment + SEGMENT_SUM, segment_checksum(ip));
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
	/* A switch may set any VLAN priority. */
	if (frame_is_tagged(peer_frame))
		peer_frame[FRAME_TYPE + 2] |= 0xa0;
	if (frame_is_tcp(peer_frame)) {
		if (fixture.peer_mss != 0 && (ip[ip_bytes(ip) + SEGMENT_FLAGS] & FLAG_SYN))
			rewrite_options(ip);
		if (segment_bytes(ip) > segment_header_bytes(ip) &&
		    happens(fixture.corrupt_one_in)) {
			ip[ip_bytes(ip) + segment_bytes(ip) - 1] ^= 1;
			fixture.corrupted++;
		}
	}
	card_receive(wh_bytes_of(peer_frame, bytes));
}

/* An end's IPv6 address has its IPv4 address in the last bits. */
static struct wh_subnet ipv6_subnet(uint32_t address)
{
	return (struct wh_subnet){
		{ fixture.has_ipv6 ? FIXTURE_IPV6_NETWORK : 0, fixture.has_ipv6 ? address : 0 }, 64
	};
}

static void make_peer(void)
{
	struct wh_net_config config = {
		.interface = { .mac = { 2, 0, 0, 0, 0, 2 },
			       .ipv4 = { wh_ipv4(FIXTURE_PEER_ADDRESS), 24 },
			       .ipv6 = ipv6_subnet(FIXTURE_PEER_ADDRESS),
			       .listen_port = FIXTURE_PORT,
			       .mtu = fixture.config.mtu != 0 ? fixture.config.mtu : RTE_ETHER_MTU,
			       .vlan = fixture.config.vlan,
			       .core_count = 1,
			       .secret = { 1, 2, 3, 4 } },
		.heap = &fixture.peer.heap,
		.wheel = &fixture.peer.wheel,
		.device = { .claim = claim_peer_frame, .send = carry_to_card },
		.handler = set_up(&fixture.peer),
	};

	fixture.peer.net = wh_net_create(&config, fixture.now_us);
}

/* EAL loads every plug-in in its folder, which would take most of each test's time. So this shows
 * it a folder without any, and -d loads the few that it needs. */
DIR *opendir(const char *name)
{
	int fd = open(strcmp(name, RTE_EAL_PMD_PATH) == 0 ? "/" : name,
		      O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 ? fdopendir(fd) : NULL;
}

static uint64_t read_clock_us(void)
{
	return fixture.now_us;
}

bool fixture_try_start(const struct card_model *model, struct wh_dpdk_config config)
{
	/* With --no-pci, EAL looks at none of this machine's devices. */
	static char *const eal_args[] = {
		"--no-huge",
		"--no-pci",
		"--iova-mode=va",
		"--no-telemetry",
		"--no-shconf",
		"-dlibrte_bus_pci.so",
		"-dlibrte_bus_vmbus.so",
		"-dlibrte_mempool_ring.so",
	};
	static unsigned cpus[FIXTURE_CORES_MAX];

	for (size_t at = 0; at < FIXTURE_CORES_MAX; at++)
		cpus[at] = (unsigned)sched_getcpu();
	for (size_t at = 0; at < PATTERN_BYTES; at++)
		pattern[at] = (uint8_t)wh_random_next(&rng);
	config.device = config.device ?: FIXTURE_DEVICE;
	config.clock_us = read_clock_us;
	config.ipv4 = (struct wh_subnet){ wh_ipv4(FIXTURE_ADDRESS), 24 };
	config.ipv6 = ipv6_subnet(FIXTURE_ADDRESS);
	config.port = FIXTURE_PORT;
	config.cpus = cpus;
	config.core_count = WH_MAX(config.core_count, 1);
	config.eal_args = eal_args;
	config.eal_arg_count = WH_COUNT_OF(eal_args);
	fixture.config = config;
	fixture.now_us = WH_SECOND_US;
	card_plug(model, fixture.card_name ?: config.device, carry_to_peer);
	if (config.bond != WH_DPDK_NO_BOND)
		card_plug_second(config.other_devices[0]);
	fixture.dpdk = wh_dpdk_start(&config, fixture.error, sizeof(fixture.error));
	return fixture.dpdk != NULL;
}

void fixture_attach(unsigned core)
{
	struct host *host = &fixture.cores[core];
	struct wh_transport_handler handler = set_up(host);

	if (fixture.pinned_bytes > 0)
		wh_dpdk_pin(fixture.dpdk, host->memory, fixture.pinned_bytes);
	host->core = wh_dpdk_attach(fixture.dpdk, core, &host->heap, &host->wheel, &handler,
				    fixture.now_us);
	host->net = wh_dpdk_net(host->core);
}

void fixture_start(const struct card_model *model, struct wh_dpdk_config config)
{
	cr_assert(fixture_try_start(model, config), "%s", fixture.error);
	for (unsigned core = 0; core < fixture.config.core_count; core++)
		fixture_attach(core);
	make_peer();
	fixture_monitor();
}

static void check_pool(struct rte_mempool *pool, void *context)
{
	(void)context;
	cr_assert_eq(rte_mempool_avail_count(pool), pool->size, "%s has %u of %u", pool->name,
		     rte_mempool_avail_count(pool), pool->size);
}

void fixture_stop(void)
{
	fixture_run_ms(10);
	if (!card.model.sums_wrongly)
		cr_assert_eq(wh_net_count(fixture.peer.net, WH_NET_DROP_CHECKSUM), 0);
	cr_assert_eq(wh_net_count(fixture.peer.net, WH_NET_DROP_MALFORMED), 0);
	for (unsigned core = 0; core < fixture.config.core_count; core++)
		wh_dpdk_detach(fixture.cores[core].core);
	rte_eth_dev_stop(0);
	rte_mempool_walk(check_pool, NULL);
	wh_dpdk_stop(fixture.dpdk);
}

static void log_line(const char *line)
{
	size_t used = strlen(fixture.log);

	snprintf(fixture.log + used, sizeof(fixture.log) - used, "%s\n", line);
}

void fixture_monitor(void)
{
	wh_dpdk_monitor(fixture.dpdk, log_line);
}

bool fixture_poll_cores(void)
{
	unsigned work = 0;

	for (unsigned at = 0; at < fixture.config.core_count; at++) {
		struct host *host = &fixture.cores[at];
		uint64_t wake_mask;

		if (host->is_stalled)
			continue;
		work += wh_dpdk_receive(host->core, fixture.now_us);
		work += wh_wheel_run(&host->wheel, fixture.now_us);
		work += wh_dpdk_transmit(host->core, fixture.now_us, &wake_mask);
	}
	return work > 0;
}

bool fixture_poll_peer(void)
{
	uint64_t sent_before = card.now.stats.opackets;

	card_transmit();
	wh_wheel_run(&fixture.peer.wheel, fixture.now_us);
	return wh_net_transmit(fixture.peer.net, fixture.now_us) > 0 ||
	       card.now.stats.opackets != sent_before;
}

static void step(void)
{
	bool worked = fixture_poll_cores();
	uint64_t before_us = fixture.now_us;

	worked |= fixture_poll_peer();
	fixture.now_us += worked ? BUSY_ITERATION_US : WH_MILLISECOND_US;
	if (fixture.now_us / MONITOR_US != before_us / MONITOR_US)
		fixture_monitor();
}

void fixture_run_ms(unsigned ms)
{
	for (uint64_t end_us = fixture.now_us + ms * WH_MILLISECOND_US; fixture.now_us < end_us;)
		step();
}

void fixture_await_echoes(void)
{
	uint64_t end_us = fixture.now_us + TIMEOUT_US;

	for (size_t at = 0; at < fixture.conn_count; at++) {
		const struct conn *conn = &fixture.conns[at];

		while (!conn->is_broken &&
		       (!conn->is_open || conn->echoed_bytes < conn->sent_bytes)) {
			REQUIRE(fixture.now_us < end_us, "a connection is stuck");
			step();
		}
	}
}

struct conn *fixture_open(struct host *from, uint16_t port)
{
	struct conn *conn = new_conn();
	struct wh_ip to = wh_ipv4(from == &fixture.peer ? FIXTURE_ADDRESS : FIXTURE_PEER_ADDRESS);

	if (fixture.has_ipv6 && fixture.conn_count % 2 == 1)
		to.high = FIXTURE_IPV6_NETWORK;
	conn->transport = wh_net_connect(from->net, to, port, conn);
	REQUIRE(conn->transport != NULL, "cannot connect");
	return conn;
}

void fixture_send(struct conn *conn, size_t bytes)
{
	for (size_t end = conn->sent_bytes + bytes; conn->sent_bytes < end;) {
		struct wh_bytes piece = pattern_at(conn, conn->sent_bytes, end - conn->sent_bytes);

		wh_sendq_write(&conn->transport->out, piece);
		conn->sent_bytes += piece.size;
	}
	conn->transport->ops->flush(conn->transport);
}

/* Owner: the heap's host. */
struct body {
	size_t bytes;
	uint8_t data[];
};

static void release_body(void *heap, void *item)
{
	struct body *body = item;

	explicit_bzero(body->data, body->bytes);
	wh_heap_free(heap, body);
	fixture.bodies--;
}

void fixture_send_body(struct conn *conn, size_t bytes)
{
	struct wh_sendq *out = &conn->transport->out;
	struct body *body = wh_heap_alloc(out->heap, sizeof(*body) + bytes);

	fixture_send(conn, FRAMING_BYTES);
	for (body->bytes = 0; body->bytes < bytes;) {
		struct wh_bytes piece = pattern_at(conn, conn->sent_bytes, bytes - body->bytes);

		wh_copy(body->data + body->bytes, piece);
		body->bytes += piece.size;
		conn->sent_bytes += piece.size;
	}
	wh_sendq_attach(out, wh_bytes_of(body->data, bytes), release_body, out->heap, body);
	fixture.bodies++;
}

void fixture_connect(unsigned count)
{
	for (unsigned at = 0; at < count; at++)
		fixture_open(&fixture.peer, FIXTURE_PORT);
	fixture_await_echoes();
	fixture_run_ms(2);
}

void fixture_send_all(size_t bytes)
{
	for (size_t at = 0; at < fixture.conn_count; at++) {
		if (!fixture.conns[at].echoes && !fixture.conns[at].is_broken)
			fixture_send(&fixture.conns[at], bytes);
	}
}

void fixture_exercise(unsigned connections)
{
	static const size_t sizes[] = { 1, 2, 7, 1447, 1448, 1449, 2897, 20001 };

	fixture_connect(connections);
	for (size_t at = 0; at < WH_COUNT_OF(sizes); at++) {
		fixture_send_all(sizes[at]);
		fixture_await_echoes();
	}
	fixture_send_all(2 * WH_MIB / connections);
	fixture_await_echoes();
}

/* Owner: fixture_count. */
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

uint64_t fixture_count(const char *name)
{
	struct query query = { .name = name };

	wh_dpdk_stats_report(fixture.dpdk, take_counter, &query);
	REQUIRE(query.answers == 1, "not exactly one counter has the name");
	return query.value;
}

unsigned fixture_logged(const char *text)
{
	unsigned count = 0;

	for (const char *at = fixture.log; (at = strstr(at, text)) != NULL; at++)
		count++;
	return count;
}
