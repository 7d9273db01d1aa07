/* Declares a crash client's queues and exchanges, and verifies them after a restart. */
#include <stdio.h>

#include "tests/sim/crash/client.h"

#define NOT_FOUND 404
#define RETRY_STEPS 3 /* from the least delay to the greatest */

void topology_init(struct topology *topology, unsigned number)
{
	snprintf(topology->exchange, NAME_BYTES, "exchange-%u", number);
	snprintf(topology->dlx, NAME_BYTES, "dlx-%u", number);
	snprintf(topology->second_dlx, NAME_BYTES, "second-dlx-%u", number);
	for (unsigned at = 0; at < DLQS; at++)
		snprintf(topology->dlqs[at], NAME_BYTES, "dlq-%u-%u", number, at);
	for (unsigned at = 0; at < MODELS; at++)
		snprintf(topology->models[at].name, NAME_BYTES, "queue-%u-%u", number, at);
	snprintf(topology->delayed_exchange, NAME_BYTES, "delay-%u", number);
	if (chance(40)) {
		topology->models[DELAY_QUEUE].is_delay_queue = true;
		snprintf(topology->models[DELAY_QUEUE].name, NAME_BYTES, "amq.delayed.delay-%c",
			 '0' + number);
	}
}

const char *topology_queue_name(const struct topology *topology, unsigned queue)
{
	return queue < MODELS ? topology->models[queue].name : topology->dlqs[queue - MODELS];
}

struct wh_method topology_count_method(const struct topology *topology, unsigned queue)
{
	return METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(topology_queue_name(topology, queue)),
			 .passive = true);
}

static void request_change(struct existence *existence, bool is_true)
{
	if (existence->is_true != is_true || existence->certainty == UNKNOWN)
		*existence = (struct existence){ is_true, ASKED };
}

static void resolve(struct existence *existence, bool answered)
{
	if (existence->certainty == ASKED)
		existence->certainty = answered ? SURE : UNKNOWN;
}

static void resolve_all(struct topology *topology, bool answered)
{
	resolve(&topology->exchange_exists, answered);
	for (unsigned at = 0; at < MODELS; at++) {
		resolve(&topology->models[at].exists, answered);
		resolve(&topology->models[at].bound, answered);
	}
}

void topology_note_answer(struct topology *topology)
{
	resolve_all(topology, true);
}

void topology_end_boot(struct topology *topology, bool crashed, uint64_t answered_calls)
{
	resolve_all(topology, false);
	for (unsigned at = 0; at < MODELS; at++) {
		struct queue_model *model = &topology->models[at];

		model_end_boot(model, crashed, answered_calls);
		if (!model->durable || model->exclusive)
			model->exists = model->bound = (struct existence){ false, SURE };
	}
}

static struct wh_method declare_exchange(const char *name, const char *type)
{
	return METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(name), .type = wh_text(type),
			 .durable = true);
}

struct wh_method topology_toggle_exchange(struct topology *topology)
{
	request_change(&topology->exchange_exists, !topology->exchange_exists.is_true);
	if (topology->exchange_exists.is_true)
		return declare_exchange(topology->exchange, "fanout");
	for (unsigned at = 0; at < MODELS; at++)
		request_change(&topology->models[at].bound, false);
	return METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(topology->exchange));
}

/* A length limit drops the highest priority first. The model does not follow that, so a queue gets
 * either priorities or a length limit. */
static void draw_args(struct queue_model *model)
{
	model->durable = chance(88);
	model->exclusive = chance(5);
	model->has_dlqs = chance(45);
	model->idle = chance(15);
	model->priority_max = PICK(0, 0, 0, 1, 4);
	model->ttl_ms = chance(25) ? PICK(0, 5, 200, 3000, 60000) : NO_LIMIT;
	model->length_max = model->priority_max == 0 && chance(25) ? draw_magnitude(7) : NO_LIMIT;
	model->delivery_limit = chance(model->has_dlqs ? 50 : 15) ? PICK(0, 0, 1, 2, 5) : NO_LIMIT;
	model->retry_ms_max = chance(25) ? RETRY_STEPS * PICK(1, 30, 1000, 10000) : 0;
	model->retry_type = (const char *[]){ "all", "failed", "returned" }[draw(3)];
	model->at_least_once = model->has_dlqs && chance(40);
	/* With explicit priorities and delivery limit, a quorum queue keeps the model's order. */
	model->is_quorum = model->durable && !model->exclusive && !model->has_dlqs &&
			   model->priority_max > 0 && model->delivery_limit != NO_LIMIT;
}

static void draw_delay_queue_args(struct queue_model *model)
{
	model->durable = chance(88);
	model->has_dlqs = model->idle = true;
	model->ttl_ms = model->length_max = model->delivery_limit = NO_LIMIT;
}

static struct wh_method declare_delayed_exchange(const struct topology *topology,
						 const struct queue_model *delay_queue,
						 struct arguments *arguments)
{
	arguments_add_text(arguments, "x-delayed-type", "direct");
	arguments_add_text(arguments, "alternate-exchange", topology->dlx);
	return METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(topology->delayed_exchange),
			 .type = wh_text("x-delayed-message"), .durable = delay_queue->durable,
			 .arguments = wh_bytes_of(arguments->bytes, arguments->size));
}

struct wh_method topology_declare(struct topology *topology, struct queue_model *model)
{
	static struct arguments arguments;

