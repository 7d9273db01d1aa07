#include <stdio.h>

#include "tests/unit/route/fixture.h"

#define QUEUES 24
#define SHARES 100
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

static struct share {
	wh_id id, queue;
	uint32_t weight;
} shares[SHARES];
static size_t share_count;

/* The order of the buckets and the hash are fixed: a key must keep its queue over an upgrade. */
static wh_id queue_for(const char *key)
{
	struct wh_random random = { wh_hash(0, wh_text(key)) };
	wh_id buckets[SHARES * 8], queue = 0;
	size_t count = 0;

	for (size_t at = 0; at < share_count; at++) {
		size_t first = 0;

		while (shares[first].queue != shares[at].queue)
			first++;
		for (uint32_t left = first == at ? shares[at].weight : 0; left > 0; left--)
			buckets[count++] = shares[at].queue;
	}
	for (uint64_t next = 0; next < count;) {
		queue = buckets[next];
		next = (uint64_t)((double)(next + 1) * 0x1p31 /
				  (double)((wh_random_next(&random) >> 33) + 1));
	}
	return queue;
}

static void remove_share(size_t at)
{
	unroute(shares[at].id);
	memmove(&shares[at], &shares[at + 1], (--share_count - at) * sizeof(shares[0]));
}

Test(match, consistent_hashing_agrees_with_a_row_of_buckets_while_bindings_come_and_go)
{
	wh_id queues[QUEUES];
	char key[24];

	open_routes(WH_EXCHANGE_CONSISTENT_HASH);
	for (size_t at = 0; at < QUEUES; at++)
		queues[at] = add_queue();
	for (size_t round = 0; round < 2000; round++) {
		if (draw(SHARES) < share_count) {
			remove_share(draw(share_count));
		} else {
			struct share *share = &shares[share_count++];

			*share = (struct share){ 0, queues[draw(QUEUES)], 1 + (uint32_t)draw(8) };
			share->id = add_binding(share->queue, "", nothing, share->weight);
		}
		for (size_t at = 0; at < KEYS; at++) {
			snprintf(key, sizeof(key), "%zu", draw(100000));
			match(key, nothing);
			CHECK(routes.found.count == (share_count > 0));
			CHECK(share_count == 0 ||
			      wh_routes_found(&routes, 0)->id == queue_for(key));
		}
	}
	while (share_count > 0)
		remove_share(0);
	for (size_t at = 0; at < QUEUES; at++)
		unroute(queues[at]);
	close_routes();
}
