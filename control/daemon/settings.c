#include "control/daemon/settings.h"

#include <stdio.h>

#include "control/ctl/socket_path.h"
#include "control/daemon/nic_options.h"
#include "control/daemon/parse.h"
#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/table.h"
#include "drivers/host/host.h"

#define DEFAULT_LISTEN "127.0.0.1:5672"
#define DEFAULT_MEMORY_PERCENT 40
#define DEFAULT_CONSUMER_TIMEOUT_MS (30 * 60 * 1000)
#define DEFAULT_HEARTBEAT_S 60
#define DEFAULT_BODY_BYTES (128 * WH_MIB)
#define BODY_BYTES_MAX (512 * WH_MIB)
#define NET_SHARE 16 /* of the budget */
#define REASSEMBLY_BYTES_MAX (16 * WH_MIB)
#define WINDOW_GROWTH_BYTES_MAX (64 * WH_MIB)
#define COUNT_MAX 100000000
#define MEMORY_BYTES_MIN (16 * WH_MIB)
#define MEMORY_BYTES_MAX (WH_KIB * WH_GIB)
#define DISK_FREE_BYTES_MIN WH_MIB
#define DISK_FREE_BYTES_MAX (WH_MIB * WH_GIB)

_Static_assert(offsetof(struct wh_settings, nic) == 0, "the NIC's options are set through it");

static const char *resolve(const char *value, union wh_socket_address *address)
{
	char host[WH_HOST_NAME_BYTES];
	uint16_t port;

	if (!wh_parse_host_port(value, host, &port))
		return "HOST:PORT, such as " DEFAULT_LISTEN;
	return wh_socket_resolve(host, port, address) == NULL ? NULL
							      : "a host that can be resolved";
}

static const char *set_listen(void *context, const char *value)
{
	struct wh_settings *settings = context;

	settings->listen = value;
	return resolve(value, &settings->listen_address);
}

static const char *set_tls_listen(void *context, const char *value)
{
	struct wh_settings *settings = context;

	settings->tls_listen = value;
	return resolve(value, &settings->tls_listen_address);
}

static const char *set_http_listener(struct wh_http_listener *listener, const char *value)
{
	union wh_socket_address address = { 0 };
	const char *expected = resolve(value, &address);

	listener->text = value;
	memcpy(&listener->address, &address, sizeof(address));
	return expected;
}

static const char *set_http(void *context, const char *value)
{
	return set_http_listener(&((struct wh_settings *)context)->http.plain, value);
}

static const char *set_https(void *context, const char *value)
{
	return set_http_listener(&((struct wh_settings *)context)->http.secure, value);
}

static const char *set_metrics(void *context, const char *value)
{
	return set_http_listener(&((struct wh_settings *)context)->http.metrics, value);
}

static const char *set_tls_port(void *context, const char *value)
{
	uint64_t port;

	if (!wh_parse_number(value, 1, UINT16_MAX, &port))
		return "1 to 65535";
	((struct wh_settings *)context)->tls_port = (uint16_t)port;
	return NULL;
}

static const char *set_tls_verify(void *context, const char *value)
{
	struct wh_tls_settings *tls = &((struct wh_settings *)context)->tls;

	if (strcmp(value, "none") == 0)
		tls->verify = WH_TLS_VERIFY_NONE;
	else if (strcmp(value, "optional") == 0)
		tls->verify = WH_TLS_VERIFY_OPTIONAL;
	else if (strcmp(value, "required") == 0)
		tls->verify = WH_TLS_VERIFY_REQUIRED;
	else
		return "none, optional or required";
	return NULL;
}

static const char *set_tls_login(void *context, const char *value)
{
	struct wh_tls_settings *tls = &((struct wh_settings *)context)->tls;

	if (strcmp(value, "distinguished_name") == 0)
		tls->login_from = WH_TLS_LOGIN_DISTINGUISHED_NAME;
	else if (strcmp(value, "common_name") == 0)
		tls->login_from = WH_TLS_LOGIN_COMMON_NAME;
	else
		return "distinguished_name or common_name";
	return NULL;
}

static const char *set_cores(void *context, const char *value)
{
	struct wh_settings *settings = context;

	return wh_read_cpus(value, settings->cpus, WH_COUNT_OF(settings->cpus),
			    &settings->cpu_count);
}

static const char *set_memory(void *context, const char *value)
{
	uint64_t bytes;

	if (!wh_parse_size(value, &bytes) || bytes < MEMORY_BYTES_MIN || bytes > MEMORY_BYTES_MAX)
		return "a size from 16M to 1T, such as 512M";
	((struct wh_settings *)context)->memory_bytes = bytes;
	return NULL;
}

static const char *set_message_size(void *context, const char *value)
{
	uint64_t bytes;

	if (!wh_parse_size(value, &bytes) || bytes == 0 || bytes > BODY_BYTES_MAX)
		return "a size from 1 to 512M, such as 16M";
	((struct wh_settings *)context)->body_bytes_max = bytes;
	return NULL;
}

