#include "control/mgmt/http/broker_calls.h"

#include "control/mgmt/http/actor.h"
#include "control/mgmt/http/body.h"
#include "control/mgmt/memory.h"

json_t *wh_http_command(const char *name)
{
	return json_pack("{ss}", "command", name);
}

/* Takes ownership of the value. A command that lacks one of its parameters could apply to more than
 * was meant, so a failure empties the command. */
static json_t *with_new(json_t *command, const char *parameter, json_t *value)
{
	if (json_object_set_new(command, parameter, value) != 0)
		json_object_clear(command);
	return command;
}

json_t *wh_http_with(json_t *command, const char *parameter, struct wh_bytes value)
{
	if (value.data != NULL)
		with_new(command, parameter,
			 json_stringn_nocheck((const char *)value.data, value.size));
	return command;
}

json_t *wh_http_with_json(json_t *command, const char *parameter, json_t *value)
{
	return value == NULL || json_is_null(value)
		       ? command
		       : with_new(command, parameter, json_incref(value));
}

json_t *wh_http_with_tags(json_t *command, const json_t *document)
{
	json_t *tags = json_object_get(document, "tags");

	return json_is_string(tags)
		       ? with_new(command, "tags", wh_json_split_words(json_string_value(tags)))
		       : wh_http_with_json(command, "tags", tags);
}

json_t *wh_http_columns(json_t *command, const char *names_and_spaces)
{
	return with_new(command, "columns", wh_json_split_words(names_and_spaces));
}

json_t *wh_http_column_list(json_t *command, const char *const *names)
{
	return with_new(command, "columns", wh_json_array_of(names));
}

json_t *wh_http_status(struct wh_http_request *request)
{
	json_t *status = wh_mgmt_rpc_status(request->rpc);

	if (status == NULL)
		wh_http_unavailable(request);
	return status;
}

static struct wh_result call_as_user(struct wh_http_request *request, json_t *command)
{
	struct wh_http_actor storage;

	/* A nested listing has a request of its own, which belongs to no connection. */
	if (wh_audit_is_change(command))
		wh_audit_act_as(wh_http_actor_of(request, &storage));

	struct wh_result result = wh_mgmt_rpc_call(request->rpc, command);

	wh_audit_act_as(NULL);
	return result;
}

bool wh_http_call(struct wh_http_request *request, json_t *command, struct wh_result *result)
{
	*result = call_as_user(request, command);
	if (wh_result_ok(result))
		return true;
	wh_http_fail_as(request, result);
	wh_result_free(result);
	return false;
}

json_t *wh_http_key_set(struct wh_http_request *request, json_t *command)
{
	struct wh_result result;

	if (!wh_http_call(request, command, &result))
		return NULL;
	if (!wh_mgmt_mem_charge_temp(result.rows.size + result.row_count * WH_JSON_VALUE_BYTES)) {
		wh_result_free(&result);
		wh_http_no_memory(request);
		return NULL;
	}

	json_t *set = json_object();
	bool failed = set == NULL;

	WH_FOR_EACH_ROW(row, &result)
		failed |= json_object_setn_new_nocheck(set, (const char *)row[0].bytes.data,
						       row[0].bytes.size, json_true()) != 0;
	wh_result_free(&result);
	if (!failed)
		return set;
	json_decref(set);
	wh_http_unavailable(request);
	return NULL;
}

bool wh_http_change(struct wh_http_request *request, json_t *command)
{
	struct wh_result result;

	if (!wh_http_call(request, command, &result))
		return false;
	request->status = result.outcome == WH_CREATED ? MHD_HTTP_CREATED : MHD_HTTP_NO_CONTENT;
	wh_result_free(&result);
	return true;
}

bool wh_http_remove(struct wh_http_request *request, json_t *command)
{
	struct wh_result result = call_as_user(request, command);
	bool is_gone = wh_result_ok(&result) || result.outcome == WH_MISSING ||
		       wh_http_fail_as(request, &result);

	wh_result_free(&result);
	return is_gone;
}

bool wh_http_exists(struct wh_http_request *request, json_t *command)
{
	struct wh_result result = wh_mgmt_rpc_call(request->rpc, wh_http_columns(command, "name"));
	bool exists = wh_result_ok(&result) && result.row_count > 0;

	wh_result_free(&result);
	return exists;
}

bool wh_http_find_by(struct wh_http_request *request, json_t *command, const char *column)
{
	struct wh_result result;

	if (!wh_http_call(request, wh_http_columns(command, column), &result))
		return false;

	bool exists = result.row_count > 0;

	wh_result_free(&result);
	return exists || wh_http_not_found(request);
}

bool wh_http_fail_as_channel(struct wh_http_request *request, const struct wh_error *error)
{
	const char *details = strstr(error->text, " - ");
	unsigned status = MHD_HTTP_BAD_REQUEST;

	if (error->code == WH_ACCESS_REFUSED || error->code == WH_NOT_ALLOWED)
		status = MHD_HTTP_UNAUTHORIZED;
	else if (error->code == WH_NOT_FOUND)
		status = MHD_HTTP_NOT_FOUND;
	else if (error->code == WH_RESOURCE_ERROR || error->code == WH_CONNECTION_FORCED)
		status = MHD_HTTP_SERVICE_UNAVAILABLE;
	return wh_http_fail(request, status, "%s",
			    details != NULL ? details + strlen(" - ") : error->text);
}

struct wh_mgmt_client *wh_http_open_client(struct wh_http_request *request)
{
	struct wh_error error;
	struct wh_mgmt_client *client =
		wh_mgmt_client_open(request->rpc, request->user.name, request->vhost, &error);

	if (client == NULL)
		wh_http_fail_as_channel(request, &error);
	return client;
}

bool wh_http_send(struct wh_http_request *request, struct wh_method method, unsigned status)
{
	const struct wh_bytes names[] = { method.queue, method.exchange, method.destination,
					  method.routing_key, method.type };
	struct wh_buffer arguments = { 0 };
	struct wh_error error;

	for (size_t at = 0; at < WH_COUNT_OF(names); at++) {
		if (!wh_http_check_short(request, names[at]))
			return false;
	}
	if (method.arguments.data == NULL) {
		if (!wh_http_read_table(request, request->document, "arguments", &arguments))
			return false;
		method.arguments = wh_buffer_bytes(&arguments);
	}

	struct wh_mgmt_client *client = wh_http_open_client(request);
	bool done = client != NULL && (wh_mgmt_client_call(client, &method, NULL, &error) ||
				       wh_http_fail_as_channel(request, &error));

	wh_mgmt_client_close(client);
	wh_buffer_free(&arguments);
	if (done)
		request->status = status;
	return done;
}
