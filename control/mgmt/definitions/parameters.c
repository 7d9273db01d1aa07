/* Plans the import of runtime parameters, which include operator policies, limits and shovels. */
#include "control/meta/limits.h"
#include "control/mgmt/definitions/private.h"
#include "control/mgmt/shovel/definition.h"

static bool plan_vhost_limits(struct wh_import *import)
{
	json_t *value = wh_entry_get(import, "value");

	/* Erlang's encoders cannot tell an empty object from an empty list. */
	if (json_is_array(value) && json_array_size(value) == 0)
		return true;
	if (!json_is_object(value))
		return wh_entry_reject(import, "\"value\" must be an object");
	json_object_set_new(import->entry, "limits", json_copy(value));
	wh_entry_drop_unknown_limits(import, WH_VHOST_LIMITS);
	json_object_set(import->entry, "name", wh_entry_get(import, "vhost"));
	return wh_entry_plan_command(import, "put_vhost", WH_NAMES("name", "limits"));
}

static bool plan_shovel(struct wh_import *import)
{
	struct wh_result check = { WH_DONE };

	if (!wh_shovel_check(wh_entry_get(import, "value"), &check))
		return wh_entry_cannot_enforce(import, "%s", check.text);
	json_object_set(import->entry, "definition", wh_entry_get(import, "value"));
	return wh_entry_plan_command(import, "put_shovel", WH_NAMES("vhost", "name", "definition"));
}

/* No error or warning quotes the value, because a shovel's contains a password. */
static bool plan_parameter(struct wh_import *import)
{
	const json_t *component = wh_entry_get(import, "component");

	if (wh_json_is(component, "operator_policy"))
		return wh_plan_operator_policy(import);
	if (wh_json_is(component, "vhost-limits"))
		return plan_vhost_limits(import);
	if (wh_json_is(component, "shovel"))
		return plan_shovel(import);
	if (wh_bytes_start_with(wh_json_bytes(component), wh_text("federation-upstream")))
		return wh_entry_warn(import, "skipped: there is no federation, so the messages "
					     "stay with the upstream broker");
	return wh_entry_cannot_enforce(import, "'%.*s' is not supported",
				       WH_BYTES_ARGS(wh_json_bytes(component)));
}

const struct wh_section wh_section_parameters = {
	"parameters", false, plan_parameter,
	WH_FIELDS({ "name", WH_FIELD_TEXT, true }, { "vhost", WH_FIELD_VHOST },
		  { "component", WH_FIELD_TEXT, true }, { "value" },
		  { "passes-over", WH_FIELD_TAGS })
};

static bool skip_global_parameter(struct wh_import *import)
{
	const json_t *name = wh_entry_get(import, "name"), *value = wh_entry_get(import, "value");

	/* Every export has these, whether or not an operator set anything. */
	if (wh_json_is(name, "internal_cluster_id") ||
	    (json_is_array(value) && json_array_size(value) == 0))
		return true;
	return wh_entry_warn(import, "skipped: %s",
			     wh_json_is(name, "cluster_name")
				     ? "set cluster_name in the configuration instead"
				     : "there are no global parameters");
}

const struct wh_section wh_section_global_parameters = { "global_parameters", true,
							 skip_global_parameter,
							 WH_FIELDS({ "name" }, { "value" }) };
