#include "control/mgmt/cli/bulk.h"

#include "control/mgmt/format.h"

bool wh_bulk_choose_connections(json_t *command, const json_t *request, struct wh_result *result)
{
	(void)result;
	if (wh_json_get_bool(request, "global"))
		json_object_del(command, "vhost");
	json_object_set(command, "count", json_object_get(request, "count"));
	return true;
}

json_t *wh_bulk_closed_reply(struct wh_result *result, const json_t *request)
{
	(void)request;
	return json_pack("{so}", "message",
			 wh_json_format("Closed %lld connections", (json_int_t)result->messages));
}

json_t *wh_bulk_set_permissions(struct wh_mgmt_rpc *rpc, json_t *command, struct wh_result *result)
{
	if (json_object_get(command, "vhost") != NULL) {
		wh_result_fail(result, WH_INVALID, "set_permissions_globally takes no --vhost");
		return NULL;
	}

	struct wh_result vhosts = wh_mgmt_rpc_call(
		rpc, json_pack("{ss s[s]}", "command", "list_vhosts", "columns", "name"));
	struct wh_reader rows = wh_result_rows(&vhosts);
	struct wh_value row[WH_COLUMNS_MAX];
	json_int_t count = 0;

	if (!wh_result_ok(&vhosts))
		wh_result_fail(result, vhosts.outcome, "%s", vhosts.text);
	while (wh_result_ok(result) && wh_result_next(&vhosts, &rows, row)) {
		json_object_set_new(command, "vhost", wh_json_text(row[0].bytes));
		*result = wh_mgmt_rpc_call(rpc, json_incref(command));
		count += wh_result_ok(result);
		/* A virtual host that has been deleted meanwhile needs no permission. */
		if (wh_bytes_start_with(wh_text(result->text), wh_text("there is no virtual host")))
			*result = (struct wh_result){ WH_DONE };
	}
	wh_result_free(&vhosts);
	if (!wh_result_ok(result))
		return NULL;
	return json_pack("{so}", "message",
			 wh_json_format("Set the permissions of %s in %lld virtual host%s",
					wh_json_get_str(command, "user"), count, wh_plural(count)));
}
