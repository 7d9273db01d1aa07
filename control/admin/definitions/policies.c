/* Plans policies, and lists the runtime parameters, of which there are none here. */
#include "control/admin/definitions/private.h"
#include "control/topology/policy.h"

static bool has_room(struct wh_import *import)
{
	const json_t *vhost = wh_entry_get(import, "vhost");

	wh_import_note(import, WH_KIND_POLICY, vhost, wh_entry_bytes(import, "name"), json_true());
	return json_object_size(json_object_get(import->known[WH_KIND_POLICY],
						json_string_value(vhost))) <= WH_POLICIES_MAX;
}

static bool plan_policy(struct wh_import *import)
{
	json_t *given = wh_entry_get(import, "definition"), *kept, *value;
	json_t *apply_to = wh_entry_get(import, "apply-to");
	bool had_keys = json_object_size(given) > 0;
	const char *key;

	if (wh_json_is(apply_to, "streams"))
		return wh_entry_warn(import, "skipped: there are no streams");
	kept = json_object();
	json_object_foreach(given, key, value) {
		enum wh_policy_key status = wh_policy_key_of(wh_text(key));

		if (status == WH_POLICY_KEY_IGNORED)
			wh_entry_warn(import, "the key '%s' has no effect", key);
		if (status == WH_POLICY_KEY_UNKNOWN)
			wh_entry_warn(import, "the key '%s' is not supported, and is left out",
				      key);
		else
			json_object_set(kept, key, value);
	}
	json_object_set_new(import->entry, "definition", kept);
	if (had_keys && json_object_size(wh_entry_get(import, "definition")) == 0)
		return wh_entry_warn(import, "skipped: nothing is left of it, so a policy of lower "
					     "priority may apply in its place");
	if (!has_room(import))
		return wh_entry_refuse(import, "a virtual host has at most %d policies",
				       WH_POLICIES_MAX);
	if (apply_to != NULL)
		json_object_set(import->entry, "apply_to", apply_to);
	return wh_entry_plan_command(
		import, "put_policy",
		WH_NAMES("vhost", "name", "pattern", "definition", "apply_to", "priority"));
}

const struct wh_section wh_section_policies = {
	"policies", false, plan_policy,
	WH_FIELDS({ "name", WH_FIELD_TEXT, true }, { "vhost", WH_FIELD_VHOST },
		  { "pattern", WH_FIELD_TEXT, true }, { "definition", WH_FIELD_OBJECT, true },
		  { "apply-to", WH_FIELD_TEXT }, { "priority", WH_FIELD_INTEGER })
};

/* The value is never quoted: a shovel's has a password in it. */
static bool skip_parameter(struct wh_import *import)
{
	return wh_entry_warn(import, "skipped: '%.*s' is not supported",
			     WH_BYTES_ARGS(wh_entry_bytes(import, "component")));
}

const struct wh_section wh_section_parameters = { "parameters", false, skip_parameter,
						  WH_FIELDS({ "name" }, { "vhost" },
							    { "component" }, { "value" }) };

static bool skip_global_parameter(struct wh_import *import)
{
	const json_t *name = wh_entry_get(import, "name"), *value = wh_entry_get(import, "value");

	/* Every export has these, and nobody chose them. */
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
