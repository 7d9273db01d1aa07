/* IPv6, neighbour discovery and MLD, beside IPv4. */
#include <arpa/inet.h>

#include "tests/unit/net/script.h"

#define OURS "2001:db8::2"
#define OUR_LINK_LOCAL "fe80::ff:fe00:2"
#define OUR_GROUP "ff02::1:ff00:2"
#define PEER "2001:db8::1"
#define FAR "2001:db8:1::1"
#define ROUTER "fe80::1"
#define PAYLOAD_AT (IP_AT + 40)
#define BYTES(...) wh_bytes_of((uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

enum {
	TCP = 6,
	ICMP = 58,
	SOLICITATION = 135,
	ADVERTISEMENT = 136,
	REPORT = 143,
	SOLICITED = 0x40,
	OVERRIDE = 0x20,
};

static struct wh_ip ip_of(const char *text)
{
	struct wh_ip ip;

	cr_assert(wh_ip_parse(text, &ip));
	return ip;
}

static void init(void)
{
	script_init();
	script.config.interface.ipv6 = (struct wh_subnet){ ip_of(OURS), 64, ip_of(ROUTER) };
}

TestSuite(ipv6, .init = init, .fini = script_fini, .timeout = 60);

static uint16_t sum_of(const uint8_t *ip, uint8_t protocol, const uint8_t *payload, size_t bytes)
{
	return reference_sum(payload, bytes, reference_sum(ip + 8, 32, (uint32_t)bytes + protocol));
}

static struct frame packet(const char *from, const char *to, uint8_t protocol, struct wh_bytes body)
{
	struct frame frame = { .size = PAYLOAD_AT + body.size };
	uint8_t *ip = frame.data + IP_AT, *checksum = ip + 40 + (protocol == TCP ? 16 : 2);

	wh_copy(wh_copy(frame.data, wh_bytes_of(our_mac, 6)), wh_bytes_of(peer_mac, 6));
	wh_put_be16(wh_put_be32(wh_put_be16(ip - 2, 0x86dd), 0x60000000), (uint16_t)body.size);
	ip[6] = protocol;
	ip[7] = 255;
	cr_assert(inet_pton(AF_INET6, from, ip + 8) && inet_pton(AF_INET6, to, ip + 24));
	if (ip[24] == 0xff)
		memcpy(wh_put_be16(frame.data, 0x3333), ip + 36, 4);
	wh_copy(ip + 40, body);
	wh_put_be16(checksum, 0);
	wh_put_be16(checksum, (uint16_t)~sum_of(ip, protocol, ip + 40, body.size));
	return frame;
}

/* Inserts an extension header before the others, and fills in its first byte. */
static struct frame extended(struct frame frame, uint8_t type, struct wh_bytes header)
{
	uint8_t *ip = frame.data + IP_AT;

	memmove(ip + 40 + header.size, ip + 40, frame.size - PAYLOAD_AT);
	wh_copy(ip + 40, header);
	ip[40] = ip[6];
	ip[6] = type;
	frame.size += header.size;
	wh_put_be16(ip + 4, (uint16_t)(frame.size - PAYLOAD_AT));
	return frame;
}

static struct frame segment_from(const char *from, struct segment segment)
{
	struct frame ipv4 = tcp_frame(segment);

	return packet(from, OURS, TCP, wh_bytes_from(wh_bytes_of(ipv4.data, ipv4.size), TCP_AT));
}

/* The option's MAC address ends in `mac_end`. There is none if that is 0. */
static struct frame discovery(uint8_t type, uint8_t flags, const char *from, const char *to,
			      const char *target, uint8_t mac_end)
{
	uint8_t body[32] = { type, [4] = flags, [24] = type - 134, 1, 2, [31] = mac_end };

	cr_assert(inet_pton(AF_INET6, target, body + 8));
	return packet(from, to, ICMP, wh_bytes_of(body, mac_end != 0 ? 32 : 24));
}

static struct frame solicitation(void)
{
	return discovery(SOLICITATION, 0, PEER, OUR_GROUP, OURS, 1);
}

