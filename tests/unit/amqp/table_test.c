#include "dataplane/amqp/table.h"

#include "tests/unit/amqp/literal.h"
#include "tests/unit/lib/fixture.h"

static struct wh_value value_of(struct wh_bytes bytes)
{
	struct wh_reader reader = wh_reader_of(bytes);
	struct wh_value value = wh_read_value(&reader);

	CHECK(wh_reader_done(&reader));
	return value;
}

static const char every_type[] = "\1aV\1bt\1\1cb\1\1dB\1\1es12\1fu12\1gI1234\1hi1234"
				 "\1il12345678\1jL12345678\1kT12345678\1lD\0021234\1mf1234"
				 "\1nd12345678\1oS\0\0\0\2hi\1px\0\0\0\1\xff\1qA\0\0\0\3Vt\0"
				 "\1rF\0\0\0\3\1zV";

Test(table, every_type_is_read_as_its_kind)
{
	static const enum wh_value_kind kinds[] = {
		WH_VALUE_VOID,   WH_VALUE_BOOLEAN,  WH_VALUE_SIGNED,    WH_VALUE_UNSIGNED,
		WH_VALUE_SIGNED, WH_VALUE_UNSIGNED, WH_VALUE_SIGNED,    WH_VALUE_UNSIGNED,
		WH_VALUE_SIGNED, WH_VALUE_SIGNED,   WH_VALUE_TIMESTAMP, WH_VALUE_DECIMAL,
		WH_VALUE_FLOAT,  WH_VALUE_FLOAT,    WH_VALUE_STRING,    WH_VALUE_BYTES,
		WH_VALUE_ARRAY,  WH_VALUE_TABLE,
	};

	cr_assert(wh_table_valid(LITERAL(every_type)));
	for (size_t at = 0; at < WH_COUNT_OF(kinds); at++) {
		char name[] = { (char)('a' + at), 0 };

		cr_assert_eq(wh_table_find(LITERAL(every_type), name).kind, kinds[at], "%s", name);
	}
}

Test(table, a_truncation_is_valid_only_between_entries)
{
	struct wh_reader reader = wh_reader_of(LITERAL(every_type));
	struct wh_table_entry entry;
	size_t size = 0;

	while (wh_table_next(&reader, &entry)) {
		CHECK(wh_table_valid(wh_bytes_of(every_type, size)));
		while (++size < LITERAL(every_type).size - reader.left.size)
			CHECK(!wh_table_valid(wh_bytes_of(every_type, size)));
	}
	cr_assert_eq(size, LITERAL(every_type).size);
}

Test(table, no_other_type_letter_is_accepted)
{
	for (unsigned letter = 0; letter <= UINT8_MAX; letter++) {
		uint8_t bytes[16] = { letter };
		struct wh_reader reader = wh_reader_of(wh_bytes_of(bytes, sizeof(bytes)));
		bool known = letter != 0 && strchr("VtbBsuIilLTDfdSxAF", (int)letter) != NULL;

		CHECK((wh_read_value(&reader).kind != WH_VALUE_INVALID) == known);
	}
}

Test(table, integers_keep_their_sign_at_every_width)
{
	cr_assert_eq(wh_value_integer(value_of(LITERAL("b\xfe"))), -2);
	cr_assert_eq(wh_value_integer(value_of(LITERAL("B\xfe"))), 254);
	cr_assert_eq(wh_value_integer(value_of(LITERAL("s\x80\0"))), INT16_MIN);
	cr_assert_eq(wh_value_integer(value_of(LITERAL("u\x80\0"))), 32768);
	cr_assert_eq(wh_value_integer(value_of(LITERAL("I\x7f\xff\xff\xff"))), INT32_MAX);
	cr_assert_eq(wh_value_integer(value_of(LITERAL("i\xff\xff\xff\xff"))), UINT32_MAX);
	cr_assert_eq(wh_value_integer(value_of(LITERAL("l\x80\0\0\0\0\0\0\0"))), INT64_MIN);
}

Test(table, reals_are_read_in_all_three_forms)
{
	cr_assert_eq(wh_value_real(value_of(LITERAL("f\x3f\xc0\0\0"))), 1.5);
	cr_assert_eq(wh_value_real(value_of(LITERAL("d\xc0\x04\0\0\0\0\0\0"))), -2.5);
	cr_assert_eq(wh_value_real(value_of(LITERAL("D\2\0\0\0\x7d"))), 1.25);
}

static bool nesting_is_valid(size_t depth, bool arrays)
{
	uint8_t bytes[16 * WH_TABLE_DEPTH_MAX], *begins[WH_TABLE_DEPTH_MAX + 1];
	struct wh_writer writer = wh_writer_of(bytes, sizeof(bytes));

	for (size_t level = 0; level < depth; level++) {
		if (level == 0 || !arrays)
			wh_entry(&writer, "inner");
		begins[level] =
			arrays ? wh_write_array_begin(&writer) : wh_write_table_begin(&writer);
	}
	for (size_t level = 0; level < depth; level++)
		wh_write_sized_end(&writer, begins[level]);
	wh_write_boolean(wh_entry(&writer, "after"), true);
	CHECK(!writer.failed);
	return wh_table_valid(wh_written(&writer));
}

Test(table, nesting_is_accepted_up_to_the_limit_and_no_further)
{
	cr_assert(nesting_is_valid(WH_TABLE_DEPTH_MAX, false));
	cr_assert(nesting_is_valid(WH_TABLE_DEPTH_MAX, true));
	cr_assert_not(nesting_is_valid(WH_TABLE_DEPTH_MAX + 1, false));
	cr_assert_not(nesting_is_valid(WH_TABLE_DEPTH_MAX + 1, true));
}

Test(table, a_value_may_not_reach_out_of_its_container)
{
	cr_assert(wh_table_valid(LITERAL("\1aA\0\0\0\2t\1\0V")));
	cr_assert_not(wh_table_valid(LITERAL("\1aA\0\0\0\1t\0V")));
}

Test(table, what_is_written_is_found_and_the_first_of_a_name_wins)
{
	uint8_t bytes[128];
	struct wh_writer writer = wh_writer_of(bytes, sizeof(bytes));

	wh_write_integer(wh_entry(&writer, "count"), -7);
	wh_write_integer(wh_entry(&writer, "count"), 8);
	wh_write_string(wh_entry(&writer, "text"), wh_text("hello"));
	wh_write_table(wh_entry(&writer, "table"), LITERAL("\4flagt\1"));

	struct wh_bytes table = wh_written(&writer);

	cr_assert_eq(wh_value_integer(wh_table_find(table, "count")), -7);
	cr_assert(wh_bytes_equal(wh_table_find(table, "text").bytes, wh_text("hello")));
	cr_assert(wh_value_is_true(wh_table_find(wh_table_find(table, "table").bytes, "flag")));
	cr_assert_eq(wh_table_find(table, "flag").kind, WH_VALUE_INVALID);
}
