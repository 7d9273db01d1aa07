/* Letters with TTLs of their own lie among others that last, fresh, requeued or on disk. Each dies
 * once, never early and never long after, and those that last keep their order. */
#include <stdio.h>

#include "tests/sim/scenes/scenes.h"

#define QUEUE "perishable"
#define GRAVE "perished"

/* Far beyond what hitches add, or with a store its troubles and the rests between sweeps. */
#define LATE_US (3 * WH_SECOND_US)
#define LATE_WITH_STORE_US (60 * WH_SECOND_US)

struct model {
	struct ids lasting, mortal;
	uint64_t ttl_us[LETTERS_MAX], earliest_us[LETTERS_MAX]; /* for each of the mortal */
};

static void publish(struct peer *peer, struct model *model, unsigned lasting_percent)
{
	bool lasts = chance(lasting_percent);
	uint64_t ttl_ms = lasts ? BEYOND_THE_RUN_MS - draw(1000) : draw_magnitude(11);
	char expiration[24];
	struct letter letter = { letter_draw_id(), .key = QUEUE,
				 .expiration = lasts && chance(50) ? NULL : expiration };

	snprintf(expiration, sizeof(expiration), "%lu", ttl_ms);
	model->ttl_us[model->mortal.count] = ttl_ms * WH_MILLISECOND_US;
	model->earliest_us[model->mortal.count] = run.now_us + ttl_ms * WH_MILLISECOND_US;
	ids_add(lasts ? &model->lasting : &model->mortal, peer_publish(peer, letter));
}

/* Whatever it got is requeued. */
static void browse(void)
{
	struct peer *browser = peer_connect();

	peer_call(browser, METHOD_OF(WH_BASIC_QOS, .prefetch_count = (uint16_t)draw(30)));
	peer_consume(browser, QUEUE, false, NULL);
	world_pause(draw_magnitude(17));
	peer_call(browser, METHOD_OF(WH_CHANNEL_CLOSE));
	peer_close(browser);
}

/* `settled_us` is when all had come, and none was held. */
static void await_deaths(struct peer *watcher, struct model *model, uint64_t settled_us)
{
	uint64_t late_us = run.plan.has_store ? LATE_WITH_STORE_US : LATE_US;

	for (size_t left = model->mortal.count; left > 0; left--) {
		struct receipt got = peer_take(watcher);
		size_t at = ids_find(&model->mortal, got.id);

		expect_death(&got, QUEUE, "expired");
		EXPECT(got.arrived_us >= model->earliest_us[at], "letter %lx expired early",
		       got.id);
		EXPECT(got.death_unix_s * WH_SECOND_US <=
			       run.epoch_us + settled_us + model->ttl_us[at] + late_us,
		       "letter %lx expired late", got.id);
		EXPECT(!got.has_expiration, "dead letter %lx can expire again", got.id);
		model->mortal.at[at] = 0;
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

void scene_expiry(void)
{
	struct peer *peer = peer_connect(), *watcher = peer_connect();
	unsigned lasting_percent = PICK(0, 5, 50, 90);
	struct model model = { 0 };

	declare_with_grave(peer, QUEUE, GRAVE, &(struct arguments){ 0 });
	peer_consume(watcher, GRAVE, true, NULL);
	for (uint64_t rounds = 1 + draw(3); rounds > 0; rounds--) {
		for (uint64_t left = 1 + draw(40); left > 0; left--)
			publish(peer, &model, lasting_percent);
		if (chance(40))
			browse();
		if (chance(30))
			world_pause(draw_magnitude(21));
	}
	peer_sync(peer);
	await_deaths(watcher, &model, run.now_us);
	finish(peer, &model.lasting);
	finish_watched(watcher, GRAVE);
	peer_close(watcher);
	peer_close(peer);
}
