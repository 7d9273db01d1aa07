/* A queue with x-expires is deleted with its messages, but not before it has been unused that long.
 * A declare counts as use and a publish does not, so returned publishes show when it has gone. */
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "expiring"

void scenario_queue_expiry(void)
{
	struct peer *peer = peer_connect();
	struct arguments arguments = { 0 };
	uint64_t expires_us = (1 + draw_magnitude(9)) * WH_MILLISECOND_US, used_us = 0;

	arguments_add_number(&arguments, "x-expires", expires_us / WH_MILLISECOND_US);
	peer_call(peer, METHOD_OF(WH_CONFIRM_SELECT));
	for (uint64_t left = 1 + draw(4); left > 0; left--) {
		/* The declare may meet the queue as it is being deleted. */
		sim_sleep(chance(50) ? draw(expires_us) : expires_us - 500 + draw(1000));
		used_us = run.now_us;
		peer_declare(peer, QUEUE, &arguments);
	}
	for (uint64_t pause_us = 100; peer->returned.count == 0; pause_us += pause_us / 2) {
		sim_sleep(pause_us);
		peer_publish(peer, (struct outgoing){ message_draw_id(), .key = QUEUE,
						      .mandatory = true });
		peer_await_confirms(peer);
	}
	EXPECT(peer->arrival.arrived_us >= used_us + expires_us, "%s expired early", QUEUE);
	peer_close(peer);
}
