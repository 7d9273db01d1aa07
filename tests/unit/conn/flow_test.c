/* Pausing a connection, and the deadlines that go with it. */
#include "tests/unit/conn/fixture.h"

static uint64_t now_us;

TestSuite(flow, .init = open_conn);

static void start_publish(void)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	wh_method_encode(&writer, 1, &(struct wh_method){ WH_BASIC_PUBLISH });
	receive(wh_written(&writer));
	poll_once();
}

static void raise_memory_alarm(void)
{
	WH_SEND(control, 0, WH_MSG_MEMORY_LEVEL,
		(struct wh_msg_memory_level){ WH_MEMORY_ALARM,
					      .block_reason = WH_BLOCKED_FOR_MEMORY });
	poll_once();
}

static bool was_sent_blocked(void)
{
	struct wh_bytes frame = wh_sendq_peek(&transport.out, 0);

	return frame.size > 0 &&
	       wh_get_be32(frame.data + WH_FRAME_HEAD_BYTES) == WH_CONNECTION_BLOCKED;
}

Test(flow, a_client_is_told_at_its_next_publish)
{
	raise_memory_alarm();
	cr_assert_not(was_sent_blocked());
	start_publish();
	cr_assert(was_sent_blocked());
}

static void congest(unsigned to)
{
	while ((ipcs[0].congested & wh_bit(to)) == 0)
		wh_ipc_open(&ipcs[0], to, WH_MSG_PUBLISH, WH_KIB);
}

static void publish_to(const char *queue)
{
	uint8_t frames[2 * WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frames, sizeof(frames));

	wh_method_encode(&writer, 1,
			 &(struct wh_method){ WH_BASIC_PUBLISH, .routing_key = wh_text(queue) });

	uint8_t *end = wh_frame_write_content_header(writer.at, 1, 0, wh_bytes_of("\0", 2));

	receive(wh_bytes_of(frames, (size_t)(end - frames)));
	poll_once();
}

static void discard(void *context, const struct wh_msg *msg)
{
	(void)context, (void)msg;
}

Test(flow, a_congested_core_pauses_only_a_publisher_that_feeds_it)
{
	WH_SEND_WITH_TAIL(control, 0, WH_MSG_ADD_QUEUE, wh_text("near"),
			  (struct wh_msg_route){ wh_id_make(5, 0), wh_id_make(3, 0) });
	WH_SEND_WITH_TAIL(control, 0, WH_MSG_ADD_QUEUE, wh_text("congested"),
			  (struct wh_msg_route){ wh_id_make(6, 1), wh_id_make(3, 0) });
	poll_once();
	congest(1);
	publish_to("near");
	cr_assert_eq(core.conns.traffic.routed, 1);

	publish_to("congested");
	publish_to("near");
	cr_assert_eq(core.conns.traffic.routed, 1);
	cr_assert_gt(transport.held_bytes, 0);

	congest(2);
	wh_ipc_drain(&ipcs[1], discard, NULL);
	poll_once();
	poll_once();
	cr_assert_eq(core.conns.traffic.routed, 3);
}

Test(flow, a_client_that_is_paused_for_ipc_is_told_too)
{
	congest(CONTROL);
	start_publish();
	cr_assert_gt(transport.held_bytes, 0);
	cr_assert_not(was_sent_blocked());
	raise_memory_alarm();
	cr_assert(was_sent_blocked());
}

Test(flow, blocked_input_is_refused_before_it_can_keep_memory_short)
{
	static const uint8_t packet[WH_KIB];

	raise_memory_alarm();
	start_publish();
	while (!transport.refuses_input && transport.held_bytes < BUDGET_BYTES)
		receive(wh_bytes_of(packet, sizeof(packet)));
	poll_once();
	cr_assert(transport.refuses_input);
	cr_assert_gt(transport.held_bytes, 16 * sizeof(packet));
	cr_assert_lt(core.usage.reported_bytes, BUDGET_BYTES / 16);
}

static void pass_seconds(unsigned seconds)
{
	for (; seconds > 0; seconds--) {
		now_us += WH_SECOND_US;
		wh_lcore_tick(&core, now_us);
		poll_once();
	}
}

static void receive_frame_head(enum wh_frame_type type, uint32_t size)
{
	uint8_t head[WH_FRAME_HEAD_BYTES];

	wh_frame_write_head(head, type, 1, size);
	receive(wh_bytes_of(head, sizeof(head)));
}

/* Refuses the client's input for a while. Afterwards the connection holds the start of a large body
 * while memory is needed, so that stall checks apply. */
