#include "control/mgmt/http/request.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/mgmt/memory.h"

void wh_http_user_clear(struct wh_http_user *user)
{
	free(user->name);
	json_decref(user->tags);
	json_decref(user->vhosts);
	*user = (struct wh_http_user){ 0 };
}

void wh_http_request_clear(struct wh_http_request *request)
{
	wh_http_user_clear(&request->user);
	json_decref(request->document);
	wh_generator_end(&request->rest);
	wh_buffer_free(&request->out);
	wh_buffer_free(&request->location);
	*request = (struct wh_http_request){ 0 };
}

struct wh_bytes wh_http_query(const struct wh_http_request *request, const char *name)
{
	for (size_t at = 0; at < request->parameter_count; at++) {
		if (wh_bytes_equal(request->parameters[at].name, wh_text(name)))
			return request->parameters[at].value;
	}
	return wh_bytes_of(NULL, 0);
}

bool wh_http_query_has(const struct wh_http_request *request, const char *name,
		       struct wh_bytes value)
{
	for (size_t at = 0; at < request->parameter_count; at++) {
		if (wh_bytes_equal(request->parameters[at].name, wh_text(name)) &&
		    wh_bytes_equal(request->parameters[at].value, value))
			return true;
	}
	return false;
}

bool wh_http_may_use(const struct wh_http_request *request, struct wh_bytes vhost)
{
	return (request->user.access & WH_HTTP_ADMINISTRATOR) != 0 ||
	       json_object_getn(request->user.vhosts, (const char *)vhost.data, vhost.size) != NULL;
}

bool wh_http_may_watch(const struct wh_http_request *request, struct wh_bytes vhost)
{
	return (request->user.access & WH_HTTP_MONITORING) != 0 || wh_http_may_use(request, vhost);
}

bool wh_http_may_watch_user(const struct wh_http_request *request, struct wh_bytes user)
{
	return (request->user.access & WH_HTTP_MONITORING) != 0 ||
	       (request->user.name != NULL && wh_bytes_equal(user, wh_text(request->user.name)));
}

static const char *error_name(unsigned status)
{
	switch (status) {
	case MHD_HTTP_BAD_REQUEST:
		return "bad_request";
	case MHD_HTTP_UNAUTHORIZED:
		return "not_authorised";
	case MHD_HTTP_NOT_FOUND:
		return "not_found";
	default:
		return MHD_get_reason_phrase_for(status);
	}
}

bool wh_http_fail_named(struct wh_http_request *request, unsigned status, const char *error,
			const char *reason)
{
	struct wh_buffer *out = &request->out;

	request->status = status;
	request->content_type = WH_HTTP_JSON;
	wh_generator_end(&request->rest);
	wh_buffer_free(&request->location);
	wh_buffer_free(out);
	wh_jsonw_open(out, '{');
	wh_jsonw_string(wh_jsonw_key(out, "error"), wh_text(error));
	wh_jsonw_string(wh_jsonw_key(out, "reason"), wh_text(reason));
	wh_jsonw_close(out, '}');
	return false;
}

bool wh_http_fail(struct wh_http_request *request, unsigned status, const char *format, ...)
{
	char reason[2 * WH_RESULT_TEXT_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	return wh_http_fail_named(request, status, error_name(status), reason);
}

bool wh_http_not_found(struct wh_http_request *request)
{
	return wh_http_fail_named(request, MHD_HTTP_NOT_FOUND, "Object Not Found", "Not Found");
}

bool wh_http_unavailable(struct wh_http_request *request)
{
	return wh_http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE,
			    "the broker is stopping, or has no memory for this request");
}

bool wh_http_no_memory(struct wh_http_request *request)
{
	return wh_http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, WH_NO_ROOM);
}

bool wh_http_fail_as(struct wh_http_request *request, const struct wh_result *result)
{
	if (result->outcome == WH_MISSING)
		return wh_http_not_found(request);
	if (result->outcome == WH_FORBIDDEN)
		return wh_http_fail_named(request, MHD_HTTP_PRECONDITION_FAILED,
					  "precondition_failed", result->text);
	return wh_http_fail(request,
			    result->outcome == WH_UNAVAILABLE ? MHD_HTTP_SERVICE_UNAVAILABLE
							      : MHD_HTTP_BAD_REQUEST,
			    "%s", result->text);
}
