#include "control/mgmt/http/body.h"
#include "control/mgmt/http/calls.h"
#include "control/mgmt/http/handlers.h"
#include "control/mgmt/http/listing.h"

static void write_unless_empty(struct wh_buffer *out, const struct wh_http_cell *cell)
{
	if (cell->values[0].bytes.size > 0)
		wh_emit_value(out, cell->values[0]);
}

static const struct wh_http_field fields[] = {
	{ "vhost" },
	{ "name" },
	{ "pattern" },
	{ "apply-to" },
	{ "passes-over", { "passes-over" }, write_unless_empty },
	{ "definition" },
	{ "priority" },
	{ 0 },
};

/* The routes of policies and those of operator policies have the same handlers. */
static bool is_operators(const struct wh_http_request *request)
{
	return wh_bytes_equal(request->segments[1], wh_text("operator-policies"));
}

static void list(struct wh_http_request *request, struct wh_bytes name)
{
	struct wh_http_kind policies = {
		.command = is_operators(request) ? "list_operator_policies" : "list_policies",
		.fields = fields,
		.order = { "vhost", "name" },
		.name = "name",
		.may_see = wh_http_may_use,
		.owner = "vhost",
	};

	wh_http_list(request, &(struct wh_http_listing){ &policies, request->vhost,
							 .parameters = { { "name", name } },
							 .is_single = name.data != NULL });
}

void wh_http_list_policies(struct wh_http_request *request)
{
	list(request, wh_bytes_of(NULL, 0));
}

void wh_http_show_policy(struct wh_http_request *request)
{
	list(request, request->segments[3]);
}

static json_t *about_policy(const struct wh_http_request *request, const char *command)
{
	return wh_http_with(wh_http_vhost_command(request, command), "name", request->segments[3]);
}

void wh_http_put_policy(struct wh_http_request *request)
{
	const json_t *body = request->document;
	struct wh_bytes apply_to = wh_text("");

	if (!WH_HTTP_REQUIRE(request, "pattern", "definition") ||
	    !wh_http_read_text(request, "apply-to", &apply_to))
		return;

	json_t *command =
		about_policy(request, is_operators(request) ? "put_operator_policy" : "put_policy");

	wh_http_with_json(command, "pattern", json_object_get(body, "pattern"));
	wh_http_with_json(command, "definition", json_object_get(body, "definition"));
	wh_http_with_json(command, "passes_over", json_object_get(body, "passes-over"));
	wh_http_with_json(command, "priority", json_object_get(body, "priority"));
	wh_http_change(request, wh_http_with(command, "apply_to",
					     apply_to.size > 0 ? apply_to : wh_text("all")));
}

void wh_http_delete_policy(struct wh_http_request *request)
{
	wh_http_change(request,
		       about_policy(request, is_operators(request) ? "delete_operator_policy"
								   : "delete_policy"));
}
