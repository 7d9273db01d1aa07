/* One channel publishes through a graph of exchanges, cycles included, while it changes the graph.
 * It seldom waits, yet each publish must see the bindings as of its position in the channel's
 * order. A publish is returned if it reaches no queue, and nacked if it reaches a full one. */
#include "tests/sim/scenarios/scenarios.h"

enum {
	FANOUT,
	DIRECT,
	EXCHANGES = 4,
	QUEUES = 5,
	NODES = EXCHANGES + QUEUES
};
enum {
	PLAIN_KEYS = 4,
	KEYS = 9
};

static const char *const types[EXCHANGES] = { "fanout", "direct", "topic", "topic" };
static const char *const names[NODES] = { "fanout",   "direct",   "topic-0",  "topic-1", "routed-0",
					  "routed-1", "routed-2", "routed-3", "routed-4" };

/* `matches` has a bit for each plain key that the text matches as a topic pattern. */
static const struct {
	const char *text;
	uint64_t matches;
} keys[KEYS] = { { "a", 1 },  { "b", 2 },   { "a.b", 4 },  { "a.b.c", 8 }, { "*", 3 },
		 { "#", 15 }, { "a.*", 4 }, { "a.#", 13 }, { "#.b.#", 14 } };

struct model {
	struct peer *peer;
	bool bound[EXCHANGES][NODES][KEYS];
	size_t room[NODES];
	struct ids queued[NODES], returned;
	bool refused[MESSAGES_MAX];
};

static uint64_t reach(const struct model *model, unsigned from, unsigned key)
{
	uint64_t reached = wh_bit(from);

	for (unsigned pass = 0; pass < EXCHANGES * EXCHANGES; pass++) {
		unsigned source = pass % EXCHANGES;

		for (unsigned at = 0; at < NODES * KEYS && (reached & wh_bit(source)); at++) {
			unsigned node = at / KEYS, pattern = at % KEYS;
			bool matches = source == DIRECT
					       ? pattern == key
					       : (keys[pattern].matches & wh_bit(key)) != 0;

			if (model->bound[source][node][pattern] && (matches || source == FANOUT))
				reached |= wh_bit(node);
		}
	}
	return reached & ~wh_low_bits(EXCHANGES);
}

static void publish(struct model *model, unsigned exchange, unsigned key, bool mandatory)
{
	uint64_t id = message_draw_id(), queues = reach(model, exchange, key);

	WH_FOR_EACH_BIT(node, queues) {
		if (model->queued[node].count < model->room[node])
			ids_add(&model->queued[node], id);
		else
			model->refused[model->peer->published] = true;
	}
	if (queues == 0 && mandatory)
		ids_add(&model->returned, id);
	peer_publish(model->peer, (struct outgoing){ id, names[exchange], keys[key].text,
						     .mandatory = mandatory });
}

static void set_binding(struct model *model, unsigned source, unsigned node, unsigned key, bool on)
{
	struct wh_method method = { on ? WH_QUEUE_BIND : WH_QUEUE_UNBIND,
				    .exchange = wh_text(names[source]),
				    .routing_key = wh_text(keys[key].text) };

	if (node < EXCHANGES) {
		method.id = on ? WH_EXCHANGE_BIND : WH_EXCHANGE_UNBIND;
		method.destination = wh_text(names[node]);
	} else {
		method.queue = wh_text(names[node]);
	}
	model->bound[source][node][key] = on;
	peer_request(model->peer, method);
}

static void bind_any(struct model *model, unsigned source)
{
	unsigned node = draw(NODES);

	set_binding(model, source, node, draw(KEYS), true);
}

static void unbind_any(struct model *model, unsigned source)
{
	unsigned at = draw(NODES * KEYS);

	for (unsigned left = NODES * KEYS; left > 0 && !model->bound[source][at / KEYS][at % KEYS];
	     left--)
		at = (at + 1) % (NODES * KEYS);
	set_binding(model, source, at / KEYS, at % KEYS, false);
}

static void declare(struct model *model, unsigned node)
{
	struct arguments arguments = { 0 };

	if (node < EXCHANGES) {
		peer_request(model->peer,
			     METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(names[node]),
				       .type = wh_text(types[node])));
		return;
	}
	model->room[node] = chance(25) ? draw(20) : MESSAGES_MAX;
	if (model->room[node] < MESSAGES_MAX) {
		arguments_add_number(&arguments, "x-max-length", model->room[node]);
		arguments_add_text(&arguments, "x-overflow", "reject-publish");
	}
	peer_declare(model->peer, names[node], &arguments);
}

static void destroy(struct model *model, unsigned node)
{
	for (unsigned source = 0; source < EXCHANGES; source++)
		memset(model->bound[source][node], 0, sizeof(model->bound[source][node]));
	if (node < EXCHANGES) {
		memset(model->bound[node], 0, sizeof(model->bound[node]));
		peer_request(model->peer,
			     METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(names[node])));
	} else {
		peer_finish_queue(model->peer, names[node], &model->queued[node], 0);
		model->queued[node].count = 0;
	}
}

static void check_answers(const struct model *model)
{
	const struct peer *peer = model->peer;

	for (size_t at = 0; at < peer->published; at++)
		EXPECT(peer->confirms[at] == (model->refused[at] ? WH_BASIC_NACK : WH_BASIC_ACK),
		       "publish %zu should not have got %s", at + 1,
		       wh_method_name(peer->confirms[at]));
	EXPECT(memcmp(&peer->returned, &model->returned, sizeof(model->returned)) == 0,
	       "the wrong messages were returned: %zu for %zu", peer->returned.count,
	       model->returned.count);
}

void scenario_routing(void)
{
	struct model model = { peer_connect() };
	struct peer *observer = peer_connect();
	unsigned exchange = FANOUT, key = 0;
	bool mandatory = true;

	peer_call(model.peer, METHOD_OF(WH_CONFIRM_SELECT));
	for (unsigned node = 0; node < NODES; node++)
		declare(&model, node);
	for (uint64_t left = draw(30); left > 0; left--)
		bind_any(&model, draw(EXCHANGES));
	for (uint64_t left = 20 + draw(130); left > 0; left--) {
		uint64_t choice = draw(100);

		/* The route often repeats, so the broker must refresh its route cache. */
		if (chance(25)) {
			exchange = draw(EXCHANGES);
			key = draw(PLAIN_KEYS);
			mandatory = chance(50);
		}
		if (choice < 70) {
			publish(&model, exchange, key, mandatory);
		} else if (choice < 87) {
			bind_any(&model, exchange);
		} else if (choice < 97) {
			unbind_any(&model, exchange);
		} else {
			unsigned node = draw(NODES);

			destroy(&model, node);
			declare(&model, node);
		}
	}
	peer_await_confirms(model.peer);
	check_answers(&model);
	/* A confirm holds for every connection. */
	for (unsigned node = EXCHANGES; node < NODES; node++)
		peer_expect_count(observer, names[node], model.queued[node].count);
	peer_close(observer);
	for (unsigned node = 0; node < NODES; node++)
		destroy(&model, node);
	peer_close(model.peer);
}
