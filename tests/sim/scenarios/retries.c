/* A worker nacks and rejects messages. Each comes back with its delivery count, and not before the
 * delay for that kind of failure. Some wait beyond the end of the run: they must hold up no other
 * message, and are purged or deleted. */
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "retried"

enum kinds {
	DISABLED,
	FAILED,
	RETURNED,
	ALL,
	KINDS
};

static const char *const names[KINDS] = { "disabled", "failed", "returned", "all" };

struct model {
	enum kinds delayed;
	uint64_t min_ms, max_ms;
	struct ids ids;
	size_t coming, waiting;
	struct {
		int64_t count; /* -1 once it must not come any more */
		uint64_t earliest_us;
	} of[MESSAGES_MAX];
};

static void work(struct peer *peer, struct model *model)
{
	struct incoming got = peer_take(peer);
	size_t at = ids_find(&model->ids, got.id);
	enum kinds kind = chance(50) ? FAILED : RETURNED;
	uint64_t count = (uint64_t)got.delivery_count + 1;
	uint64_t delay_ms =
		(model->delayed & kind) != 0 ? WH_MIN(model->min_ms * count, model->max_ms) : 0;
	bool acks = chance(40);

	EXPECT(got.delivery_count == model->of[at].count && got.redelivered == (count > 1),
	       "message %lx came with a count of %ld", got.id, got.delivery_count);
	EXPECT(got.arrived_us >= model->of[at].earliest_us, "message %lx came back early", got.id);
	model->of[at].count++;
	model->of[at].earliest_us = run.now_us + delay_ms * WH_MILLISECOND_US;
	if (acks || delay_ms == BEYOND_THE_RUN_MS) {
		model->of[at].count = -1;
		model->coming--;
		model->waiting += !acks;
	}
	if (acks)
		peer_send(peer, METHOD_OF(WH_BASIC_ACK, .delivery_tag = got.tag));
	else
		peer_send(peer, METHOD_OF(kind == FAILED ? WH_BASIC_REJECT : WH_BASIC_NACK,
					  .delivery_tag = got.tag, .requeue = true));
}

/* Without a consumer, a stored queue is paged out after a while. */
static void pause_consumer(struct peer *peer, struct model *model)
{
	peer_cancel(peer, QUEUE);
	while (peer->taken < peer->received)
		work(peer, model);
	sim_sleep(draw(2 * WH_SECOND_US));
	peer_consume(peer, QUEUE, false, NULL);
}

void scenario_retries(void)
{
	struct peer *publisher = peer_connect(), *worker = peer_connect();
	struct model model = { draw(KINDS), draw_magnitude(9), .coming = 1 + draw(50) };
	struct arguments arguments = { 0 };

	model.max_ms = model.min_ms + draw(3 * model.min_ms + 1);
	if (chance(40))
		model.min_ms = model.max_ms = BEYOND_THE_RUN_MS;
	arguments_add_number(&arguments, "x-delivery-limit", INT32_MAX);
	arguments_add_text(&arguments, "x-delayed-retry-type", names[model.delayed]);
	arguments_add_number(&arguments, "x-delayed-retry-min", model.min_ms);
	arguments_add_number(&arguments, "x-delayed-retry-max", model.max_ms);
	peer_declare(publisher, QUEUE, &arguments);
	peer_call(worker, METHOD_OF(WH_BASIC_QOS, .prefetch_count = (uint16_t)PICK(0, 1, 5)));
	peer_consume(worker, QUEUE, false, NULL);
	while (model.ids.count < model.coming)
		ids_add(&model.ids, peer_publish(publisher, (struct outgoing){ message_draw_id(),
									       .key = QUEUE }));
	while (model.coming > 0) {
		work(worker, &model);
		if (chance(2))
			pause_consumer(worker, &model);
	}
	peer_cancel(worker, QUEUE);
	peer_expect_nothing(worker);
	peer_expect_count(worker, QUEUE, 0);

	enum wh_method_id end = chance(50) ? WH_QUEUE_PURGE : WH_QUEUE_DELETE;
	uint32_t gone = peer_call(worker, METHOD_OF(end, .queue = wh_text(QUEUE))).message_count;

	EXPECT(gone == model.waiting, "%u messages were waiting instead of %zu", gone,
	       model.waiting);
	if (end == WH_QUEUE_PURGE)
		peer_finish_queue(worker, QUEUE, &(struct ids){ 0 }, 0);
	peer_close(worker);
	peer_close(publisher);
}
