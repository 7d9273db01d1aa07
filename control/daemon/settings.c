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

static const char *set_listen(void *context, const char *value)
{
	struct wh_settings *settings = context;
	char host[WH_HOST_NAME_BYTES];
	uint16_t port;

	settings->listen = value;
	if (!wh_parse_host_port(value, host, &port))
		return "HOST:PORT, such as " DEFAULT_LISTEN;
	return wh_socket_resolve(host, port, &settings->listen_address) == NULL
		       ? NULL
		       : "a host that can be resolved";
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
	if (settings->nic.device == NULL && settings->listen == NULL)
		set_listen(settings, DEFAULT_LISTEN);
	if (settings->nic.port == 0)
		settings->nic.port = WH_AMQP_PORT;
	settings->nic.cpus = wh_settings_data_cpus(settings);
	settings->nic.core_count = wh_settings_data_cores(settings);
}
