/* Tests the JSON writer's escaping, numbers and limits. */
#include <criterion/criterion.h>
#include <math.h>

#include "control/mgmt/json_writer.h"

static void expect(struct wh_buffer *out, const char *text)
{
	wh_jsonw_finish(out);
	cr_expect(wh_bytes_equal(wh_buffer_bytes(out), wh_text(text)), "got %.*s, not %s",
		  WH_BYTES_ARGS(wh_buffer_bytes(out)), text);
	wh_buffer_free(out);
}

static void expect_parsed(struct wh_buffer *out, json_t *wanted)
{
	wh_jsonw_finish(out);

	json_t *got = json_loadb((const char *)out->data, out->size,
				 JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

	cr_assert(json_equal(got, wanted), "got %.*s", WH_BYTES_ARGS(wh_buffer_bytes(out)));
	json_decref(got);
	json_decref(wanted);
	wh_buffer_free(out);
}

Test(json_writer, any_two_bytes_read_back_as_text)
{
	for (unsigned pair = 0; pair <= UINT16_MAX; pair++) {
		uint8_t bytes[] = { (uint8_t)(pair >> 8), (uint8_t)pair };
		struct wh_buffer out = { 0 };

		wh_jsonw_string(&out, wh_bytes_of(bytes, sizeof(bytes)));
		expect_parsed(&out, wh_json_text(wh_bytes_of(bytes, sizeof(bytes))));
	}
}

Test(json_writer, numbers_at_their_limits_stay_json)
{
	uint8_t items[64];
	struct wh_writer writer = wh_writer_of(items, sizeof(items));
	struct wh_buffer out = { 0 };

	wh_write_integer(&writer, INT64_MIN);
	wh_write_real(&writer, NAN);
	wh_write_real(&writer, -INFINITY);
	wh_write_real(&writer, 3);
	wh_jsonw_value(&out, (struct wh_value){ WH_VALUE_ARRAY, wh_written(&writer) });
	expect(&out, "[-9223372036854775808,null,null,3.0]");
	wh_jsonw_rate(&out, 9.96);
	wh_jsonw_rate(&out, NAN);
	expect(&out, "10.0,0.0");
}

Test(json_writer, deepest_table_is_written_whole)
{
	uint8_t entries[8 * WH_TABLE_DEPTH_MAX], *begins[WH_TABLE_DEPTH_MAX];
	struct wh_writer writer = wh_writer_of(entries, sizeof(entries));
	struct wh_buffer out = { 0 };

	for (size_t depth = 0; depth < WH_TABLE_DEPTH_MAX; depth++)
		begins[depth] = wh_write_table_begin(wh_entry(&writer, ","));
	for (size_t depth = 0; depth < WH_TABLE_DEPTH_MAX; depth++)
		wh_write_sized_end(&writer, begins[depth]);
	cr_assert_eq(wh_table_depth(wh_written(&writer)), WH_TABLE_DEPTH_MAX);
	wh_jsonw_value(&out, (struct wh_value){ WH_VALUE_TABLE, wh_written(&writer) });
	expect_parsed(&out, wh_json_table(wh_written(&writer)));
}

Test(json_writer, buffer_beyond_its_bound_takes_nothing_more)
{
	struct wh_buffer out = { 0 };

	wh_jsonw_integer(&out, 1);
	cr_assert_not(wh_buffer_reserve(&out, WH_BUFFER_BYTES_MAX));
	wh_jsonw_close(&out, ']');
	cr_assert(out.failed);
	expect(&out, "1,");
}
