#include "control/mgmt/cli/shovels.h"

#include "control/mgmt/format.h"
#include "control/mgmt/shovel/shovels.h"

static const char *const columns[][2] = {
	{ "name" },
	{ "vhost" },
	{ "type" },
	{ "state" },
	{ "source_protocol", "src_protocol" },
	{ "source", "src_uri" },
	{ "source_queue", "src_queue" },
	{ "destination_protocol", "dest_protocol" },
	{ "destination", "dest_uri" },
	{ "destination_queue", "dest_queue" },
	{ "termination_reason", "reason" },
	{ "last_changed", "timestamp" },
	{ "blocked_status" },
	{ "forwarded" },
	{ "pending" },
	{ "remaining" },
};

static json_t *row_of(const json_t *status)
{
	json_t *row = json_object();

	for (size_t at = 0; at < WH_COUNT_OF(columns); at++) {
		json_t *value = json_object_get(status, columns[at][1] ?: columns[at][0]);

		json_object_set_new(row, columns[at][0], json_incref(value) ?: json_string(""));
	}
	return row;
}

json_t *wh_cli_shovel_status(struct wh_mgmt_rpc *rpc, json_t *command, struct wh_result *result)
{
	json_t *rows = wh_shovels_status(rpc, json_object_get(command, "vhost"), result);

	if (rows == NULL)
		return NULL;

	json_t *names = json_array();

	for (size_t at = 0; at < WH_COUNT_OF(columns); at++)
		json_array_append_new(names, json_string(columns[at][0]));
	for (size_t at = 0; at < json_array_size(rows); at++)
		json_array_set_new(rows, at, row_of(json_array_get(rows, at)));
	return json_pack("{so so}", "columns", names, "rows", rows);
}

json_t *wh_cli_restart_shovel(struct wh_mgmt_rpc *rpc, json_t *command, struct wh_result *result)
{
	const char *name = wh_json_get_str(command, "name");

	if (wh_shovels_restart(rpc, json_object_get(command, "vhost"),
			       json_object_get(command, "name")))
		return json_pack("{so}", "message", wh_json_format("Restarted shovel %s", name));
	wh_result_fail(result, WH_MISSING, "there is no shovel '%s'", name);
	return NULL;
}
