/* Messages pass a delayed-message exchange once each, and never early. Messages with the same delay
 * keep their order. Some are delayed beyond the end of the run, and are only counted. */
#include "tests/sim/scenarios/scenarios.h"

#define EXCHANGE "delayed"
#define DELAY_QUEUE "amq.delayed." EXCHANGE
#define QUEUE "delayed-target"
#define DELAYS 4

/* The messages that have the same delay. */
struct batch {
	uint64_t delay_ms;
	struct ids ids;
	uint64_t earliest_us[MESSAGES_MAX];
	size_t arrived;
};

static void declare(struct peer *peer)
{
	struct arguments arguments = { 0 };

	arguments_add_text(&arguments, "x-delayed-type", "direct");
	peer_call(peer, METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(EXCHANGE),
				  .type = wh_text("x-delayed-message"), .durable = run.plan.durable,
				  .arguments = wh_bytes_of(arguments.bytes, arguments.size)));
	peer_declare(peer, QUEUE, NULL);
	peer_call(peer, METHOD_OF(WH_QUEUE_BIND, .queue = wh_text(QUEUE),
				  .exchange = wh_text(EXCHANGE), .routing_key = wh_text(QUEUE)));
}

static void check(struct incoming got, struct batch *batches)
{
	struct batch *batch = batches;

	while (batch < batches + DELAYS - 1 && (int64_t)batch->delay_ms != -got.delay_ms)
		batch++;
	EXPECT(batch->arrived < batch->ids.count && got.id == batch->ids.at[batch->arrived] &&
		       !got.redelivered,
	       "message %lx came out of order, with x-delay %ld", got.id, got.delay_ms);
	EXPECT(got.arrived_us >= batch->earliest_us[batch->arrived++], "message %lx came early",
	       got.id);
}

void scenario_delays(void)
{
	struct peer *publisher = peer_connect(), *watcher = peer_connect();
	struct batch batches[DELAYS] = {
		{ BEYOND_THE_RUN_MS }, { 0 }, { 1 + draw(50) }, { 51 + draw_magnitude(11) }
	};
	size_t count = 1 + draw(80);

	declare(publisher);
	peer_consume(watcher, QUEUE, true, NULL);
	for (size_t left = count; left > 0; left--) {
		struct batch *batch = &batches[draw(DELAYS)];
		struct outgoing message = { message_draw_id(), EXCHANGE, QUEUE,
					    .delay_ms = batch->delay_ms };

		batch->earliest_us[batch->ids.count] =
			run.now_us + batch->delay_ms * WH_MILLISECOND_US;
		ids_add(&batch->ids, peer_publish(publisher, message));
	}
	for (size_t left = count - batches->ids.count; left > 0; left--)
		check(peer_take(watcher), batches);
	peer_expect_count(publisher, DELAY_QUEUE, batches->ids.count);
	if (chance(50)) {
		peer_call(publisher, METHOD_OF(WH_QUEUE_PURGE, .queue = wh_text(DELAY_QUEUE)));
		peer_expect_count(publisher, DELAY_QUEUE, 0);
	}
	peer_call(publisher, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(EXCHANGE)));
	finish_watched(watcher, QUEUE);
	peer_close(watcher);
	peer_close(publisher);
}
