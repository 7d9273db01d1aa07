#include "control/conn/unacked.h"

#include "dataplane/amqp/method.h"
#include "tests/unit/ipc/fixture.h"

#define TAGS 200000
#define CONSUMERS 4

TestSuite(unacked, .init = open_ipcs);

enum outcome {
	UNTRACKED,
	OUTSTANDING,
	DISCARDED,
	REQUEUED
};

static struct wh_ipc *const ipc = &ipcs[CONTROL];
static struct wh_unacked unacked;

/* The outcome of each tag: in the model, and as the shards were told. */
static uint8_t expected[TAGS + 1000], settled[TAGS + 1000];
static uint32_t tags[CONSUMERS][TAGS + 1000];
static uint64_t last_tag, next_numbers[CONSUMERS], outstanding, settle_msgs;

static void deliver(unsigned consumer, uint64_t count)
{
	wh_unacked_add(
		&unacked, ipc->heap,
		&(struct wh_msg_tag_range){ .consumer = wh_id_make(consumer, consumer % DATA_CORES),
					    .first_tag = last_tag + 1,
					    .first_number = next_numbers[consumer],
					    .count = count });
	for (outstanding += count; count > 0; count--) {
		tags[consumer][next_numbers[consumer]++] = ++last_tag;
		expected[last_tag] = settled[last_tag] = OUTSTANDING;
	}
}

static void on_settle(void *shard, const struct wh_msg *msg)
{
	const struct wh_msg_settle *settle = wh_msg_body(msg);

	CHECK(((struct wh_ipc *)shard)->sender == CONTROL && msg->type == WH_MSG_SETTLE &&
	      settle->numbers != 0);
	CHECK(shard == &ipcs[wh_id_core(settle->consumer)]);
	WH_FOR_EACH_BIT(bit, settle->numbers) {
		uint32_t tag = tags[settle->consumer / WH_ROLES_MAX][settle->first_number + bit];

		CHECK(settled[tag] == OUTSTANDING);
		settled[tag] = settle->how == WH_SETTLED_REQUEUED ? REQUEUED : DISCARDED;
		CHECK(settled[tag] == expected[tag]);
	}
	settle_msgs++;
}

static void flush_to_shards(void)
{
	wh_ipc_flush(ipc);
	for (unsigned shard = 0; shard < DATA_CORES; shard++)
		wh_ipc_drain(&ipcs[shard], on_settle, &ipcs[shard]);
}

static bool is_outstanding(uint64_t tag)
{
	return tag <= last_tag && expected[tag] == OUTSTANDING;
}

static void settle_in_model(uint64_t first, uint64_t last, bool requeue)
{
	for (uint64_t tag = first; tag <= last; tag++) {
		if (is_outstanding(tag)) {
			expected[tag] = requeue ? REQUEUED : DISCARDED;
			outstanding--;
		}
	}
}

/* Applies the ack to both the unacked map and the model, which must agree. */
static bool settle(struct wh_msg_ack ack)
{
	uint64_t unknown, tag = ack.first_tag;
	bool known = wh_unacked_settle(&unacked, ipc, &ack, &unknown);

	if (ack.multiple && (tag == 0 || is_outstanding(tag))) {
		settle_in_model(1, tag == 0 ? last_tag : tag, ack.requeue);
		CHECK(known);
	} else {
		for (; tag <= ack.last_tag && is_outstanding(tag); tag++)
			settle_in_model(tag, tag, ack.requeue);
		CHECK(known == (tag > ack.last_tag) && (known || unknown == tag));
	}
	CHECK(unacked.count == outstanding);
	return known;
}

static bool ack_range(uint64_t first, uint64_t last)
{
	return settle((struct wh_msg_ack){ .first_tag = first, .last_tag = last });
}

Test(unacked, agrees_with_a_simple_model)
{
	while (last_tag < TAGS) {
		uint64_t roll = draw(100), back = draw_magnitude(10);
		uint64_t tag = last_tag + 1 - WH_MIN(back, last_tag + 1);

		if (roll < 25)
			deliver(draw(CONSUMERS), 1 + draw_magnitude(8));
		else if (roll < 28)
			last_tag += draw(70); /* no-ack deliveries, which the map never sees */
		else if (roll < 30)
			settle((struct wh_msg_ack){ 0, tag, tag, WH_BASIC_NACK, true, draw(2) });
		else if (roll < 60)
			settle((struct wh_msg_ack){ 0, tag, tag, WH_BASIC_NACK, false, draw(2) });
		else
			ack_range(tag, tag + draw_magnitude(8));
		if (draw(5) == 0)
			flush_to_shards();
	}
	wh_unacked_requeue_all(&unacked, ipc);
	settle_in_model(1, last_tag, true);
	flush_to_shards();
	cr_assert_arr_eq(settled, expected, sizeof(settled));
	cr_assert_eq(unacked.count, 0);
	wh_unacked_clear(&unacked, ipc->heap);
	cr_assert_eq(ipc->heap->used_bytes, 0);
}