	if (!model->exists.is_true)
		(model->is_delay_queue ? draw_delay_queue_args : draw_args)(model);
	request_change(&model->exists, true);
	arguments.size = 0;
	if (model->is_delay_queue)
		return declare_delayed_exchange(topology, model, &arguments);
	if (model->has_dlqs)
		arguments_add_text(&arguments, "x-dead-letter-exchange", topology->dlx);
	if (model->at_least_once)
		arguments_add_text(&arguments, "x-dead-letter-strategy", "at-least-once");
	if (model->is_quorum)
		arguments_add_text(&arguments, "x-queue-type", "quorum");
	if (model->priority_max > 0)
		arguments_add_number(&arguments, "x-max-priority", model->priority_max);
	if (model->ttl_ms != NO_LIMIT)
		arguments_add_number(&arguments, "x-message-ttl", model->ttl_ms);
	if (model->length_max != NO_LIMIT)
		arguments_add_number(&arguments, "x-max-length", model->length_max);
	if (model->delivery_limit != NO_LIMIT)
		arguments_add_number(&arguments, "x-delivery-limit", model->delivery_limit);
	if (model->retry_ms_max > 0) {
		arguments_add_text(&arguments, "x-delayed-retry-type", model->retry_type);
		arguments_add_number(&arguments, "x-delayed-retry-min",
				     model->retry_ms_max / RETRY_STEPS);
		arguments_add_number(&arguments, "x-delayed-retry-max", model->retry_ms_max);
	}
	TRACE("%s: durable %d, exclusive %d, DLQs %d, priorities %u, TTL %d, length %d, "
	      "deliveries %d, retries %s up to %u",
	      model->name, model->durable, model->exclusive, model->has_dlqs, model->priority_max,
	      (int)model->ttl_ms, (int)model->length_max, (int)model->delivery_limit,
	      model->retry_type, model->retry_ms_max);
	return METHOD_OF(WH_QUEUE_DECLARE, .queue = wh_text(model->name), .durable = model->durable,
			 .exclusive = model->exclusive,
			 .arguments = wh_bytes_of(arguments.bytes, arguments.size));
}

struct wh_method topology_delete(const struct topology *topology, struct queue_model *model)
{
	request_change(&model->exists, false);
	request_change(&model->bound, false);
	model_will_delete(model);
	if (model->is_delay_queue)
		return METHOD_OF(WH_EXCHANGE_DELETE,
				 .exchange = wh_text(topology->delayed_exchange));
	return METHOD_OF(WH_QUEUE_DELETE, .queue = wh_text(model->name));
}

struct wh_method topology_bind(const struct topology *topology, struct queue_model *model,
			       bool bound)
{
	request_change(&model->bound, bound);
	return METHOD_OF(bound ? WH_QUEUE_BIND : WH_QUEUE_UNBIND, .queue = wh_text(model->name),
			 .exchange = wh_text(topology->exchange));
}

static void probe(struct peer *peer, struct existence *existence, enum wh_method_id declare,
		  const char *name)
{
	peer->may_be_closed = true;
	peer_call(peer, declare == WH_QUEUE_DECLARE
				? METHOD_OF(declare, .queue = wh_text(name), .passive = true)
				: METHOD_OF(declare, .exchange = wh_text(name), .passive = true));
	peer->may_be_closed = false;

	bool exists = peer->closed_with != NOT_FOUND;

	EXPECT(existence->certainty == UNKNOWN || existence->is_true == exists, "%s is %s", name,
	       exists ? "back" : "lost");
	*existence = (struct existence){ exists, SURE };
	if (!exists)
		peer_reopen(peer);
}

static void declare_dlqs(struct topology *topology, struct peer *peer)
{
	struct wh_bytes dlx = wh_text(topology->dlx), second_dlx = wh_text(topology->second_dlx);

	peer_call(peer, declare_exchange(topology->dlx, "topic"));
	peer_call(peer, declare_exchange(topology->second_dlx, "fanout"));
	peer_call(peer, METHOD_OF(WH_EXCHANGE_BIND, .destination = second_dlx, .exchange = dlx,
				  .routing_key = wh_text("*")));
	for (unsigned at = 0; at < DLQS; at++) {
		struct wh_bytes name = wh_text(topology->dlqs[at]);

		peer_call(peer, METHOD_OF(WH_QUEUE_DECLARE, .queue = name, .durable = true));
		peer_call(peer, METHOD_OF(WH_QUEUE_BIND, .queue = name,
					  .exchange = at == 0 ? dlx : second_dlx,
					  .routing_key = wh_text("#")));
	}
	topology->has_dlqs = true;
}

void topology_verify(struct topology *topology, struct peer *peer)
{
	if (!topology->has_dlqs)
		declare_dlqs(topology, peer);
	probe(peer, &topology->exchange_exists, WH_EXCHANGE_DECLARE, topology->exchange);
	for (unsigned at = 0; at < MODELS; at++) {
		struct queue_model *model = &topology->models[at];

		if (model->is_delay_queue)
			probe(peer, &model->exists, WH_EXCHANGE_DECLARE,
			      topology->delayed_exchange);
		else
			probe(peer, &model->exists, WH_QUEUE_DECLARE, model->name);
		if (model->exists.is_true) {
			/* The broker closes the channel unless the arguments are unchanged. */
			peer_call(peer, topology_declare(topology, model));
			model_snapshot(model);
			model_counted(
				model,
				peer_call(peer, topology_count_method(topology, at)).message_count);
			model_time_retries(model);
		} else {
			model_deleted(model);
		}
		if (!model->exists.is_true || !topology->exchange_exists.is_true)
			model->bound = (struct existence){ false, SURE };
		else if (model->bound.certainty == UNKNOWN)
			peer_call(peer, topology_bind(topology, model, chance(50)));
		topology_note_answer(topology);
	}
}
