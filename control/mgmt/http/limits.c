/* The handlers for the limits of users and of virtual hosts. */
#include "control/mgmt/http/handlers.h"

static const struct wh_http_resource vhost_limits = {
	.command = "list_vhosts",
	.fields = (const struct wh_http_field[]){ { "vhost", { "name" } },
						  { "value", { "limits" } },
						  { 0 } },
	.order = { "name" },
	.name = "name",
	.may_see = wh_http_may_watch,
	.owner = "name",
};

static const struct wh_http_resource user_limits = {
	.command = "list_users",
	.fields = (const struct wh_http_field[]){ { "user" }, { "value", { "limits" } }, { 0 } },
	.order = { "user" },
	.name = "user",
	.may_see = wh_http_may_watch_user,
	.owner = "user",
};

static bool has_limits(const struct wh_http_cell *cell)
{
	return cell->values[0].bytes.size > 0;
}

static void list(struct wh_http_request *request, const struct wh_http_resource *resource,
		 struct wh_bytes name)
{
	WH_HTTP_LIST(request, resource, .parameters = { { "name", name } }, .filter = { "limits" },
		     .keep = has_limits);
}

void wh_http_list_vhost_limits(struct wh_http_request *request)
{
	list(request, &vhost_limits, request->vhost);
}

void wh_http_list_user_limits(struct wh_http_request *request)
{
	if (request->segment_count == 2 || wh_http_find_user(request, request->segments[2]))
		list(request, &user_limits, request->segments[2]);
}

/* A PUT sets the limit to its "value". A DELETE has no document, and so sets it to null. */
static bool change(struct wh_http_request *request, const char *put)
{
	if (request->document != NULL && !wh_http_require(request, WH_NAMES("value")))
		return false;

	struct wh_bytes limit = request->segments[3];
	json_t *command =
		json_pack("{ss sb s{s%O?}}", "command", put, "if_present", true, "limits",
			  limit.data, limit.size, json_object_get(request->document, "value"));

	return wh_http_change(request, wh_http_with(command, "name", request->segments[2]));
}

void wh_http_change_vhost_limit(struct wh_http_request *request)
{
	change(request, "put_vhost");
}

void wh_http_change_user_limit(struct wh_http_request *request)
{
	if (!change(request, "put_user") && request->status == MHD_HTTP_NOT_FOUND &&
	    request->document != NULL)
		wh_http_bad_request(request, "no_such_user");
}
