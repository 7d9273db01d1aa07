/* The operator pages through a queue and removes some messages, wherever they wait. Exactly the
 * others then arrive, in their order and unflagged. */
#include "control/mgmt/json.h"
#include "tests/sim/operator.h"
#include "tests/sim/scenarios/scenarios.h"

#define QUEUE "browsed"
#define TARGET "browsed-target"
#define EXCHANGE "browsed-later"
#define ROUNDS 3

enum kind {
	PLAIN,
	PARKED,
	RETRIED,
	DELAYED,
	SPOOLED,
	KINDS
};

static const struct {
	const char *queue, *state, *target;
} kinds[KINDS] = {
	[PLAIN] = { QUEUE, "ready", QUEUE },
	[PARKED] = { QUEUE, "ready", QUEUE },
	[RETRIED] = { QUEUE, "delayed", QUEUE },
	[DELAYED] = { "amq.delayed." EXCHANGE, "delayed", QUEUE },
	[SPOOLED] = { QUEUE, "dead", TARGET },
};

struct model {
	enum kind kind;
	struct peer *peer, *holder;
	struct ids left;
};

static struct wh_result call(const struct model *model, const char *command, json_t *request)
{
	json_object_update_new(request, json_pack("{ss ss ss}", "command", command, "vhost", "/",
						  "name", kinds[model->kind].queue));
	return operator_call(request);
}

static bool first_row_is(const struct wh_result *result, const char *outcome)
{
	struct wh_reader rows = wh_result_rows(result);
	struct wh_value row[WH_COLUMNS_MAX];

	return wh_result_next(result, &rows, row) && wh_bytes_equal(row[0].bytes, wh_text(outcome));
}

/* The others may fall due at any time. */
static bool stays_put(const struct model *model)
{
	return model->kind == PLAIN || model->kind == PARKED;
}

static void remove_twice(struct model *model, uint64_t id, json_t *name)
{
	struct wh_result first = call(model, "remove_messages", json_pack("{s[O]}", "ids", name));

	EXPECT(model->kind == DELAYED || !first_row_is(&first, "gone"),
	       "message %lx is said to be gone", id);
	/* If the disk fails before the commit, the error says that the removal has happened. */
	if (first_row_is(&first, "done") ||
	    strstr(first.text, "the messages are removed") != NULL) {
		struct wh_result again =
			call(model, "read_message", json_pack("{sO}", "message", name));

		ids_remove(&model->left, ids_find(&model->left, id));
		EXPECT(again.row_count <= 1 && !first_row_is(&again, "done"),
		       "message %lx was found after its removal", id);
		wh_result_free(&again);
	}
	wh_result_free(&first);
}

static size_t index_of(const struct ids *ids, uint64_t id)
{
	size_t at = 0;

	while (at < ids->count && ids->at[at] != id)
		at++;
	return at;
}

/* Paging between two pages may show a message again. Returns the next page's cursor, or NULL. */
static json_t *take_page(const struct wh_result *page, struct ids *seen, json_t *names)
{
	json_t *next = NULL;

	WH_FOR_EACH_ROW(row, page) {
		struct incoming message = { 0 };

		if (row[0].kind != WH_VALUE_TABLE) {
			next = wh_json_text(row[0].bytes);
			continue;
		}
		message_read_properties(&message, wh_table_find(row[0].bytes, "properties").bytes);
		EXPECT(wh_bytes_start_with(message_body(message.id),
					   wh_table_find(row[0].bytes, "payload").bytes),
		       "message %lx is shown with another body", message.id);
		if (index_of(seen, message.id) < seen->count)
			continue;
		ids_add(seen, message.id);
		json_array_append_new(names, wh_json_text(wh_table_find(row[0].bytes, "id").bytes));
	}
	return next;
}

/* Returns whether every page came. */
static bool take_pages(const struct model *model, struct ids *seen, json_t *names)
{
	json_t *from = NULL;
	bool is_complete;

	do {
		struct wh_result page =
			call(model, "browse",
			     json_pack("{ss si si so*}", "state", kinds[model->kind].state, "count",
				       (int)PICK(3, 20, 200), "bytes", 32, "offset", from));

		from = take_page(&page, seen, names);
		is_complete = wh_result_ok(&page);
		wh_result_free(&page);
	} while (from != NULL);
	return is_complete;
}

static int64_t count_parked(const struct model *model)
{
	struct wh_result result =
		call(model, "list_queues", json_pack("{s[s]}", "columns", "messages_parked"));
	int64_t count = 0;

	WH_FOR_EACH_ROW(row, &result)
		count += wh_value_integer(row[0]);
	wh_result_free(&result);
	return count;
}

