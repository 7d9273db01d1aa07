/* Workers ack, requeue and die. Each key's messages still come in order, and to one worker at a
 * time, and a key that one worker sits on holds up no other. */
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "grouped"
#define WORKERS 3
#define KEYS_MAX 6

struct model {
	struct ids waiting[KEYS_MAX + 1]; /* not acked, for each key; the first have no key */
	size_t left;
	struct peer *workers[WORKERS];
	uint64_t stuck_key;
};

static struct peer *hire(void)
{
	struct peer *worker = peer_connect();

	peer_call(worker, METHOD_OF(WH_BASIC_QOS, .prefetch_count = (uint16_t)PICK(0, 1, 3)));
	peer_consume(worker, QUEUE, false, NULL);
	return worker;
}

static void publish(struct peer *publisher, struct model *model, uint64_t key)
{
	struct outgoing message = { message_draw_id(), .key = QUEUE, .group = key };

	ids_add(&model->waiting[key], peer_publish(publisher, message));
	model->left++;
}

/* A message that came while an earlier one of its key was out is at some worker's by now. */
static void check_inboxes(const struct model *model)
{
	unsigned out[KEYS_MAX + 1] = { 0 };

	for (size_t at = 0; at < WORKERS; at++) {
		const struct peer *worker = model->workers[at];

		for (size_t next = worker->taken; next < worker->received; next++) {
			const struct incoming *got = &worker->inbox[next % MESSAGES_MAX];

			EXPECT(got->group == 0 ||
				       (got->id == model->waiting[got->group].at[0] &&
					got->group != model->stuck_key && out[got->group]++ == 0),
			       "message %lx came out of its turn", got->id);
		}
	}
}

static struct peer **busy_worker(struct model *model)
{
	for (size_t at = 0; at < WORKERS; at++) {
		if (model->workers[at]->taken < model->workers[at]->received)
			return &model->workers[at];
	}
	return NULL;
}

static void work(struct model *model)
{
	AWAIT(busy_worker(model) != NULL);
	check_inboxes(model);

	struct peer **worker = busy_worker(model);
	struct incoming got = peer_take(*worker);
	struct ids *waiting = &model->waiting[got.group];

	if (chance(3)) {
		peer_close(*worker);
		*worker = hire();
	} else if (chance(20)) {
		peer_send(*worker,
			  METHOD_OF(WH_BASIC_NACK, .delivery_tag = got.tag, .requeue = true));
	} else {
		ids_remove(waiting, ids_find(waiting, got.id));
		model->left--;
		peer_send(*worker, METHOD_OF(WH_BASIC_ACK, .delivery_tag = got.tag));
	}
}

static void declare(struct peer *peer)
{
	struct arguments arguments = { 0 };

	arguments_add_text(&arguments, "x-message-group-header", GROUP_HEADER);
	if (chance(40)) {
		arguments_add_number(&arguments, "x-delivery-limit", INT32_MAX);
		arguments_add_text(&arguments, "x-delayed-retry-type", "all");
		arguments_add_number(&arguments, "x-delayed-retry-min", 1 + draw_magnitude(8));
	}
	peer_declare(peer, QUEUE, &arguments);
}

void scenario_groups(void)
{
	struct peer *publisher = peer_connect();
	struct model model = { .stuck_key = 1 };
	uint64_t keys = 1 + draw(KEYS_MAX);

	declare(publisher);
	publish(publisher, &model, model.stuck_key);
	peer_call(publisher, METHOD_OF(WH_BASIC_GET, .queue = wh_text(QUEUE)));

	struct incoming held = peer_take(publisher);

	for (uint64_t count = draw(60); count > 0; count--)
		publish(publisher, &model, draw(keys + 1));
	sim_sleep(PICK(0, 2 * WH_SECOND_US)); /* after which a stored queue is paged out */
	for (size_t at = 0; at < WORKERS; at++)
		model.workers[at] = hire();
	for (uint64_t count = draw(60); count > 0; count--) {
		publish(publisher, &model, draw(keys + 1));
		if (model.left > model.waiting[model.stuck_key].count)
			work(&model);
	}
	while (model.left > model.waiting[model.stuck_key].count)
		work(&model);
	sim_sleep(PICK(0, 3 * WH_SECOND_US)); /* after which parked messages may be swapped out */
	check_inboxes(&model);
	model.stuck_key = 0;
	peer_send(publisher, METHOD_OF(WH_BASIC_NACK, .delivery_tag = held.tag, .requeue = true));
	while (model.left > 0)
		work(&model);
	for (size_t at = 0; at < WORKERS; at++) {
		peer_expect_nothing(model.workers[at]);
		peer_close(model.workers[at]);
	}
	peer_finish_queue(publisher, QUEUE, &(struct ids){ 0 }, 0);
	peer_close(publisher);
}
