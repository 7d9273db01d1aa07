/* The disk hangs, and a worker dies while one of its methods waits for it. The worker's deliveries
 * and its exclusive queue must be released, and redeclaring must work, before the disk is back.
 * What the worker published after that method must still arrive. */
#include "tests/sim/client.h"
#include "tests/sim/disk.h"
#include "tests/sim/scenarios/scenarios.h"

#define WORK "gone-work"
#define OWN "gone-exclusive"
#define RESULTS "gone-results"
#define NEW "gone-new"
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

static bool is_gone(struct peer *observer, const char *queue)
{
	observer->may_be_closed = true;
	peer_inspect(observer, queue);
	observer->may_be_closed = false;

	bool is_missing = observer->closed_with == NOT_FOUND;

	peer_reopen(observer);
	return is_missing;
}

/* A method that waits for the disk: a declare, a purge that has something to log, or a commit. */
static struct wh_method draw_method(bool transacts)
{
	if (transacts)
		return METHOD_OF(WH_TX_COMMIT);
	return chance(50) ? durable(NEW) : METHOD_OF(WH_QUEUE_PURGE, .queue = wh_text(RESULTS));
}

void scenario_peer_gone(void)
{
	/* In a small budget, WAL blocks waiting for the hung disk would block this scenario. */
	if (!run.plan.has_store || run.plan.short_of_memory)
		return;

	struct peer *worker = peer_connect(), *observer = peer_connect();
	struct outgoing result = { message_new_id(draw(100)), .key = RESULTS, .persistent = true };
	struct ids held = { 0 }, results = { 0 };
	const struct wh_transport *transport = worker->conn->transport;
	bool transacts = chance(35);

	declare_all(worker);
	peer_call(worker, METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(OWN), .exclusive = true));
	peer_consume(worker, WORK, false, NULL);
	for (uint64_t left = 2 + draw(20); left > 0; left--) {
		ids_add(&held, peer_publish(observer, (struct outgoing){ message_new_id(draw(100)),
									 .key = WORK }));
		peer_expect(worker, held.at[held.count - 1]);
	}
	if (transacts) {
		peer_call(worker, METHOD_OF(WH_TX_SELECT));
		peer_send(worker, METHOD_OF(WH_BASIC_ACK, .delivery_tag = 1));
		ids_remove(&held, 0);
	}
	peer_publish(worker, result);
	peer_sync(worker);

	TRACE("disk: it hangs");
	disk.is_hung = true;

	struct wh_method method = draw_method(transacts);

	if (method.id != WH_QUEUE_PURGE)
		ids_add(&results, result.id);
	peer_ask(worker, method);
	result.id = message_new_id(draw(100));
	if (!transacts)
		ids_add(&results, peer_publish(worker, result));
	AWAIT(wh_transport_unsent_bytes(transport) + transport->in_flight_bytes == 0);
	peer_reset(worker);

	for (uint64_t pause_us = 100;
	     peer_inspect(observer, WORK).message_count < held.count || !is_gone(observer, OWN);
	     pause_us *= 2)
		sim_sleep(pause_us);
	declare_all(observer);

	TRACE("disk: it answers again");
	disk.is_hung = false;
	for (uint64_t pause_us = 100; peer_inspect(observer, RESULTS).message_count < results.count;
	     pause_us *= 2)
		sim_sleep(pause_us);
	sim_sleep(WH_SECOND_US);
	peer_finish_queue(observer, RESULTS, &results, 0);
	peer_finish_queue(observer, WORK, &held, held.count);
	peer_call(observer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(NEW)));
	peer_close(observer);
}
