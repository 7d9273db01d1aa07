#include <math.h>

#include "tests/unit/route/fixture.h"

#define BINDINGS 64
#define TABLE_BYTES 256
#define LARGE (INT64_C(1) << 53)

/* The reference: a plain scan of one binding, which the index has to agree with. */
static bool scan_matches(struct wh_bytes arguments, struct wh_bytes headers)
{
	struct wh_bytes mode = wh_table_find(arguments, "x-match").bytes;
	bool any = wh_bytes_start_with(mode, wh_text("any")), with_x = mode.size > strlen("any");
	struct wh_reader reader = wh_reader_of(arguments);
	struct wh_table_entry wanted;

	while (wh_table_next(&reader, &wanted)) {
		if (with_x ? wh_bytes_equal(wanted.name, wh_text("x-match"))
			   : wh_bytes_start_with(wanted.name, wh_text("x-")))
			continue;

		struct wh_value found = wh_table_find_bytes(headers, wanted.name);
		bool matches = wanted.value.kind == WH_VALUE_VOID
				       ? found.kind != WH_VALUE_INVALID
				       : wh_value_equal(wanted.value, found);

		if (matches == any)
			return any;
	}
	return !any;
}

static void write_any_value(struct wh_writer *writer)
{
	static const int64_t integers[] = {
		0, 1, -1, 255, LARGE - 1, LARGE, LARGE + 1, -LARGE - 1, INT64_MAX, INT64_MAX - 1
	};
	static const double reals[] = { 0.0, -0.0, 1, 0.5, 255, 0x1p53, -0x1p53, 0x1p63, NAN };
	static const char letters[] = "tbBsuIilLTD", widths[] = { 1, 1, 1, 2, 2, 4, 4, 8, 8, 8, 5 };
	size_t kind = draw(sizeof(widths) + 7);
	float single = (float)reals[draw(WH_COUNT_OF(reals))];
	uint32_t bits;

	memcpy(&bits, &single, sizeof(bits));
	if (kind < sizeof(widths)) {
		wh_write_number(writer, (uint8_t)letters[kind], 1);
		wh_write_number(writer, (uint64_t)integers[draw(WH_COUNT_OF(integers))],
				(size_t)widths[kind]);
	} else if (kind == sizeof(widths)) {
		wh_write_real(writer, reals[draw(WH_COUNT_OF(reals))]);
	} else if (kind == sizeof(widths) + 1) {
		wh_write_number(writer, 'f', 1);
		wh_write_number(writer, bits, sizeof(bits));
	} else if (kind < sizeof(widths) + 4) {
		wh_write_void(writer);
	} else {
		size_t type = draw(4);

		wh_write_number(writer, (uint8_t) "SxAF"[type], 1);
		wh_write_longstr(writer, wh_text(type < 3 && draw(2) == 0 ? "V" : ""));
	}
}

static struct wh_bytes any_table(uint8_t *buffer, size_t entries)
{
	static const char *const names[] = { "", "a", "b", "ab", "x-a" };
	static const char *const modes[] = { "all", "any", "all-with-x", "any-with-x" };
	struct wh_writer writer = wh_writer_of(buffer, TABLE_BYTES);

	if (draw(5) > 0)
		wh_write_string(wh_entry(&writer, "x-match"), wh_text(modes[draw(4)]));
	for (; entries > 0; entries--)
		write_any_value(wh_entry(&writer, names[draw(WH_COUNT_OF(names))]));
	return wh_written(&writer);
}

static bool was_found(wh_id queue)
{
	const struct wh_destination *found = wh_idmap_get(&routes.destinations, queue);

	return found->visited == routes.match;
}

Test(headers, the_index_agrees_with_a_scan_while_bindings_come_and_go)
{
	static struct {
		wh_id queue, id;
		struct wh_bytes arguments;
		uint8_t buffer[TABLE_BYTES];
	} all[BINDINGS];
	uint8_t buffer[TABLE_BYTES];
	size_t matches = 0, trials = 30000;

	open_routes(WH_EXCHANGE_HEADERS);
	for (size_t trial = 0; trial < trials; trial++) {
		size_t at = trial < BINDINGS ? trial : draw(BINDINGS);
		struct wh_bytes headers = any_table(buffer, draw(9));

		if (trial < BINDINGS)
			all[at].queue = add_queue();
		else
			unroute(all[at].id);
		all[at].arguments = any_table(all[at].buffer, draw(4));
		all[at].id = add_binding(all[at].queue, "", all[at].arguments, 0);
		match("", headers);
		for (at = 0; at < BINDINGS && at <= trial; at++)
			CHECK(was_found(all[at].queue) == scan_matches(all[at].arguments, headers));
		matches += routes.found.count;
	}
	cr_assert(matches > trials * BINDINGS / 8 && matches < trials * BINDINGS / 2);
	for (size_t at = 0; at < BINDINGS; at++) {
		unroute(all[at].queue);
		unroute(all[at].id);
	}
	close_routes();
}

/* These tables share the values of two headers, and differ in a third. */
static struct wh_bytes tenant(uint8_t *buffer, const char *mode, const char *shared, int64_t number)
{
	struct wh_writer writer = wh_writer_of(buffer, TABLE_BYTES);

	wh_write_string(wh_entry(&writer, "x-match"), wh_text(mode));
	wh_write_string(wh_entry(&writer, "a"), wh_text(shared));
	wh_write_integer(wh_entry(&writer, "tenant"), number);
	wh_write_string(wh_entry(&writer, "z"), wh_text(shared));
	return wh_written(&writer);
}

static void expect_few_steps(const char *mode, const char *published, int64_t first)
{
	uint8_t buffer[TABLE_BYTES];

	open_routes(WH_EXCHANGE_HEADERS);
	for (int64_t number = first; number < first + 10000; number++)
		add_binding(add_queue(), "", tenant(buffer, mode, "bound", number), 0);
	cr_assert_lt(match("", tenant(buffer, mode, published, first + 77)), 40);
	cr_assert_eq(routes.found.count, 1);
	cr_assert_lt(match("", tenant(buffer, mode, published, first - 1)), 40);
	cr_assert_eq(routes.found.count, 0);
}

Test(headers, bindings_that_do_not_match_cost_nothing)
{
	expect_few_steps("all", "bound", 0);
	expect_few_steps("all-with-x", "bound", INT64_C(1) << 62);
	expect_few_steps("any", "other", 0);
}
