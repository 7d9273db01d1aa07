/* The limits of users and of virtual hosts. */
#include "control/mgmt/http/body.h"
#include "control/mgmt/http/calls.h"
#include "control/mgmt/http/handlers.h"
#include "control/mgmt/http/listing.h"

static const struct wh_http_kind vhost_limits = {
	.command = "list_vhosts",
	.fields = (const struct wh_http_field[]){ { "vhost", { "name" } },
						  { "value", { "limits" } },
						  { 0 } },
	.order = { "name" },
	.name = "name",
	.may_see = wh_http_may_watch,
	.owner = "name",
};

static const struct wh_http_kind user_limits = {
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

static void list(struct wh_http_request *request, const struct wh_http_kind *kind,
		 struct wh_bytes name)
{
	wh_http_list(request,
		     &(struct wh_http_listing){ kind, .parameters = { { "name", name } },
						.filter = { "limits" }, .keeps = has_limits });
}

void wh_http_list_vhost_limits(struct wh_http_request *request)
{
	list(request, &vhost_limits, request->vhost);
}

void wh_http_list_user_limits(struct wh_http_request *request)
{
	if (request->segment_count == 2)
		list(request, &user_limits, wh_bytes_of(NULL, 0));
	else if (wh_http_find_user(request, request->segments[2]))
		list(request, &user_limits, request->segments[2]);
}

/* A PUT has the value, and a DELETE has no document. */
static bool change(struct wh_http_request *request, const char *put)
{
	if (request->document != NULL && !WH_HTTP_REQUIRE(request, "value"))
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
		wh_http_fail(request, MHD_HTTP_BAD_REQUEST, "no_such_user");
}
