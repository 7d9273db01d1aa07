/* The stack's entry points, and Ethernet. */
#include "dataplane/lib/assert.h"
#include "dataplane/net/tcp.h"

/* 10,000 replies of each kind a second, in bursts of up to 1,000. */
#define REPLY_COST_US 100
#define REPLY_BURST_US (1000 * REPLY_COST_US)

/* This is about 180 full frames, so the windows of two connections fit in a device ring of 512. */
#define WINDOW_BYTES_DEFAULT (256 * WH_KIB)

static uint32_t or_default(uint32_t value, uint32_t fallback)
{
	return value != 0 ? value : fallback;
}

static uint32_t window_or_default(uint32_t bytes)
{
	return WH_MIN(or_default(bytes, WINDOW_BYTES_DEFAULT), WH_TCP_WINDOW_BYTES_MAX);
}

struct wh_net *wh_net_create(const struct wh_net_config *config, uint64_t now_us)
{
	const struct wh_net_limits *limits = &config->limits;
	struct wh_net *net = wh_heap_zalloc(config->heap, sizeof(*net));
	struct wh_checksum_impl impls[WH_CHECKSUM_IMPLS_MAX];

	WH_ASSERT(config->interface.mtu >= WH_NET_MTU_MIN &&
		  config->interface.mtu <= WH_NET_MTU_MAX);
	WH_ASSERT(!wh_ip_is_set(config->interface.ipv6.address) ||
		  config->interface.mtu >= WH_NET_IPV6_MTU_MIN);
	WH_ASSERT(config->interface.ipv4.prefix_bits <= 32 &&
		  config->interface.ipv6.prefix_bits <= 128 &&
		  config->core < config->interface.core_count);
	net->now_us = now_us;
	wh_checksum_impls(impls);
	net->checksum = impls[0];
	net->device = config->device;
	for (size_t at = 0; at < WH_COUNT_OF(net->handlers); at++)
		net->handlers[at] = config->handler;
	net->heap = config->heap;
	net->wheel = config->wheel;
	net->interface = config->interface;
	net->core = config->core;
	net->limits = (struct wh_net_limits){
		.connections = or_default(limits->connections, 65536),
		.half_open = or_default(limits->half_open, 4096),
		.time_wait = or_default(limits->time_wait, 8192),
		.receive_window_bytes = window_or_default(limits->receive_window_bytes),
		.send_window_bytes = window_or_default(limits->send_window_bytes),
		.window_growth_bytes = or_default(limits->window_growth_bytes, 64 * WH_MIB),
		.keep_alive_s = or_default(limits->keep_alive_s, 300),
		.reassembly_bytes = or_default(limits->reassembly_bytes, 16 * WH_MIB),
	};
	wh_announcer_init(net);
	wh_mld_init(net);
	wh_tickles_init(net);
	wh_tcp_table_init(net);
	return net;
}

void wh_net_serve_port(struct wh_net *net, uint16_t port,
		       const struct wh_transport_handler *handler)
{
	size_t place = wh_net_other_port_place(&net->interface, port);

	WH_ASSERT(place != 0);
	net->handlers[place] = *handler;
}

void wh_net_suspend(struct wh_net *net, bool is_suspended)
{
	net->is_suspended = is_suspended;
}

void wh_net_destroy(struct wh_net *net)
{
	wh_announcer_stop(net);
	wh_timer_stop(&net->mld.report_timer);
	wh_tickles_clear(net);
	wh_tcp_table_clear(net);
	wh_heap_free(net->heap, net);
}

uint8_t *wh_ether_write(const struct wh_net *net, uint8_t *at, const uint8_t *mac, uint16_t type)
{
	memcpy(at + ETHER_DESTINATION, mac, WH_NET_MAC_BYTES);
	memcpy(at + ETHER_SOURCE, net->interface.mac, WH_NET_MAC_BYTES);
	at += ETHER_TYPE;
	if (net->interface.vlan != 0)
		at = wh_put_be16(wh_put_be16(at, ETHER_TYPE_VLAN), net->interface.vlan);
	return wh_put_be16(at, type);
}

/* Switches send such frames as keep-alives. A bridge forwards none, since it has just learnt that
 * the destination is on the port that the frame came from. */
bool wh_net_send_filler(struct wh_net *net)
{
	uint8_t *frame = wh_net_claim(net);

	if (frame == NULL)
		return false;
	wh_net_inc(net, WH_NET_FILLER_FRAMES_SENT);
	wh_net_send(net, frame,
		    wh_ether_write(net, frame, net->interface.mac, ETHER_TYPE_LOOPBACK));
	return true;
}

