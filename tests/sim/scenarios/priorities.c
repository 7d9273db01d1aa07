/* A priority queue delivers by priority, and oldest first within one, also after a requeue. */
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "ranked"
#define PRIORITY_MAX 5

static void get(struct peer *peer, struct ids *subqueue)
{
	bool requeue = chance(50);

	peer_ask(peer, METHOD_OF(WH_BASIC_GET, .queue = wh_text(QUEUE)));

	uint64_t tag = peer_expect(peer, subqueue->at[0]).tag;

	peer_send(peer, METHOD_OF(WH_BASIC_REJECT, .delivery_tag = tag, .requeue = requeue));
	if (!requeue)
		ids_remove(subqueue, 0);
}

void scenario_priorities(void)
{
	struct peer *peer = peer_connect();
	struct arguments arguments = { 0 };
	struct ids subqueues[PRIORITY_MAX + 1] = { 0 };
	uint64_t highest = 1 + draw(PRIORITY_MAX);

	arguments_add_number(&arguments, "x-max-priority", highest);
	peer_declare(peer, QUEUE, &arguments);
	for (uint64_t left = 1 + draw(80); left > 0; left--) {
		uint8_t priority = draw(highest + 3);
		struct ids *subqueue = &subqueues[highest];

		ids_add(&subqueues[WH_MIN(priority, highest)],
			peer_publish(peer, (struct outgoing){ message_draw_id(), .key = QUEUE,
							      .priority = priority }));
		while (subqueue->count == 0)
			subqueue--;
		if (chance(25))
			get(peer, subqueue);
	}
	peer_consume(peer, QUEUE, true, NULL);
	for (size_t subqueue = highest + 1; subqueue-- > 0;) {
		for (size_t at = 0; at < subqueues[subqueue].count; at++)
			peer_expect(peer, subqueues[subqueue].at[at]);
	}
	peer_cancel(peer, QUEUE);
	peer_finish_queue(peer, QUEUE, &(struct ids){ 0 }, 0);
	peer_close(peer);
}
