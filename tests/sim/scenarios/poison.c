/* Two workers share a queue in which a few poison messages kill whichever worker processes them.
 * Exactly those reach the delivery limit. A message that was spared at the limit must be the only
 * one delivered to its next worker. */
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "poisoned"
#define DLQ "poison-dlq"
#define WORKERS 2
#define ALONE_US WH_SECOND_US /* after which a worker may be given more */

struct model {
	int64_t limit, deaths;
	struct ids ids;
	size_t unsettled;
	struct {
		bool is_poison, is_settled;
		int64_t count; /* at its latest delivery that was seen, or -1 */
	} of[MESSAGES_MAX];
};

struct worker {
	struct peer *peer;
	uint64_t started_us, acked_us;
};

static struct worker start_worker(void)
{
	uint64_t started_us = run.now_us;
	struct peer *peer = peer_connect();

	peer_call(peer, METHOD_OF(WH_BASIC_QOS, .prefetch_count = (uint16_t)PICK(0, 1, 3, 10)));
	peer_consume(peer, QUEUE, false, NULL);
	return (struct worker){ peer, started_us };
}

static bool has_message(const struct peer *peer)
{
	return peer->taken < peer->received;
}

static void work(struct worker *worker, struct model *model)
{
	struct incoming got = peer_take(worker->peer);
	size_t at = ids_find(&model->ids, got.id);

	EXPECT(!model->of[at].is_settled, "message %lx came after its end", got.id);
	EXPECT(got.redelivered == (got.delivery_count > 0) &&
		       got.delivery_count > model->of[at].count &&
		       got.delivery_count <= model->deaths,
	       "message %lx came with a count of %ld", got.id, got.delivery_count);
	model->of[at].count = got.delivery_count;
	if (got.delivery_count > WH_MAX(model->limit, 1)) {
		sim_sleep(draw_magnitude(12));
		EXPECT((!has_message(worker->peer) && got.arrived_us >= worker->acked_us) ||
			       run.now_us >= worker->started_us + ALONE_US,
		       "suspect %lx did not come alone", got.id);
	}
	if (model->of[at].is_poison) {
		model->deaths++;
		peer_sync(worker->peer);
		(chance(40) ? peer_reset : peer_close)(worker->peer);
		*worker = start_worker();
		return;
	}
	peer_send(worker->peer, METHOD_OF(WH_BASIC_ACK, .delivery_tag = got.tag));
	worker->acked_us = run.now_us;
	model->of[at].is_settled = true;
	model->unsettled--;
}

static void check_dead_letter(struct incoming got, struct model *model)
{
	size_t at = ids_find(&model->ids, got.id);

	expect_death(&got, QUEUE, "delivery_limit");
	EXPECT(model->of[at].is_poison && !model->of[at].is_settled && model->deaths > model->limit,
	       "message %lx was dead-lettered wrongly, at a count of %ld", got.id,
	       model->of[at].count);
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
	declare_with_dlq(peer, QUEUE, DLQ, &arguments);
}

void scenario_poison(void)
{
	struct peer *peer = peer_connect();
	struct model model = { (int64_t)draw(3), .unsettled = 1 + draw(40) };
	struct worker workers[WORKERS];

	declare(peer, &model);
	peer_consume(peer, DLQ, true, NULL);
	for (size_t at = 0; at < model.unsettled; at++) {
		struct outgoing message = { message_draw_id(), .key = QUEUE, .priority = draw(3) };

		model.of[at].count = -1;
		ids_add(&model.ids, peer_publish(peer, message));
	}
	for (uint64_t left = 1 + draw(2); left > 0; left--)
		model.of[draw(model.unsettled)].is_poison = true;
	for (size_t at = 0; at < WORKERS; at++)
		workers[at] = start_worker();
	while (model.unsettled > 0) {
		struct worker *worker = &workers[draw(WORKERS)];

		AWAIT(has_message(peer) || has_message(workers[0].peer) ||
		      has_message(workers[1].peer));
		if (has_message(peer))
			check_dead_letter(peer_take(peer), &model);
		else if (has_message(worker->peer))
			work(worker, &model);
	}
	for (size_t at = 0; at < WORKERS; at++) {
		peer_cancel(workers[at].peer, QUEUE);
		peer_expect_nothing(workers[at].peer);
		peer_close(workers[at].peer);
	}
	finish_watched(peer, DLQ);
	peer_finish_queue(peer, QUEUE, &(struct ids){ 0 }, 0);
	peer_close(peer);
}
