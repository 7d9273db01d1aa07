/* Ethernet, ARP, IPv4, ICMP and TCP for one core. Frames, time and secrets are passed in;
 * connections come out as streams (see base/stream.h).
 *
 * A loop turn calls wh_net_receive for each frame, runs the wheel, lets the application work, and
 * calls wh_net_transmit. Addresses and ports are in host order: 10.0.0.1 is 0x0a000001. */
#pragma once

#include "dataplane/io/transport.h"
#include "dataplane/lib/timer.h"
#include "dataplane/net/counters.h"

#define WH_NET_MAC_BYTES 6
#define WH_NET_MTU_MIN 576
#define WH_NET_MTU_MAX 9000
#define WH_NET_LINK_HEADER_BYTES_MAX 18 /* Ethernet with a VLAN tag */

/* The MSS that every card will segment at. The peer chooses it, and cards stop on a bad one. */
#define WH_NET_TSO_MSS_MIN 256

/* What the device is to do for a TCP frame. Its IPv4 header has no options and a right checksum,
 * and its TCP checksum is 0. Owner: the caller. */
struct wh_net_offload {
	uint8_t link_header_bytes, tcp_header_bytes;
	uint16_t mss; /* 0, or less than the payload, which is then cut into segments */
};

/* Where frames leave. Owner: the core that owns the stack. */
struct wh_net_device {
	void *context;
	/* Room for one frame of the MTU plus WH_NET_LINK_HEADER_BYTES_MAX. NULL means the device is
	 * busy: TCP keeps what it had to send and tries again next turn. */
	uint8_t *(*claim)(void *context);
	/* Sends the first `bytes` of the room. Exactly one call follows each successful claim. */
	void (*send)(void *context, size_t bytes);

	/* NULL unless the device makes TCP checksums. It may stand in for `send`. */
	void (*send_offloaded)(void *context, size_t bytes, struct wh_net_offload offload);
	/* NULL unless it segments too. Room for `large_bytes`, which only `send_offloaded` may
	 * follow. It may return NULL when `claim` would not. */
	uint8_t *(*claim_large)(void *context);
	size_t large_bytes;
};

/* What the cores of one interface must agree on. Owner: copied to each core. */
struct wh_net_interface {
	uint8_t mac[WH_NET_MAC_BYTES];
	uint32_t address;
	uint8_t prefix_bits;
	uint32_t gateway;                  /* 0: none */
	uint16_t listen_port, second_port; /* each accepts connections, unless it is 0 */
	uint16_t mtu;
	uint16_t vlan; /* 0: untagged */
	unsigned core_count;
	bool device_steers; /* the device keeps each flow on one core, as RSS does */
	uint64_t secret[4]; /* random */
};

/* Bounds for one core. A field that is 0 takes its default. Owner: copied to each core. */
struct wh_net_limits {
	uint32_t connections;          /* 65,536, counting those that are opening or closing */
	uint32_t half_open;            /* 4,096 */
	uint32_t time_wait;            /* 8,192 */
	uint32_t receive_window_bytes; /* 256 KiB for each connection, to begin with */
	uint32_t send_window_bytes;    /* 256 KiB in flight for each connection, to begin with */
	uint32_t window_growth_bytes;  /* 64 MiB that long paths add to those two, over all */
	uint32_t reassembly_bytes;     /* 16 MiB out of order, over all connections */
	uint32_t keep_alive_s;         /* 300 of silence, after which the peer is probed */
};

/* Owner: the caller of wh_net_create. The heap and the wheel must outlive the stack. */
struct wh_net_config {
	struct wh_net_interface interface;
	struct wh_net_limits limits;
	unsigned core; /* from 0 to interface.core_count - 1 */
	struct wh_heap *heap;
	struct wh_wheel *wheel;
	struct wh_net_device device;
	struct wh_transport_handler handler;
};

/* Owner: one core, which alone calls the functions that take it. */
struct wh_net;

struct wh_net *wh_net_create(const struct wh_net_config *config, uint64_t now_us);

/* Gives the second port a handler of its own, which is copied. Call it before the first frame. */
void wh_net_serve_second_port(struct wh_net *net, const struct wh_transport_handler *handler);

/* Frees every connection, without a word to the peer or to the handler. */
void wh_net_destroy(struct wh_net *net);

/* Takes in one frame, borrowed for the call. `verified`: the device vouches for its checksums. */
void wh_net_receive(struct wh_net *net, struct wh_bytes frame, bool verified, uint64_t now_us);

/* Sends what is due, a bounded amount for each connection in turn. Returns the number of frames. */
unsigned wh_net_transmit(struct wh_net *net, uint64_t now_us);

/* Whether wh_net_transmit has more to do, without any further frame or timer. */
bool wh_net_pending(const struct wh_net *net);

/* Announces our address to the link. Call it on one core each time the link comes up. */
void wh_net_announce(struct wh_net *net);

/* Starts to connect. The stream is valid at once and carries `owner`. Later either `opened` is
 * called with it, or `ended` with WH_TRANSPORT_BROKEN; either way the application closes or aborts
 * it in the end. Returns NULL if there is no route or free port, or at the limit on connections. */
struct wh_transport *wh_net_connect(struct wh_net *net, uint32_t address, uint16_t port,
				    void *owner);

/* How many connections exist, counting those that are opening or closing, but not TIME-WAIT. */
size_t wh_net_connections(const struct wh_net *net);

/* Any thread may call this one, for as long as the stack exists. */
uint64_t wh_net_count(const struct wh_net *net, enum wh_net_counter counter);

#define WH_NET_THIS_CORE (-1)
#define WH_NET_EVERY_CORE (-2)

/* Who must see a frame: a core's number, WH_NET_EVERY_CORE, or WH_NET_THIS_CORE if the one that
 * received it will do. It needs only the headers. Any core may call it. */
int wh_net_steer(const struct wh_net_interface *interface, struct wh_bytes frame);
