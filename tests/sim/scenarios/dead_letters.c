/* Messages are dead-lettered for one of four causes, and fanned out to two queues. Each must arrive
 * once, in order, with the reason, and never early. Per-message TTLs are in expiry.c. */
#include "tests/sim/scenarios/scenarios.h"

#define SOURCE "dead-source"
#define EXCHANGE "dead-dlx"
#define WATCHED "dead-0"
#define UNWATCHED "dead-1"

enum cause {
	REJECTED,
	QUEUE_TTL,
	DROPPED,
	REFUSED,
	CAUSES
};

static const char *const reasons[CAUSES] = { "rejected", "expired", "maxlen", "maxlen" };

struct model {
	enum cause cause;
	uint64_t limit; /* a length, or milliseconds */
	struct ids alive, dead;
	uint64_t earliest_us[MESSAGES_MAX]; /* for each id in `dead` */
};

static void declare(struct peer *peer, const struct model *model)
{
	static const char *const dlqs[] = { WATCHED, UNWATCHED };
	struct arguments arguments = { 0 };

	arguments_add_text(&arguments, "x-dead-letter-exchange", EXCHANGE);
	if (model->cause == QUEUE_TTL)
		arguments_add_number(&arguments, "x-message-ttl", model->limit);
	if (model->cause == DROPPED || model->cause == REFUSED)
		arguments_add_number(&arguments, "x-max-length", model->limit);
	if (model->cause == REFUSED)
		arguments_add_text(&arguments, "x-overflow", "reject-publish-dlx");
	peer_declare(peer, SOURCE, &arguments);
	peer_request(peer, METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(EXCHANGE),
				     .type = wh_text("fanout")));
	for (size_t at = 0; at < WH_COUNT_OF(dlqs); at++) {
		peer_declare(peer, dlqs[at], NULL);
		peer_call(peer, METHOD_OF(WH_QUEUE_BIND, .queue = wh_text(dlqs[at]),
					  .exchange = wh_text(EXCHANGE)));
	}
}

static void publish(struct peer *peer, struct model *model)
{
	struct outgoing message = { message_draw_id(), .key = SOURCE };

	if (model->cause == QUEUE_TTL) {
		model->earliest_us[model->dead.count] =
			run.now_us + model->limit * WH_MILLISECOND_US;
		ids_add(&model->dead, message.id);
	} else {
		ids_add(&model->alive, message.id);
	}
	if (model->cause != REJECTED && model->alive.count > model->limit)
		ids_add(&model->dead,
			ids_remove(&model->alive, model->cause == DROPPED ? 0 : model->limit));
	peer_publish(peer, message);
}

static void reject(struct peer *peer, struct model *model)
{
	struct ids tags = { 0 };

	peer_consume(peer, SOURCE, false, NULL);
	for (size_t at = 0; at < model->alive.count; at++)
		ids_add(&tags, peer_expect(peer, model->alive.at[at]).tag);
	while (tags.count > 0) {
		size_t index = draw(tags.count);
		bool multiple = chance(10), acks = chance(20);
		enum wh_method_id refusal =
			multiple || chance(50) ? WH_BASIC_NACK : WH_BASIC_REJECT;

		peer_send(peer, METHOD_OF(acks ? WH_BASIC_ACK : refusal,
					  .delivery_tag = tags.at[index], .multiple = multiple));
		for (size_t first = multiple ? 0 : index, at = first; at <= index; at++) {
			uint64_t id = ids_remove(&model->alive, first);

			ids_remove(&tags, first);
			if (!acks)
				ids_add(&model->dead, id);
		}
	}
	peer_cancel(peer, SOURCE);
}

void scenario_dead_letters(void)
{
	struct peer *peer = peer_connect(), *watcher = peer_connect();
	struct model model = { draw(CAUSES) };

	model.limit = draw_magnitude(model.cause == QUEUE_TTL ? 8 : 5);
	declare(peer, &model);
	peer_consume(watcher, WATCHED, true, NULL);
	for (uint64_t left = 1 + draw(80); left > 0; left--)
		publish(peer, &model);
	if (model.cause == REJECTED)
		reject(peer, &model);
	for (size_t at = 0; at < model.dead.count; at++) {
		struct incoming got = peer_expect(watcher, model.dead.at[at]);

		EXPECT(got.arrived_us >= model.earliest_us[at], "message %lx expired early",
		       got.id);
		expect_death(&got, SOURCE, reasons[model.cause]);
		EXPECT(strcmp(got.key, SOURCE) == 0 && !got.has_expiration && !got.redelivered,
		       "dead letter %lx has the wrong key, expiration or flag", got.id);
	}
	peer_finish_queue(peer, SOURCE, &model.alive, 0);
	/* Nothing tells a client when the other copies have arrived. */
	for (uint64_t pause_us = 100;
	     peer_inspect(peer, UNWATCHED).message_count < model.dead.count; pause_us *= 2)
		sim_sleep(pause_us);
	peer_finish_queue(peer, UNWATCHED, &model.dead, 0);
	finish_watched(watcher, WATCHED);
	peer_call(peer, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(EXCHANGE)));
	peer_close(watcher);
	peer_close(peer);
}
