/* A consumer gets a message only when all higher-priority ones are at their prefetch limit. */
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "contested"
#define CONSUMERS 3

void scenario_consumer_priorities(void)
{
	struct peer *publisher = peer_connect(), *consumers[CONSUMERS];
	uint16_t prefetch = 1 + draw(10);
	uint64_t first = draw(CONSUMERS);
	struct ids ids = { 0 };

	peer_declare(publisher, QUEUE, NULL);
	for (size_t at = 0; at < CONSUMERS; at++) {
		size_t rank = (first + at) % CONSUMERS;
		struct arguments arguments = { 0 };

		arguments_add_number(&arguments, "x-priority", CONSUMERS - rank);
		consumers[rank] = peer_connect();
		peer_call(consumers[rank], METHOD_OF(WH_BASIC_QOS, .prefetch_count = prefetch));
		peer_consume(consumers[rank], QUEUE, false, &arguments);
	}
	/* The bodies are small, since dispatch skips a consumer that is out of byte credit. */
	for (uint64_t left = 1 + draw(40); left > 0; left--)
		ids_add(&ids, peer_publish(publisher, (struct outgoing){ message_new_id(draw(100)),
									 .key = QUEUE }));

	size_t delivered = WH_MIN(ids.count, (size_t)CONSUMERS * prefetch);

	for (size_t at = 0; at < delivered; at++)
		peer_expect(consumers[at / prefetch], ids.at[at]);
	peer_expect_count(publisher, QUEUE, ids.count - delivered);
	for (size_t at = 0; at < CONSUMERS; at++) {
		peer_cancel(consumers[at], QUEUE);
		peer_expect_nothing(consumers[at]);
	}
	for (size_t at = 0; at < CONSUMERS; at++)
		peer_close(consumers[at]);
	peer_finish_queue(publisher, QUEUE, &ids, delivered);
	peer_close(publisher);
}
