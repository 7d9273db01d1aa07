/* The second listening port. The TLS system tests carry traffic over it, but without RSS. */
#include "tests/unit/net/script.h"

#define SECOND_PORT 5671

SCRIPTED(second_port);

Test(second_port, listens_while_the_first_is_closed)
{
	script.config.interface.listen_port = 0;
	script.config.interface.other_ports[0] = SECOND_PORT;
	cr_assert_eq(answer_to_syn((struct segment){ 0 }).flags, RST | ACK);
	cr_assert_eq(answer_to_syn((struct segment){ .our_port = SECOND_PORT }).flags, SYN | ACK);
}

Test(second_port, with_rss_its_connections_stay_where_the_device_puts_them)
{
	struct frame frame = tcp_frame((struct segment){ .our_port = SECOND_PORT });

	script.config.interface.core_count = 4;
	script.config.interface.device_steers = true;
	cr_assert_geq(steer(frame), 0);
	script.config.interface.other_ports[0] = SECOND_PORT;
	cr_assert_eq(steer(frame), WH_NET_THIS_CORE);
}

Test(second_port, any_number_up_to_the_limit_may_listen)
{
	for (uint16_t at = 0; at < WH_NET_OTHER_PORTS_MAX; at++)
		script.config.interface.other_ports[at] = 100 + at;
	cr_assert_eq(
		answer_to_syn((struct segment){ .our_port = 99 + WH_NET_OTHER_PORTS_MAX }).flags,
		SYN | ACK);
	cr_assert_eq(
		answer_to_syn((struct segment){ .our_port = 100 + WH_NET_OTHER_PORTS_MAX }).flags,
		RST | ACK);
}
