/* Delay queues and spools on one data core. The tests play the control core and its store. */
#include "dataplane/amqp/table.h"
#include "dataplane/lcore/lcore.h"
#include "dataplane/message/publish.h"
#include "dataplane/queue/classic/retry.h"
#include "dataplane/wal/block.h"
#include "tests/unit/ipc/fixture.h"

#define TARGETS 20
#define LARGE_BYTES (300 * WH_KIB) /* so a batch or a grant has room for only a few copies */
#define GRANT_BYTES ((int64_t)WH_MIB)
#define DELAY_MS 10
#define ITERATIONS_MAX 1000

/* Each object's serial number, which is a queue's store id as well. */
enum {
	VHOST = 1,
	EXCHANGE,
	SOURCE,
	FIRST_TARGET,
	FIRST_BINDING = FIRST_TARGET + TARGETS,
};

static struct wh_ipc *const control = &ipcs[CONTROL];
static struct wh_lcore core;
static uint64_t now_us = WH_SECOND_US;
static bool is_disk_full, is_answered;

/* How many messages a recovery would find in each queue, its spool included. */
static int64_t stored[FIRST_BINDING];

/* The first byte of each body that the latest peek showed. */
static char peeked[16];

static wh_id id_of(unsigned serial)
{
	return wh_id_make(serial, 0);
}

static void on_block(const struct wh_block *block)
{
	struct wh_bytes records = wh_block_records(block->head);

	for (const struct wh_record *record; (record = wh_record_next(&records)) != NULL;) {
		const struct wh_messages_record *messages = (const void *)record;
		const struct wh_ack_record *acks = (const void *)record;

		stored[wh_subqueue_store_id(record->key)] +=
			record->type == WH_RECORD_ACK ? -(int64_t)acks->persistent.count
						      : (int64_t)messages->persistent.count;
	}
	wh_ipc_open(control, 0, WH_MSG_SYNCED, 0);
}

static void on_usage(const struct wh_msg_usage *msg)
{
	struct wh_cost grant = { GRANT_BYTES, is_disk_full ? 0 : GRANT_BYTES };

	if ((msg->wanted.memory | msg->wanted.disk) != 0)
		WH_SEND(control, 0, WH_MSG_BUDGET_GRANT,
			(struct wh_msg_budget_grant){ grant, grant,
						      .usual = { GRANT_BYTES, GRANT_BYTES } });
}

static void on_completion(const struct wh_msg_completion *msg)
{
	char *next = memset(peeked, 0, sizeof(peeked));

	for (struct wh_bytes left = WH_MSG_TAIL(msg); left.size > 0;) {
		const struct wh_peek_entry *entry = (const void *)left.data;

		*next++ = (char)wh_peek_entry_body(entry).data[0];
		left = wh_bytes_from(left, entry->bytes);
	}
	is_answered = true;
}

static void on_msg(void *context, const struct wh_msg *msg)
{
	(void)context;
	if (msg->type == WH_MSG_BLOCK)
		on_block(((const struct wh_msg_block *)wh_msg_body(msg))->block);
	else if (msg->type == WH_MSG_USAGE)
		on_usage(wh_msg_body(msg));
	else if (msg->type == WH_MSG_COMPLETION)
		on_completion(wh_msg_body(msg));
}

static void iterate(void)
{
	wh_ipc_flush(control);
	wh_lcore_tick(&core, now_us += WH_MILLISECOND_US);
	wh_lcore_poll(&core);
	wh_ipc_drain(control, on_msg, NULL);
}

static void await_answer(void)
{
	is_answered = false;
	for (unsigned left = ITERATIONS_MAX; !is_answered; left--) {
		CHECK(left > 0);
		iterate();
	}
}

static void declare(unsigned serial, struct wh_queue_args args)
{
	WH_SEND_WITH_TAIL(control, 0, WH_MSG_QUERY, wh_bytes_of(&args, sizeof(args)),
			  (struct wh_msg_query){ 1, id_of(serial), WH_QUERY_CREATE, true, serial });
	WH_SEND(control, 0, WH_MSG_ADD_QUEUE,
		(struct wh_msg_route){ id_of(serial), id_of(VHOST), .is_hidden = true });
	await_answer();
}

/* Declares a fanout exchange with the empty name, and binds the targets to it. */
static void set_up(void)
{
	struct wh_lcore_settings settings = { { 1, WH_MIB, 16 * WH_MIB },
					      .memory_report_bytes = WH_KIB };

	open_ipcs();
	wh_lcore_init(&core, &ipcs[0], &settings, now_us);
	WH_SEND(control, 0, WH_MSG_PAGING,
		(struct wh_msg_paging){ WH_GIB, WH_GIB, WH_GIB, WH_GIB, WH_GIB, WH_MIB,
					.restored = true });
	WH_SEND(control, 0, WH_MSG_ADD_VHOST, (struct wh_msg_route){ id_of(VHOST) });
	WH_SEND(control, 0, WH_MSG_ADD_EXCHANGE,
		(struct wh_msg_exchange){ id_of(EXCHANGE), id_of(VHOST),
					  .args.type = WH_EXCHANGE_FANOUT });
	for (unsigned at = 0; at < TARGETS; at++) {
		declare(FIRST_TARGET + at, wh_queue_no_args);
		WH_SEND(control, 0, WH_MSG_BIND,
			(struct wh_msg_bind){ id_of(FIRST_BINDING + at), id_of(EXCHANGE),
					      id_of(FIRST_TARGET + at) });
	}
}

