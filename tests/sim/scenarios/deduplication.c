/* Two publishers send the same messages, some of them again and again. All are confirmed, and each
 * is queued once. */
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "once"
#define PUBLISHERS 2

static void publish(struct peer *publisher, uint64_t id)
{
	peer_publish(publisher, (struct outgoing){ id, .key = QUEUE, .has_message_id = true });
}

void scenario_deduplication(void)
{
	struct peer *publishers[PUBLISHERS];
	struct arguments arguments = { 0 };
	struct ids ids = { 0 };

	arguments_add_flag(&arguments, "x-message-deduplication");
	arguments_add_number(&arguments, "x-cache-ttl", BEYOND_THE_RUN_MS);
	for (size_t at = 0; at < PUBLISHERS; at++) {
		publishers[at] = peer_connect();
		peer_declare(publishers[at], QUEUE, &arguments);
		peer_call(publishers[at], METHOD_OF(WH_CONFIRM_SELECT));
	}
	/* Each sends them in the same order, so the first copies arrive in that order too. */
	for (uint64_t left = 1 + draw(40); left > 0; left--) {
		ids_add(&ids, message_draw_id());
		for (size_t at = 0; at < PUBLISHERS; at++) {
			publish(publishers[at], ids.at[ids.count - 1]);
			if (chance(30))
				publish(publishers[at], ids.at[draw(ids.count)]);
		}
	}
	for (size_t at = 0; at < PUBLISHERS; at++) {
		peer_await_confirms(publishers[at]);
		for (size_t sent = 0; sent < publishers[at]->published; sent++)
			EXPECT(publishers[at]->confirms[sent] == WH_BASIC_ACK,
			       "a publish was refused");
	}
	peer_finish_queue(publishers[0], QUEUE, &ids, 0);
	for (size_t at = 0; at < PUBLISHERS; at++)
		peer_close(publishers[at]);
}
