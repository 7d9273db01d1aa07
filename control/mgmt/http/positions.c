/* The handlers for the positions of streams' named consumers. */
#include "control/mgmt/format.h"
#include "control/mgmt/http/handlers.h"

static const struct wh_http_field fields[] = {
	{ "vhost" }, { "queue_name" }, { "name" },      { "offset" },
	{ "lag" },   { "overtaken" },  { "consumers" }, { 0 },
};

static const struct wh_http_resource positions = {
	.command = "list_stream_positions",
	.fields = fields,
	.order = { "vhost", "queue_name", "name" },
	.name = "name",
	.may_see = wh_http_may_use,
	.owner = "vhost",
};

void wh_http_list_positions(struct wh_http_request *request)
{
	WH_HTTP_LIST(request, &positions, request->vhost,
		     .parameters = { { "queue", request->segments[3] } });
}

static json_t *position_command(const struct wh_http_request *request, const char *name)
{
	json_t *command = wh_http_vhost_command(request, name);

	return wh_http_with(wh_http_with(command, "queue", request->segments[3]), "name",
			    request->segments[4]);
}

void wh_http_put_position(struct wh_http_request *request)
{
	if (!wh_http_require(request, WH_NAMES("offset")))
		return;

	json_t *given = json_object_get(request->document, "offset");
	json_t *text = json_is_integer(given) ? wh_json_format("%lld", json_integer_value(given))
					      : json_incref(given);

	wh_http_change(request, wh_http_with_json(position_command(request, "set_stream_position"),
						  "offset", text));
	json_decref(text);
}

void wh_http_delete_position(struct wh_http_request *request)
{
	wh_http_change(request, position_command(request, "delete_stream_position"));
}
