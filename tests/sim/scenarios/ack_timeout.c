/* A consumer that does not ack loses its channel, never early, and its messages are requeued. */
#include "dataplane/amqp/reply.h"
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "ack-timeout"

void scenario_ack_timeout(void)
{
	struct peer *publisher = peer_connect(), *idler = peer_connect();
	struct arguments arguments = { 0 };
	struct ids ids = { 0 };
	uint64_t timeout_ms = 1 + draw_magnitude(10);
	bool for_queue = chance(50);

	arguments_add_number(&arguments, "x-consumer-timeout", timeout_ms);
	peer_declare(publisher, QUEUE, for_queue ? &arguments : NULL);
	idler->may_be_closed = true;
	peer_consume(idler, QUEUE, false, for_queue ? NULL : &arguments);

	uint64_t earliest_us = run.now_us + timeout_ms * WH_MILLISECOND_US;

	for (uint64_t left = 1 + draw(30); left > 0; left--)
		ids_add(&ids, peer_publish(publisher,
					   (struct outgoing){ message_draw_id(), .key = QUEUE }));
	AWAIT(idler->closed_with != 0);
	EXPECT(idler->closed_with == WH_PRECONDITION_FAILED && run.now_us >= earliest_us,
	       "the channel was closed early, or with the wrong code (%u)", idler->closed_with);

	size_t seen = idler->received;

	EXPECT(seen > 0, "the channel timed out without a delivery");
	peer_reopen(idler);
	peer_finish_queue(publisher, QUEUE, &ids, seen);
	peer_close(idler);
	peer_close(publisher);
}
