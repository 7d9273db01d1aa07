/* Every option and every key. docs/configuration.md, the man pages and the default configuration
 * are tested against this table. */
#include "control/cmd/common/nic_options.h"
#include "control/cmd/config/draft.h"
#include "control/cmd/config/setters.h"
#include "control/cmd/config/values.h"
#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/table.h"

#define COUNT_MAX 100000000

#define AT(member) .offset = offsetof(struct wh_draft, settings.member)
#define PART(member) .offset = offsetof(struct wh_draft, member)
#define SECRET(member) .value = "PASSWORD", AT(member), .read = wh_read_secret

_Static_assert(offsetof(struct wh_draft, settings.nic) == 0, "setters take either");

static const struct wh_option table[] = {
	{ "--config", "FILE", "read settings in the form of rabbitmq.conf; options override them",
	  wh_set_config },
	{ "--check", NULL, "check the settings, say what they come to, and exit",
	  PART(only_checks) },
	{ "--list-keys", NULL, "print each key of that file with its option, and exit",
	  PART(only_lists_keys) },

	{ "--listen", "HOST:PORT", "serve on a kernel socket (127.0.0.1:5672 without --nic)",
	  wh_set_listen, .key = "listeners.tcp.*", .read = wh_read_listener },
	WH_NIC_OPTIONS,
	{ "--port", "N", "the AMQP port on that device (5672)", wh_set_port, .key = "nic.port" },
	{ .key = "nic.eal_arguments", .read = wh_read_eal_arguments },

	{ "--tls-cert", "FILE", "serve TLS with this certificate and its chain",
	  AT(tls.certificate_file), .key = "ssl_options.certfile" },
	{ "--tls-key", "FILE", "its private key (in the same file)", AT(tls.key_file),
	  .key = "ssl_options.keyfile" },
	{ .key = "ssl_options.password", SECRET(tls.key_password) },
	{ "--tls-listen", "HOST:PORT", "TLS on a kernel socket (127.0.0.1:5671 without --nic)",
	  wh_set_tls_listen, .key = "listeners.ssl.*", .read = wh_read_listener },
	{ .key = "listeners.ssl", PART(has_no_tls_listener), .read = wh_read_none },
	{ "--tls-port", "N", "the TLS port on the device (5671)", wh_set_tls_port,
	  .key = "nic.tls_port" },
	{ "--tls-only", NULL, "serve no AMQP without TLS", AT(tls_only), .key = "listeners.tcp",
	  .read = wh_read_none },
	{ "--tls-ca", "FILE", "the authorities that sign clients' certificates", AT(tls.ca_file),
	  .key = "ssl_options.cacertfile" },
	{ "--tls-verify", "MODE", "clients' certificates: none, optional or required (none)",
	  wh_set_tls_verify, .key = "ssl_options.verify", .read = wh_read_verify },
	{ .key = "ssl_options.fail_if_no_peer_cert", PART(requires_certificate) },
	{ "--tls-login-from", "PART", "the user for EXTERNAL: distinguished_name or common_name",
	  wh_set_tls_login, .key = "ssl_cert_login_from" },
	{ .key = "ssl_options.versions.*", .read = wh_read_tls_version },
	{ .key = "ssl_options.ciphers.*", .read = wh_read_cipher },
	{ .key = "ssl_options.depth",
	  .value = "N",
	  AT(tls.intermediates_max),
	  .highest = UINT8_MAX },
	{ .key = "auth_mechanisms.*", .read = wh_read_mechanism },

	{ "--http", "HOST:PORT", "serve the API, the page and /metrics", wh_set_http,
	  PART(http.port), .key = "management.tcp.port", .read = wh_read_http_port },
	{ .key = "management.tcp.ip", .value = "HOST", PART(http.ip) },
	{ "--https", "HOST:PORT", "the same with TLS", wh_set_https, PART(https.port),
	  .key = "management.ssl.port", .read = wh_read_http_port },
	{ .key = "management.ssl.ip", .value = "HOST", PART(https.ip) },
	{ "--https-cert", "FILE", "its certificate (--tls-cert)", AT(http.certificate_file),
	  .key = "management.ssl.certfile" },
	{ "--https-key", "FILE", "its private key (--tls-key)", AT(http.key_file),
	  .key = "management.ssl.keyfile" },
	{ .key = "management.ssl.password", SECRET(http.key_password) },
	{ "--metrics", "HOST:PORT", "serve only /metrics", wh_set_metrics, PART(metrics.port),
	  .key = "prometheus.tcp.port", .read = wh_read_http_port },
	{ .key = "prometheus.tcp.ip", .value = "HOST", PART(metrics.ip) },

	{ .key = "default_user", .value = "NAME", AT(access.user) },
	{ .key = "default_pass", SECRET(access.password) },
	{ .key = "default_vhost", .value = "NAME", AT(access.vhost) },
	{ "--allow-remote-guest", NULL, "let guest log in from any address",
	  AT(access.allow_remote_guest), .key = "loopback_users", .read = wh_read_none },
	{ .key = "loopback_users.*", .read = wh_read_loopback_user },
	{ "--load-definitions", "PATH", "import these definitions at each start",
	  AT(definitions_path), .key = "load_definitions" },
	{ .key = "definitions.skip_if_unchanged", AT(skips_unchanged_definitions) },
	{ .key = "definitions.skip_unenforceable", AT(skips_unenforceable_restrictions) },
	{ .key = "default_queue_type", .set = wh_set_queue_type },
	{ "--cluster-name", "NAME", "what the broker calls itself", AT(cluster_name),
	  .key = "cluster_name" },
	{ "--admin-socket", "PATH", "where wirehare-ctl connects", wh_set_admin_socket,
	  .key = "admin_socket" },

	{ "--cores", "LIST", "one CPU for everything, or control's and then each data core's",
	  wh_set_broker_cores, .key = "cores" },
	{ "--spin", NULL, "never sleep when idle: for CPUs that are the broker's alone", AT(spin),
	  .key = "spin" },
	{ "--memory", "SIZE", "the most for messages and buffers (40% of the RAM)", wh_set_memory,
	  .key = "vm_memory_high_watermark.absolute", .read = wh_read_size },
	{ .key = "vm_memory_high_watermark.relative",
	  PART(memory_ratio),
	  .read = wh_read_memory_ratio },
	{ .key = "total_memory_available_override_value",
	  .value = "SIZE",
	  PART(total_memory_bytes),
	  .lowest = WH_MEMORY_BYTES_MIN,
	  .highest = WH_KIB * WH_MEMORY_BYTES_MAX,
	  .read = wh_read_size },
	{ "--data-dir", "DIR",
	  "keep what is durable, and long queues, here (~/.local/state/wirehare)", AT(data_dir),
	  .key = "data_dir" },
	/* The row above reads the key. */
	{ "--in-memory", NULL, "keep nothing on disk, so that nothing survives a restart",
	  PART(is_in_memory), .key = "data_dir" },
	{ "--disk-free-limit", "SIZE", "block publishers while its disk has less free (256M)",
	  wh_set_disk_free_limit, .key = "disk_free_limit.absolute", .read = wh_read_size },
	{ .key = "disk_free_limit.relative",
	  PART(disk_free_ratio),
	  .read = wh_read_disk_free_ratio },

	{ "--heartbeat", "SECONDS", "what clients are offered (60; 0 for none)", AT(heartbeat_s),
	  .highest = UINT16_MAX, .key = "heartbeat" },
	{ "--frame-max", "BYTES", "the largest frame (131072)", AT(frame_max),
	  .lowest = WH_FRAME_MAX_LOWEST, .highest = WH_FRAME_MAX_HIGHEST, .key = "frame_max",
	  .read = wh_read_frame_max },
	{ "--consumer-timeout", "MS",
	  "close a channel whose ack is this late (1800000; 0 for never)", AT(consumer_timeout_ms),
	  .highest = UINT32_MAX, .key = "consumer_timeout" },
	{ "--default-prefetch", "N", "the prefetch of consumers that set none (0, for none)",
	  AT(default_prefetch), .highest = UINT16_MAX, .key = "default_consumer_prefetch" },
	{ "--max-message-size", "SIZE", "the largest body (128M, or what --memory allows)",
	  wh_set_message_size, .key = "max_message_size", .read = wh_read_size },
	{ "--max-connections", "N", "the most open connections (65536)", AT(limits.connections),
	  .lowest = 1, .highest = COUNT_MAX, .key = "connection_max", .read = wh_read_limit },
	{ "--max-channels", "N", "the most channels on a connection (2047)", AT(limits.channels),
	  .lowest = 1, .highest = UINT16_MAX, .key = "channel_max", .read = wh_read_limit },
	{ "--max-consumers", "N", "the most consumers (1000000)", AT(limits.consumers), .lowest = 1,
	  .highest = COUNT_MAX, .key = "consumer_max", .read = wh_read_limit },
	{ "--max-queues", "N", "the most queues (1000000)", AT(limits.queues), .lowest = 1,
	  .highest = COUNT_MAX, .key = "cluster_queue_limit", .read = wh_read_limit },
	{ "--max-table-depth", "N", "how deep tables may lie within a table (32)",
	  AT(limits.table_depth), .lowest = WH_TABLE_DEPTH_MIN, .highest = WH_TABLE_DEPTH_MAX,
	  .key = "table_depth_max" },
};

_Static_assert(WH_COUNT_OF(table) <= WH_OPTIONS_MAX, "a draft has room for each row");

static void note_typed(void *draft, const struct wh_option *row)
{
	((struct wh_draft *)draft)->typed[row - table] = true;
}

const struct wh_command_line wh_options = {
	"wirehare",
	"An AMQP 0-9-1 broker that owns its network card.\n"
	"\"wirehare doctor [OPTION...]\" checks whether this machine is ready for those options.",
	table, WH_COUNT_OF(table), note_typed
};
