#include "control/cmd/ctl/node.h"

#include <err.h>
#include <ifaddrs.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <strings.h>
#include <sysexits.h>
#include <unistd.h>

#include "control/cmd/ctl/call.h"
#include "control/mgmt/lookup.h"

bool wh_ctl_is_local_address(const char *text)
{
	bool found = strcmp(text, "0.0.0.0") == 0 || strcmp(text, "::") == 0 ||
		     (strncmp(text, "127.", 4) == 0 && text[strspn(text, "0123456789.")] == '\0');
	struct ifaddrs *all;

	if (found || getifaddrs(&all) != 0)
		return found;
	for (const struct ifaddrs *at = all; at != NULL && !found; at = at->ifa_next) {
		char host[NI_MAXHOST];

		found = at->ifa_addr != NULL &&
			getnameinfo(at->ifa_addr, sizeof(struct sockaddr_in6), host, sizeof(host),
				    NULL, 0, NI_NUMERICHOST) == 0 &&
			strcmp(host, text) == 0;
	}
	freeifaddrs(all);
	return found;
}

/* A name without a domain matches the same name in any domain. */
static bool is_same_host(const char *one, const char *other)
{
	size_t length = strcspn(one, ".");

	if (strchr(one, '.') != NULL && strchr(other, '.') != NULL)
		return strcasecmp(one, other) == 0;
	return length == strcspn(other, ".") && strncasecmp(one, other, length) == 0;
}

static bool is_this_node(const char *node, const json_t *status)
{
	const char *own = wh_json_get_str(status, "node"), *at = strchr(node, '@');
	const char *host = at != NULL ? at + 1 : node;
	char own_host[HOST_NAME_MAX + 1] = "";

	if (strcmp(node, own) == 0 || strcmp(host, own) == 0)
		return true;
	if (wh_lookup_node(json_object_get(status, "cluster"), wh_text(host)) != NULL)
		return false;
	gethostname(own_host, HOST_NAME_MAX);
	return at == NULL || is_same_host(host, "localhost") || is_same_host(host, own_host) ||
	       wh_ctl_is_local_address(host);
}

json_t *wh_ctl_node_status(const char *socket_path, const struct wh_ctl_options *options,
			   unsigned timeout_s, bool is_quiet)
{
	json_t *request = json_pack("{ss}", "command", "status");
	struct wh_ctl_answer answer;

	if (is_quiet)
		wh_ctl_rpc_quietly(socket_path, request, timeout_s, &answer);
	else if (wh_ctl_rpc(socket_path, request, wh_text(""), timeout_s, &answer) &&
		 json_object_get(answer.fields, "fields") == NULL)
		wh_ctl_print(answer.fields, &options->format);

	json_t *status = json_incref(json_object_get(answer.fields, "fields"));

	wh_ctl_answer_free(&answer);
	json_decref(request);
	if (status == NULL || options->node == NULL || is_this_node(options->node, status))
		return status;
	json_decref(status);
	errx(EX_UNAVAILABLE,
	     "'%s' is not the broker on %s. Run this on that node's machine, or leave out --node",
	     options->node, socket_path);
}

bool wh_ctl_reaches_node(const char *socket_path, const struct wh_ctl_options *options)
{
	if (options->node == NULL)
		return true;

	json_t *status = wh_ctl_node_status(socket_path, options, options->timeout_s, false);
	bool has_answered = status != NULL;

	json_decref(status);
	return has_answered;
}

const char *wh_ctl_why_not_running(const json_t *status)
{
	const json_t *role = json_object_get(json_object_get(status, "cluster"), "role");

	if (!wh_json_is(role, "candidate") && !wh_json_is(role, "primary"))
		return NULL;
	return json_string_value(json_object_get(status, "not_serving"));
}
