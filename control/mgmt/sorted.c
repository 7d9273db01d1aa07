#include "control/mgmt/sorted.h"

#include <stdlib.h>

#include "control/mgmt/memory.h"

/* The key for bsearch. Owner: wh_sorted_has. */
struct search {
	const struct wh_result *result;
	struct wh_bytes first, second;
};

static struct wh_reader row_at(const struct wh_result *result, const void *offset)
{
	return wh_reader_of(
		wh_bytes_from(wh_buffer_bytes(&result->rows), *(const uint32_t *)offset));
}

static int by_bytes(const void *first, const void *second, void *context)
{
	const struct wh_result *result = context;
	struct wh_reader a = row_at(result, first), b = row_at(result, second);
	int order = 0;

	for (size_t at = 0; at < result->column_count && order == 0; at++)
		order = wh_sorted_compare(wh_read_value(&a).bytes, wh_read_value(&b).bytes);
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
		return WH_THREE_WAY(wh_value_integer(a), wh_value_integer(b));
	if (a.kind == WH_VALUE_FLOAT && b.kind == WH_VALUE_FLOAT)
		return WH_THREE_WAY(wh_value_real(a), wh_value_real(b));
	return 0;
}

/* Records each row's offset. Returns the largest row's size as a tree, or 0 if that is small. */
static size_t index_rows(struct wh_sorted *sorted)
{
	const struct wh_result *result = &sorted->result;
	struct wh_reader rows = wh_result_rows(result);
	struct wh_value row[WH_COLUMNS_MAX];
	size_t most = 0;

	for (uint32_t offset = 0; wh_result_next(result, &rows, row);
	     offset = (uint32_t)(result->rows.size - rows.left.size)) {
		size_t bytes = wh_result_row_cost(result, row);

		most = WH_MAX(most, bytes);
		wh_buffer_add(&sorted->offsets, wh_bytes_of(&offset, sizeof(offset)));
	}
	return most > WH_BUFFER_SMALL_BYTES ? most : 0;
}

bool wh_sorted_init(struct wh_sorted *sorted, struct wh_result *result, enum wh_row_order order)
{
	*sorted = (struct wh_sorted){ *result };
	result->rows = (struct wh_buffer){ 0 };
	result->row_count = 0;
	if (!wh_result_ok(result) || sorted->result.row_count == 0)
		return wh_result_ok(result);

	size_t json_bytes = index_rows(sorted);

	/* qsort allocates a copy of the array. */
	if (sorted->offsets.failed || !wh_mgmt_mem_charge_temp(sorted->offsets.size) ||
	    (json_bytes > 0 && !wh_mgmt_mem_charge(json_bytes))) {
		wh_sorted_free(sorted);
		return wh_result_no_memory(result);
	}
	sorted->json_bytes = json_bytes;
	qsort_r(sorted->offsets.data, sorted->result.row_count, sizeof(uint32_t),
		order == WH_BY_BYTES ? by_bytes : by_first_column, &sorted->result);
	return true;
}

void wh_sorted_free(struct wh_sorted *sorted)
{
	wh_result_free(&sorted->result);
	wh_buffer_free(&sorted->offsets);
	wh_mgmt_mem_uncharge(sorted->json_bytes);
	sorted->json_bytes = 0;
}

json_t *wh_sorted_json(const struct wh_sorted *sorted, size_t index)
{
	struct wh_reader reader =
		row_at(&sorted->result, sorted->offsets.data + index * sizeof(uint32_t));
	struct wh_value row[WH_COLUMNS_MAX];

	return wh_result_next(&sorted->result, &reader, row)
		       ? wh_result_row_json(&sorted->result, row)
		       : NULL;
}

static int compare_to_key(const void *key, const void *offset)
{
	const struct search *search = key;
	struct wh_reader row = row_at(search->result, offset);
	int order = wh_sorted_compare(search->first, wh_read_value(&row).bytes);

	return order != 0 || search->result->column_count == 1
		       ? order
		       : wh_sorted_compare(search->second, wh_read_value(&row).bytes);
}

bool wh_sorted_has(const struct wh_sorted *sorted, struct wh_bytes first, struct wh_bytes second)
{
	struct search search = { &sorted->result, first, second };

	return sorted->result.row_count > 0 &&
	       bsearch(&search, sorted->offsets.data, sorted->result.row_count, sizeof(uint32_t),
		       compare_to_key) != NULL;
}
