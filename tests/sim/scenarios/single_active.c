/* A single active consumer gets everything. However it leaves, the consumer that has waited longest
 * takes over, beginning with what was left unacknowledged. */
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "single"
#define CONSUMERS 3

/* Leaves at least one message unacked. Its redelivery shows that the broker saw the consumer go. */
static void serve(struct peer *publisher, struct peer *active, struct ids *ids)
{
	struct ids tags = { 0 };
	size_t inherited = ids->count;

	for (uint64_t left = 1 + draw(20); left > 0; left--)
		ids_add(ids, peer_publish(publisher,
					  (struct outgoing){ message_draw_id(), .key = QUEUE }));
	for (size_t at = 0; at < ids->count; at++) {
		struct incoming got = peer_expect(active, ids->at[at]);

		EXPECT(got.redelivered == (at < inherited),
		       "message %lx has the wrong redelivered flag", got.id);
		ids_add(&tags, got.tag);
	}
	for (uint64_t left = draw(ids->count); left > 0; left--) {
		size_t index = draw(ids->count);

		ids_remove(ids, index);
		peer_send(active,
			  METHOD_OF(WH_BASIC_ACK, .delivery_tag = ids_remove(&tags, index)));
	}
	peer_sync(active);
	peer_expect_nothing(active);
}

void scenario_single_active(void)
{
	struct peer *publisher = peer_connect(), *consumers[CONSUMERS];
	struct arguments arguments = { 0 };
	struct ids ids = { 0 };

	arguments_add_flag(&arguments, "x-single-active-consumer");
	peer_declare(publisher, QUEUE, &arguments);
	for (size_t at = 0; at < CONSUMERS; at++) {
		consumers[at] = peer_connect();
		peer_consume(consumers[at], QUEUE, false, NULL);
	}
	for (size_t at = 0; at < CONSUMERS; at++) {
		bool is_last = at == CONSUMERS - 1;

		AWAIT(consumers[at]->received >= ids.count);
		serve(publisher, consumers[at], &ids);
		if (chance(30))
			peer_cancel(consumers[at], QUEUE);
		for (size_t standby = at + 1; standby < CONSUMERS; standby++)
			peer_expect_nothing(consumers[standby]);
		(!is_last && chance(40) ? peer_reset : peer_close)(consumers[at]);
	}
	peer_finish_queue(publisher, QUEUE, &ids, ids.count);
	peer_close(publisher);
}