static void browse_and_remove(struct model *model)
{
	json_t *names = json_array();
	struct ids seen = { 0 };
	bool is_complete;
	int64_t parked;

	/* A message that is parked between two pages moves to a part that has been listed. */
	do {
		parked = count_parked(model);
		is_complete = take_pages(model, &seen, names);
	} while (count_parked(model) > parked);
	EXPECT(!is_complete || !stays_put(model) || seen.count == model->left.count,
	       "%zu of %zu messages are shown", seen.count, model->left.count);
	for (size_t at = 0; at < seen.count; at++) {
		ids_find(&model->left, seen.at[at]);
		if (draw(seen.count) < 4)
			remove_twice(model, seen.at[at], json_array_get(names, at));
	}
	json_decref(names);
}

static void declare(const struct model *model, uint64_t delay_ms)
{
	struct arguments arguments = { 0 }, delayed = { 0 };

	if (model->kind == PARKED)
		arguments_add_text(&arguments, "x-message-group-header", GROUP_HEADER);
	if (model->kind == RETRIED) {
		arguments_add_text(&arguments, "x-delayed-retry-type", "all");
		arguments_add_number(&arguments, "x-delayed-retry-min", delay_ms);
	}
	if (model->kind == SPOOLED) {
		arguments_add_text(&arguments, "x-dead-letter-exchange", "");
		arguments_add_text(&arguments, "x-dead-letter-routing-key", TARGET);
		arguments_add_text(&arguments, "x-dead-letter-strategy", "at-least-once");
		arguments_add_text(&arguments, "x-overflow", "reject-publish");
	}
	peer_declare(model->peer, QUEUE, &arguments);
	if (model->kind != DELAYED)
		return;
	arguments_add_text(&delayed, "x-delayed-type", "fanout");
	peer_call(model->peer, METHOD_OF(WH_EXCHANGE_DECLARE, .exchange = wh_text(EXCHANGE),
					 .type = wh_text("x-delayed-message"),
					 .arguments = wh_bytes_of(delayed.bytes, delayed.size)));
	peer_call(model->peer,
		  METHOD_OF(WH_QUEUE_BIND, .queue = wh_text(QUEUE), .exchange = wh_text(EXCHANGE)));
}

/* A holder takes what it may, and so has the rest of a group parked, or fails every message. */
static void fill(struct model *model, uint64_t delay_ms)
{
	bool is_delayed = model->kind == DELAYED;

	for (uint64_t count = 1 + draw(50); count > 0; count--)
		ids_add(&model->left,
			peer_publish(model->peer,
				     (struct outgoing){
					     message_draw_id(), is_delayed ? EXCHANGE : NULL, QUEUE,
					     .expiration = model->kind == PLAIN && chance(20)
								   ? "1000000000"
								   : NULL,
					     .delay_ms = is_delayed ? delay_ms : 0, .group = 1,
					     .persistent = chance(30) }));
	peer_sync(model->peer);
	if (model->kind == PLAIN || is_delayed)
		return;
	peer_consume(model->holder, QUEUE, false, NULL);
	if (model->kind == PARKED) {
		peer_expect(model->holder, ids_remove(&model->left, 0));
		return;
	}
	for (size_t count = model->left.count; count > 0; count--)
		peer_take(model->holder);
	peer_cancel(model->holder, QUEUE);
	peer_send(model->holder,
		  METHOD_OF(WH_BASIC_NACK, .multiple = true, .requeue = model->kind == RETRIED));
	peer_sync(model->holder);
}

static void drain(struct model *model)
{
	const char *target = kinds[model->kind].target;

	if (model->kind == PARKED) {
		peer_cancel(model->holder, QUEUE);
		peer_send(model->holder, METHOD_OF(WH_BASIC_ACK, .multiple = true));
	}
	if (model->kind == SPOOLED)
		peer_declare(model->peer, TARGET, NULL);
	peer_consume(model->peer, target, true, NULL);
	while (model->left.count > 0) {
		struct incoming got = peer_take(model->peer);
		size_t at = ids_find(&model->left, got.id);

		EXPECT((at == 0 || !stays_put(model)) &&
			       got.redelivered == (model->kind == RETRIED),
		       "browsing has disturbed message %lx", got.id);
		ids_remove(&model->left, at);
	}
	peer_expect_nothing(model->peer);
	finish_watched(model->peer, target);
}

void scenario_browsing(void)
{
	struct model model = { (enum kind)draw(KINDS), peer_connect(), peer_connect() };
	uint64_t delay_ms = PICK(100, 5500, 9000);

	declare(&model, delay_ms);
	fill(&model, delay_ms);
	for (unsigned round = 0; round < ROUNDS; round++) {
		sim_sleep(PICK(0, 0, 3 * WH_SECOND_US / 2));
		browse_and_remove(&model);
	}
	drain(&model);
	if (model.kind == DELAYED)
		peer_call(model.peer, METHOD_OF(WH_EXCHANGE_DELETE, .exchange = wh_text(EXCHANGE)));
	if (model.kind == SPOOLED)
		peer_finish_queue(model.peer, QUEUE, &(struct ids){ 0 }, 0);
	peer_close(model.holder);
	peer_close(model.peer);
}
