#include <stdio.h>

#include "tests/unit/route/fixture.h"

#define QUEUES 24
#define BINDINGS 100
#define KEYS 20

static const struct wh_bytes nothing = { (const uint8_t *)"" };

Test(match, cc_keys_skip_the_bindings_that_have_matched)
{
	static uint8_t buffer[64 * WH_KIB];
	struct wh_writer headers = wh_writer_of(buffer, sizeof(buffer));
	uint8_t *list = wh_write_array_begin(wh_entry(&headers, "CC"));
	size_t count = 2000;
	char key[24];

	open_routes(WH_EXCHANGE_TOPIC);
	for (size_t at = 0; at < count; at++) {
		add_binding(add_queue(), "orders.#", nothing, 0);
		snprintf(key, sizeof(key), "orders.%zu", at);
		wh_write_string(&headers, wh_text(key));
	}
	wh_write_sized_end(&headers, list);

	uint64_t steps = match("other", wh_written(&headers));

	cr_assert_eq(routes.found.count, count);
	cr_assert(steps > 2 * count && steps < 10 * count);
}

Test(match, the_bindings_of_a_queue_that_is_gone_have_no_effect)
{
	for (enum wh_exchange_type type = 0; type < WH_EXCHANGE_DEFAULT; type++) {
		open_routes(type);

		wh_id gone = add_queue(), stays = add_queue();
		wh_id bindings[] = { add_binding(gone, "key", nothing, 1000000),
				     add_binding(gone, "key", nothing, 1000000),
				     add_binding(stays, "key", nothing, 1) };

		unroute(gone);
		for (size_t at = 0; at < WH_COUNT_OF(bindings); at++) {
			match("key", nothing);
			cr_assert(routes.found.count == 1 &&
				  wh_routes_found(&routes, 0)->id == stays);
			unroute(bindings[at]);
		}
		unroute(stays);
		close_routes();
	}
}

static struct binding {
	wh_id id, queue;
	uint32_t weight;
} bindings[BINDINGS];
static size_t binding_count;

/* The order of the buckets and the hash are fixed: a key must keep its queue over an upgrade. */
static wh_id queue_for(const char *key)
{
	struct wh_random random = { wh_hash(0, wh_text(key)) };
	wh_id buckets[BINDINGS * 8], queue = 0;
	size_t count = 0;

	for (size_t at = 0; at < binding_count; at++) {
		size_t first = 0;

		while (bindings[first].queue != bindings[at].queue)
			first++;
		for (uint32_t left = first == at ? bindings[at].weight : 0; left > 0; left--)
			buckets[count++] = bindings[at].queue;
	}
	for (uint64_t next = 0; next < count;) {
		queue = buckets[next];
		next = (uint64_t)((double)(next + 1) * 0x1p31 /
				  (double)((wh_random_next(&random) >> 33) + 1));
	}
	return queue;
}

static void remove_binding(size_t at)
{
	unroute(bindings[at].id);
	memmove(&bindings[at], &bindings[at + 1], (--binding_count - at) * sizeof(bindings[0]));
}

Test(match, consistent_hashing_agrees_with_a_row_of_buckets_while_bindings_come_and_go)
{
	wh_id queues[QUEUES];
	char key[24];

	open_routes(WH_EXCHANGE_CONSISTENT_HASH);
	for (size_t at = 0; at < QUEUES; at++)
		queues[at] = add_queue();
	for (size_t trial = 0; trial < 2000; trial++) {
		if (draw(BINDINGS) < binding_count) {
			remove_binding(draw(binding_count));
		} else {
			struct binding *binding = &bindings[binding_count++];

			*binding =
				(struct binding){ 0, queues[draw(QUEUES)], 1 + (uint32_t)draw(8) };
			binding->id = add_binding(binding->queue, "", nothing, binding->weight);
		}
		for (size_t at = 0; at < KEYS; at++) {
			snprintf(key, sizeof(key), "%zu", draw(100000));
			match(key, nothing);
			CHECK(routes.found.count == (binding_count > 0));
			CHECK(binding_count == 0 ||
			      wh_routes_found(&routes, 0)->id == queue_for(key));
		}
	}
	while (binding_count > 0)
		remove_binding(0);
	for (size_t at = 0; at < QUEUES; at++)
		unroute(queues[at]);
	close_routes();
}
