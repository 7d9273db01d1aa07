/* Messages pass a delayed-message exchange once each, and never early. Messages with the same delay
 * keep their order, unless more wait than fit in memory. Some are delayed beyond the end of the
 * run, and are only counted. */
#include "dataplane/queue/classic/retry.h"
#include "tests/sim/scenarios/scenarios.h"

#define EXCHANGE "delayed"
#define DELAY_QUEUE "amq.delayed." EXCHANGE
#define QUEUE "delayed-target"
#define DELAYS 4
#define WAITING_SHARE 16 /* delayed messages get this fraction of the memory */
#define BLOCKS_PER_SEGMENT 16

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

/* A delay queue keeps strict order while it holds no more than this, whatever other queues hold.
 * With more, it may route what it has read before it reads an earlier message. */
static size_t ordered_bytes_max(void)
{
	size_t share = run.plan.memory_bytes / WAITING_SHARE / run.plan.data_cores;

	if (!run.plan.has_store)
		return SIZE_MAX;
	if (run.plan.subqueue_bytes_max > 0)
		share = WH_MIN(share, run.plan.subqueue_bytes_max);
	return share / 2 + run.plan.segment_bytes / BLOCKS_PER_SEGMENT;
}

/* The most that the delay queue held when it routed the next message to arrive. */
static size_t waiting_bytes(const struct batch *batches)
{
	size_t bytes = 0;

	for (const struct batch *batch = batches; batch < batches + DELAYS; batch++) {
		for (size_t at = batch->arrived; batch->delay_ms > 0 && at < batch->ids.count; at++)
			bytes += message_body(batch->ids.at[at]).size + WH_WAITING_OVERHEAD_BYTES;
	}
	return bytes;
}

/* If the message has yet to arrive, it becomes the next. The others keep their order. */
static void let_overtake(struct batch *batch, uint64_t id)
{
	size_t at = batch->arrived;

	while (at < batch->ids.count && batch->ids.at[at] != id)
		at++;
	if (at == batch->ids.count)
		return;

	uint64_t earliest_us = batch->earliest_us[at];

	for (; at > batch->arrived; at--) {
		batch->ids.at[at] = batch->ids.at[at - 1];
		batch->earliest_us[at] = batch->earliest_us[at - 1];
	}
	batch->ids.at[at] = id;
	batch->earliest_us[at] = earliest_us;
}

static void check(struct incoming got, struct batch *batches)
{
	struct batch *batch = batches;

	while (batch < batches + DELAYS - 1 && (int64_t)batch->delay_ms != -got.delay_ms)
		batch++;
	if (batch->delay_ms > 0 && waiting_bytes(batches) > ordered_bytes_max())
		let_overtake(batch, got.id);
	EXPECT(batch->arrived < batch->ids.count && got.id == batch->ids.at[batch->arrived] &&
		       !got.redelivered,
	       "message %lx came out of order, with x-delay %ld", got.id, got.delay_ms);
	EXPECT(got.arrived_us >= batch->earliest_us[batch->arrived++], "message %lx came early",
	       got.id);
}

/* An id whose body is so small that `count` such messages stay in strict order, if any size is. */
static uint64_t draw_fitting_id(size_t count)
{
	size_t bytes = WH_MIN(ordered_bytes_max() / count, 2 * WH_SMALL_CONTENT_MAX);

	return message_new_id(draw(1 + bytes - WH_MIN(bytes, WH_WAITING_OVERHEAD_BYTES)));
}

void scenario_delays(void)
{
	struct peer *publisher = peer_connect(), *watcher = peer_connect();
	struct batch batches[DELAYS] = {
		{ BEYOND_THE_RUN_MS }, { 0 }, { 1 + draw(50) }, { 51 + draw_magnitude(11) }
	};
	size_t count = 1 + draw(80);
	/* A few large bodies would lift the check of order from most runs that use the disk. */
	bool must_fit = run.plan.has_store && !run.plan.short_of_memory && chance(50);

	declare(publisher);
	peer_consume(watcher, QUEUE, true, NULL);
	for (size_t left = count; left > 0; left--) {
		struct batch *batch = &batches[draw(DELAYS)];
		struct outgoing message = { must_fit ? draw_fitting_id(count) : message_draw_id(),
					    EXCHANGE, QUEUE, .delay_ms = batch->delay_ms };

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
