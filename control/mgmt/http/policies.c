/* The handlers for policies and operator policies, which differ only in their commands. */
#include "control/mgmt/http/handlers.h"

static void write_unless_empty(struct wh_buffer *out, const struct wh_http_cell *cell)
{
	if (cell->values[0].bytes.size > 0)
		wh_jsonw_value(out, cell->values[0]);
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

static bool is_operators(const struct wh_http_request *request)
{
	return wh_bytes_equal(request->segments[1], wh_text("operator-policies"));
}

void wh_http_list_policies(struct wh_http_request *request)
{
	struct wh_bytes name = request->segments[3];
	struct wh_http_resource policies = {
		.command = is_operators(request) ? "list_operator_policies" : "list_policies",
		.fields = fields,
		.order = { "vhost", "name" },
		.name = "name",
		.may_see = wh_http_may_use,
		.owner = "vhost",
	};

	WH_HTTP_LIST(request, &policies, request->vhost, .parameters = { { "name", name } },
		     .is_single = name.data != NULL);
}

static json_t *policy_command(const struct wh_http_request *request, const char *command)
{
	return wh_http_with(wh_http_vhost_command(request, command), "name", request->segments[3]);
}

void wh_http_put_policy(struct wh_http_request *request)
{
	const json_t *body = request->document;
	struct wh_bytes apply_to = wh_text("");

	if (!wh_http_require(request, WH_NAMES("pattern", "definition")) ||
	    !wh_http_read_text(request, "apply-to", &apply_to))
		return;

	json_t *command = policy_command(request, is_operators(request) ? "put_operator_policy"
									: "put_policy");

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
		       policy_command(request, is_operators(request) ? "delete_operator_policy"
								     : "delete_policy"));
}