static struct frame objection(void)
{
	return discovery(ADVERTISEMENT, OVERRIDE, OURS, "ff02::1", OURS, 1);
}

static struct frame too_big(const char *peer, uint32_t mtu)
{
	uint8_t body[8 + 40 + 8] = { 2, [8] = 0x60, [8 + 6] = TCP };

	wh_put_be32(body + 4, mtu);
	cr_assert(inet_pton(AF_INET6, OURS, body + 16) && inet_pton(AF_INET6, peer, body + 32));
	wh_put_be32(wh_put_be16(wh_put_be16(body + 48, OUR_PORT), PEER_PORT), script.our_isn + 1);
	return packet(ROUTER, OURS, ICMP, wh_bytes_of(body, sizeof(body)));
}

static struct frame query(size_t bytes)
{
	uint8_t body[28] = { 130, [4] = 0x27, 0x10 };
	struct frame frame = packet(ROUTER, "ff02::1", ICMP, wh_bytes_of(body, bytes));

	frame.data[IP_AT + 7] = 1;
	return extended(frame, 0, BYTES(0, 0, 5, 2, 0, 0, 1, 0));
}

static void expect_address(const uint8_t *at, const char *expected)
{
	char text[INET6_ADDRSTRLEN];

	cr_assert_str_eq(inet_ntop(AF_INET6, at, text, sizeof(text)), expected);
}

static const struct frame *taken;

/* Checks the next frame, and returns what follows its headers. */
static struct wh_bytes take(const char *from, const char *to, uint8_t protocol)
{
	taken = take_frame();

	const uint8_t *ip = taken->data + IP_AT;
	size_t skipped = ip[6] == 0 ? 8 : 0, bytes = wh_get_be16(ip + 4) - skipped;

	cr_assert_eq(wh_get_be16(ip - 2), 0x86dd);
	cr_assert_eq(PAYLOAD_AT + skipped + bytes, taken->size);
	expect_address(ip + 8, from);
	expect_address(ip + 24, to);
	cr_assert_eq(skipped > 0 ? ip[40] : ip[6], protocol);
	cr_assert_eq(sum_of(ip, protocol, ip + 40 + skipped, bytes), 0xffff, "bad checksum");
	if (ip[24] == 0xff)
		cr_assert(wh_get_be16(taken->data) == 0x3333 &&
			  memcmp(taken->data + 2, ip + 36, 4) == 0);
	return wh_bytes_of(ip + 40 + skipped, bytes);
}

static void expect_discovery(uint8_t type, uint8_t flags, const char *from, const char *to,
			     const char *target)
{
	struct wh_bytes body = take(from, to, ICMP);

	cr_assert(body.data[0] == type && body.data[4] == flags && taken->data[IP_AT + 7] == 255);
	expect_address(body.data + 8, target);
	cr_assert_eq(body.size, strcmp(from, "::") == 0 ? 24 : 32);
	if (body.size == 32)
		cr_assert(body.data[24] == type - 134 && memcmp(body.data + 26, our_mac, 6) == 0);
}

static void expect_report(uint8_t record_type)
{
	struct wh_bytes body = take(OUR_LINK_LOCAL, "ff02::16", ICMP);

	cr_assert(body.data[0] == REPORT && body.data[7] == 1 && body.data[8] == record_type);
	cr_assert(taken->data[IP_AT + 7] == 1 && taken->data[PAYLOAD_AT + 2] == 5);
	expect_address(body.data + 12, OUR_GROUP);
}

static void start_alone(void)
{
	script.config.interface.ipv4 = (struct wh_subnet){ 0 };
	start_without_arp();
}

/* Returns the MSS that the stack offered. */
static uint16_t connect_from(const char *peer, uint16_t mss)
{
	inject(segment_from(peer, (struct segment){ SYN, -1, .mss = mss }));
	script.taken_count += transmit() - 1;

	struct wh_bytes reply = take(OURS, peer, TCP);

	script.our_isn = wh_get_be32(reply.data + 4);
	inject(segment_from(peer, (struct segment){ ACK }));
	transmit_and_discard();
	return wh_get_be16(reply.data + 22);
}

