/* Permissions and topic permissions. */
#include "control/mgmt/http/body.h"
#include "control/mgmt/http/calls.h"
#include "control/mgmt/http/handlers.h"
#include "control/mgmt/http/listing.h"

static const struct wh_http_kind permissions = {
	.command = "list_permissions",
	.fields =
		(const struct wh_http_field[]){
			{ "user" }, { "vhost" }, { "configure" }, { "write" }, { "read" }, { 0 } },
	.order = { "vhost", "user" },
	.name = "user",
};

static const struct wh_http_kind topic_permissions = {
	.command = "list_topic_permissions",
	.fields =
		(const struct wh_http_field[]){
			{ "user" }, { "vhost" }, { "exchange" }, { "write" }, { "read" }, { 0 } },
	.order = { "vhost", "user", "exchange" },
	.name = "user",
};

void wh_http_list_permissions(struct wh_http_request *request)
{
	wh_http_list(request, &(struct wh_http_listing){ &permissions, request->vhost });
}

void wh_http_list_topic_permissions(struct wh_http_request *request)
{
	wh_http_list(request, &(struct wh_http_listing){ &topic_permissions, request->vhost });
}

static void list_of_user(struct wh_http_request *request, const struct wh_http_kind *kind,
			 struct wh_bytes user)
{
	wh_http_list(request, &(struct wh_http_listing){ kind, request->vhost,
							 .parameters = { { "user", user } } });
}

void wh_http_list_user_permissions(struct wh_http_request *request)
{
	if (wh_http_find_user(request, request->segments[2]))
		list_of_user(request, &permissions, request->segments[2]);
}

void wh_http_list_user_topic_permissions(struct wh_http_request *request)
{
	if (wh_http_find_user(request, request->segments[2]))
		list_of_user(request, &topic_permissions, request->segments[2]);
}

void wh_http_show_permission(struct wh_http_request *request)
{
	wh_http_list(request,
		     &(struct wh_http_listing){ &permissions, request->vhost,
						.parameters = { { "user", request->segments[3] } },
						.is_single = true });
}

static json_t *about_permission(const struct wh_http_request *request, const char *command)
{
	return wh_http_with(wh_http_with(wh_http_command(command), "vhost", request->segments[2]),
			    "user", request->segments[3]);
}

/* As in RabbitMQ, it shows all of the user's in that virtual host, even if an exchange is named. */
void wh_http_show_topic_permissions(struct wh_http_request *request)
{
	if (wh_http_find_by(request, about_permission(request, "list_topic_permissions"), "user"))
		list_of_user(request, &topic_permissions, request->segments[3]);
}

static void put(struct wh_http_request *request, const char *name, const char *const *members)
{
	if (!wh_http_require(request, members))
		return;

	json_t *command = about_permission(request, name);

	for (; *members != NULL; members++)
		wh_http_with_json(command, *members, json_object_get(request->document, *members));
	if (!wh_http_change(request, command) && request->status == MHD_HTTP_NOT_FOUND)
		wh_http_fail(request, MHD_HTTP_BAD_REQUEST, "vhost_or_user_not_found");
}

void wh_http_put_permission(struct wh_http_request *request)
{
	put(request, "put_permission", (const char *const[]){ "configure", "write", "read", NULL });
}

void wh_http_put_topic_permission(struct wh_http_request *request)
{
	put(request, "put_topic_permission",
	    (const char *const[]){ "exchange", "write", "read", NULL });
}

void wh_http_delete_permission(struct wh_http_request *request)
{
	wh_http_change(request, about_permission(request, "delete_permission"));
}

void wh_http_delete_topic_permissions(struct wh_http_request *request)
{
	json_t *command = about_permission(request, "delete_topic_permissions");

	if (request->segment_count > 4)
		wh_http_with(command, "exchange", request->segments[4]);
	wh_http_change(request, command);
}
