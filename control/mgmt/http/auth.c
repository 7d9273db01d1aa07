#include "control/mgmt/http/auth.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/mgmt/http/base64.h"
#include "control/mgmt/http/broker_calls.h"
#include "control/mgmt/lookup.h"

static bool starts_with(const char *text, const char *prefix)
{
	return text != NULL && strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* Prefer Sec-Fetch-Site, which is right even behind a proxy that changes Host. Browsers omit it
 * over plain HTTP, so fall back on Origin. */
static bool is_cross_site(const struct wh_http_headers *headers)
{
	if (headers->fetch_site != NULL)
		return strcmp(headers->fetch_site, "same-origin") != 0;
	if (headers->origin == NULL)
		return false;

	const char *authority = strstr(headers->origin, "://");

	return authority == NULL || headers->host == NULL ||
	       strcasecmp(authority + strlen("://"), headers->host) != 0;
}

bool wh_http_check_site(struct wh_http_request *request, const struct wh_http_headers *headers)
{
	if (strcmp(headers->method, "GET") == 0 || strcmp(headers->method, "HEAD") == 0)
		return true;
	if (is_cross_site(headers))
		return wh_http_fail(request, MHD_HTTP_FORBIDDEN,
				    "a page of another site may not change anything here");

	/* An old browser posts a form with neither Origin nor Sec-Fetch-Site. Only browsers are
	 * refused for it, because `curl -d` also labels its JSON as a form. */
	bool may_be_form = strcmp(headers->method, "POST") == 0 &&
			   starts_with(headers->user_agent, "Mozilla/") &&
			   !starts_with(headers->content_type, WH_HTTP_JSON);

	if (may_be_form || starts_with(headers->content_type, "multipart/"))
		return wh_http_fail(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
				    "forms are not accepted; send the body as " WH_HTTP_JSON);
	return true;
}

static bool is_loopback(const struct sockaddr *address)
{
	const struct in6_addr *six = &((const struct sockaddr_in6 *)address)->sin6_addr;

	if (address->sa_family == AF_INET)
		return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
		       IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(six) ||
	       (IN6_IS_ADDR_V4MAPPED(six) && six->s6_addr[12] == IN_LOOPBACKNET);
}

/* Stops DNS rebinding: any site can point its own name at 127.0.0.1, and knows guest's password. */
static bool names_this_machine(const char *host)
{
	char name[HOST_NAME_MAX + 1] = "", own[HOST_NAME_MAX + 1] = "";
	struct in_addr literal;

	if (host == NULL || host[0] == '[')
		return true;
	if (strcspn(host, ":") > HOST_NAME_MAX)
		return false;
	memcpy(name, host, strcspn(host, ":"));
	return inet_pton(AF_INET, name, &literal) == 1 || strcasecmp(name, "localhost") == 0 ||
	       (gethostname(own, sizeof(own)) == 0 && strcasecmp(name, own) == 0);
}

/* Turns Basic credentials (RFC 7617) into an "authenticate" command. NULL for any other header. */
static json_t *read_credentials(const char *authorization)
{
	struct wh_buffer decoded = { 0 };
	json_t *command = NULL;

	if (starts_with(authorization, "Basic ") &&
	    wh_http_decode_base64(&decoded, wh_text(authorization + strlen("Basic ")))) {
		struct wh_bytes both = wh_buffer_bytes(&decoded);
		const uint8_t *colon = memchr(both.data, ':', both.size);
		struct wh_bytes name =
			wh_bytes_of(both.data, colon != NULL ? colon - both.data : 0);

		if (name.size > 0 && memchr(name.data, 0, name.size) == NULL) {
			command = wh_http_named_command("authenticate", name);
			wh_http_with(command, "password", wh_bytes_from(both, name.size + 1));
		}
	}
	wh_buffer_free(&decoded);
	return command;
}

static unsigned access_of(const json_t *tags)
{
	static const struct {
		const char *tag;
		unsigned access;
	} known[] = {
		{ "management", 0 },
		{ "policymaker", WH_HTTP_POLICYMAKER },
		{ "monitoring", WH_HTTP_MONITORING },
		{ "administrator",
		  WH_HTTP_POLICYMAKER | WH_HTTP_MONITORING | WH_HTTP_ADMINISTRATOR },
	};
	unsigned access = 0;

	for (size_t at = 0; at < json_array_size(tags); at++) {
		for (size_t kind = 0; kind < WH_COUNT_OF(known); kind++) {
			if (wh_json_is(json_array_get(tags, at), known[kind].tag))
				access |= WH_HTTP_MANAGEMENT | known[kind].access;
		}
	}
	return access;
}

static bool refuse(struct wh_http_request *request)
{
	return wh_http_fail_named(request, MHD_HTTP_UNAUTHORIZED, "not_authorized",
				  "Not_Authorized");
}

bool wh_http_log_in(struct wh_http_request *request, const struct wh_http_headers *headers)
{
	json_t *command = read_credentials(headers->authorization);
	struct wh_http_user *user = &request->user;

	if (command == NULL)
		return refuse(request);
	user->name = strdup(wh_json_get_str(command, "name"));
	json_object_set_new(
		command, "from_loopback",
		json_boolean(is_loopback(headers->address) && names_this_machine(headers->host)));

	struct wh_result result;
	json_t *rows = wh_lookup_rows(request->rpc, command, &result);

	user->tags = json_incref(json_object_get(json_array_get(rows, 0), "tags"));
	json_decref(rows);
	if (result.outcome == WH_UNAVAILABLE || user->name == NULL)
		return wh_http_unavailable(request);
	if (user->tags == NULL)
		return refuse(request);
	user->access = access_of(user->tags);
	if (user->access == 0)
		return wh_http_fail(request, MHD_HTTP_UNAUTHORIZED, "Not management user");
	/* An administrator sees every virtual host, so skip a list that could be very long. */
	if ((user->access & WH_HTTP_ADMINISTRATOR) != 0)
		return true;
	command = wh_http_with(wh_http_command("list_permissions"), "user", wh_text(user->name));
	user->vhosts = wh_http_key_set(request, wh_http_columns(command, "vhost"));
	return user->vhosts != NULL;
}