static const char *set_data_dir(void *context, const char *value)
{
	((struct wh_settings *)context)->data_dir = value;
	return *value != '\0' ? NULL : "a path";
}

static const char *set_disk_free_limit(void *context, const char *value)
{
	uint64_t bytes;

	if (!wh_parse_size(value, &bytes) || bytes < DISK_FREE_BYTES_MIN ||
	    bytes > DISK_FREE_BYTES_MAX)
		return "a size from 1M to 1024T, such as 2G";
	((struct wh_settings *)context)->disk_free_bytes_min = bytes;
	return NULL;
}

static const char *set_admin_socket(void *context, const char *value)
{
	struct wh_settings *settings = context;

	snprintf(settings->admin_socket, sizeof(settings->admin_socket), "%s", value);
	settings->admin_socket_is_default = false;
	return *value != '\0' ? NULL : "a path";
}

#define AT(member) .offset = offsetof(struct wh_settings, member)

static const struct wh_option options[] = {
	WH_NIC_OPTIONS,
	{ "--port", "N", "the AMQP port on that device (5672)", wh_set_port },
	{ "--listen", "HOST:PORT", "serve on a kernel socket (" DEFAULT_LISTEN " without --nic)",
	  set_listen },
	{ "--cores", "LIST", "one CPU for everything, or control's and then each data core's",
	  set_cores },
	{ "--spin", NULL, "never sleep when idle: for CPUs that are the broker's alone", AT(spin) },
	{ "--memory", "SIZE", "the most for messages and buffers (40% of the RAM)", set_memory },
	{ "--max-message-size", "SIZE", "the largest body (128M, or what --memory allows)",
	  set_message_size },
	{ "--max-connections", "N", "the most open connections (65536)", AT(limits.connections),
	  .lowest = 1, .highest = COUNT_MAX },
	{ "--max-channels", "N", "the most channels on a connection (2047)", AT(limits.channels),
	  .lowest = 1, .highest = UINT16_MAX },
	{ "--max-consumers", "N", "the most consumers (1000000)", AT(limits.consumers), .lowest = 1,
	  .highest = COUNT_MAX },
	{ "--max-queues", "N", "the most queues (1000000)", AT(limits.queues), .lowest = 1,
	  .highest = COUNT_MAX },
	{ "--max-table-depth", "N", "how deep tables may lie within a table (32)",
	  AT(limits.table_depth), .lowest = WH_TABLE_DEPTH_MIN, .highest = WH_TABLE_DEPTH_MAX },
	{ "--data-dir", "DIR", "keep what is durable, and long queues, in this directory",
	  set_data_dir },
	{ "--disk-free-limit", "SIZE", "block publishers while its disk has less free (256M)",
	  set_disk_free_limit },
	{ "--consumer-timeout", "MS",
	  "close a channel whose ack is this late (1800000; 0 for never)", AT(consumer_timeout_ms),
	  .highest = UINT32_MAX },
	{ "--admin-socket", "PATH", "where wirehare-ctl connects", set_admin_socket },
	{ "--allow-remote-guest", NULL, "accept guest/guest from any address",
	  AT(access.allow_remote_guest) },
	{ "--tls-listen", "HOST:PORT", "serve TLS on a kernel socket", set_tls_listen },
	{ "--tls-port", "N", "the TLS port on the device (5671)", set_tls_port },
	{ "--tls-only", NULL, "serve no AMQP without TLS", AT(tls_only) },
	{ "--tls-cert", "FILE", "the broker's certificate and its chain",
	  AT(tls.certificate_file) },
	{ "--tls-key", "FILE", "its private key", AT(tls.key_file) },
	{ "--tls-ca", "FILE", "the authorities of clients' certificates", AT(tls.ca_file) },
	{ "--tls-verify", "MODE", "clients' certificates: none, optional or required",
	  set_tls_verify },
	{ "--tls-login-from", "PART", "distinguished_name or common_name", set_tls_login },
	{ "--http", "HOST:PORT", "serve the API, the page and /metrics", set_http },
	{ "--https", "HOST:PORT", "the same with TLS", set_https },
	{ "--https-cert", "FILE", "its certificate (--tls-cert)", AT(http.certificate_file) },
	{ "--https-key", "FILE", "its private key (--tls-key)", AT(http.key_file) },
	{ "--metrics", "HOST:PORT", "serve only /metrics", set_metrics },
	{ "--load-definitions", "PATH", "import these at each start", AT(definitions_path) },
	{ "--cluster-name", "NAME", "what the broker calls itself", AT(cluster_name) },
	{ "--heartbeat", "SECONDS", "what clients are offered (60)", AT(heartbeat_s),
	  .highest = UINT16_MAX },
	{ "--frame-max", "BYTES", "the largest frame (131072)", AT(frame_max),
	  .lowest = WH_FRAME_MAX_LOWEST, .highest = WH_FRAME_MAX_HIGHEST },
};

