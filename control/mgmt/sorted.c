#include "control/mgmt/sorted.h"

#include <stdlib.h>

#include "control/mgmt/account.h"
#include "control/mgmt/json.h"

#define COMPARED(a, b) (((a) > (b)) - ((a) < (b)))

/* Owner: wh_sorted_has. */
struct search {
	const struct wh_result *result;
	struct wh_bytes first, second;
};

static struct wh_reader row_at(const struct wh_result *result, const void *place)
{
	return wh_reader_of(
		wh_bytes_from(wh_buffer_bytes(&result->rows), *(const uint32_t *)place));
}

static int compare_bytes(struct wh_bytes a, struct wh_bytes b)
{
	int order = memcmp(a.data, b.data, WH_MIN(a.size, b.size));

	return order != 0 ? order : COMPARED(a.size, b.size);
}

static int by_bytes(const void *first, const void *second, void *context)
{
	const struct wh_result *result = context;
	struct wh_reader a = row_at(result, first), b = row_at(result, second);
	int order = 0;

	for (size_t at = 0; at < result->column_count && order == 0; at++)
		order = compare_bytes(wh_read_value(&a).bytes, wh_read_value(&b).bytes);
	return order;
}

static const char *terminated(char text[WH_SHORTSTR_MAX + 1], struct wh_bytes bytes)
{
	bytes.size = WH_MIN(bytes.size, WH_SHORTSTR_MAX);
	*wh_copy((uint8_t *)text, bytes) = '\0';
	return text;
}

static int by_first_column(const void *first, const void *second, void *context)
{
	struct wh_reader row_a = row_at(context, first), row_b = row_at(context, second);
	struct wh_value a = wh_read_value(&row_a), b = wh_read_value(&row_b);
	char texts[2][WH_SHORTSTR_MAX + 1];

	if (a.kind == WH_VALUE_STRING && b.kind == WH_VALUE_STRING)
		return strverscmp(terminated(texts[0], a.bytes), terminated(texts[1], b.bytes));
	if (wh_value_is_integer(a) && wh_value_is_integer(b))
		return COMPARED(wh_value_integer(a), wh_value_integer(b));
	if (a.kind == WH_VALUE_FLOAT && b.kind == WH_VALUE_FLOAT)
		return COMPARED(wh_value_real(a), wh_value_real(b));
	return 0;
}

/* Returns the most that a row takes as JSON. */
static size_t note_places(struct wh_sorted *sorted)
{
	const struct wh_result *result = &sorted->result;
	struct wh_reader rows = wh_result_rows(result);
	struct wh_value row[WH_COLUMNS_MAX];
	size_t most = 0;

	for (uint32_t place = 0; wh_result_next(result, &rows, row);
	     place = (uint32_t)(result->rows.size - rows.left.size)) {
		size_t bytes = 0;

		for (size_t at = 0; at < result->column_count; at++)
			bytes += wh_json_value_cost(row[at]);
		most = WH_MAX(most, bytes);
		wh_buffer_add(&sorted->places, wh_bytes_of(&place, sizeof(place)));
	}
	return most > WH_BUFFER_SMALL_BYTES ? most : 0;
}

bool wh_sorted_init(struct wh_sorted *sorted, struct wh_result *result, enum wh_row_order order)
{
	*sorted = (struct wh_sorted){ *result };
	result->rows = (struct wh_buffer){ 0 };
	result->row_count = 0;
	if (!wh_result_is_good(result) || sorted->result.row_count == 0)
		return wh_result_is_good(result);

	size_t json_bytes = note_places(sorted);

	/* qsort takes a copy of what it sorts. */
	if (sorted->places.failed || !wh_account_borrow(sorted->places.size) ||
	    (json_bytes > 0 && !wh_account_take(json_bytes))) {
		wh_sorted_free(sorted);
		return wh_result_lack_room(result);
	}
	sorted->json_bytes = json_bytes;
	qsort_r(sorted->places.data, sorted->result.row_count, sizeof(uint32_t),
		order == WH_BY_BYTES ? by_bytes : by_first_column, &sorted->result);
	return true;
}

void wh_sorted_free(struct wh_sorted *sorted)
{
	wh_result_free(&sorted->result);
	wh_buffer_free(&sorted->places);
	wh_account_give(sorted->json_bytes);
	sorted->json_bytes = 0;
}

json_t *wh_sorted_json(const struct wh_sorted *sorted, size_t index)
{
	struct wh_reader reader =
		row_at(&sorted->result, sorted->places.data + index * sizeof(uint32_t));
	struct wh_value row[WH_COLUMNS_MAX];

	return wh_result_next(&sorted->result, &reader, row)
		       ? wh_result_row_json(&sorted->result, row)
		       : NULL;
}

static int to_wanted(const void *key, const void *place)
{
	const struct search *search = key;
	struct wh_reader row = row_at(search->result, place);
	int order = compare_bytes(search->first, wh_read_value(&row).bytes);

	return order != 0 || search->result->column_count == 1
		       ? order
		       : compare_bytes(search->second, wh_read_value(&row).bytes);
}

bool wh_sorted_has(const struct wh_sorted *sorted, struct wh_bytes first, struct wh_bytes second)
{
	struct search search = { &sorted->result, first, second };

	return sorted->result.row_count > 0 &&
	       bsearch(&search, sorted->places.data, sorted->result.row_count, sizeof(uint32_t),
		       to_wanted) != NULL;
}