Test(unacked, a_tag_is_unknown_before_its_delivery_and_after_its_ack)
{
	cr_assert_not(ack_range(1, 1));
	deliver(0, 2);
	cr_assert(ack_range(1, 1));
	cr_assert_not(ack_range(1, 1));
	cr_assert_not(ack_range(0, 0));
	cr_assert_not(ack_range(UINT64_MAX, UINT64_MAX));
}

Test(unacked, multiple_with_tag_zero_settles_everything)
{
	deliver(0, 100);
	deliver(1, 100);
	cr_assert(settle((struct wh_msg_ack){ .multiple = true }));
	cr_assert_eq(unacked.count, 0);
}

Test(unacked, acks_in_order_cost_one_msg_for_each_64)
{
	deliver(0, 640);
	for (uint64_t tag = 1; tag <= 640; tag++)
		CHECK(ack_range(tag, tag));
	flush_to_shards();
	cr_assert_eq(settle_msgs, 10);
}

Test(unacked, one_stuck_tag_costs_little_however_many_follow_it)
{
	deliver(0, 1);
	while (last_tag < TAGS) {
		deliver(last_tag % CONSUMERS, 1);
		CHECK(ack_range(last_tag, last_tag));
		flush_to_shards();
		CHECK(ipc->heap->used_bytes < WH_KIB);
	}
	cr_assert(ack_range(1, 1));
}

/* Alternates the consumers, so that each delivery gets a tag range of its own. */
static void deliver_alternately(uint64_t count)
{
	for (; count > 0; count--)
		deliver(last_tag % CONSUMERS, 1);
}

/* Returns the tag that was refused, or 0. */
static uint64_t run_deferred(void)
{
	struct wh_msg_ack refused;

	while (wh_unacked_has_deferred(&unacked)) {
		uint64_t before = unacked.count;

		if (!wh_unacked_step(&unacked, ipc, &refused))
			return refused.first_tag;
		CHECK(before - unacked.count <= 1);
	}
	return 0;
}

static bool defer(uint64_t tag, bool multiple, bool requeue)
{
	return wh_unacked_defer(
		&unacked, ipc->heap,
		&(struct wh_msg_ack){ 0, tag, tag, WH_BASIC_NACK, multiple, requeue });
}

Test(unacked, a_long_ack_is_taken_in_steps_and_later_acks_stay_in_order)
{
	deliver_alternately(3000);
	cr_assert_not(defer(10, true, true));
	cr_assert(defer(1000, true, true) && defer(2500, false, true) && defer(0, true, false) &&
		  defer(1500, false, false));
	settle_in_model(1, 1000, true);
	settle_in_model(2500, 2500, true);
	settle_in_model(1, 3000, false);
	deliver(last_tag % CONSUMERS, 1);
	cr_assert_eq(run_deferred(), 1500);
	flush_to_shards();
	cr_assert_arr_eq(settled, expected, sizeof(settled));
	cr_assert_eq(unacked.count, 1);
}

Test(unacked, a_long_ack_of_an_unknown_tag_settles_nothing)
{
	deliver_alternately(1000);
	cr_assert(defer(1001, true, false));
	cr_assert_eq(run_deferred(), 1001);
	cr_assert_eq(unacked.count, 1000);
}

Test(unacked, a_long_transaction_ends_in_steps)
{
	unacked.is_transactional = true;
	deliver_alternately(1000);
	for (int commit = 0; commit <= 1; commit++) {
		cr_assert(defer(900, true, false));
		cr_assert_eq(run_deferred(), 0);
		cr_assert_eq(unacked.count, 1000);
		wh_unacked_end_tx(&unacked, commit);
		cr_assert_eq(run_deferred(), 0);
	}
	settle_in_model(1, 900, false);
	flush_to_shards();
	cr_assert_arr_eq(settled, expected, sizeof(settled));
}