TestSuite(forward, .init = set_up);

/* Declares the queue whose messages go to the exchange once they are due or have expired. */
static void declare_source(bool is_delay_queue, bool at_least_once)
{
	struct wh_queue_args args = wh_queue_no_args;

	args.vhost = id_of(VHOST);
	args.dead_letters = true;
	args.is_delay_queue = is_delay_queue;
	args.at_least_once = at_least_once;
	args.ttl_ms = is_delay_queue ? WH_UNLIMITED : DELAY_MS;
	args.name = wh_name_of(wh_text("source"));
	declare(SOURCE, args);
}

/* A persistent message with an x-delay header. */
static struct wh_message *message_of(char label, size_t body_bytes)
{
	uint8_t buffer[64], *body;
	struct wh_writer properties = wh_writer_of(buffer, sizeof(buffer));

	wh_write_number(&properties,
			wh_bit(WH_PROPERTY_HEADERS) | wh_bit(WH_PROPERTY_DELIVERY_MODE),
			WH_PROPERTY_FLAGS_BYTES);

	uint8_t *headers = wh_write_sized_begin(&properties);

	wh_write_integer(wh_entry(&properties, "x-delay"), DELAY_MS);
	wh_write_sized_end(&properties, headers);
	wh_write_number(&properties, 2, 1);

	struct wh_message *message = wh_message_create(
		core.ipc, wh_bytes_of("\0", 2), wh_written(&properties), body_bytes, 1, &body);

	memset(body, label, body_bytes);
	return message;
}

static void expect_peek(unsigned queue, const char *labels)
{
	WH_SEND(control, 0, WH_MSG_PEEK,
		(struct wh_msg_peek){ 1, id_of(queue), .count = sizeof(peeked) - 1,
				      .shown_bytes_max = 1 });
	await_answer();
	cr_assert_str_eq(peeked, labels);
}

/* The messages enter memory as loads from the disk may bring them: out of sequence. */
Test(forward, a_peek_keeps_the_order_of_delayed_messages_that_are_due_together)
{
	declare_source(true, false);

	struct wh_classic_queue *queue = wh_idmap_get(&core.shard.queues, id_of(SOURCE));
	uint64_t due_us = now_us + DELAY_MS * WH_MILLISECOND_US;

	wh_pager_ensure(queue, 0);
	for (const char *label = "3142"; *label != '\0'; label++) {
		wh_message_list_append(queue->subqueues, core.ipc, wh_run_of(message_of(*label, 1)),
				       (struct wh_trailer){ due_us, (uint64_t)(*label - '0') });
		wh_queue_count_ready(&queue->base, 1, 1);
	}
	wh_delay_queue_hold_all(queue);
	expect_peek(SOURCE, "1234");
	expect_peek(SOURCE, "1234");
	while (now_us < due_us + DELAY_MS * WH_MILLISECOND_US)
		iterate();
	expect_peek(FIRST_TARGET, "1234");
}

static uint64_t copies_received(void)
{
	uint64_t count = 0;

	for (unsigned at = 0; at < TARGETS; at++) {
		const struct wh_queue *queue =
			wh_idmap_get(&core.shard.queues, id_of(FIRST_TARGET + at));

		count += queue->ready;
	}
	return count;
}

/* Publishes two large messages, and runs until some of the first one's copies have arrived. */
static void start_fanout(void)
{
	for (const char *label = "12"; *label != '\0'; label++) {
		struct wh_message *message = message_of(*label, LARGE_BYTES);

		wh_publish_copy(core.ipc, &core.credit, id_of(SOURCE), (struct wh_publisher){ 0 },
				message);
		wh_message_destroy(core.ipc, message);
	}
	for (unsigned left = ITERATIONS_MAX; copies_received() == 0; left--) {
		CHECK(left > 0);
		iterate();
	}
	cr_assert_lt(copies_received(), TARGETS / 2);
}

static void halt(void)
{
	WH_SEND(control, 0, WH_MSG_QUERY, (struct wh_msg_query){ 1, .query = WH_QUERY_HALT });
	await_answer();
}

/* A message that is still stored in its source goes to every target after the next start. So the
 * first message must be only in the targets, and the second only in the source. */
static void expect_no_duplicates_after_halt(void)
{
	start_fanout();
	halt();
	cr_assert_eq(stored[SOURCE], 1);
	for (unsigned at = 0; at < TARGETS; at++)
		cr_assert_eq(stored[FIRST_TARGET + at], 1, "target %u", at);
}

Test(forward, a_halt_finishes_the_fanout_of_a_delayed_message)
{
	declare_source(true, false);
	expect_no_duplicates_after_halt();
}

Test(forward, a_halt_finishes_the_fanout_of_an_at_least_once_dead_letter)
{
	declare_source(false, true);
	expect_no_duplicates_after_halt();
}

Test(forward, a_halt_finishes_the_fanout_of_an_at_most_once_dead_letter)
{
	declare_source(false, false);
	expect_no_duplicates_after_halt();
}

Test(forward, a_halt_does_not_wait_for_copies_that_the_disk_has_no_room_for)
{
	declare_source(true, false);
	start_fanout();
	is_disk_full = true;
	halt();

	uint64_t received = copies_received();

	cr_assert_lt(received, TARGETS);
	is_disk_full = false;
	for (unsigned left = ITERATIONS_MAX; left > 0; left--)
		iterate();
	cr_assert_eq(copies_received(), received, "a copy was sent after the halt's answer");
	cr_assert_eq(stored[SOURCE], 2);
}