static void refuse_for(unsigned seconds)
{
	/* The class, the weight, a size of 32 KiB, and no properties. */
	static const uint8_t header[] = { [1] = 60, [10] = 0x80, [14] = WH_FRAME_END };
	static const uint8_t body[3 * WH_KIB];

	pass_seconds(1);
	raise_memory_alarm();
	start_publish();
	receive_frame_head(WH_FRAME_HEADER, sizeof(header) - 1);
	receive(wh_bytes_of(header, sizeof(header)));
	receive_frame_head(WH_FRAME_BODY, sizeof(body) + 2);
	core.conns.input_bytes += BUDGET_BYTES; /* as if other connections held this much */
	receive(wh_bytes_of(body, sizeof(body)));
	cr_assert(transport.refuses_input);
	pass_seconds(seconds);
	WH_SEND(control, 0, WH_MSG_MEMORY_LEVEL,
		(struct wh_msg_memory_level){ WH_MEMORY_OK, .reservation_pending = true });
	poll_once();
	cr_assert(!transport.refuses_input && core.conns.unreserved_bytes > WH_INPUT_BYTES_SMALL);
}

static bool is_being_closed(void)
{
	const struct wh_conn *conn = transport.owner;

	return (conn->flow.paused & wh_bit(WH_PAUSED_CONTROL)) != 0;
}

Test(flow, a_client_has_time_to_send_again_what_was_refused_but_not_for_ever)
{
	refuse_for(20);
	pass_seconds(59);
	cr_assert_not(is_being_closed());
	pass_seconds(7);
	cr_assert(is_being_closed());
}

Test(flow, once_a_client_retransmits_it_has_to_keep_up)
{
	refuse_for(20);
	pass_seconds(10);
	receive(wh_text("x"));
	pass_seconds(3);
	cr_assert_not(is_being_closed());
	pass_seconds(6);
	cr_assert(is_being_closed());
}

Test(flow, heartbeats_that_wait_behind_what_was_refused_are_not_missed)
{
	WH_SEND(control, 0, WH_MSG_CONN_STATE,
		(struct wh_msg_conn_state){ wh_id_make(1, 0), WH_CONN_OPEN, WH_FRAME_MAX_LOWEST,
					    .heartbeat_s = 2 });
	poll_once();
	refuse_for(20);
	WH_SEND(control, 0, WH_MSG_MEMORY_LEVEL, (struct wh_msg_memory_level){ WH_MEMORY_OK });
	pass_seconds(59);
	cr_assert_eq(core.conns.conns.count, 1);
	pass_seconds(7);
	cr_assert_eq(core.conns.conns.count, 0);
}

#define CLOSE_WAIT_US (400 * WH_MILLISECOND_US)

static void begin_stop(void)
{
	WH_SEND(control, 0, WH_MSG_CONN_STATE,
		(struct wh_msg_conn_state){ wh_id_make(1, 0), WH_CONN_STOPPING,
					    .close_wait_us = CLOSE_WAIT_US });
	poll_once();
}

/* Sends this method every 100 ms. Returns how long the connection lasts. */
static uint64_t lasts_us_with(enum wh_method_id method)
{
	uint8_t frame[WH_PLAIN_METHOD_FRAME_MAX];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	wh_method_encode(&writer, 1, &(struct wh_method){ method, .delivery_tag = 1 });
	while (core.conns.conns.count > 0 && now_us < 10 * WH_SECOND_US) {
		receive(wh_written(&writer));
		now_us += 100 * WH_MILLISECOND_US;
		wh_lcore_tick(&core, now_us);
		poll_once();
	}
	return now_us;
}

Test(flow, a_stop_does_not_wait_long_for_a_client_that_settles_nothing)
{
	begin_stop();

	uint64_t lasted_us = lasts_us_with(WH_BASIC_QOS);

	cr_assert(lasted_us >= CLOSE_WAIT_US && lasted_us < 2 * CLOSE_WAIT_US);
}

Test(flow, acks_prolong_a_stop_but_not_for_ever)
{
	begin_stop();

	uint64_t lasted_us = lasts_us_with(WH_BASIC_ACK);

	cr_assert(lasted_us >= WH_CLOSE_OK_US && lasted_us < WH_CLOSE_OK_US + CLOSE_WAIT_US);
}

Test(flow, a_stop_shortens_the_wait_for_a_connection_that_is_closing_already)
{
	WH_SEND(control, 0, WH_MSG_CONN_STATE,
		(struct wh_msg_conn_state){ wh_id_make(1, 0), WH_CONN_CLOSING });
	begin_stop();
	cr_assert_lt(lasts_us_with(WH_BASIC_ACK), 2 * CLOSE_WAIT_US);
}
