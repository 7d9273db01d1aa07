/* The simulator and the fuzzers rely on the client's decoder to notice a broker's bad frames. */
#include <criterion/criterion.h>

#include "dataplane/amqp/client.h"

#define DELIVER_BYTES 24
#define HEADER_BYTES 22

static uint8_t bytes[3 * WH_FRAME_MAX_LOWEST], body[WH_FRAME_MAX_LOWEST];

/* A delivery whose body needs two frames. */
static struct wh_bytes write_delivery(void)
{
	struct wh_writer writer = wh_writer_of(bytes, sizeof(bytes));

	wh_method_encode(&writer, 1, &(struct wh_method){ WH_BASIC_DELIVER });
	cr_assert_eq(wh_written(&writer).size, DELIVER_BYTES);
	wh_amqp_write_content(&writer, 1, wh_bytes_of("\0", 2), wh_bytes_of(body, sizeof(body)),
			      WH_FRAME_MAX_LOWEST);
	return wh_written(&writer);
}

Test(client, a_message_is_decoded_as_its_bytes_arrive)
{
	struct wh_bytes all = write_delivery(), input = { all.data };
	struct wh_amqp_decoder decoder = { 0 };
	struct wh_amqp_frame frame;
	unsigned frames = 0;

	for (size_t left = all.size; left > 0; left--) {
		input.size++;
		frames += wh_amqp_read_frame(&decoder, &input, &frame) && frame.problem == NULL;
	}
	cr_assert(frames == 4 && input.size == 0 && decoder.expected == 0);
	cr_assert_eq(frame.body_offset + frame.content.size, sizeof(body));
}

Test(client, each_breach_of_the_framing_rules_is_reported)
{
	static const struct {
		size_t offset;
		uint8_t byte;
		const char *problem;
	} cases[] = {
		{ 0, WH_FRAME_HEARTBEAT, "not on channel 0" },
		{ 0, WH_FRAME_BODY, "out of order" },
		{ WH_FRAME_HEAD_BYTES, 99, "no such method" },
		{ DELIVER_BYTES - 1, 0, "frame-end" },
		{ DELIVER_BYTES, WH_FRAME_METHOD, "out of order" },
		{ DELIVER_BYTES + 2, 2, "out of order" },                /* the channel */
		{ DELIVER_BYTES + WH_FRAME_HEAD_BYTES, 1, "malformed" }, /* the class */
		{ DELIVER_BYTES + HEADER_BYTES - 5, 1, "too long" },     /* the body size */
	};

	for (size_t at = 0; at < WH_COUNT_OF(cases); at++) {
		struct wh_bytes input = write_delivery();
		struct wh_amqp_decoder decoder = { 0 };
		struct wh_amqp_frame frame;

		bytes[cases[at].offset] = cases[at].byte;
		while (wh_amqp_read_frame(&decoder, &input, &frame) && frame.problem == NULL)
			continue;
		cr_assert(frame.problem != NULL && strstr(frame.problem, cases[at].problem) != NULL,
			  "case %zu", at);
	}
}
