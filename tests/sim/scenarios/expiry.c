/* Messages with their own TTLs lie among lasting ones: undelivered, requeued or on disk. Each
 * expires once, never early and never long after, and the lasting ones keep their order. */
#include <stdio.h>

#include "tests/sim/broker.h"
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "expiry-source"
#define DLQ "expiry-dlq"

/* Far more than hiccups can add, or with a store, disk faults and the gaps between TTL scans. */
#define LATE_US (3 * WH_SECOND_US)
#define LATE_WITH_STORE_US (60 * WH_SECOND_US)

struct model {
	struct ids lasting, expiring;
	uint64_t ttl_us[MESSAGES_MAX], earliest_us[MESSAGES_MAX]; /* for each id in `expiring` */
};

static void publish(struct peer *peer, struct model *model, unsigned lasting_percent)
{
	bool lasts = chance(lasting_percent);
	uint64_t ttl_ms = lasts ? BEYOND_THE_RUN_MS - draw(1000) : draw_magnitude(11);
	char expiration[24];
	struct outgoing message = { message_draw_id(), .key = QUEUE,
				    .expiration = lasts && chance(50) ? NULL : expiration };

	snprintf(expiration, sizeof(expiration), "%lu", ttl_ms);
	model->ttl_us[model->expiring.count] = ttl_ms * WH_MILLISECOND_US;
	model->earliest_us[model->expiring.count] = run.now_us + ttl_ms * WH_MILLISECOND_US;
	ids_add(lasts ? &model->lasting : &model->expiring, peer_publish(peer, message));
}

static void consume_and_requeue(void)
{
	struct peer *browser = peer_connect();

	peer_call(browser, METHOD_OF(WH_BASIC_QOS, .prefetch_count = (uint16_t)draw(30)));
	peer_consume(browser, QUEUE, false, NULL);
	sim_sleep(draw_magnitude(17));
	peer_call(browser, METHOD_OF(WH_CHANNEL_CLOSE));
	peer_close(browser);
}

/* By `settled_us` every message had been enqueued, and none was unacked. */
static void await_deaths(struct peer *watcher, struct model *model, uint64_t settled_us)
{
	uint64_t late_us = run.plan.has_store ? LATE_WITH_STORE_US : LATE_US;

	for (size_t left = model->expiring.count; left > 0; left--) {
		struct incoming got = peer_take(watcher);
		size_t at = ids_find(&model->expiring, got.id);
		/* An expired message waits while there is no room for its dead letter. */
		uint64_t due_us = WH_MAX(settled_us + model->ttl_us[at], broker_no_room_us);

		expect_death(&got, QUEUE, "expired");
		EXPECT(got.arrived_us >= model->earliest_us[at], "message %lx expired early",
		       got.id);
		EXPECT(got.death_unix_s * WH_SECOND_US <= run.epoch_us + due_us + late_us,
		       "message %lx expired late", got.id);
		EXPECT(!got.has_expiration, "dead letter %lx can expire again", got.id);
		model->expiring.at[at] = 0;
	}
}

static void finish(struct peer *peer, const struct ids *lasting)
{
	peer_expect_count(peer, QUEUE, lasting->count);
	if (chance(20)) {
		peer_call(peer, METHOD_OF(WH_QUEUE_PURGE, .queue = wh_text(QUEUE)));
		peer_finish_queue(peer, QUEUE, &(struct ids){ 0 }, 0);
		return;
	}
	peer_consume(peer, QUEUE, true, NULL);
	for (size_t at = 0; at < lasting->count; at++)
		peer_expect(peer, lasting->at[at]);
	finish_watched(peer, QUEUE);
}

void scenario_expiry(void)
{
	struct peer *peer = peer_connect(), *watcher = peer_connect();
	unsigned lasting_percent = PICK(0, 5, 50, 90);
	struct model model = { 0 };

	declare_with_dlq(peer, QUEUE, DLQ, &(struct arguments){ 0 });
	peer_consume(watcher, DLQ, true, NULL);
	for (uint64_t bursts = 1 + draw(3); bursts > 0; bursts--) {
		for (uint64_t left = 1 + draw(40); left > 0; left--)
			publish(peer, &model, lasting_percent);
		if (chance(40))
			consume_and_requeue();
		if (chance(30))
			sim_sleep(draw_magnitude(21));
	}
	peer_sync(peer);
	await_deaths(watcher, &model, run.now_us);
	finish(peer, &model.lasting);
	finish_watched(watcher, DLQ);
	peer_close(watcher);
	peer_close(peer);
}