static size_t first_segment_bytes(const char *peer)
{
	transmit();

	size_t bytes = take(OURS, peer, TCP).size - 20;

	discard_sent();
	return bytes;
}

Test(ipv6, a_solicitation_is_answered_only_for_our_addresses)
{
	start();
	inject(solicitation());
	expect_discovery(ADVERTISEMENT, SOLICITED | OVERRIDE, OURS, PEER, OURS);
	cr_assert_arr_eq(taken->data, peer_mac, 6);
	inject(discovery(SOLICITATION, 0, ROUTER, OUR_LINK_LOCAL, OUR_LINK_LOCAL, 0));
	expect_discovery(ADVERTISEMENT, SOLICITED | OVERRIDE, OUR_LINK_LOCAL, ROUTER,
			 OUR_LINK_LOCAL);
	inject(discovery(SOLICITATION, 0, PEER, OUR_GROUP, "2001:db8::1:0:2", 1));
	cr_assert_eq(transmit(), 0);
}

Test(ipv6, another_core_learns_a_neighbour_without_answering)
{
	script.config.interface.core_count = 2;
	script.config.core = 1;
	start();
	inject(solicitation());
	wh_net_connect(script.net, ip_of(PEER), 80, NULL);
	cr_assert_eq(transmit(), 1);
	take(OURS, PEER, TCP);
}

Test(ipv6, a_far_peer_is_reached_through_a_link_local_gateway_that_only_an_override_moves)
{
	start_alone();
	cr_assert_null(wh_net_connect(script.net, wh_ipv4(PEER_ADDRESS), 80, NULL));
	for (unsigned step = 0; step < 3; step++) {
		cr_assert_not_null(wh_net_connect(script.net, ip_of(FAR), 80, NULL));
		if (step == 0) {
			cr_assert_eq(transmit(), 1);
			expect_discovery(SOLICITATION, 0, OUR_LINK_LOCAL, "ff02::1:ff00:1", ROUTER);
		}
		inject(discovery(ADVERTISEMENT, step == 2 ? OVERRIDE : SOLICITED, ROUTER,
				 OUR_LINK_LOCAL, ROUTER, (uint8_t)(7 + step)));
		cr_assert_eq(transmit(), 1);
		take(OURS, FAR, TCP);
		cr_assert_eq(taken->data[5], step == 2 ? 9 : 7);
	}
}

/* Returns the end of the MAC address to which a new connection to FAR goes. */
static uint8_t gateway_after_answer_from(uint8_t mac_end)
{
	inject(discovery(ADVERTISEMENT, SOLICITED, ROUTER, OUR_LINK_LOCAL, ROUTER, mac_end));
	discard_sent();

	struct wh_transport *transport = wh_net_connect(script.net, ip_of(FAR), 80, NULL);

	script.taken_count += transmit() - 1;
	take(OURS, FAR, TCP);
	transport->ops->abort(transport);
	return taken->data[5];
}

Test(ipv6, an_anycast_gateway_is_replaced_soon_but_only_if_it_has_stopped_answering)
{
	start_alone();
	inject(discovery(SOLICITATION, 0, ROUTER, OUR_GROUP, OURS, 7));
	for (int count = 0; count < 2; count++) {
		cr_assert_eq(gateway_after_answer_from(8), 7);
		pass_seconds(30);
	}
	cr_assert_eq(gateway_after_answer_from(8), 7);
	cr_assert_eq(gateway_after_answer_from(7), 7);
	pass_seconds(60);
	cr_assert_eq(gateway_after_answer_from(8), 7);
	pass_seconds(3);
	cr_assert_eq(gateway_after_answer_from(8), 8);
}

static void expect_probes(void)
{
	expect_discovery(SOLICITATION, 0, "::", OUR_GROUP, OUR_LINK_LOCAL);
	expect_discovery(SOLICITATION, 0, "::", OUR_GROUP, OURS);
}