static const struct wh_command_line command_line = {
	"wirehare",
	"An AMQP 0-9-1 broker that owns its network card.\n"
	"\"wirehare doctor [OPTION...]\" checks whether this machine is ready for those options.",
	options, WH_COUNT_OF(options)
};

static void choose_message_size(struct wh_settings *settings)
{
	size_t most = wh_budget_body_bytes_max(settings->memory_bytes, settings->data_dir != NULL);

	if (settings->body_bytes_max > most)
		wh_command_line_refuse(&command_line,
				       "--max-message-size can be at most %zu with this --memory",
				       most);
	if (settings->body_bytes_max == 0)
		settings->body_bytes_max = WH_MIN(DEFAULT_BODY_BYTES, most);
}

/* Any core may get them all. Beyond the limit there is room to tell some more why they are refused.
 */
static void choose_net_limits(struct wh_settings *settings)
{
	size_t share_bytes = settings->memory_bytes / NET_SHARE / wh_settings_data_cores(settings);

	settings->nic.limits.connections =
		(uint32_t)settings->limits.connections + 2 * WH_SPARE_SESSIONS;
	settings->nic.limits.reassembly_bytes = (uint32_t)WH_MIN(share_bytes, REASSEMBLY_BYTES_MAX);
	settings->nic.limits.window_growth_bytes =
		(uint32_t)WH_MIN(share_bytes, WINDOW_GROWTH_BYTES_MAX);
}

static void choose_tls(struct wh_settings *settings)
{
	struct wh_tls_settings *tls = &settings->tls;

	if (tls->certificate_file == NULL) {
		if (settings->tls_listen != NULL || settings->tls_port != 0 || settings->tls_only ||
		    tls->key_file != NULL || tls->ca_file != NULL ||
		    tls->verify != WH_TLS_VERIFY_NONE)
			wh_command_line_refuse(&command_line, "the TLS options need --tls-cert");
		return;
	}
	if (tls->key_file == NULL)
		tls->key_file = tls->certificate_file;
	if (tls->verify != WH_TLS_VERIFY_NONE && tls->ca_file == NULL)
		wh_command_line_refuse(&command_line, "--tls-verify needs --tls-ca");
	if (settings->tls_port != 0 && settings->nic.device == NULL)
		wh_command_line_refuse(&command_line, "--tls-port needs --nic");
	if (settings->tls_only && (settings->listen != NULL || settings->nic.port != 0))
		wh_command_line_refuse(&command_line, "--tls-only excludes --listen and --port");
	if (settings->nic.device != NULL && settings->tls_port == 0)
		settings->tls_port = WH_AMQPS_PORT;
	if (settings->nic.device == NULL && settings->tls_listen == NULL)
		set_tls_listen(settings, "127.0.0.1:5671");
}

static void choose_https(struct wh_settings *settings)
{
	struct wh_http_settings *http = &settings->http;

	if (http->secure.text == NULL)
		return;
	if (http->certificate_file == NULL && http->key_file == NULL) {
		http->certificate_file = settings->tls.certificate_file;
		http->key_file = settings->tls.key_file;
	}
	if (http->certificate_file == NULL)
		wh_command_line_refuse(&command_line, "--https needs --https-cert or --tls-cert");
	if (http->key_file == NULL)
		http->key_file = http->certificate_file;
}

void wh_settings_read(struct wh_settings *settings, int argc, char **argv)
{
	*settings = (struct wh_settings){
		.cpus = { wh_host_last_usable_cpu() },
		.cpu_count = 1,
		.memory_bytes = wh_host_memory_bytes() / 100 * DEFAULT_MEMORY_PERCENT,
		.consumer_timeout_ms = DEFAULT_CONSUMER_TIMEOUT_MS,
		.limits.connections = WH_CONNECTIONS_DEFAULT,
		.admin_socket_is_default = true,
		.heartbeat_s = DEFAULT_HEARTBEAT_S,
	};
	wh_admin_default_socket(settings->admin_socket, sizeof(settings->admin_socket));

	int rest = wh_command_line_read(&command_line, settings, argc, argv);

	wh_nic_options_finish(&command_line, &settings->nic, argc - rest, argv + rest);
	if (settings->disk_free_bytes_min != 0 && settings->data_dir == NULL)
		wh_command_line_refuse(&command_line, "--disk-free-limit needs --data-dir");
	choose_message_size(settings);
	choose_net_limits(settings);
	choose_tls(settings);
	choose_https(settings);
	if (settings->nic.device == NULL && settings->listen == NULL && !settings->tls_only)
		set_listen(settings, DEFAULT_LISTEN);
	if (settings->nic.port == 0 && !settings->tls_only)
		settings->nic.port = WH_AMQP_PORT;
	settings->nic.cpus = wh_settings_data_cpus(settings);
	settings->nic.core_count = wh_settings_data_cores(settings);
}
