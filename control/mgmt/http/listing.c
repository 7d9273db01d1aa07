#include "control/mgmt/http/listing.h"

#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/mgmt/account.h"
#include "control/mgmt/http/calls.h"
#include "control/mgmt/http/paging.h"

#define KEYS_MAX (1 + WH_HTTP_ORDER_COLUMNS)
#define PREFETCHED_LINES 4

/* Owner: its survey. */
struct item {
	struct wh_reader row;
	struct wh_value keys[KEYS_MAX];
};

/* One listing being answered. Columns are given by their place in a row. Owner: wh_http_list,
 * and then perhaps the request. */
struct survey {
	struct wh_generator generator;
	struct wh_http_request *request;
	const struct wh_http_listing *listing; /* until the rows are chosen */
	struct wh_http_layout layout;
	struct wh_http_paging paging;
	size_t keys[KEYS_MAX], key_count, filter[WH_HTTP_FIELD_COLUMNS], owner, name;
	size_t first_key; /* the first in which the items differ */
	bool is_reversed;

	struct wh_result result;
	struct wh_buffer room; /* for the items */
	struct item *items;
	size_t count, visible_count, written;
	max_align_t context[];
};

static void plan_order(struct survey *survey, struct wh_bytes path)
{
	const struct wh_http_kind *kind = survey->listing->kind;

	for (const struct wh_http_field *field = kind->fields; field->path != NULL; field++) {
		const char *column = wh_http_field_column(field);

		if (column != NULL && wh_bytes_equal(path, wh_text(field->path)))
			survey->keys[survey->key_count++] =
				wh_http_layout_column(&survey->layout, column);
	}
	for (size_t at = 0; at < WH_HTTP_ORDER_COLUMNS && kind->order[at] != NULL; at++)
		survey->keys[survey->key_count++] =
			wh_http_layout_column(&survey->layout, kind->order[at]);
}

static bool plan(struct survey *survey)
{
	const struct wh_http_listing *listing = survey->listing;
	struct wh_http_request *request = survey->request;
	struct wh_http_layout *layout = &survey->layout;
	struct wh_bytes none = wh_text("");

	if (!listing->is_nested && !listing->is_single &&
	    !wh_http_paging_read(request, &survey->paging))
		return false;
	layout->cell = (struct wh_http_cell){ .request = request, .context = listing->context };
	wh_http_layout_plan(layout, listing->kind->fields,
			    listing->is_nested ? none : wh_http_query(request, "columns"),
			    listing->is_single);
	plan_order(survey, listing->is_nested ? none : wh_http_query(request, "sort"));
	survey->is_reversed = !listing->is_nested && wh_http_query_is_true(request, "sort_reverse");
	survey->name = wh_http_layout_column(layout, listing->kind->name);
	if (listing->kind->owner != NULL)
		survey->owner = wh_http_layout_column(layout, listing->kind->owner);
	for (size_t at = 0; at < WH_HTTP_FIELD_COLUMNS && listing->filter[at] != NULL; at++)
		survey->filter[at] = wh_http_layout_column(layout, listing->filter[at]);
	return !layout->text.failed || wh_http_unavailable(request);
}

static json_t *command_of(const struct survey *survey)
{
	const struct wh_http_listing *listing = survey->listing;
	json_t *command =
		wh_http_with(wh_http_command(listing->kind->command), "vhost", listing->vhost);

	for (size_t at = 0; at < WH_COUNT_OF(listing->parameters); at++)
		wh_http_with(command, listing->parameters[at].name, listing->parameters[at].value);
	return wh_http_column_list(command, survey->layout.columns, survey->layout.column_count);
}

static bool is_visible(const struct survey *survey, const struct wh_value *row)
{
	const struct wh_http_listing *listing = survey->listing;
	struct wh_http_cell cell = survey->layout.cell;

	if (listing->kind->may_see != NULL &&
	    !listing->kind->may_see(survey->request, row[survey->owner].bytes))
		return false;
	if (listing->filter[0] == NULL)
		return true;
	for (size_t at = 0; at < WH_HTTP_FIELD_COLUMNS; at++)
		cell.values[at] = row[survey->filter[at]];
	return listing->keeps != NULL ? listing->keeps(&cell)
				      : wh_bytes_equal(cell.values[0].bytes, listing->wanted);
}

static bool choose(struct survey *survey)
{
	struct wh_reader rows = wh_result_rows(&survey->result), before = rows;
	struct wh_value row[WH_COLUMNS_MAX];

	/* qsort takes two pointers for each item. */
	if (!wh_buffer_reserve(&survey->room,
			       (survey->result.row_count + 1) * sizeof(struct item)) ||
	    !wh_account_borrow(survey->result.row_count * 2 * sizeof(void *)))
		return wh_http_lack_room(survey->request);
	survey->items = (struct item *)(void *)survey->room.data;
	for (; wh_result_next(&survey->result, &rows, row); before = rows) {
		struct item *item = &survey->items[survey->count];
		bool matches;

		if (!is_visible(survey, row))
			continue;
		if (!wh_http_paging_match(survey->request, &survey->paging, row[survey->name].bytes,
					  &matches))
			return false;
		item->row = before;
		for (size_t at = 0; at < survey->key_count; at++)
			item->keys[at] = row[survey->keys[at]];
		survey->visible_count++;
		survey->count += matches;
	}
	return true;
}

#define COMPARED(a, b) (((a) > (b)) - ((a) < (b)))