uint8_t *wh_ip_write_for_tcp(const struct wh_net *net, uint8_t *at, struct wh_ip peer,
			     size_t tcp_bytes)
{
	if (!wh_ip_is_v6(peer))
		return wh_ipv4_write(net, at, peer, IP_PROTOCOL_TCP, tcp_bytes);
	return wh_ipv6_write(at, &(struct wh_ipv6){ net->interface.ipv6.address, peer,
						    wh_bytes_of(NULL, tcp_bytes), IP_PROTOCOL_TCP,
						    IP_HOP_LIMIT });
}

bool wh_net_may_reply(struct wh_net *net, enum wh_net_reply kind)
{
	uint64_t *bucket_us = &net->reply_bucket_us[kind];

	if (*bucket_us >= net->now_us + REPLY_BURST_US) {
		wh_net_inc(net, WH_NET_REPLIES_LIMITED);
		return false;
	}
	*bucket_us = WH_MAX(*bucket_us, net->now_us) + REPLY_COST_US;
	return true;
}

static bool is_for_us(const struct wh_net *net, const uint8_t *mac, const struct wh_ether *ether)
{
	if (ether->vlan != net->interface.vlan)
		return false;
	if (!wh_mac_is_group(mac))
		return wh_net_is_our_mac(net, mac);
	return (ether->type == ETHER_TYPE_ARP && wh_ip_is_set(net->interface.ipv4.address)) ||
	       (ether->type == ETHER_TYPE_IPV6 && wh_ip_is_set(net->interface.ipv6.address));
}

/* Returns true if the frame is TCP's, and has then filled in `packet`. */
static bool receive_below_tcp(struct wh_net *net, struct wh_bytes frame, bool verified,
			      struct wh_ip_packet *packet)
{
	struct wh_ether ether;

	if (net->mode == WH_NET_SILENT)
		wh_net_inc(net, WH_NET_DROP_STANDBY);
	else if (!wh_ether_parse(frame, &ether))
		wh_net_inc(net, WH_NET_DROP_MALFORMED);
	else if (!is_for_us(net, frame.data + ETHER_DESTINATION, &ether))
		wh_net_inc(net, WH_NET_DROP_NOT_OURS);
	else if (ether.type == ETHER_TYPE_IPV4 && wh_ip_is_set(net->interface.ipv4.address))
		return wh_ipv4_receive(net, frame.data + ETHER_SOURCE, ether.payload, verified,
				       packet);
	else if (ether.type == ETHER_TYPE_IPV6 && wh_ip_is_set(net->interface.ipv6.address))
		return wh_ipv6_receive(net, frame.data + ETHER_SOURCE, ether.payload, verified,
				       packet);
	else if (ether.type == ETHER_TYPE_ARP && wh_ip_is_set(net->interface.ipv4.address))
		wh_arp_receive(net, ether.payload);
	else
		wh_net_inc(net, WH_NET_DROP_PROTOCOL);
	return false;
}

/* Both families share the one call of TCP, so that it is inlined. */
void wh_net_receive(struct wh_net *net, struct wh_bytes frame, bool verified, uint64_t now_us)
{
	struct wh_ip_packet packet;

	net->now_us = now_us;
	wh_net_inc(net, WH_NET_FRAMES_RECEIVED);
	if (receive_below_tcp(net, frame, verified, &packet))
		wh_tcp_receive(net, &packet);
}

unsigned wh_net_transmit(struct wh_net *net, uint64_t now_us)
{
	uint64_t sent_before = wh_net_count(net, WH_NET_FRAMES_SENT);

	net->now_us = now_us;
	if (net->mode == WH_NET_SILENT)
		return 0;
	wh_neighbour_transmit(net);
	wh_tcp_transmit(net);
	return (unsigned)(wh_net_count(net, WH_NET_FRAMES_SENT) - sent_before);
}

bool wh_net_pending(const struct wh_net *net)
{
	return net->mode != WH_NET_SILENT &&
	       (!wh_list_empty(&net->tcp.ready) || !wh_list_empty(&net->tcp.changed) ||
		net->neighbours.waiting_count > 0);
}

void wh_net_set_mode(struct wh_net *net, enum wh_net_mode mode, uint64_t now_us)
{
	if (mode == net->mode)
		return;
	net->now_us = now_us;
	net->mode = mode;
	if (mode == WH_NET_SILENT)
		net->neighbours.waiting_count = 0;
	if (net->core == 0)
		wh_net_announce(net);
	wh_tickles_on_new_mode(net);
}

size_t wh_net_connections(const struct wh_net *net)
{
	return net->tcp.count;
}

uint64_t wh_net_count(const struct wh_net *net, enum wh_net_counter counter)
{
	/* Relaxed, like the store in wh_net_inc. */
	return atomic_load_explicit(&net->counters[counter], memory_order_relaxed);
}

#define COUNTER_NAME(id, name) name,

const char *wh_net_counter_name(enum wh_net_counter counter)
{
	static const char *const names[] = { WH_NET_COUNTERS(COUNTER_NAME) };

	return names[counter];
}
