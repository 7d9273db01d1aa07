#include "control/mgmt/http/calls.h"

#include <microhttpd.h>

#include "control/mgmt/account.h"
#include "control/mgmt/http/body.h"
#include "control/mgmt/json.h"

json_t *wh_http_command(const char *name)
{
	return json_pack("{ss}", "command", name);
}

json_t *wh_http_with(json_t *command, const char *parameter, struct wh_bytes value)
{
	/* Without one of its parameters a command could mean more, so it loses them all. */
	if (value.data != NULL &&
	    json_object_set_new(command, parameter,
				json_stringn_nocheck((const char *)value.data, value.size)) != 0)
		json_object_clear(command);
	return command;
}

json_t *wh_http_with_json(json_t *command, const char *parameter, json_t *value)
{
	if (value != NULL && !json_is_null(value) &&
	    json_object_set(command, parameter, value) != 0)
		json_object_clear(command);
	return command;
}

static json_t *with_words(json_t *command, const char *parameter, const char *text,
			  const char *separators)
{
	json_t *words = json_array();
	bool failed = false;

	while (*(text += strspn(text, separators)) != '\0') {
		size_t length = strcspn(text, separators);

		failed |= json_array_append_new(words, json_stringn(text, length)) != 0;
		text += length;
	}
	if (json_object_set_new(command, parameter, words) != 0 || failed)
		json_object_clear(command);
	return command;
}

json_t *wh_http_with_tags(json_t *command, const json_t *document)
{
	json_t *tags = json_object_get(document, "tags");

	return json_is_string(tags) ? with_words(command, "tags", json_string_value(tags), ", ")
				    : wh_http_with_json(command, "tags", tags);
}

json_t *wh_http_columns(json_t *command, const char *names_and_spaces)
{
	return with_words(command, "columns", names_and_spaces, " ");
}

json_t *wh_http_column_list(json_t *command, const char *const *names, size_t count)
{
	json_t *columns = json_array();

	for (size_t at = 0; at < count; at++)
		json_array_append_new(columns, json_string(names[at]));
	if (json_object_set_new(command, "columns", columns) != 0 ||
	    json_array_size(columns) != count)
		json_object_clear(command);
	return command;
}

json_t *wh_http_status(struct wh_http_request *request)
{
	json_t *status = wh_desk_status(request->desk);

	if (status == NULL)
		wh_http_unavailable(request);
	return status;
}

bool wh_http_call(struct wh_http_request *request, json_t *command, struct wh_result *result)
{
	*result = wh_desk_call(request->desk, command);
	if (wh_result_is_good(result))
		return true;
	wh_http_fail_as(request, result);
	wh_result_free(result);
	return false;
}

json_t *wh_http_set(struct wh_http_request *request, json_t *command)
{
	struct wh_value row[WH_COLUMNS_MAX];
	struct wh_result result;

	if (!wh_http_call(request, command, &result))
		return NULL;

	if (!wh_account_borrow(result.rows.size + result.row_count * WH_JSON_VALUE_BYTES)) {
		wh_result_free(&result);
		wh_http_lack_room(request);
		return NULL;
	}

	json_t *set = json_object();
	bool failed = set == NULL;

	for (struct wh_reader rows = wh_result_rows(&result); wh_result_next(&result, &rows, row);)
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
	struct wh_result result = wh_desk_call(request->desk, command);
	bool is_gone = wh_result_is_good(&result) || result.outcome == WH_MISSING ||
		       wh_http_fail_as(request, &result);

	wh_result_free(&result);
	return is_gone;
}

bool wh_http_exists(struct wh_http_request *request, json_t *command)
{
	struct wh_result result = wh_desk_call(request->desk, wh_http_columns(command, "name"));
	bool exists = wh_result_is_good(&result) && result.row_count > 0;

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

struct wh_client *wh_http_open_client(struct wh_http_request *request)
{
	struct wh_error error;
	struct wh_client *client =
		wh_client_open(request->desk, request->user.name, request->vhost, &error);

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

	struct wh_client *client = wh_http_open_client(request);
	bool done = client != NULL && (wh_client_call(client, &method, NULL, &error) ||
				       wh_http_fail_as_channel(request, &error));

	wh_client_close(client);
	wh_buffer_free(&arguments);
	if (done)
		request->status = status;
	return done;
}
