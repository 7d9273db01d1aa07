#include "dataplane/amqp/reply.h"
#include "dataplane/lib/utf8.h"
#include "tests/unit/amqp/literal.h"
#include "tests/unit/lib/fixture.h"

/* Encodes in exactly `length` bytes, even where fewer would do. */
static struct wh_bytes encode(uint32_t point, size_t length)
{
	static uint8_t bytes[4];

	for (size_t at = length - 1; at > 0; at--, point >>= 6)
		bytes[at] = 0x80 | (point & 0x3f);
	bytes[0] = (uint8_t)(length == 1 ? point : 0xff00U >> length | point);
	return wh_bytes_of(bytes, length);
}

Test(utf8, only_the_shortest_form_of_a_scalar_value_is_a_character)
{
	static const uint32_t ends[] = { 0, 0x80, 0x800, 0x10000, 0x200000 };

	for (size_t length = 1; length <= 4; length++) {
		for (uint32_t point = 0; point < ends[length]; point++) {
			bool valid = point >= ends[length - 1] && point <= 0x10ffff &&
				     (point < 0xd800 || point > 0xdfff);

			CHECK(wh_utf8_character(encode(point, length)) == (valid ? length : 0));
		}
	}
}

Test(utf8, the_prefix_stops_at_the_first_broken_character)
{
	cr_assert_eq(wh_utf8_prefix(LITERAL("")), 0);
	cr_assert_eq(wh_utf8_prefix(LITERAL("z\xe2\x82\xac")), 4);
	cr_assert_eq(wh_utf8_prefix(LITERAL("z\xe2\x82")), 1);
	cr_assert_eq(wh_utf8_prefix(LITERAL("z\xe2\x82z")), 1);
	cr_assert_eq(wh_utf8_prefix(LITERAL("z\x80z")), 1);
	cr_assert_eq(wh_utf8_prefix(LITERAL("z\xff\x80\x80\x80\x80\x80\x80\x80")), 1);
}

Test(reply, the_text_starts_with_the_name_of_the_code)
{
	struct wh_error error = wh_error_of(WH_NOT_FOUND, 7, "no queue '%s'", "q");

	cr_assert(wh_bytes_equal(wh_error_text(&error), wh_text("NOT_FOUND - no queue 'q'")));
	cr_assert_eq(error.code, 404);
	cr_assert_eq(error.method, 7);
}

Test(reply, quoted_bytes_that_are_not_utf8_become_question_marks)
{
	struct wh_error error = wh_error_of(WH_NOT_FOUND, 0, "%s", "\xff\xc3\xa9\xc3");

	cr_assert_str_eq(error.text, "NOT_FOUND - ?\xc3\xa9?");
}

Test(reply, a_long_text_is_cut_to_a_short_string_of_whole_characters)
{
	for (int padding = 230; padding < 260; padding++) {
		struct wh_error error = wh_error_of(WH_NOT_FOUND, 0, "%*s%s", padding, "",
						    "\xf0\x9f\x90\x87\xf0\x9f\x90\x87");

		CHECK(error.text_bytes == WH_MIN(12 + padding + 8, WH_SHORTSTR_MAX));
		CHECK(wh_utf8_prefix(wh_error_text(&error)) == error.text_bytes);
	}
}

Test(reply, only_soft_errors_spare_the_connection)
{
	cr_assert(wh_error_is_soft(&(struct wh_error){ .code = WH_RESOURCE_LOCKED }));
	cr_assert_not(wh_error_is_soft(&(struct wh_error){ .code = WH_FRAME_ERROR }));
	cr_assert_not(wh_error_is_soft(&(struct wh_error){ .code = WH_CONNECTION_FORCED }));
}
