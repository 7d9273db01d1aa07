#include "control/admin/result.h"

#include <stdio.h>
#include <stdlib.h>

#include "control/admin/json.h"

bool wh_result_next(const struct wh_result *result, struct wh_reader *rows,
		    struct wh_value values[WH_COLUMNS_MAX])
{
	if (rows->left.size == 0)
		return false;
	for (size_t at = 0; at < result->column_count; at++)
		values[at] = wh_read_value(rows);
	return true;
}

json_t *wh_result_json(const struct wh_result *result)
{
	struct wh_value values[WH_COLUMNS_MAX];
	json_t *all = json_array();

	for (struct wh_reader rows = wh_result_rows(result);
	     wh_result_next(result, &rows, values);) {
		json_t *row = json_object();

		for (size_t at = 0; at < result->column_count; at++)
			json_object_set_new_nocheck(row, result->columns[at],
						    wh_json_value(values[at]));
		json_array_append_new(all, row);
	}
	return all;
}

void wh_result_free(struct wh_result *result)
{
	free(result->rows);
	result->rows = NULL;
	result->bytes = result->capacity = result->row_count = 0;
}

void wh_result_fail(struct wh_result *result, enum wh_outcome outcome, const char *format, ...)
{
	va_list arguments;

	result->outcome = outcome;
	va_start(arguments, format);
	vsnprintf(result->text, sizeof(result->text), format, arguments);
	va_end(arguments);
}
