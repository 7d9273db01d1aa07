#include "control/mgmt/definitions.h"

#include "control/mgmt/http/handlers.h"
#include "control/mgmt/json.h"

void wh_http_export_definitions(struct wh_http_request *request)
{
	struct wh_result result = { 0 };

	request->rest =
		wh_definitions_export(request->desk, (const char *)request->vhost.data, &result);
	if (request->rest == NULL)
		wh_http_fail_as(request, &result);
}

/* Most tools show no reply that is not an error, so the log has the warnings too. */
void wh_http_import_definitions(struct wh_http_request *request)
{
	struct wh_result result = { 0 };
	struct wh_import_options options = { (const char *)request->vhost.data,
					     wh_http_query_is_true(request, "skip_unenforceable"),
					     .allows_duplicates = true };
	json_t *warnings = wh_definitions_import(request->desk, options, request->body, &result);

	for (size_t at = 0; at < json_array_size(warnings); at++)
		wh_desk_log(request->desk, "definitions from %s: %.*s", request->user.name,
			    WH_BYTES_ARGS(wh_json_bytes(json_array_get(warnings, at))));
	if (warnings == NULL) {
		result.outcome = result.outcome == WH_MISSING ? WH_INVALID : result.outcome;
		wh_http_fail_as(request, &result);
	} else if (json_array_size(warnings) == 0) {
		request->status = MHD_HTTP_NO_CONTENT;
	} else {
		wh_emit_open(&request->out, '{');
		wh_emit_json(wh_emit_key(&request->out, "warnings"), warnings);
		wh_emit_close(&request->out, '}');
	}
	json_decref(warnings);
	wh_result_free(&result);
}
