#include "control/mgmt/cli/parameters.h"

#include <stdlib.h>

#include "control/meta/arguments.h"
#include "control/mgmt/cli/limits.h"
#include "control/mgmt/lookup.h"
#include "control/mgmt/shovel/definition.h"
#include "control/mgmt/shovel/shovels.h"

#define VHOST_LIMITS "vhost-limits"
#define SHOVEL "shovel"
#define OPERATOR_POLICY "operator_policy"

static void add_row(json_t *rows, const char *component, const char *name, json_t *value)
{
	json_array_append_new(rows, json_pack("{ss ss sO}", "component", component, "name", name,
					      "value", value));
}

static bool add_operator_policies(struct wh_mgmt_rpc *rpc, json_t *vhost, json_t *rows,
				  struct wh_result *result)
{
	json_t *request =
		json_pack("{ss sO s[sssss]}", "command", "list_operator_policies", "vhost", vhost,
			  "columns", "name", "pattern", "apply-to", "definition", "priority");
	json_t *policies = wh_lookup_sorted(wh_lookup_rows(rpc, request, result)), *policy;
	size_t at;

	json_array_foreach(policies, at, policy) {
		add_row(rows, OPERATOR_POLICY, wh_json_get_str(policy, "name"), policy);
		json_object_del(policy, "name");
	}
	json_decref(policies);
	return wh_result_ok(result);
}

static bool add_vhost_limits(struct wh_mgmt_rpc *rpc, json_t *vhost, json_t *rows,
			     struct wh_result *result)
{
	json_t *row = wh_lookup_vhost((struct wh_queue_address){ rpc, vhost }, result);
	json_t *limits = json_object_get(row, "limits");

	if (json_object_size(limits) > 0)
		add_row(rows, VHOST_LIMITS, "limits", limits);
	json_decref(row);
	return wh_result_ok(result);
}

static bool add_shovels(struct wh_mgmt_rpc *rpc, json_t *vhost, json_t *rows,
			struct wh_result *result)
{
	json_t *shovels = wh_shovels_parameters(rpc, vhost, result), *shovel;
	size_t at;

	json_array_foreach(shovels, at, shovel)
		add_row(rows, SHOVEL, wh_json_get_str(shovel, "name"),
			json_object_get(shovel, "value"));
	json_decref(shovels);
	return wh_result_ok(result);
}

json_t *wh_parameters_list(struct wh_mgmt_rpc *rpc, json_t *command, struct wh_result *result)
{
	json_t *vhost = json_object_get(command, "vhost"), *rows = json_array();

	if (add_operator_policies(rpc, vhost, rows, result) &&
	    add_shovels(rpc, vhost, rows, result) && add_vhost_limits(rpc, vhost, rows, result))
		return json_pack("{s[sss] so}", "columns", "component", "name", "value", "rows",
				 rows);
	json_decref(rows);
	return NULL;
}

json_t *wh_parameters_list_global(struct wh_mgmt_rpc *rpc, json_t *command,
				  struct wh_result *result)
{
	json_t *status = wh_mgmt_rpc_status(rpc), *name = json_object_get(status, "cluster_name");
	char *value = name != NULL ? json_dumps(name, JSON_ENCODE_ANY) : NULL;
	/* The value is JSON text, so a string keeps its quotes in a table. */
	json_t *reply = json_pack("{s[ss] s[{ss ss}]}", "columns", "name", "value", "rows", "name",
				  "cluster_name", "value", value);

	(void)command;
	free(value);
	json_decref(status);
	if (reply == NULL)
		wh_result_fail(result, WH_UNAVAILABLE, "the broker is stopping");
	return reply;
}

static bool take_policy(json_t *command, json_t *value, struct wh_result *result)
{
	json_t *member;
	const char *key;

	json_object_foreach(value, key, member) {
		if (wh_word_index(wh_text(key),
				  WH_NAMES("pattern", "definition", "priority", "apply-to")) < 0)
			wh_result_fail(result, WH_INVALID, "an operator policy has no '%s'", key);
		else
			json_object_set(command, strcmp(key, "apply-to") == 0 ? "apply_to" : key,
					member);
	}
	return wh_result_ok(result);
}

bool wh_parameters_translate(json_t *command, const json_t *request, struct wh_result *result)
{
	json_t *component = json_incref(json_object_get(command, "component"));
	json_t *value = json_incref(json_object_get(command, "definition"));

	json_object_del(command, "component");
	json_object_del(command, "definition");
	if (wh_json_is(component, OPERATOR_POLICY)) {
		json_object_set_new(command, "command",
				    json_string(value != NULL ? "put_operator_policy"
							      : "delete_operator_policy"));
		take_policy(command, value, result);
	} else if (wh_json_is(component, SHOVEL)) {
		json_object_set_new(command, "command",
				    json_string(value != NULL ? "put_shovel" : "delete_shovel"));
		if (value != NULL && wh_shovel_check(value, result))
			json_object_set(command, "definition", value);
	} else if (!wh_json_is(component, VHOST_LIMITS)) {
		wh_result_fail(result, WH_REFUSED,
			       "there is no component '%.*s', only " SHOVEL ", " VHOST_LIMITS
			       " and " OPERATOR_POLICY,
			       WH_BYTES_ARGS(wh_json_bytes(component)));
	} else if (!wh_json_is(json_object_get(command, "name"), "limits")) {
		wh_result_fail(result, WH_REFUSED,
			       "the only parameter of " VHOST_LIMITS " is named limits");
	} else {
		json_object_set_new(command, "command", json_string("put_vhost"));
		json_object_set_new(command, "if_present", json_true());
		json_object_set(command, "limits", value);
		wh_limits_replace_vhosts(command, request, result);
	}
	json_decref(component);
	json_decref(value);
	return wh_result_ok(result);
}
