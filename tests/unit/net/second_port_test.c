/* The second port that listens. The system tests of TLS carry traffic over it, but without RSS. */
#include "tests/unit/net/script.h"

#define SECOND_PORT 5671

SCRIPTED(second_port);

Test(second_port, listens_while_the_first_is_closed)
{
	script.config.interface.listen_port = 0;
	script.config.interface.second_port = SECOND_PORT;
	start();
	PEER_SENDS(.flags = SYN, .seq = -1);
	transmit();
	cr_assert_eq(take_segment().flags, RST | ACK);
	PEER_SENDS(.flags = SYN, .seq = -1, .our_port = SECOND_PORT);
	transmit();
	cr_assert_eq(take_segment().flags, SYN | ACK);
}

Test(second_port, with_rss_its_connections_stay_where_the_device_puts_them)
{
	struct frame frame = tcp_frame((struct segment){ .our_port = SECOND_PORT });
	struct wh_net_interface interface = script.config.interface;

	interface.core_count = 4;
	interface.device_steers = true;
	cr_assert_geq(wh_net_steer(&interface, wh_bytes_of(frame.data, frame.size)), 0);
	interface.second_port = SECOND_PORT;
	cr_assert_eq(wh_net_steer(&interface, wh_bytes_of(frame.data, frame.size)),
		     WH_NET_THIS_CORE);
}
