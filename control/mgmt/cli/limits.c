#include "control/mgmt/cli/limits.h"

#include "control/meta/limits.h"
#include "control/mgmt/lookup.h"

static bool is_global(const json_t *request)
{
	return wh_json_get_bool(request, "global");
}

bool wh_limits_list_users(json_t *command, const json_t *request, struct wh_result *result)
{
	json_t *user = json_object_get(request, "user");

	json_object_set(command, "name", user);
	if ((user != NULL) == is_global(request))
		wh_result_fail(result, WH_INVALID, "list_user_limits takes --user or --global");
	return wh_result_ok(result);
}

/* In the commands that act on a virtual host itself, its parameter is called "name". */
static void rename_vhost_to_name(json_t *command)
{
	json_object_set(command, "name", json_object_get(command, "vhost"));
	json_object_del(command, "vhost");
}

bool wh_limits_list_vhosts(json_t *command, const json_t *request, struct wh_result *result)
{
	(void)result;
	if (is_global(request))
		json_object_del(command, "vhost");
	rename_vhost_to_name(command);
	return true;
}

static json_t *null_limits(const char *const *names)
{
	json_t *limits = json_object();

	for (; *names != NULL; names++)
		json_object_set_new(limits, *names, json_null());
	return limits;
}

bool wh_limits_clear_users(json_t *command, const json_t *request, struct wh_result *result)
{
	const char *limit = wh_json_get_str(command, "limit");

	(void)request;
	(void)result;
	json_object_set_new(command, "limits",
			    strcmp(limit, "all") == 0 ? null_limits(WH_USER_LIMITS)
						      : json_pack("{sn}", limit));
	json_object_del(command, "limit");
	return true;
}

/* As in RabbitMQ, a virtual host loses the limits that the request omits. A user keeps them. */
bool wh_limits_replace_vhosts(json_t *command, const json_t *request, struct wh_result *result)
{
	json_t *none = null_limits(WH_VHOST_LIMITS), *given = json_object_get(command, "limits");

	(void)request;
	(void)result;
	if (given != NULL)
		json_object_update_missing(given, none);
	else
		json_object_set(command, "limits", none);
	json_decref(none);
	rename_vhost_to_name(command);
	return true;
}

static json_t *table_of(const json_t *rows, const char *owner)
{
	json_t *limited = json_array(), *row;
	size_t at;

	json_array_foreach(rows, at, row) {
		json_t *limits = json_object_get(row, "limits");
		json_t *name = json_object_iter_value(json_object_iter(row));

		json_array_append_new(limited, json_pack("{sO sO}", owner, name, "limits", limits));
	}
	return json_pack("{s[ss] so}", "columns", owner, "limits", "rows", limited);
}

static bool has_limits(const struct wh_value *row, const void *context)
{
	(void)context;
	return row[1].bytes.size > 0;
}

json_t *wh_limits_reply(struct wh_result *result, const json_t *request)
{
	if (is_global(request))
		wh_result_filter(result, has_limits, NULL);

	json_t *rows = wh_lookup_sorted(wh_result_json(result));

	if (rows == NULL)
		return NULL;

	bool of_users = strcmp(wh_json_get_str(request, "command"), "list_user_limits") == 0;
	json_t *limits = json_object_get(json_array_get(rows, 0), "limits"), *reply;

	if (is_global(request))
		reply = table_of(rows, of_users ? "user" : "vhost");
	else if (limits != NULL)
		reply = json_pack("{sO}", "value", limits);
	else
		reply = json_pack("{ss}", "error",
				  of_users ? "there is no such user"
					   : "there is no such virtual host");
	json_decref(rows);
	return reply;
}
