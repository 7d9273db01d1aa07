/* A worker acks from one queue and publishes to two others, in transactions that it commits or
 * rolls back. The last is cut off by a close or a reset, perhaps with its commit on the way, and
 * must count wholly or not at all. */
#include "tests/sim/scenarios/scenarios.h"

#define SOURCE "tx-source"

static const char *const targets[] = { "tx-target-0", "tx-target-1" };

struct model {
	struct ids held, tags, published[WH_COUNT_OF(targets)];
};

static void work(struct peer *worker, struct model *model)
{
	for (uint64_t left = draw(10); left > 0; left--) {
		size_t target = draw(WH_COUNT_OF(targets));

		if (model->held.count == 0 || chance(60)) {
			ids_add(&model->published[target],
				peer_publish(worker, (struct outgoing){ message_draw_id(),
									.key = targets[target] }));
			continue;
		}

		size_t index = draw(model->held.count);
		bool multiple = index < 4 && chance(50);

		peer_send(worker, METHOD_OF(WH_BASIC_ACK, .delivery_tag = model->tags.at[index],
					    .multiple = multiple));
		for (size_t at = index + 1; at-- > (multiple ? 0 : index);) {
			ids_remove(&model->held, at);
			ids_remove(&model->tags, at);
		}
	}
}

static bool shows(struct peer *observer, const struct model *model)
{
	bool same = peer_inspect(observer, SOURCE).message_count == model->held.count;

	for (size_t at = 0; at < WH_COUNT_OF(targets); at++)
		same &= peer_inspect(observer, targets[at]).message_count ==
			model->published[at].count;
	return same;
}

static void expect_published(struct peer *observer, const struct model *model)
{
	for (size_t at = 0; at < WH_COUNT_OF(targets); at++)
		peer_expect_count(observer, targets[at], model->published[at].count);
}

void scenario_transactions(void)
{
	struct peer *worker = peer_connect(), *observer = peer_connect();
	struct model committed = { 0 }, open;

	peer_declare(observer, SOURCE, NULL);
	for (size_t at = 0; at < WH_COUNT_OF(targets); at++)
		peer_declare(observer, targets[at], NULL);
	peer_consume(worker, SOURCE, false, NULL);
	for (uint64_t left = 1 + draw(80); left > 0; left--)
		ids_add(&committed.held,
			peer_publish(observer,
				     (struct outgoing){ message_draw_id(), .key = SOURCE }));
	for (size_t at = 0; at < committed.held.count; at++)
		ids_add(&committed.tags, peer_expect(worker, committed.held.at[at]).tag);
	peer_call(worker, METHOD_OF(WH_TX_SELECT));
	for (uint64_t left = draw(8); left > 0; left--) {
		bool commits = chance(60);

		open = committed;
		work(worker, &open);
		if (chance(30)) {
			peer_sync(worker);
			expect_published(observer, &committed);
		}
		peer_call(worker, METHOD_OF(commits ? WH_TX_COMMIT : WH_TX_ROLLBACK));
		if (commits)
			committed = open;
		expect_published(observer, &committed);
	}

	bool commits = chance(50), resets = chance(60);

	open = committed;
	work(worker, &open);
	if (commits)
		peer_ask(worker, METHOD_OF(WH_TX_COMMIT));
	sim_sleep(draw_magnitude(11));
	(resets ? peer_reset : peer_close)(worker);
	for (uint64_t pause_us = 100; peer_inspect(observer, SOURCE).consumer_count > 0;
	     pause_us *= 2)
		sim_sleep(pause_us);
	if (commits && (!resets || shows(observer, &open)))
		committed = open;
	peer_finish_queue(observer, SOURCE, &committed.held, committed.held.count);
	for (size_t at = 0; at < WH_COUNT_OF(targets); at++)
		peer_finish_queue(observer, targets[at], &committed.published[at], 0);
	peer_close(observer);
}