/* The values of a column are all of one kind. */
static int compare_values(struct wh_value a, struct wh_value b)
{
	if (wh_value_is_integer(a) && wh_value_is_integer(b))
		return COMPARED(wh_value_integer(a), wh_value_integer(b));
	if (a.kind == WH_VALUE_FLOAT && b.kind == WH_VALUE_FLOAT)
		return COMPARED(wh_value_real(a), wh_value_real(b));

	int order = memcmp(a.bytes.data, b.bytes.data, WH_MIN(a.bytes.size, b.bytes.size));

	return order != 0 ? order : COMPARED(a.bytes.size, b.bytes.size);
}

static int compare_items(const void *first, const void *second, void *context)
{
	const struct item *a = first, *b = second;
	const struct survey *survey = context;
	int order = 0;

	for (size_t at = survey->first_key; at < survey->key_count && order == 0; at++)
		order = compare_values(a->keys[at], b->keys[at]);
	return survey->is_reversed ? COMPARED(0, order) : order;
}

static bool all_agree(const struct survey *survey, size_t key)
{
	for (size_t at = 1; at < survey->count; at++) {
		if (!wh_bytes_equal(survey->items[at].keys[key].bytes,
				    survey->items[0].keys[key].bytes))
			return false;
	}
	return true;
}

/* Most brokers have one virtual host, which would be half of all comparisons. */
static void sort(struct survey *survey)
{
	while (survey->first_key < survey->key_count && all_agree(survey, survey->first_key))
		survey->first_key++;
	qsort_r(survey->items, survey->count, sizeof(struct item), compare_items, survey);
}

static void write_item(struct survey *survey, size_t at)
{
	struct wh_value row[WH_COLUMNS_MAX];

	/* Sorting has scattered the rows. */
	for (size_t line = 0; line < PREFETCHED_LINES && at + 1 < survey->count; line++)
		__builtin_prefetch(survey->items[at + 1].row.left.data + line * WH_CACHE_LINE);
	wh_result_next(&survey->result, &survey->items[at].row, row);
	wh_http_layout_write(&survey->layout, row, &survey->request->out);
}

static void write_items(struct survey *survey, size_t first, size_t end)
{
	wh_emit_open(&survey->request->out, '[');
	for (size_t at = first; at < end; at++)
		write_item(survey, at);
	wh_emit_close(&survey->request->out, ']');
}

static bool write_next(struct wh_generator *generator, struct wh_buffer *out)
{
	struct survey *survey = WH_CONTAINER_OF(generator, struct survey, generator);

	if (survey->written == survey->count) {
		wh_emit_close(out, ']');
		return false;
	}
	write_item(survey, survey->written++);
	return true;
}

static void leave_to_generator(struct survey *survey)
{
	const struct wh_http_listing *listing = survey->listing;

	if (listing->context != NULL)
		survey->layout.cell.context =
			memcpy(survey->context, listing->context, listing->context_bytes);
	wh_emit_open(&survey->request->out, '[');
	survey->request->rest = &survey->generator;
}

static bool write_page(struct survey *survey)
{
	struct wh_buffer *out = &survey->request->out;
	uint64_t page = survey->paging.page, size = survey->paging.size;
	uint64_t page_count = (survey->count + size - 1) / size;
	char reason[128];

	if (page > WH_MAX(page_count, 1)) {
		snprintf(reason, sizeof(reason),
			 "Page out of range, page: %zu page size: %zu, len: %zu", (size_t)page,
			 (size_t)size, survey->count);
		return wh_http_fail_named(survey->request, MHD_HTTP_BAD_REQUEST,
					  "page_out_of_range", reason);
	}

	size_t first = (page - 1) * size, end = WH_MIN(first + size, survey->count);

	wh_emit_open(out, '{');
	wh_emit_integer(wh_emit_key(out, "filtered_count"), (int64_t)survey->count);
	wh_emit_integer(wh_emit_key(out, "item_count"), (int64_t)(end - first));
	wh_emit_integer(wh_emit_key(out, "page"), (int64_t)page);
	wh_emit_integer(wh_emit_key(out, "page_count"), (int64_t)page_count);
	wh_emit_integer(wh_emit_key(out, "page_size"), (int64_t)size);
	wh_emit_integer(wh_emit_key(out, "total_count"), (int64_t)survey->visible_count);
	wh_emit_key(out, "items");
	write_items(survey, first, end);
	wh_emit_close(out, '}');
	return true;
}

static bool write_answer(struct survey *survey)
{
	if (survey->listing->is_single) {
		if (survey->count == 0)
			return wh_http_not_found(survey->request);
		write_item(survey, 0);
		return true;
	}
	sort(survey);
	if (survey->paging.page > 0)
		return write_page(survey);
	if (survey->listing->is_nested ||
	    (survey->listing->context != NULL && survey->listing->context_bytes == 0))
		write_items(survey, 0, survey->count);
	else
		leave_to_generator(survey);
	return true;
}

static void destroy(struct wh_generator *generator)
{
	struct survey *survey = WH_CONTAINER_OF(generator, struct survey, generator);

	wh_result_free(&survey->result);
	wh_buffer_free(&survey->room);
	wh_http_paging_free(&survey->paging);
	wh_buffer_free(&survey->layout.text);
	free(survey);
}

bool wh_http_list(struct wh_http_request *request, const struct wh_http_listing *listing)
{
	struct survey *survey = calloc(1, sizeof(*survey) + listing->context_bytes);

	if (survey == NULL)
		return wh_http_unavailable(request);
	survey->generator = (struct wh_generator){ write_next, destroy };
	survey->request = request;
	survey->listing = listing;

	bool done = plan(survey) && wh_http_call(request, command_of(survey), &survey->result) &&
		    choose(survey) && write_answer(survey);

	if (request->rest != &survey->generator)
		destroy(&survey->generator);
	return done;
}
