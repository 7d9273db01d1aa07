#include "control/daemon/opening.h"

#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "control/access/user.h"
#include "control/admin/definitions.h"
#include "control/admin/json.h"
#include "control/daemon/listeners.h"
#include "control/daemon/log.h"

static json_t *rows_of(struct wh_desk *desk, const char *listing)
{
	struct wh_result result = wh_desk_call(desk, json_pack("{ss}", "command", listing));
	json_t *rows = wh_result_json(&result);

	wh_result_free(&result);
	return rows;
}

/* One that can prove who it is from another machine, and has a permission somewhere. */
static bool has_remote_account(struct wh_desk *desk, const struct wh_settings *settings)
{
	json_t *users = rows_of(desk, "list_users"),
	       *permissions = rows_of(desk, "list_permissions");
	json_t *permitted = json_object(), *row;
	bool found = false;
	size_t index;

	json_array_foreach(permissions, index, row)
		json_object_set(permitted, json_string_value(json_object_get(row, "user")),
				json_true());
	json_array_foreach(users, index, row) {
		const json_t *name = json_object_get(row, "user");

		found |= json_object_get(permitted, json_string_value(name)) != NULL &&
			 !wh_is_local_only(&settings->access, wh_json_bytes(name)) &&
			 (json_string_length(json_object_get(row, "password_hash")) > 0 ||
			  settings->tls.verify != WH_TLS_VERIFY_NONE);
	}
	json_decref(users);
	json_decref(permissions);
	json_decref(permitted);
	return found;
}

static void explain_accounts(const struct wh_settings *settings)
{
	const char *option = settings->admin_socket_is_default ? "" : " --admin-socket ";
	const char *path = settings->admin_socket_is_default ? "" : settings->admin_socket;

	wh_log("nobody can log in over the NIC: guest needs --allow-remote-guest for that, and no "
	       "other account is usable. To add one: wirehare-ctl%s%s add_user NAME && "
	       "wirehare-ctl%s%s set_permissions NAME '.*' '.*' '.*'",
	       option, path, option, path);
}

static void announce(const struct wh_settings *settings)
{
	struct wh_listener listeners[WH_LISTENERS_MAX];
	size_t count = wh_listeners_of(settings, listeners);
	char places[800] = "";

	for (size_t at = 0; at < count; at++) {
		size_t used = strlen(places);

		snprintf(places + used, sizeof(places) - used, "%s%s%s", at > 0 ? " and " : "",
			 listeners[at].text, listeners[at].kind->suffix);
	}
	wh_log("wirehare %s is ready on %s; data cores: %u, memory: %zu MiB, data: %s", WH_VERSION,
	       places, wh_settings_data_cores(settings), settings->memory_bytes / WH_MIB,
	       settings->data_dir != NULL ? settings->data_dir : "in memory only");
	sd_notify(0, "READY=1");
}

bool wh_open_for_clients(struct wh_desk *desk, const struct wh_settings *settings)
{
	struct wh_import_options options = { NULL, settings->skips_unenforceable_restrictions };

	if (settings->definitions_path != NULL &&
	    !wh_definitions_load(desk, settings->definitions_path, options,
				 settings->skips_unchanged_definitions))
		return false;
	if (settings->nic.device != NULL && !has_remote_account(desk, settings))
		explain_accounts(settings);

	struct wh_result result = wh_desk_call(desk, json_pack("{ss}", "command", "admit"));

	if (wh_result_is_good(&result))
		announce(settings);
	return true;
}
