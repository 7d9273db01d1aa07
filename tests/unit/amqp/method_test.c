#include "dataplane/amqp/method.h"

#include <stdlib.h>

#include "dataplane/amqp/frame.h"
#include "tests/unit/amqp/literal.h"
#include "tests/unit/lib/fixture.h"

#define FRAME_BYTES 2048

/* methods.def is read twice: to give each field a random value, and to compare them. */
#define NO_FIELDS (void)0
#define BIT(member) (method->member = draw(2))
#define U8(member) (method->member = draw(UINT64_MAX))
#define U16 U8
#define U32 U8
#define U64 U8
#define SHORTSTR(member) (method->member = any_text())
#define NAME SHORTSTR
#define LONGSTR SHORTSTR
#define TABLE(member) (method->member = draw(2) ? LITERAL("\1kt\1") : LITERAL(""))

static struct wh_bytes any_text(void)
{
	static uint8_t letters[2 * WH_SHORTSTR_MAX];
	size_t size = draw_magnitude(8);

	for (size_t at = 0; at < sizeof(letters); at++)
		letters[at] = 'a' + at % 26;
	return wh_bytes_of(letters + draw(WH_SHORTSTR_MAX), size);
}

#define METHOD(constant, name, class_id, method_id, ...)      \
	static void fill_##constant(struct wh_method *method) \
	{                                                     \
		method->id = WH_##constant;                   \
		__VA_ARGS__;                                  \
	}
#include "dataplane/amqp/methods.def"
#undef METHOD

static void (*const fillers[])(struct wh_method *method) = {
#define METHOD(constant, ...) fill_##constant,
#include "dataplane/amqp/methods.def"
#undef METHOD
};

#undef BIT
#undef U8
#undef SHORTSTR
#undef TABLE
#define BIT(member) check(a->member == b->member, #member)
#define U8 BIT
#define SHORTSTR(member) check(wh_bytes_equal(a->member, b->member), #member)
#define TABLE SHORTSTR

static void check(bool same, const char *member)
{
	if (!same)
		cr_assert_fail("%s has changed", member);
}

static void compare(const struct wh_method *a, const struct wh_method *b)
{
	BIT(id);
#define METHOD(constant, name, class_id, method_id, ...) __VA_ARGS__;
#include "dataplane/amqp/methods.def"
#undef METHOD
}

static struct wh_bytes encode(const struct wh_method *method)
{
	static uint8_t frame[FRAME_BYTES];
	struct wh_writer writer = wh_writer_of(frame, sizeof(frame));

	wh_method_encode(&writer, 0x0102, method);
	CHECK(!writer.failed);
	return wh_written(&writer);
}

static struct wh_bytes payload_of(struct wh_bytes frame)
{
	return wh_bytes_of(frame.data + WH_FRAME_HEAD_BYTES, frame.size - WH_FRAME_OVERHEAD);
}

static bool decodes(struct wh_bytes payload)
{
	/* A block of exactly this size lets AddressSanitizer see a read past its end. */
	uint8_t *copy = malloc(WH_MAX(payload.size, 1));
	struct wh_method method;

	wh_copy(copy, payload);

	bool decoded = wh_method_decode(wh_bytes_of(copy, payload.size), &method) == NULL;

	free(copy);
	return decoded;
}

Test(method, every_method_survives_a_round_trip)
{
	for (size_t trial = 0; trial < 50 * WH_COUNT_OF(fillers); trial++) {
		struct wh_method sent = { 0 }, received;

		fillers[trial % WH_COUNT_OF(fillers)](&sent);
		CHECK(wh_method_decode(payload_of(encode(&sent)), &received) == NULL);
		compare(&sent, &received);
	}
}

Test(method, every_truncation_and_a_trailing_byte_are_refused)
{
	for (size_t trial = 0; trial < 5 * WH_COUNT_OF(fillers); trial++) {
		struct wh_method method = { 0 };

		fillers[trial % WH_COUNT_OF(fillers)](&method);

		struct wh_bytes payload = payload_of(encode(&method));

		for (size_t size = 0; size <= payload.size + 1; size++)
			CHECK(decodes(wh_bytes_of(payload.data, size)) == (size == payload.size));
	}
}

Test(method, a_declare_is_laid_out_as_the_specification_says)
{
	struct wh_method declare = { WH_QUEUE_DECLARE, .queue = wh_text("q"), .durable = true,
				     .no_wait = true, .arguments = LITERAL("\1kV") };

	cr_assert(wh_bytes_equal(encode(&declare), LITERAL("\1\1\2\0\0\0\x10"
							   "\0\x32\0\x0a"
							   "\0\0\1q\x12"
							   "\0\0\0\3\1kV\xce")));
}

Test(method, an_unknown_id_is_refused_and_reported)
{
	struct wh_method method;

	cr_assert_not_null(wh_method_decode(LITERAL("\0\x3c\0\x63"), &method));
	cr_assert_eq(method.id, 60 << 16 | 99);
	cr_assert_null(wh_method_name(method.id));
	cr_assert_str_eq(wh_method_name(WH_BASIC_GET_OK), "basic.get-ok");
}

Test(method, a_name_must_be_utf8_but_a_routing_key_need_not)
{
	struct wh_method get = { WH_BASIC_GET, .queue = LITERAL("\xff") };
	struct wh_method publish = { WH_BASIC_PUBLISH, .routing_key = LITERAL("\xff") };

	cr_assert_not(decodes(payload_of(encode(&get))));
	cr_assert(decodes(payload_of(encode(&publish))));
}

Test(method, a_malformed_table_is_refused)
{
	struct wh_method declare = { WH_QUEUE_DECLARE, .arguments = LITERAL("\1k?") };

	cr_assert_not(decodes(payload_of(encode(&declare))));
}

Test(method, encoding_into_too_little_room_fails_without_overrunning_it)
{
	struct wh_method get = { WH_BASIC_GET, .queue = wh_text("orders") };

	for (size_t room = 0; room < encode(&get).size; room++) {
		uint8_t frame[64] = { 0 };
		struct wh_writer writer = wh_writer_of(frame, room);

		wh_method_encode(&writer, 1, &get);
		CHECK(writer.failed);
		for (size_t at = room; at < sizeof(frame); at++)
			CHECK(frame[at] == 0);
	}
}
