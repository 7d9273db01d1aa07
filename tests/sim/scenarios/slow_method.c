/* The disk hangs, and up to two channels of a connection wait for it in a method. The other
 * channels must carry on. What a waiting channel sends meanwhile takes effect only afterwards, in
 * order, and before whatever ends the connection. */
#include "tests/sim/client.h"
#include "tests/sim/disk.h"
#include "tests/sim/scenarios/scenarios.h"

#define WORK "slow-work"
#define SCRATCH "slow-scratch"
#define WAITERS_MAX 2

static const char *const stored[WAITERS_MAX] = { "slow-stored-0", "slow-stored-1" };
static const char *const later[WAITERS_MAX] = { "slow-later-0", "slow-later-1" };

struct waiter {
	struct peer *peer;
	struct wh_method method;
	struct ids published; /* behind the method */
};

static void declare(struct peer *peer, const char *queue, bool durable)
{
	peer_call(peer, METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(queue), .durable = durable));
}

static void delete_queue(struct peer *peer, const char *queue)
{
	peer_call(peer, METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(queue)));
}

static uint64_t publish(struct peer *peer, const char *queue)
{
	return peer_publish(peer, (struct outgoing){ message_new_id(draw(100)), .key = queue,
						     .persistent = true });
}

/* Returns a method that will wait for the disk. */
static struct wh_method prepare_method(struct peer *peer, const char *queue)
{
	if (chance(30))
		return METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(queue), .durable = true);
	declare(peer, queue, true);

	enum wh_method_id id = PICK(WH_TX_COMMIT, WH_QUEUE_PURGE, WH_QUEUE_DELETE);

	if (id == WH_TX_COMMIT)
		peer_call(peer, METHOD_OF(WH_TX_SELECT));
	publish(peer, queue);
	peer_sync(peer);
	return METHOD_OF(id, .queue = wh_text(queue));
}

static void publish_behind(struct waiter *waiter, const char *queue)
{
	ids_add(&waiter->published, publish(waiter->peer, queue));
	if (waiter->method.id == WH_TX_COMMIT)
		peer_ask(waiter->peer, METHOD_OF(WH_TX_COMMIT));
}

/* With a prefetch of 1, each delivery proves that the last ack has taken effect. */
static void work(struct peer *worker, bool moves_messages)
{
	if (chance(30)) {
		declare(worker, SCRATCH, false);
		delete_queue(worker, SCRATCH);
	}
	if (!moves_messages)
		return;

	uint64_t id = publish(worker, WORK);

	peer_await_confirms(worker);
	peer_send(worker, METHOD_OF(WH_BASIC_ACK, .delivery_tag = peer_expect(worker, id).tag));
}

/* Starts to end the connection, by a method of channel 0, an error or a FIN. */
static void start_leaving(struct peer *worker)
{
	struct client *client = worker->conn;

	if (chance(35)) {
		client_expect_close(client);
		peer_send(worker, METHOD_OF(WH_CHANNEL_OPEN));
		client->state = CLIENT_CLOSING;
		return;
	}
	client->ending = PICK(CLOSES, SENDS_FIN, SENDS_GARBAGE);
	client->actions_left = client->acts_us = 0;
}

static void finish(struct peer *observer, const struct waiter *waiter, size_t at)
{
	for (uint64_t pause_us = 100;
	     peer_inspect(observer, later[at]).message_count < waiter->published.count;
	     pause_us *= 2)
		sim_sleep(pause_us);
	peer_finish_queue(observer, later[at], &waiter->published, 0);
	delete_queue(observer, stored[at]);
}

void scenario_slow_method(void)
{
	/* In a small budget, WAL blocks waiting for the hung disk would block this scenario. */
	if (!run.plan.has_store || run.plan.short_of_memory)
		return;

	struct peer *worker = peer_connect(), *observer = peer_connect();
	struct waiter waiters[WAITERS_MAX] = { 0 };
	size_t count = 1 + draw(WAITERS_MAX);
	/* A queue with little memory needs the disk for any message. */
	bool moves_messages = run.plan.subqueue_bytes_max == 0;

	declare(worker, WORK, false);
	peer_call(worker, METHOD_OF(WH_CONFIRM_SELECT));
	peer_call(worker, METHOD_OF(WH_BASIC_QOS, .prefetch_count = 1));
	peer_consume(worker, WORK, false, NULL);
	for (size_t at = 0; at < count; at++) {
		declare(worker, later[at], false);
		waiters[at].peer = peer_add_channel(worker);
		waiters[at].method = prepare_method(waiters[at].peer, stored[at]);
	}

	TRACE("disk: it hangs");
	disk.is_hung = true;
	for (size_t at = 0; at < count; at++)
		peer_ask(waiters[at].peer, waiters[at].method);
	for (uint64_t left = 1 + draw(12); left > 0; left--) {
		size_t at = draw(count);

		publish_behind(&waiters[at], later[at]);
		work(worker, moves_messages);
	}
	peer_sync(peer_add_channel(worker));
	for (size_t at = 0; at < count; at++) {
		peer_expect_count(worker, later[at], 0);
		EXPECT(waiters[at].peer->awaited > 0, "a method did not wait for the disk");
	}
	if (chance(70))
		start_leaving(worker);
	sim_sleep(draw_magnitude(19));

	TRACE("disk: it answers again");
	disk.is_hung = false;
	for (size_t at = 0; at < count; at++)
		finish(observer, &waiters[at], at);
	peer_close(worker);
	delete_queue(observer, WORK);
	peer_close(observer);
}
