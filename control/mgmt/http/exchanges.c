/* The handlers for exchanges. */
#include "control/mgmt/http/handlers.h"

static const struct wh_http_field fields[] = {
	{ "name" },
	{ "vhost" },
	{ "type" },
	{ "durable" },
	{ "auto_delete" },
	{ "internal" },
	{ "arguments" },
	{ "policy", { "policy" }, wh_http_write_text_or_null },
	WH_HTTP_STATISTIC("publish_in", "publish_in", "publish_in_rate"),
	WH_HTTP_STATISTIC("publish_out", "publish_out", "publish_out_rate"),
	{ 0 },
};

static const struct wh_http_resource exchanges = {
	.command = "list_exchanges",
	.fields = fields,
	.order = { "vhost", "name" },
	.name = "name",
	.may_see = wh_http_may_use,
	.owner = "vhost",
};

static struct wh_bytes name_in(const struct wh_http_request *request)
{
	return wh_http_exchange_name(request->segments[3]);
}

static json_t *lookup(const struct wh_http_request *request)
{
	return wh_http_with(wh_http_vhost_command(request, "list_exchanges"), "name",
			    name_in(request));
}

void wh_http_list_exchanges(struct wh_http_request *request)
{
	WH_HTTP_LIST(request, &exchanges, request->vhost,
		     .parameters = { { "name", name_in(request) } },
		     .is_single = name_in(request).data != NULL);
}

void wh_http_put_exchange(struct wh_http_request *request)
{
	struct wh_method declare = { WH_EXCHANGE_DECLARE, .exchange = name_in(request),
				     .type = wh_text("direct") };

	if (wh_http_read_text(request, "type", &declare.type) &&
	    wh_http_read_boolean(request, "durable", &declare.durable) &&
	    wh_http_read_boolean(request, "auto_delete", &declare.auto_delete) &&
	    wh_http_read_boolean(request, "internal", &declare.internal))
		wh_http_send(request, declare,
			     wh_http_exists(request, lookup(request)) ? MHD_HTTP_NO_CONTENT
								      : MHD_HTTP_CREATED);
}

void wh_http_delete_exchange(struct wh_http_request *request)
{
	struct wh_method method = { WH_EXCHANGE_DELETE, .exchange = name_in(request),
				    .if_unused = wh_http_query_is_true(request, "if-unused") };

	if (wh_http_find(request, lookup(request)))
		wh_http_send(request, method, MHD_HTTP_NO_CONTENT);
}