Test(ipv6, a_new_address_overrides_nothing_until_its_probe_has_gone_unanswered)
{
	start_alone();
	wh_net_announce(script.net);
	expect_report(4);
	expect_discovery(SOLICITATION, 0, "::", OUR_GROUP, OUR_LINK_LOCAL);
	inject(*take_frame()); /* A switch sends the probe back. */
	inject(solicitation());
	expect_discovery(ADVERTISEMENT, SOLICITED, OURS, PEER, OURS);
	pass(1010 * MS);
	expect_discovery(ADVERTISEMENT, OVERRIDE, OURS, "ff02::1", OURS);
	pass_seconds(30);
	expect_report(4);
	expect_discovery(ADVERTISEMENT, OVERRIDE, OURS, "ff02::1", OURS);
	cr_assert_eq(transmit() + COUNT(NDP_CONFLICTS), 0);
}

Test(ipv6, a_duplicate_is_left_to_its_owner_until_that_has_gone)
{
	struct frame objections[] = { objection(),
				      discovery(SOLICITATION, 0, "::", OUR_GROUP, OURS, 0) };

	start_alone();
	for (size_t at = 0; at < WH_COUNT_OF(objections); at++) {
		wh_net_announce(script.net);
		discard_sent();
		inject(objections[at]);
		inject(solicitation());
		pass(4500 * MS);
		expect_report(4);
		expect_probes();
		inject(solicitation());
		cr_assert(wh_net_is_duplicate(script.net) && transmit() == 0);
		pass(SECONDS);
		cr_assert_not(wh_net_is_duplicate(script.net));
		expect_discovery(ADVERTISEMENT, OVERRIDE, OURS, "ff02::1", OURS);
	}
}

Test(ipv6, a_settled_address_is_defended_and_kept)
{
	start_alone();
	inject(discovery(SOLICITATION, 0, "::", OUR_GROUP, OURS, 0));
	expect_discovery(ADVERTISEMENT, OVERRIDE, OURS, "ff02::1", OURS);
	inject(objection());
	cr_assert(COUNT(NDP_CONFLICTS) == 1 && !wh_net_is_duplicate(script.net));
}

Test(ipv6, a_standby_leaves_a_settled_address_to_a_primary_that_claims_it)
{
	start_alone();
	wh_net_set_mode(script.net, WH_NET_REFUSING, script.now_us);
	pass_seconds(10);
	cr_assert_not(wh_net_is_duplicate(script.net));
	discard_sent();
	inject(objection());
	inject(solicitation());
	cr_assert(wh_net_is_duplicate(script.net) && transmit() == 0);
	pass_seconds(6);
	cr_assert_not(wh_net_is_duplicate(script.net));
}

Test(ipv6, a_floating_address_is_taken_at_once_and_its_old_flows_are_tickled)
{
	start_alone();
	wh_net_set_mode(script.net, WH_NET_CLAIMING, script.now_us);
	expect_report(4);
	expect_discovery(ADVERTISEMENT, OVERRIDE, OURS, "ff02::1", OURS);
	inject(objection());
	inject(solicitation());
	expect_discovery(ADVERTISEMENT, SOLICITED | OVERRIDE, OURS, PEER, OURS);
	wh_net_tickle(script.net, &(struct wh_tcp_flow){ ip_of(PEER), PEER_PORT, OUR_PORT }, 1,
		      script.now_us);
	pass(20 * MS);
	cr_assert_eq(take(OURS, PEER, TCP).data[13], ACK);
}

Test(ipv6, queries_get_one_report_in_their_own_version)
{
	start();
	inject(query(28));
	inject(query(28));
	pass(1010 * MS);
	cr_assert_eq(transmit(), 1);
	expect_report(2);
	inject(query(24));
	pass(1010 * MS);

	struct wh_bytes report = take(OUR_LINK_LOCAL, OUR_GROUP, ICMP);

	cr_assert(report.size == 24 && report.data[0] == 131);
	expect_address(report.data + 8, OUR_GROUP);
}

