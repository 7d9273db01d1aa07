/* Two workers share a queue in which a few letters kill whoever gets to them. Exactly those reach
 * the delivery limit, and a letter that was spared at the limit comes to the next worker alone. */
#include "tests/sim/scenes/scenes.h"

#define QUEUE "poisoned"
#define GRAVE "condemned"
#define WORKERS 2
#define PATIENCE_US WH_SECOND_US /* after which a worker may be given more */

struct model {
	int64_t limit, deaths;
	struct ids letters;
	size_t unsettled;
	struct {
		bool kills, is_settled;
		int64_t count; /* at its latest delivery to be seen, or -1 */
	} of[LETTERS_MAX];
};

struct worker {
	struct peer *peer;
	uint64_t hired_us, acked_us;
};

static struct worker hire(void)
{
	uint64_t hired_us = run.now_us;
	struct peer *peer = peer_connect();

	peer_call(peer, METHOD_OF(WH_BASIC_QOS, .prefetch_count = (uint16_t)PICK(0, 1, 3, 10)));
	peer_consume(peer, QUEUE, false, NULL);
	return (struct worker){ peer, hired_us };
}

static bool has_msg(const struct peer *peer)
{
	return peer->taken < peer->received;
}

static void work(struct worker *worker, struct model *model)
{
	struct receipt got = peer_take(worker->peer);
	size_t at = ids_find(&model->letters, got.id);

	EXPECT(!model->of[at].is_settled, "letter %lx came after its end", got.id);
	EXPECT(got.redelivered == (got.delivery_count > 0) &&
		       got.delivery_count > model->of[at].count &&
		       got.delivery_count <= model->deaths,
	       "letter %lx came with a count of %ld", got.id, got.delivery_count);
	model->of[at].count = got.delivery_count;
	if (got.delivery_count > WH_MAX(model->limit, 1)) {
		world_pause(draw_magnitude(12));
		EXPECT((!has_msg(worker->peer) && got.arrived_us >= worker->acked_us) ||
			       run.now_us >= worker->hired_us + PATIENCE_US,
		       "suspect %lx did not come alone", got.id);
	}
	if (model->of[at].kills) {
		model->deaths++;
		peer_sync(worker->peer);
		(chance(40) ? peer_reset : peer_close)(worker->peer);
		*worker = hire();
		return;
	}
	peer_send(worker->peer, METHOD_OF(WH_BASIC_ACK, .delivery_tag = got.tag));
	worker->acked_us = run.now_us;
	model->of[at].is_settled = true;
	model->unsettled--;
}

static void bury(struct receipt got, struct model *model)
{
	size_t at = ids_find(&model->letters, got.id);

	expect_death(&got, QUEUE, "delivery_limit");
	EXPECT(model->of[at].kills && !model->of[at].is_settled && model->deaths > model->limit,
	       "letter %lx was condemned wrongly, at a count of %ld", got.id, model->of[at].count);
	model->of[at].is_settled = true;
	model->unsettled--;
}

static void declare(struct peer *peer, const struct model *model)
{
	struct arguments arguments = { 0 };

	arguments_add_number(&arguments, "x-delivery-limit", (uint64_t)model->limit);
	if (chance(30)) {
		arguments_add_text(&arguments, "x-delayed-retry-type", "failed");
		arguments_add_number(&arguments, "x-delayed-retry-min", draw_magnitude(11));
	}
	if (chance(30))
		arguments_add_number(&arguments, "x-max-priority", 2);
	declare_with_grave(peer, QUEUE, GRAVE, &arguments);
}

void scene_poison(void)
{
	struct peer *peer = peer_connect();
	struct model model = { (int64_t)draw(3), .unsettled = 1 + draw(40) };
	struct worker workers[WORKERS];

	declare(peer, &model);
	peer_consume(peer, GRAVE, true, NULL);
	for (size_t at = 0; at < model.unsettled; at++) {
		struct letter letter = { letter_draw_id(), .key = QUEUE, .priority = draw(3) };

		model.of[at].count = -1;
		ids_add(&model.letters, peer_publish(peer, letter));
	}
	for (uint64_t left = 1 + draw(2); left > 0; left--)
		model.of[draw(model.unsettled)].kills = true;
	for (size_t at = 0; at < WORKERS; at++)
		workers[at] = hire();
	while (model.unsettled > 0) {
		struct worker *worker = &workers[draw(WORKERS)];

		AWAIT(has_msg(peer) || has_msg(workers[0].peer) || has_msg(workers[1].peer));
		if (has_msg(peer))
			bury(peer_take(peer), &model);
		else if (has_msg(worker->peer))
			work(worker, &model);
	}
	for (size_t at = 0; at < WORKERS; at++) {
		peer_cancel(workers[at].peer, QUEUE);
		peer_expect_nothing(workers[at].peer);
		peer_close(workers[at].peer);
	}
	finish_watched(peer, GRAVE);
	peer_finish_queue(peer, QUEUE, &(struct ids){ 0 }, 0);
	peer_close(peer);
}
