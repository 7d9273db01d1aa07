#include "control/mgmt/result.h"

#include <stdio.h>

#include "control/mgmt/json.h"
#include "control/mgmt/memory.h"

bool wh_result_next(const struct wh_result *result, struct wh_reader *rows,
		    struct wh_value values[WH_COLUMNS_MAX])
{
	if (rows->left.size == 0)
		return false;
	for (size_t at = 0; at < result->column_count; at++)
		values[at] = wh_read_value(rows);
	return true;
}

void wh_result_filter(struct wh_result *result,
		      bool (*keep)(const struct wh_value *row, const void *context),
		      const void *context)
{
	struct wh_reader rows = wh_result_rows(result), before = rows;
	struct wh_value row[WH_COLUMNS_MAX];

	result->rows.size = result->row_count = 0;
	for (; wh_result_next(result, &rows, row); before = rows) {
		size_t bytes = before.left.size - rows.left.size;

		if (!keep(row, context))
			continue;
		memmove(result->rows.data + result->rows.size, before.left.data, bytes);
		result->rows.size += bytes;
		result->row_count++;
	}
}

json_t *wh_result_row_json(const struct wh_result *result, const struct wh_value *row)
{
	json_t *object = json_object();

	for (size_t at = 0; at < result->column_count; at++)
		json_object_set_new_nocheck(object, result->columns[at], wh_json_value(row[at]));
	return object;
}

size_t wh_result_row_cost(const struct wh_result *result, const struct wh_value *row)
{
	size_t bytes = 0;

	for (size_t at = 0; at < result->column_count; at++)
		bytes += wh_json_value_cost(row[at]);
	return bytes;
}

json_t *wh_result_json(struct wh_result *result)
{
	size_t bytes = result->row_count * WH_JSON_CONTAINER_BYTES;

	WH_FOR_EACH_ROW(row, result)
		bytes += wh_result_row_cost(result, row);
	/* A single row is not charged: it is bounded, and some commands fetch one repeatedly. */
	if (result->row_count > 1 && !wh_mgmt_mem_charge_temp(bytes)) {
		wh_result_no_memory(result);
		return NULL;
	}

	json_t *all = json_array();

	WH_FOR_EACH_ROW(row, result)
		json_array_append_new(all, wh_result_row_json(result, row));
	return all;
}

void wh_result_free(struct wh_result *result)
{
	wh_buffer_free(&result->rows);
	result->row_count = 0;
}

void wh_result_fail(struct wh_result *result, enum wh_outcome outcome, const char *format, ...)
{
	va_list arguments;

	result->outcome = outcome;
	va_start(arguments, format);
	vsnprintf(result->text, sizeof(result->text), format, arguments);
	va_end(arguments);
}

bool wh_result_no_memory(struct wh_result *result)
{
	wh_result_fail(result, WH_UNAVAILABLE, WH_NO_ROOM);
	return false;
}
