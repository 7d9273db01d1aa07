/* The settings that several keys of the file make up between them. */
#include <inttypes.h>
#include <strings.h>

#include "control/cmd/config/draft.h"

#define DEFAULT_MEMORY_PERCENT 40
#define HTTP_PORT 15672
#define HTTPS_PORT 15671
#define METRICS_PORT 15692

static void set(struct wh_draft *draft, const char *option, const char *value, const char *culprit)
{
	const char *expected = wh_option_set(wh_draft_row(option), draft, value);

	if (expected != NULL)
		wh_draft_refuse(draft, culprit,
				wh_config_format(&draft->file, "must come to %s", expected), NULL);
}

static void combine_endpoint(struct wh_draft *draft, const char *option, const char *ip_key,
			     const struct wh_draft_endpoint *parts, uint64_t usual_port)
{
	if (wh_draft_typed(draft, option) || (parts->ip == NULL && parts->port == 0))
		return;

	const char *ip = parts->ip != NULL ? parts->ip : "0.0.0.0";
	bool needs_brackets = strchr(ip, ':') != NULL && *ip != '[';

	set(draft, option,
	    wh_config_format(&draft->file, needs_brackets ? "[%s]:%" PRIu64 : "%s:%" PRIu64, ip,
			     parts->port != 0 ? parts->port : usual_port),
	    parts->ip != NULL ? ip_key : option);
}

static void combine_size(struct wh_draft *draft, const char *option, const char *relative_key,
			 double ratio)
{
	const struct wh_config_line *relative = wh_draft_line(draft, relative_key);
	const struct wh_config_line *absolute = wh_draft_line(draft, option);

	if (relative == NULL || wh_draft_typed(draft, option))
		return;
	if (absolute != NULL)
		wh_config_warn(&draft->file, relative->number, "%s is overridden by line %u",
			       relative->key, absolute->number);
	else
		set(draft, option,
		    wh_config_format(&draft->file, "%.0f",
				     ratio * (double)draft->total_memory_bytes),
		    relative_key);
}

static void combine_memory(struct wh_draft *draft)
{
	const char *override = "total_memory_available_override_value";
	uint64_t usual_bytes = draft->total_memory_bytes / 100 * DEFAULT_MEMORY_PERCENT;

	combine_size(draft, "--memory", "vm_memory_high_watermark.relative", draft->memory_ratio);
	combine_size(draft, "--disk-free-limit", "disk_free_limit.relative",
		     draft->disk_free_ratio);
	if (draft->settings.memory_bytes != 0)
		return;
	if (wh_draft_has(draft, override))
		set(draft, "--memory", wh_config_format(&draft->file, "%" PRIu64, usual_bytes),
		    override);
	else
		draft->settings.memory_bytes = usual_bytes;
}

static void combine_tls(struct wh_draft *draft)
{
	const char *required = "ssl_options.fail_if_no_peer_cert";
	struct wh_tls_settings *tls = &draft->settings.tls;

	if (wh_draft_has(draft, "ssl_options.versions.*")) {
		if (!draft->lists_1_2 && !draft->lists_1_3)
			wh_draft_refuse(draft, "ssl_options.versions.*",
					"leaves no version: list tlsv1.2 or tlsv1.3", NULL);
		tls->refuses_1_2 = !draft->lists_1_2;
		tls->refuses_1_3 = !draft->lists_1_3;
	}
	if (wh_draft_typed(draft, "--tls-verify"))
		return;
	if (draft->requires_certificate && !draft->verifies_peer)
		wh_draft_refuse(draft, required, "needs verify_peer as", "ssl_options.verify");
	/* For RabbitMQ too, verify_peer alone requires a certificate. */
	if (draft->verifies_peer)
		tls->verify = draft->requires_certificate || !wh_draft_has(draft, required)
				      ? WH_TLS_VERIFY_REQUIRED
				      : WH_TLS_VERIFY_OPTIONAL;
}

