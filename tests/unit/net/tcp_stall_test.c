/* A peer says whatever a seed picks, and then behaves. The sender must never be left with data and
 * no timer, and must deliver it all in the end. */
#include <stdlib.h>

#include "dataplane/lib/random.h"
#include "dataplane/net/tcp.h"
#include "tests/unit/net/script.h"

#define STEPS 300
#define TOO_BIG 4

SCRIPTED(tcp_stall);

static struct wh_random rng;
static int32_t acked;
static uint32_t timestamp; /* the peer's, or 0 for none */

static int32_t below(size_t bound)
{
	return (int32_t)wh_random_below(&rng, bound);
}

static struct wh_tcp *tcb(void)
{
	return WH_CONTAINER_OF(script.transport, struct wh_tcp, transport);
}

static void peer_says_anything(void)
{
	size_t flight = script.transport->in_flight_bytes;
	uint32_t now = wh_tcp_timestamp(script.net, tcb()->ts_offset);
	struct segment ack = { .flags = below(4) == 0 ? ACK | ECE : ACK,
			       .window = below(4) == 0 ? (uint16_t)below(20) : 0,
			       .zero_window = below(8) == 0,
			       .timestamp = timestamp,
			       .echo = now - (uint32_t)below(20),
			       .sack_count = below(2) == 0 ? (size_t)below(4) : 0 };

	acked += below(2) == 0 ? 0 : below(2) == 0 ? (int32_t)flight : below(flight + 1);
	ack.ack = acked;
	for (size_t at = 0; at < ack.sack_count; at++) {
		ack.sacks[at][0] = acked - MSS + below(flight + MSS);
		ack.sacks[at][1] = ack.sacks[at][0] + below(5 * MSS);
	}
	inject(tcp_frame(ack));
}

static void take_step(void)
{
	int32_t kind = below(100);

	if (kind < 55)
		peer_says_anything();
	else if (kind < 60)
		app_writes((size_t)below(below(2) == 0 ? 100 : 30 * MSS));
	else if (kind < 90)
		pass((uint64_t)below(kind < 88 ? 10 : 300) * MS);
	else if (kind < 99)
		script.device_room = kind < 93 ? (size_t)below(3) : SIZE_MAX;
	else
		inject(unreachable_frame(TOO_BIG, (uint16_t)below(MSS), acked));
	if (below(4) != 0)
		transmit_and_discard();
}

static void run(uint64_t seed)
{
	rng = (struct wh_random){ seed };
	acked = 0;
	timestamp = (uint32_t)below(2);
	discard_sent();
	answer_to_syn((struct segment){ .flags = ECE | CWR,
					.mss = MSS,
					.permits_sack = below(4) != 0,
					.has_shift = true,
					.shift = 7,
					.timestamp = timestamp });
	pass((uint64_t)below(2) * 20 * MS);
	PEER_SENDS(.flags = ACK, .timestamp = timestamp);
	for (int step = 0; step < STEPS; step++) {
		take_step();
		if (wh_sendq_bytes(&script.transport->out) > 0 && !wh_net_pending(script.net) &&
		    !wh_timer_running(&tcb()->timer))
			cr_assert_fail("seed %lu has no timer at step %d", seed, step);
	}
	script.device_room = SIZE_MAX;
	for (int round = 0; wh_sendq_bytes(&script.transport->out) > 0; round++) {
		if (round == 200)
			cr_assert_fail("seed %lu stalls", seed);
		acked += (int32_t)script.transport->in_flight_bytes;
		PEER_SENDS(.flags = ACK, .ack = acked, .timestamp = timestamp);
		pass(20 * MS);
	}
	cr_assert_eq(acked, (int32_t)script.transport->out.back, "seed %lu", seed);
	script.transport->ops->abort(script.transport);
	transmit();
}

Test(tcp_stall, whatever_the_peer_has_said_the_data_arrives_once_it_behaves)
{
	const char *seeds = getenv("WH_TEST_SEEDS");

	for (uint64_t seed = seeds != NULL ? strtoul(seeds, NULL, 10) : 30; seed > 0; seed--)
		run(seed);
}
