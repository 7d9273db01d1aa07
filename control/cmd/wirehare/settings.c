#include "control/cmd/wirehare/settings.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/cmd/common/socket_path.h"
#include "control/cmd/config/draft.h"
#include "control/cmd/config/setters.h"
#include "dataplane/amqp/frame.h"
#include "drivers/host/host.h"

#define DEFAULT_LISTEN "127.0.0.1:5672"
#define DEFAULT_TLS_LISTEN "127.0.0.1:5671"
#define DEFAULT_CONSUMER_TIMEOUT_MS (30 * 60 * 1000)
#define DEFAULT_HEARTBEAT_S 60
#define DEFAULT_BODY_BYTES (128 * WH_MIB)
#define NET_SHARE 16 /* of the budget */
#define REASSEMBLY_BYTES_MAX (16 * WH_MIB)
#define WINDOW_GROWTH_BYTES_MAX (64 * WH_MIB)

static void require(struct wh_draft *draft, const char *name, const char *needed)
{
	if (wh_draft_has(draft, name) && !wh_draft_has(draft, needed))
		wh_draft_refuse(draft, name, "needs", needed);
}

static void check_nic(struct wh_draft *draft, bool needs_address)
{
	struct wh_dpdk_config *nic = &draft->settings.nic;

	for (size_t at = 0; at < wh_options.option_count; at++) {
		const char *key = wh_options.options[at].key;

		if (key != NULL && strncmp(key, "nic.", strlen("nic.")) == 0)
			require(draft, key, "--nic");
	}
	if (nic->eal_arg_count > 0 && nic->device == NULL)
		wh_command_line_refuse(&wh_options, "the arguments after -- need --nic");
	if (needs_address)
		require(draft, "--nic", "--address");
	if (nic->prefix_bits == 0)
		nic->gateway = 0;
}

/* Whether `name` stands, where `veto` turns it off. The command line wins against the file. */
static bool survives(struct wh_draft *draft, const char *name, const char *veto)
{
	if (!wh_draft_has(draft, veto))
		return true;
	if (wh_draft_has(draft, name) && wh_draft_typed(draft, name) == wh_draft_typed(draft, veto))
		wh_draft_refuse(draft, veto, "contradicts", name);
	return wh_draft_typed(draft, name);
}

static void choose_plain_listeners(struct wh_draft *draft)
{
	struct wh_settings *settings = &draft->settings;

	if (!survives(draft, "--listen", "--tls-only"))
		settings->listen = NULL;
	else if (settings->listen == NULL && settings->nic.device == NULL)
		wh_set_listen(draft, DEFAULT_LISTEN);
	if (!survives(draft, "--port", "--tls-only"))
		settings->nic.port = 0;
	else if (settings->nic.port == 0)
		settings->nic.port = WH_AMQP_PORT;
}

static void choose_https(struct wh_draft *draft)
{
	struct wh_http_settings *http = &draft->settings.http;
	const struct wh_tls_settings *tls = &draft->settings.tls;

	if (http->secure.text == NULL) {
		if (wh_draft_has(draft, "--https-cert"))
			wh_draft_refuse(draft, "--https-cert", "needs", "--https");
		return;
	}
	if (http->certificate_file == NULL)
		http->certificate_file = tls->certificate_file;
	if (http->certificate_file == NULL)
		wh_draft_refuse(draft, draft->https.ip != NULL ? "management.ssl.ip" : "--https",
				"needs", "--https-cert");
	if (http->key_file == NULL && http->key_password == NULL)
		http->key_password = tls->key_password;
	if (http->key_file == NULL)
		http->key_file = tls->key_file != NULL ? tls->key_file : http->certificate_file;
}

static void choose_tls_listeners(struct wh_draft *draft)
{
	static const char *const dependants[] = { "--tls-listen", "--tls-port", "--tls-key",
						  "--tls-ca" };
	struct wh_settings *settings = &draft->settings;
	struct wh_tls_settings *tls = &settings->tls;

	for (size_t at = 0; at < WH_COUNT_OF(dependants); at++)
		require(draft, dependants[at], "--tls-cert");
	if (settings->listen == NULL && settings->nic.port == 0)
		require(draft, "--tls-only", "--tls-cert");
	if (tls->verify != WH_TLS_VERIFY_NONE)
		require(draft, "--tls-verify", "--tls-ca");
	if (tls->certificate_file == NULL)
		return;
	if (tls->key_file == NULL)
		tls->key_file = tls->certificate_file;
	if (survives(draft, "--tls-listen", "listeners.ssl") && settings->tls_listen == NULL &&
	    settings->nic.device == NULL)
		wh_set_tls_listen(draft, DEFAULT_TLS_LISTEN);
	if (survives(draft, "--tls-port", "listeners.ssl") && settings->tls_port == 0 &&
	    settings->nic.device != NULL)
		settings->tls_port = WH_AMQPS_PORT;
	if (settings->tls_listen != NULL || settings->tls_port != 0)
		return;
	if (settings->nic.port == 0 && settings->listen == NULL)
		wh_draft_refuse(draft, "listeners.ssl", "leaves no listener, given", "--tls-only");
	tls->certificate_file = NULL;
}