Test(ipv6, an_echo_request_is_answered_from_the_address_that_was_asked)
{
	struct wh_bytes request = BYTES(128, 0, 0, 0, 1, 2, 3, 4, 'x');

	start();
	inject(packet(PEER, "ff02::1", ICMP, request));
	inject(packet(PEER, OURS, ICMP, request));
	inject(packet(ROUTER, OUR_LINK_LOCAL, ICMP, request));

	struct wh_bytes reply = take(OURS, PEER, ICMP);

	cr_assert(reply.data[0] == 129 &&
		  wh_bytes_equal(wh_bytes_from(reply, 4), wh_bytes_from(request, 4)));
	take(OUR_LINK_LOCAL, ROUTER, ICMP);
}

Test(ipv6, flows_that_differ_in_any_part_of_the_address_are_apart)
{
	static const char *const peers[] = { "2001:db8::a00:1", "2001:db8::1:a00:1",
					     "2001:db8:1::a00:1", "fe80::a00:1" };

	connect_peer();
	for (size_t at = 0; at < WH_COUNT_OF(peers); at++) {
		cr_assert_eq(connect_from(peers[at], 1440), 1440);
		cr_assert(script.transport->peer.is_ipv6 && script.transport->local.is_ipv6);
		expect_address(script.transport->peer.address, peers[at]);
		expect_address(script.transport->local.address, OURS);
		inject(segment_from(peers[at], (struct segment){ ACK, .text = "x" }));
	}
	cr_assert_eq(wh_net_connections(script.net), 5);
	cr_assert_str_eq(script.received, "xxxx");
}

/* With these secrets, the hash of an address in 2001:db8::/64 is 0. */
Test(ipv6, a_flow_that_has_the_key_of_another_is_reset_and_harms_nothing)
{
	script.config.interface.secret[1] = -ip_of(PEER).high ^ UINT64_C(0x94d049bb133111eb);
	start();
	connect_from(PEER, 1440);
	inject(segment_from("2001:db8::1:0:1", (struct segment){ ACK, .text = "stray" }));
	cr_assert_eq(take(OURS, "2001:db8::1:0:1", TCP).data[13], RST);
	inject(segment_from("2001:db8::1:0:1", (struct segment){ SYN }));
	cr_assert_eq(take(OURS, "2001:db8::1:0:1", TCP).data[13], RST | ACK);
	inject(segment_from(PEER, (struct segment){ ACK, .text = "x" }));
	cr_assert_str_eq(script.received, "x");
}

Test(ipv6, the_ecn_bits_are_read_and_written)
{
	struct frame marked;

	start();
	inject(solicitation());
	inject(segment_from(PEER, (struct segment){ SYN | ECE | CWR, -1 }));
	script.taken_count += transmit() - 1;
	script.our_isn = wh_get_be32(take(OURS, PEER, TCP).data + 4);
	marked = segment_from(PEER, (struct segment){ ACK, .text = "x" });
	marked.data[IP_AT + 1] = CE << 4;
	inject(marked);
	app_writes(1);
	script.taken_count += transmit() - 1;
	cr_assert_eq(take(OURS, PEER, TCP).data[13], ACK | PSH | ECE);
	cr_assert_eq(wh_get_be32(taken->data + IP_AT), 0x60000000 | ECT0 << 20);
}

Test(ipv6, a_peer_that_names_no_mss_gets_1220)
{
	start();
	inject(solicitation());
	connect_from(PEER, 0);
	app_writes(3000);
	cr_assert_eq(first_segment_bytes(PEER), 1220);
}

Test(ipv6, a_cookie_keeps_the_mss_of_ethernet)
{
	script.config.limits.half_open = 1;
	start();
	inject(solicitation());
	PEER_SENDS(SYN, -1);
	transmit_and_discard();
	connect_from(PEER, 1440);
	cr_assert_eq(COUNT(TCP_COOKIES_ACCEPTED), 1);
	app_writes(3000);
	cr_assert_eq(first_segment_bytes(PEER), 1440);
}

Test(ipv6, time_wait_acknowledges_a_repeated_fin)
{
	start();
	inject(solicitation());
	connect_from(PEER, 1440);
	app_closes();
	for (int count = 0; count < 2; count++) {
		discard_sent();
		inject(segment_from(PEER, (struct segment){ FIN | ACK, 0, 1 }));
		transmit();
		cr_assert_eq(take(OURS, PEER, TCP).data[13], ACK);
		cr_assert_eq(wh_net_connections(script.net), 0);
	}
}

