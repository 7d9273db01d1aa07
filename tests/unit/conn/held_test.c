/* What a connection does while some of its channels wait for the control core. */
#include <stdio.h>

#include "dataplane/amqp/client.h"
#include "tests/unit/conn/fixture.h"

#define CONN wh_id_make(1, 0)
#define FIRST_CHANNEL_SERIAL 100

static char seen[4 * WH_KIB];

static void open_channel(uint16_t number)
{
	WH_SEND(control, 0, WH_MSG_CHANNEL,
		(struct wh_msg_channel){ CONN, wh_id_make(FIRST_CHANNEL_SERIAL + number, 0), number,
					 WH_CHANNEL_OPENED });
}

static void note(void *context, const struct wh_msg *msg)
{
	const struct wh_msg_method *method = wh_msg_body(msg);
	const struct wh_msg_ack *ack = wh_msg_body(msg);
	size_t used = strlen(seen), left = sizeof(seen) - used;

	(void)context;
	if (msg->type == WH_MSG_METHOD)
		snprintf(seen + used, left, "%u:%s ", method->channel_number,
			 wh_method_name(wh_get_be32(WH_MSG_TAIL(method).data)));
	else if (msg->type == WH_MSG_ACK)
		snprintf(seen + used, left, "ack%lu-%lu ", ack->first_tag, ack->last_tag);
	else if (msg->type == WH_MSG_PROTOCOL_ERROR)
		snprintf(seen + used, left, "error ");
	else if (msg->type == WH_MSG_PEER_GONE)
		snprintf(seen + used, left, "gone%zu ",
			 (msg->body_bytes - sizeof(struct wh_msg_conn)) / sizeof(wh_id));
	else if (msg->type == WH_MSG_CONN_CLOSED)
		snprintf(seen + used, left, "closed ");
}

/* Returns what has reached the control core since the last call. */
static const char *run(void)
{
	seen[0] = '\0';
	for (int round = 0; round < 4; round++) {
		poll_once();
		wh_ipc_drain(control, note, NULL);
	}
	return seen;
}

#define EXPECT(text) cr_assert_str_eq(run(), text)

static void send_method(uint16_t channel, struct wh_method method)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	wh_method_encode(&writer, channel, &method);
	receive(wh_written(&writer));
}

static void ask(uint16_t channel, enum wh_method_id id)
{
	send_method(channel, (struct wh_method){ id });
}

static void ack(uint16_t channel, uint64_t tag)
{
	send_method(channel, (struct wh_method){ WH_BASIC_ACK, .delivery_tag = tag });
}

static void answer(uint16_t channel)
{
	WH_SEND(control, 0, WH_MSG_RESUME, (struct wh_msg_resume){ CONN, channel });
}

/* Sends a basic.publish, and returns its content frames for the caller to send. */
static struct wh_bytes begin_publish(uint16_t channel, size_t body_bytes)
{
	static const uint8_t no_properties[2], body[64 * WH_KIB];
	static uint8_t frames[2 * sizeof(body)];
	struct wh_writer writer = wh_writer_of(frames, sizeof(frames));

	ask(channel, WH_BASIC_PUBLISH);
	wh_amqp_write_content(&writer, channel, wh_bytes_of(no_properties, sizeof(no_properties)),
			      wh_bytes_of(body, body_bytes), WH_FRAME_MAX_LOWEST);
	return wh_written(&writer);
}

/* Channel 1 waits for an answer, and channel 2 is idle. */
static void start_waiting(void)
{
	open_conn();
	open_channel(2);
	run();
	ask(1, WH_QUEUE_PURGE);
	EXPECT("1:queue.purge ");
}

TestSuite(held, .init = start_waiting);

Test(held, other_channels_carry_on)
{
	ack(1, 10);
	ack(2, 20);
	receive(begin_publish(2, 100));
	ask(2, WH_BASIC_GET);
	ask(3, WH_CHANNEL_OPEN);
	EXPECT("ack20-20 2:basic.get 3:channel.open ");
	cr_assert_eq(core.conns.traffic.received, 1);
	cr_assert_eq(transport.held_bytes, 0);
}

Test(held, each_channel_keeps_its_order)
{
	ask(2, WH_BASIC_GET);
	ack(1, 10);
	ack(2, 20);
	ask(1, WH_BASIC_QOS);
	ack(1, 11);
	ack(2, 21);
	EXPECT("2:basic.get ");
	answer(1);
	EXPECT("ack10-10 1:basic.qos ");
	answer(2);
	EXPECT("ack20-21 ");
	answer(1);
	EXPECT("ack11-11 ");
}

Test(held, a_replay_may_interrupt_a_body_frame)
{
	receive(begin_publish(1, 5000));

	struct wh_bytes content = begin_publish(2, 300);

	receive(wh_bytes_of(content.data, 100));
	answer(1);
	EXPECT("");
	cr_assert_eq(core.conns.traffic.received_bytes, 5000);
	receive(wh_bytes_from(content, 100));
	EXPECT("");
	cr_assert_eq(core.conns.traffic.received_bytes, 5300);
}