/* The last line whose key starts with `prefix`, and has `word` in its value unless that is NULL. */
static const struct wh_config_line *find_line(const struct wh_config_file *file, const char *prefix,
					      const char *word)
{
	for (unsigned at = file->line_count; at-- > 0;) {
		const struct wh_config_line *line = &file->lines[at];

		if (strncmp(line->key, prefix, strlen(prefix)) == 0 &&
		    (word == NULL || strcasestr(line->value, word) != NULL))
			return line;
	}
	return NULL;
}

/* Refuses a list of the keys PREFIX.* that leaves out something that cannot be turned off. */
static void require_listed(struct wh_config_file *file, const char *prefix, bool is_listed,
			   const char *what, const char *instead)
{
	const struct wh_config_line *last = find_line(file, prefix, NULL);

	if (last != NULL && !is_listed)
		wh_config_error(file, last->number,
				"%s* leaves out %s, but %s. Remove these lines to accept that",
				prefix, what, instead);
}

static void check_lists(struct wh_draft *draft)
{
	struct wh_config_file *file = &draft->file;
	const char *mechanisms = "auth_mechanisms.", *versions = "management.ssl.versions.";
	const struct wh_config_line *no_metrics =
		find_line(file, "prometheus.tcp.listener", "none");

	require_listed(file, mechanisms, find_line(file, mechanisms, "PLAIN") != NULL, "PLAIN",
		       "wirehare accepts the password of any user who has one");
	require_listed(file, versions, find_line(file, versions, "tlsv1.2") != NULL, "tlsv1.2",
		       "HTTPS always accepts it");
	require_listed(file, "default_user_tags.",
		       find_line(file, "default_user_tags.administrator", NULL) != NULL,
		       "administrator", "the default user is one");
	if (no_metrics != NULL && (draft->metrics.ip != NULL || draft->metrics.port != 0))
		wh_config_error(file, no_metrics->number,
				"%s contradicts prometheus.tcp.port and prometheus.tcp.ip",
				no_metrics->key);
}

static void check_name(struct wh_draft *draft, const char *key, const char *name)
{
	if (name != NULL && strlen(name) > WH_SHORTSTR_MAX)
		wh_draft_refuse(draft, key, "is longer than 255 bytes", NULL);
}

static void combine_access(struct wh_draft *draft)
{
	struct wh_access_settings *access = &draft->settings.access;

	if (wh_draft_line(draft, "loopback_users") != NULL &&
	    (draft->confines_guest || draft->loopback_user_count > 0))
		wh_draft_refuse(draft, "loopback_users", "contradicts", "loopback_users.*");
	access->loopback_users = draft->loopback_users;
	check_name(draft, "default_user", access->user);
	check_name(draft, "default_vhost", access->vhost);
	/* Only guest is kept to loopback, and may have a password that everybody knows. */
	if (access->user != NULL && access->password == NULL && strcmp(access->user, "guest") != 0)
		wh_draft_refuse(draft, "default_user",
				"needs a password, from default_pass or RABBITMQ_DEFAULT_PASS",
				NULL);
	/* As in RabbitMQ: definitions bring their own users, and guest would bypass them. */
	access->makes_no_user = draft->settings.definitions_path != NULL && access->user == NULL &&
				access->password == NULL;
	if (wh_draft_has(draft, "auth_mechanisms.*") && !draft->lists_external)
		draft->settings.tls.login_from = WH_TLS_LOGIN_NONE;
}

void wh_draft_combine_keys(struct wh_draft *draft)
{
	combine_endpoint(draft, "--http", "management.tcp.ip", &draft->http, HTTP_PORT);
	combine_endpoint(draft, "--https", "management.ssl.ip", &draft->https, HTTPS_PORT);
	combine_endpoint(draft, "--metrics", "prometheus.tcp.ip", &draft->metrics, METRICS_PORT);
	combine_memory(draft);
	combine_tls(draft);
	combine_access(draft);
	check_lists(draft);
}
