#include "control/mgmt/cli/backup.h"

#include <limits.h>
#include <unistd.h>

#include "control/mgmt/json.h"

bool wh_backup_complete(json_t *command, const json_t *request, struct wh_result *result)
{
	static const char *const names[] = { "id", "copied", "cancel" };

	(void)result;
	for (size_t at = 0; at < WH_COUNT_OF(names); at++)
		json_object_set(command, names[at], json_object_get(request, names[at]));
	return true;
}

/* A path need not be UTF-8, so it travels as an array of bytes. */
static void append_bytes(json_t *array, struct wh_bytes bytes)
{
	for (size_t at = 0; at < bytes.size; at++)
		json_array_append_new(array, json_integer(bytes.data[at]));
}

json_t *wh_backup_reply(struct wh_result *result, const json_t *request)
{
	struct wh_reader row = wh_result_rows(result);
	char current[PATH_MAX];

	(void)request;
	if (result->row_count == 0)
		return json_pack("{s{}}", "fields");

	struct wh_value table = wh_read_value(&row);
	struct wh_bytes given = wh_table_find(table.bytes, "directory").bytes;
	json_t *fields = wh_json_value(table), *path = json_array();

	/* wirehare-ctl has another working directory. */
	if (!wh_bytes_start_with(given, wh_text("/")) && getcwd(current, sizeof(current)) != NULL) {
		append_bytes(path, wh_text(current));
		append_bytes(path, wh_text("/"));
	}
	append_bytes(path, given);
	json_object_set_new(fields, "directory", path);
	return json_pack("{so}", "fields", fields);
}