static void choose_message_size(struct wh_draft *draft)
{
	struct wh_settings *settings = &draft->settings;
	size_t most = wh_budget_body_bytes_max(settings->memory_bytes, settings->data_dir != NULL);

	if (settings->body_bytes_max > most)
		wh_draft_refuse(
			draft, "--max-message-size",
			wh_config_format(&draft->file, "can be at most %zu with this", most),
			"--memory");
	if (settings->body_bytes_max == 0)
		settings->body_bytes_max = WH_MIN(DEFAULT_BODY_BYTES, most);
}

/* Any one core may get every connection. Beyond the limit there is room to tell some more clients
 * why they are refused. */
static void choose_net_limits(struct wh_settings *settings)
{
	size_t share_bytes = settings->memory_bytes / NET_SHARE / wh_settings_data_cores(settings);

	settings->nic.limits.connections =
		(uint32_t)settings->limits.connections + 2 * WH_SPARE_CONNS;
	settings->nic.limits.reassembly_bytes = (uint32_t)WH_MIN(share_bytes, REASSEMBLY_BYTES_MAX);
	settings->nic.limits.window_growth_bytes =
		(uint32_t)WH_MIN(share_bytes, WINDOW_GROWTH_BYTES_MAX);
}

static _Noreturn void list_keys(void)
{
	for (size_t at = 0; at < wh_options.option_count; at++) {
		const struct wh_option *row = &wh_options.options[at];

		if (row->key != NULL && row->name != NULL)
			printf("%-38s %s\n", row->key, row->name);
		else if (row->key != NULL)
			puts(row->key);
	}
	exit(EXIT_SUCCESS);
}

static void gather(struct wh_draft *draft, int argc, char **argv)
{
	struct wh_settings *settings = &draft->settings;

	*settings = (struct wh_settings){
		.cpus = { wh_host_last_usable_cpu() },
		.cpu_count = 1,
		.consumer_timeout_ms = DEFAULT_CONSUMER_TIMEOUT_MS,
		.limits.connections = WH_CONNECTIONS_DEFAULT,
		.tls.intermediates_max = WH_TLS_INTERMEDIATES_DEFAULT,
		.admin_socket_is_default = true,
		.heartbeat_s = DEFAULT_HEARTBEAT_S,
	};
	wh_admin_default_socket(settings->admin_socket, sizeof(settings->admin_socket));
	draft->total_memory_bytes = wh_host_memory_bytes();

	int rest = wh_command_line_read(&wh_options, draft, argc, argv);

	if (draft->only_lists_keys)
		list_keys();
	if (draft->file.path != NULL) {
		wh_config_file_read(&draft->file);
		wh_draft_apply_keys(draft);
		wh_draft_check_companions(draft);
	}
	if (draft->file.error_count == 0) {
		wh_draft_apply_environment(draft);
		wh_draft_combine_keys(draft);
	}
	if (draft->file.error_count > 0)
		exit(WH_EXIT_USAGE);
	if (rest < argc) {
		settings->nic.eal_args = argv + rest;
		settings->nic.eal_arg_count = (unsigned)(argc - rest);
	}
}

static void read_settings(struct wh_settings *settings, int argc, char **argv, bool needs_address)
{
	static struct wh_draft draft; /* the settings' texts lie in it */

	gather(&draft, argc, argv);
	check_nic(&draft, needs_address);
	choose_plain_listeners(&draft);
	choose_https(&draft);
	wh_draft_check_files(&draft);
	choose_tls_listeners(&draft);
	wh_draft_check_ports(&draft);
	wh_draft_choose_data_dir(&draft);
	choose_message_size(&draft);
	choose_net_limits(&draft.settings);
	if (draft.only_checks) {
		wh_draft_summarise(&draft);
		exit(EXIT_SUCCESS);
	}
	*settings = draft.settings;
	settings->nic.cpus = wh_settings_data_cpus(settings);
	settings->nic.core_count = wh_settings_data_cores(settings);
}

void wh_settings_read(struct wh_settings *settings, int argc, char **argv)
{
	read_settings(settings, argc, argv, true);
}

void wh_settings_read_for_doctor(struct wh_settings *settings, int argc, char **argv)
{
	read_settings(settings, argc, argv, false);
}

struct wh_name wh_node_name(void)
{
	char node[HOST_NAME_MAX + sizeof("wirehare@")] = "wirehare@";

	gethostname(node + strlen(node), HOST_NAME_MAX);
	return wh_name_of(wh_text(node));
}

struct wh_name wh_settings_cluster_name(const struct wh_settings *settings)
{
	const char *name = settings->cluster_name;

	return name != NULL ? wh_name_of(wh_bytes_of(name, strnlen(name, WH_SHORTSTR_MAX)))
			    : wh_node_name();
}