Test(held, a_body_that_needs_a_reservation_lets_held_frames_go_first)
{
	receive(begin_publish(1, 100));
	receive(begin_publish(2, 64 * WH_KIB));
	run();
	cr_assert_not(((struct wh_conn *)transport.owner)->bodies.is_reserving);
	answer(1);
	run();
	cr_assert_eq(core.conns.traffic.received, 1);
	cr_assert(((struct wh_conn *)transport.owner)->bodies.is_reserving);
}

Test(held, so_does_a_body_that_would_leave_them_no_room)
{
	core.conns.limits.body_bytes_max = 1000;
	open_channel(3);
	run();
	receive(begin_publish(1, 100));
	receive(wh_bytes_of(begin_publish(2, 600).data,
			    WH_FRAME_OVERHEAD + WH_CONTENT_HEAD_BYTES + 2));

	struct wh_bytes content = begin_publish(3, 600);

	receive(wh_bytes_of(content.data, 100));
	answer(1);
	EXPECT("");
	receive(wh_bytes_from(content, 100));
	EXPECT("");
	cr_assert_eq(core.conns.traffic.received_bytes, 700);
}

Test(held, beyond_the_bound_the_connection_pauses_and_loses_nothing)
{
	size_t input_before = core.conns.input_bytes;
	uint64_t count = 0;
	char expected[64];

	while (transport.held_bytes == 0 && count < BUDGET_BYTES)
		ack(1, 10 + count++);
	cr_assert_gt(core.conns.input_bytes - input_before, 20 * count);
	cr_assert_leq(core.conns.input_bytes, core.conns.allowance_bytes + WH_KIB);
	ack(2, 1);
	EXPECT("");
	answer(1);
	snprintf(expected, sizeof(expected), "ack10-%lu ack1-1 ", 9 + count);
	EXPECT(expected);
	cr_assert_leq(core.conns.input_bytes, WH_KIB);
}

Test(held, only_so_many_channels_wait_at_once)
{
	for (uint16_t number = 3; number < WH_REQUESTS_MAX + 2; number++)
		ask(number, WH_CHANNEL_OPEN);
	ask(2, WH_BASIC_GET);
	cr_assert_null(strstr(run(), "basic.get"));
	answer(3);
	EXPECT("2:basic.get ");
}

Test(held, a_later_publish_that_is_blocked_holds_up_no_earlier_ack)
{
	WH_SEND(control, 0, WH_MSG_MEMORY_LEVEL,
		(struct wh_msg_memory_level){ WH_MEMORY_ALARM,
					      .block_reason = WH_BLOCKED_FOR_MEMORY });
	run();
	ack(1, 10);
	receive(begin_publish(2, 100));
	EXPECT("");
	answer(1);
	EXPECT("ack10-10 ");
	cr_assert_eq(core.conns.traffic.received, 0);
}

Test(held, channel_zero_comes_after_all_that_was_sent_before)
{
	ack(1, 10);
	ask(0, WH_CONNECTION_CLOSE);
	ack(2, 20);
	EXPECT("");
	answer(1);
	EXPECT("ack10-10 0:connection.close ");
}

Test(held, so_does_an_error_of_the_connection)
{
	ack(1, 10);
	receive(wh_bytes_of("\x09\0\x02\0\0\0\0\xce", WH_FRAME_OVERHEAD));
	ack(2, 20);
	EXPECT("");
	answer(1);
	EXPECT("ack10-10 error ");
}

Test(held, also_if_the_control_core_finds_it)
{
	ack(1, 10);
	ask(2, WH_CHANNEL_OPEN);
	ack(2, 20);
	EXPECT("2:channel.open ");
	WH_SEND(control, 0, WH_MSG_RAISE,
		(struct wh_msg_protocol_error){ CONN, 2, .error.code = WH_CHANNEL_ERROR });
	EXPECT("");
	answer(1);
	EXPECT("ack10-10 error ");
}

Test(held, an_error_among_held_frames_drops_the_later_ones)
{
	ack(1, 10);
	receive(wh_bytes_of("\x03\0\x01\0\0\0\0\xce", WH_FRAME_OVERHEAD));
	ack(1, 11);
	answer(1);
	EXPECT("ack10-10 error ");
}

Test(held, a_reset_waits_and_reports_every_unanswered_commit)
{
	open_channel(3);
	run();
	ask(2, WH_TX_COMMIT);
	ask(3, WH_TX_COMMIT);
	ack(1, 10);
	EXPECT("2:tx.commit 3:tx.commit ");
	core.conns.handler.ended(transport.owner, WH_TRANSPORT_BROKEN);
	EXPECT("gone2 ");
	answer(2);
	answer(3);
	EXPECT("gone0 ");
	answer(1);
	EXPECT("ack10-10 closed ");
}

Test(held, a_stop_takes_the_held_acks_before_it_closes)
{
	ack(1, 10);
	WH_SEND(control, 0, WH_MSG_CONN_STATE,
		(struct wh_msg_conn_state){ CONN, WH_CONN_STOPPING });
	EXPECT("");
	cr_assert_eq(wh_sendq_bytes(&transport.out), 0);
	answer(1);
	EXPECT("ack10-10 ");
	cr_assert_gt(wh_sendq_bytes(&transport.out), 0);
}