Test(ipv6, the_path_mtu_falls_to_what_a_router_says_but_not_below_1280)
{
	start();
	inject(solicitation());
	connect_from(PEER, 1440);
	send_and_discard(3000);
	inject(too_big(PEER, 1279));
	inject(too_big(PEER, 65536 + 1300));
	inject(too_big(FAR, 1300));
	cr_assert_eq(COUNT(ICMP_ERRORS_IGNORED), 3);
	inject(too_big(PEER, 1300));
	cr_assert_eq(first_segment_bytes(PEER), 1240);
}

Test(ipv6, a_black_hole_lowers_the_mtu_to_1280_and_no_further)
{
	start();
	inject(solicitation());
	connect_from(PEER, 1440);
	app_writes(3000);
	pass_seconds(20);
	cr_assert_eq(COUNT(TCP_BLACK_HOLES), 1);
	discard_sent();
	pass_seconds(30);
	cr_assert_eq(first_segment_bytes(PEER), 1220);
}

Test(ipv6, an_error_about_ipv6_cannot_name_an_ipv4_connection)
{
	connect_with((struct segment){ .mss = 1460 });
	send_and_discard(3000);
	inject(too_big("::10.0.0.1", 1300));
	cr_assert_eq(COUNT(ICMP_ERRORS_IGNORED), 1);
}

static void expect_drop(struct frame frame, enum wh_net_counter counter, int line)
{
	uint64_t before = wh_net_count(script.net, counter);

	inject(frame);
	cr_assert_eq(wh_net_count(script.net, counter), before + 1, "line %d", line);
	cr_assert_eq(transmit(), 0, "line %d", line);
}

#define EXPECT_DROP(counter, frame) expect_drop(frame, WH_NET_DROP_##counter, __LINE__)
#define PADDING BYTES(0, 0, 1, 4, 0, 0, 0, 0)

static struct frame changed(struct frame frame, size_t at, uint8_t value)
{
	frame.data[at] = value;
	return frame;
}

Test(ipv6, harmless_extension_headers_are_skipped_and_the_others_are_counted_drops)
{
	struct frame syn = segment_from(PEER, (struct segment){ SYN }), longest = syn;
	uint8_t many_options[24] = { 0, 2 };

	start();
	EXPECT_DROP(FRAGMENT, extended(syn, 44, BYTES(0, 0, 0, 1, 0, 0, 0, 1)));
	EXPECT_DROP(FRAGMENT,
		    extended(extended(syn, 44, BYTES(0, 0, 0, 0, 0, 0, 0, 1)), 0, PADDING));
	EXPECT_DROP(EXTENSION_HEADER, extended(syn, 43, BYTES(0, 0, 0, 1, 0, 0, 0, 0)));
	EXPECT_DROP(EXTENSION_HEADER, extended(syn, 60, BYTES(0, 0, 0x41, 4, 0, 0, 0, 0)));
	EXPECT_DROP(EXTENSION_HEADER, extended(syn, 60, BYTES(0, 0, 1, 5, 0, 0, 0, 0)));
	EXPECT_DROP(EXTENSION_HEADER, extended(syn, 60, BYTES(0, 0, 0, 0, 0, 0, 0, 1)));
	EXPECT_DROP(EXTENSION_HEADER, extended(syn, 60, BYTES(0, 9, 1, 4, 0, 0, 0, 0)));
	EXPECT_DROP(EXTENSION_HEADER, extended(syn, 60, wh_bytes_of(many_options, 24)));
	EXPECT_DROP(EXTENSION_HEADER, extended(extended(syn, 0, PADDING), 60, PADDING));
	EXPECT_DROP(PROTOCOL, extended(syn, 51, PADDING));
	longest = extended(extended(longest, 60, PADDING), 43, BYTES(0, 0, 4, 0, 0, 0, 0, 0));
	longest = extended(longest, 60, BYTES(0, 0, 0x1e, 3, 1, 2, 3, 0));
	EXPECT_DROP(EXTENSION_HEADER, extended(extended(longest, 60, PADDING), 0, PADDING));
	inject(solicitation());
	discard_sent();
	inject(extended(longest, 0, PADDING));
	transmit();
	cr_assert_eq(take(OURS, PEER, TCP).data[13], SYN | ACK);
}

