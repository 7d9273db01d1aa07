/* At-least-once dead letters, or delayed messages, are fanned out to a queue that has room and to
 * one that is nearly always full. Each must reach both exactly once, even if the dead letters have
 * no route at first. */
#include "tests/sim/scenarios/scenarios.h"

#define SOURCE "forward-source"
#define EXCHANGE "forward-exchange"
#define WIDE "wide"
#define NARROW "narrow"

static void declare_exchange(struct peer *peer, bool delays)
{
	struct arguments arguments = { 0 };

	arguments_add_text(&arguments, "x-delayed-type", "fanout");
	peer_call(peer, METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(EXCHANGE),
				  .type = wh_text(delays ? "x-delayed-message" : "fanout"),
				  .durable = run.plan.durable,
				  .arguments = wh_bytes_of(arguments.bytes, arguments.size)));
}

/* Both queues become reachable in one step, or a message could go to the first alone. */
static void create_route(struct peer *peer)
{
	static const char *const targets[] = { WIDE, NARROW };
	struct arguments narrow = { 0 };

	arguments_add_number(&narrow, "x-max-length", 1 + draw(4));
	arguments_add_text(&narrow, "x-overflow",
			   chance(50) ? "reject-publish" : "reject-publish-dlx");
	peer_declare(peer, WIDE, NULL);
	peer_declare(peer, NARROW, &narrow);
	peer_call(peer, METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text("both"),
				  .type = wh_text("fanout")));
	for (size_t at = 0; at < WH_COUNT_OF(targets); at++)
		peer_call(peer, METHOD_OF(WH_QUEUE_BIND, .queue = wh_text(targets[at]),
					  .exchange = wh_text("both")));
	peer_call(peer, METHOD_OF(WH_EXCHANGE_BIND, .destination = wh_text("both"),
				  .exchange = wh_text(EXCHANGE)));
}

static void declare_source(struct peer *peer)
{
	struct arguments arguments = { 0 };

	arguments_add_text(&arguments, "x-dead-letter-exchange", EXCHANGE);
	arguments_add_text(&arguments, "x-dead-letter-strategy", "at-least-once");
	arguments_add_number(&arguments, "x-message-ttl", draw_magnitude(6));
	peer_declare(peer, SOURCE, &arguments);
}

static void take_each_once(struct peer *watcher, const char *queue, struct ids ids)
{
	peer_consume(watcher, queue, false, NULL);
	while (ids.count > 0) {
		struct incoming got = peer_take(watcher);

		ids_remove(&ids, ids_find(&ids, got.id));
		peer_send(watcher, METHOD_OF(WH_BASIC_ACK, .delivery_tag = got.tag));
	}
	sim_sleep(draw_magnitude(19));
	finish_watched(watcher, queue);
}

void scenario_forwarding(void)
{
	struct peer *peer = peer_connect(), *watcher = peer_connect();
	bool delays = chance(40), is_blocked = !delays && chance(60);
	struct ids ids = { 0 };

	if (!is_blocked) {
		declare_exchange(peer, delays);
		create_route(peer);
	}
	if (!delays)
		declare_source(peer);
	/* The messages are small, since they may have to wait in memory under a small budget. */
	for (uint64_t left = 1 + draw(60); left > 0; left--) {
		struct outgoing message = { message_new_id(draw(200)), delays ? EXCHANGE : NULL,
					    SOURCE, .delay_ms = delays ? 1 + draw(30) : 0 };

		ids_add(&ids, peer_publish(peer, message));
	}
	sim_sleep(draw_magnitude(20));
	if (is_blocked) {
		declare_exchange(peer, false);
		create_route(peer);
	}
	peer_call(watcher, METHOD_OF(WH_BASIC_QOS, .prefetch_count = (uint16_t)PICK(0, 1, 3)));
	take_each_once(watcher, NARROW, ids);
	take_each_once(watcher, WIDE, ids);
	if (!delays)
		peer_finish_queue(peer, SOURCE, &(struct ids){ 0 }, 0);
	peer_call(peer, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(EXCHANGE)));
	peer_call(peer, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text("both")));
	peer_close(watcher);
	peer_close(peer);
}
