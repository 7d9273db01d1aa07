/* The disk hangs, and a worker dies while one of its methods waits for it. The worker's deliveries
 * and its exclusive queue must be released, and redeclaring must work, before the disk is back.
 * What the worker published after that method must still arrive. */
#include "tests/sim/client.h"
#include "tests/sim/disk/disk.h"
#include "tests/sim/scenes/scenes.h"

#define WORK "left-behind"
#define OWN "exclusive-to-the-dead"
#define RESULTS "last-words"
#define NEW "declared-in-vain"
#define NOT_FOUND 404

static struct wh_method durable(const char *queue)
{
	return METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(queue), .durable = true);
}

static void declare_all(struct peer *peer)
{
	peer_call(peer, durable(WORK));
	peer_call(peer, durable(RESULTS));
	peer_call(peer,
		  METHOD_OF(WH_QUEUE_BIND, .queue = wh_text(RESULTS),
			    .exchange = wh_text("amq.direct"), .routing_key = wh_text(RESULTS)));
}

static bool is_gone(struct peer *witness, const char *queue)
{
	witness->reckless = true;
	peer_inspect(witness, queue);
	witness->reckless = false;

	bool is_missing = witness->closed_with == NOT_FOUND;

	peer_reopen(witness);
	return is_missing;
}

/* The methods that wait: a declaration, a purge that has something to log, or a commit. */
static struct wh_method draw_method(bool transacts)
{
	if (transacts)
		return METHOD_OF(WH_TX_COMMIT);
	return chance(50) ? durable(NEW) : METHOD_OF(WH_QUEUE_PURGE, .queue = wh_text(RESULTS));
}

void scene_desertion(void)
{
	/* While memory is short, the blocks that wait for a hung disk would block the scene too. */
	if (!run.plan.has_store || run.plan.short_of_memory)
		return;

	struct peer *worker = peer_connect(), *witness = peer_connect();
	struct letter result = { letter_id(draw(100)), .key = RESULTS, .persistent = true };
	struct ids held = { 0 }, results = { 0 };
	const struct wh_transport *transport = worker->client->transport;
	bool transacts = chance(35);

	declare_all(worker);
	peer_call(worker, METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(OWN), .exclusive = true));
	peer_consume(worker, WORK, false, NULL);
	for (uint64_t left = 2 + draw(20); left > 0; left--) {
		ids_add(&held, peer_publish(witness,
					    (struct letter){ letter_id(draw(100)), .key = WORK }));
		peer_expect(worker, held.at[held.count - 1]);
	}
	if (transacts) {
		peer_call(worker, METHOD_OF(WH_TX_SELECT));
		peer_send(worker, METHOD_OF(WH_BASIC_ACK, .delivery_tag = 1));
		ids_remove(&held, 0);
	}
	peer_publish(worker, result);
	peer_sync(worker);

	disk_hang(true);

	struct wh_method method = draw_method(transacts);

	if (method.id != WH_QUEUE_PURGE)
		ids_add(&results, result.id);
	peer_ask(worker, method);
	result.id = letter_id(draw(100));
	if (!transacts)
		ids_add(&results, peer_publish(worker, result));
	AWAIT(wh_transport_unsent_bytes(transport) + transport->in_flight_bytes == 0);
	peer_reset(worker);

	for (uint64_t pause_us = 100;
	     peer_inspect(witness, WORK).message_count < held.count || !is_gone(witness, OWN);
	     pause_us *= 2)
		world_pause(pause_us);
	declare_all(witness);

	disk_hang(false);
	for (uint64_t pause_us = 100; peer_inspect(witness, RESULTS).message_count < results.count;
	     pause_us *= 2)
		world_pause(pause_us);
	world_pause(WH_SECOND_US);
	peer_finish_queue(witness, RESULTS, &results, 0);
	peer_finish_queue(witness, WORK, &held, held.count);
	peer_call(witness, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(NEW)));
	peer_close(witness);
}