Test(ipv6, a_card_is_not_trusted_with_a_checksum_behind_an_extension_header)
{
	struct frame plain = changed(segment_from(PEER, (struct segment){ SYN }), IP_AT + 23, 3);
	struct frame frames[] = { extended(plain, 60, PADDING), plain };

	start();
	for (size_t at = 0; at < WH_COUNT_OF(frames); at++) {
		wh_net_receive(script.net, wh_bytes_of(frames[at].data, frames[at].size), true,
			       script.now_us);
		cr_assert(COUNT(DROP_CHECKSUM) == 1 && wh_net_connections(script.net) == at);
	}
}

Test(ipv6, bad_packets_are_counted_drops)
{
	static const char *const sources[] = { "::",      "::1", "::10.0.0.1", "::ffff:10.0.0.1",
					       "ff02::1", OURS };
	struct frame syn = segment_from(PEER, (struct segment){ SYN });

	start_alone();
	for (size_t at = 0; at < WH_COUNT_OF(sources); at++)
		EXPECT_DROP(BAD_SOURCE, segment_from(sources[at], (struct segment){ SYN }));
	EXPECT_DROP(MALFORMED, changed(syn, IP_AT, 0x40));
	EXPECT_DROP(MALFORMED, changed(syn, IP_AT + 5, 21));
	EXPECT_DROP(NOT_OURS, changed(syn, IP_AT + 39, 3));
	EXPECT_DROP(CHECKSUM, changed(syn, IP_AT + 23, 3));
	EXPECT_DROP(CHECKSUM, changed(solicitation(), PAYLOAD_AT + 31, 3));
	EXPECT_DROP(MALFORMED, changed(solicitation(), IP_AT + 7, 254));
	EXPECT_DROP(MALFORMED, discovery(SOLICITATION, 0, "::", OUR_GROUP, OURS, 1));
	EXPECT_DROP(MALFORMED, discovery(ADVERTISEMENT, SOLICITED, PEER, "ff02::1", PEER, 1));
	EXPECT_DROP(MALFORMED, discovery(ADVERTISEMENT, OVERRIDE, PEER, OURS, "::10.0.0.1", 1));
	EXPECT_DROP(MALFORMED, changed(query(28), IP_AT + 7, 2));
	EXPECT_DROP(MALFORMED, query(26));
	EXPECT_DROP(PROTOCOL, tcp_frame((struct segment){ SYN }));
	EXPECT_DROP(NOT_OURS, arp_frame(1, PEER_ADDRESS, 0));
}

Test(ipv6, steering_spreads_flows_and_keeps_each_with_its_errors)
{
	struct frame segment = segment_from(PEER, (struct segment){ 0 });
	struct wh_net_interface *interface = &script.config.interface;
	size_t flows[4] = { 0 };

	interface->core_count = WH_COUNT_OF(flows);
	for (uint16_t port = 30000; port < 38000; port += 2)
		flows[steer(segment_from(PEER, (struct segment){ .peer_port = port }))]++;
	for (size_t core = 0; core < WH_COUNT_OF(flows); core++)
		cr_assert(flows[core] > 900 && flows[core] < 1100);
	cr_assert_eq(steer(solicitation()), WH_NET_EVERY_CORE);
	cr_assert_eq(steer(query(24)), 0);
	for (interface->core_count = 1; interface->core_count <= 64; interface->core_count++) {
		cr_assert_eq(steer(too_big(PEER, 1300)), steer(segment));
		cr_assert_eq(steer(extended(segment, 60, PADDING)), steer(segment));
	}
	interface->device_steers = true;
	cr_assert_eq(steer(segment), WH_NET_THIS_CORE);
	cr_assert_eq(steer(too_big(PEER, 1300)), WH_NET_EVERY_CORE);
}
