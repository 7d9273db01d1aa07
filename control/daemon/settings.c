#include "control/daemon/settings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/ctl/socket_path.h"
#include "control/daemon/parse.h"
#include "drivers/host/host.h"

#define AMQP_PORT 5672
#define DEFAULT_LISTEN "127.0.0.1:5672"
#define DEFAULT_MEMORY_PERCENT 40
#define MEMORY_BYTES_MIN (16 * WH_MIB)
#define MEMORY_BYTES_MAX (16 * WH_KIB * WH_GIB)

/* Each setter returns NULL, or what the value should have been. */

static const char *set_nic(struct wh_settings *settings, const char *value)
{
	settings->nic.device = value;
	return *value != '\0' ? NULL : "a PCI address or a DPDK virtual device";
}

static const char *set_address(struct wh_settings *settings, const char *value)
{
	return wh_parse_ipv4_prefix(value, &settings->nic.address, &settings->nic.prefix_bits)
		       ? NULL
		       : "an IPv4 address with its prefix length, such as 192.0.2.10/24";
}

static const char *set_gateway(struct wh_settings *settings, const char *value)
{
	return wh_parse_ipv4(value, &settings->nic.gateway) ? NULL : "an IPv4 address";
}

static bool parse_short(const char *value, uint16_t lowest, uint16_t highest, uint16_t *field)
{
	uint64_t number;
	bool valid = wh_parse_number(value, lowest, highest, &number);

	*field = (uint16_t)number;
	return valid;
}

static const char *set_port(struct wh_settings *settings, const char *value)
{
	return parse_short(value, 1, UINT16_MAX, &settings->nic.port) ? NULL : "1 to 65535";
}

static const char *set_mtu(struct wh_settings *settings, const char *value)
{
	return parse_short(value, WH_NET_MTU_MIN, WH_NET_MTU_MAX, &settings->nic.mtu)
		       ? NULL
		       : "576 to 9000";
}

static const char *set_vlan(struct wh_settings *settings, const char *value)
{
	return parse_short(value, 1, 4094, &settings->nic.vlan) ? NULL : "1 to 4094";
}

static const char *set_listen(struct wh_settings *settings, const char *value)
{
	char host[WH_HOST_NAME_BYTES];
	uint16_t port;

	settings->listen = value;
	if (!wh_parse_host_port(value, host, &port))
		return "HOST:PORT, such as " DEFAULT_LISTEN;
	return wh_socket_resolve(host, port, &settings->listen_address) == NULL
		       ? NULL
		       : "a host that can be resolved";
}

static const char *set_cores(struct wh_settings *settings, const char *value)
{
	if (!wh_parse_cpus(value, settings->cpus, WH_COUNT_OF(settings->cpus),
			   &settings->cpu_count))
		return "a list of up to 63 CPUs, such as 1, 2-5 or 0,0,1,1";
	for (unsigned at = 0; at < settings->cpu_count; at++) {
		if (!wh_host_cpu_usable(settings->cpus[at]))
			return "CPUs that are online and that this process may use";
	}
	return NULL;
}

static const char *set_memory(struct wh_settings *settings, const char *value)
{
	uint64_t bytes;

	if (!wh_parse_size(value, &bytes) || bytes < MEMORY_BYTES_MIN || bytes > MEMORY_BYTES_MAX)
		return "a size from 16M to 16T, such as 512M";
	settings->memory_bytes = bytes;
	return NULL;
}

static const char *set_admin_socket(struct wh_settings *settings, const char *value)
{
	snprintf(settings->admin_socket, sizeof(settings->admin_socket), "%s", value);
	settings->admin_socket_is_default = false;
	return *value != '\0' ? NULL : "a path";
}

static const struct option {
	const char *name;
	const char *value; /* NULL for a switch */
	const char *(*set)(struct wh_settings *settings, const char *value);
	size_t switch_offset;
	bool needs_nic;
	const char *help;
} options[] = {
	{ "--nic", "DEVICE", set_nic,
	  .help = "bypass the kernel on this PCI address or DPDK virtual device" },
	{ "--address", "A.B.C.D/N", set_address, .needs_nic = true,
	  .help = "the broker's address on that device" },
	{ "--gateway", "A.B.C.D", set_gateway, .needs_nic = true,
	  .help = "the router to other networks" },
	{ "--port", "N", set_port, .needs_nic = true,
	  .help = "the AMQP port on that device (5672)" },
	{ "--mtu", "N", set_mtu, .needs_nic = true, .help = "its MTU (1500)" },
	{ "--vlan", "N", set_vlan, .needs_nic = true, .help = "its VLAN (untagged)" },
	{ "--listen", "HOST:PORT", set_listen,
	  .help = "serve on a kernel socket (" DEFAULT_LISTEN " without --nic)" },
	{ "--cores", "LIST", set_cores,
	  .help = "one CPU for everything, or control's and then each data core's" },
	{ "--spin", .switch_offset = offsetof(struct wh_settings, spin),
	  .help = "never sleep when idle: for CPUs that are the broker's alone" },
	{ "--memory", "SIZE", set_memory,
	  .help = "block publishers beyond this much (40% of the RAM)" },
	{ "--admin-socket", "PATH", set_admin_socket, .help = "where wirehare-ctl connects" },
	{ "--allow-remote-guest", .switch_offset = offsetof(struct wh_settings, allow_remote_guest),
	  .help = "accept guest/guest from any address" },
};

static _Noreturn void print_help(void)
{
	printf("Usage: wirehare [OPTION...] [-- EAL-ARGUMENT...]\n"
	       "An AMQP 0-9-1 broker that owns its network card.\n\n");
	for (const struct option *option = options; option < options + WH_COUNT_OF(options);
	     option++)
		printf("  %s %-*s %s\n", option->name, 20 - (int)strlen(option->name),
		       option->value != NULL ? option->value : "", option->help);
	printf("  --help, --version\n");
	exit(EXIT_SUCCESS);
}

static _Noreturn WH_PRINTF(1, 2) void complain(const char *format, ...)
{
	va_list arguments;

	fputs("wirehare: ", stderr);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputs("\nTry 'wirehare --help'.\n", stderr);
	exit(WH_EXIT_USAGE);
}

static const struct option *find_option(const char *word)
{
	size_t length = strcspn(word, "=");

	if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
		print_help();
	if (strcmp(word, "--version") == 0) {
		printf("wirehare %s\n", WH_VERSION);
		exit(EXIT_SUCCESS);
	}
	for (size_t at = 0; at < WH_COUNT_OF(options); at++) {
		if (wh_bytes_equal(wh_bytes_of(word, length), wh_text(options[at].name)))
			return &options[at];
	}
	complain("there is no option '%s'", word);
}

static void apply(struct wh_settings *settings, const struct option *option, const char *value)
{
	if (option->value == NULL) {
		if (value != NULL)
			complain("%s takes no value", option->name);
		*(bool *)((char *)settings + option->switch_offset) = true;
		return;
	}
	if (value == NULL)
		complain("%s needs a value: %s", option->name, option->value);

	const char *expected = option->set(settings, value);

	if (expected != NULL)
		complain("%s '%s': expected %s", option->name, value, expected);
}

void wh_settings_read(struct wh_settings *settings, int argc, char **argv)
{
	const char *needs_nic = NULL;

	*settings = (struct wh_settings){
		.nic.port = AMQP_PORT,
		.cpus = { wh_host_last_usable_cpu() },
		.cpu_count = 1,
		.memory_bytes = wh_host_memory_bytes() / 100 * DEFAULT_MEMORY_PERCENT,
		.admin_socket_is_default = true,
	};
	wh_admin_default_socket(settings->admin_socket, sizeof(settings->admin_socket));
	for (int at = 1; at < argc; at++) {
		if (strcmp(argv[at], "--") == 0) {
			settings->nic.eal_args = &argv[at + 1];
			settings->nic.eal_arg_count = (unsigned)(argc - at - 1);
			needs_nic = at + 1 < argc ? "an EAL argument" : needs_nic;
			break;
		}

		const struct option *option = find_option(argv[at]);
		const char *equals = strchr(argv[at], '=');

		if (equals != NULL)
			apply(settings, option, equals + 1);
		else
			apply(settings, option, option->value != NULL ? argv[++at] : NULL);
		needs_nic = option->needs_nic ? option->name : needs_nic;
	}
	if (settings->nic.device == NULL && needs_nic != NULL)
		complain("%s is for use with --nic", needs_nic);
	if (settings->nic.device != NULL && settings->nic.prefix_bits == 0)
		complain("--nic needs --address");
	if (settings->nic.device == NULL && settings->listen == NULL)
		set_listen(settings, DEFAULT_LISTEN);
	settings->nic.cpus = wh_settings_data_cpus(settings);
	settings->nic.core_count = wh_settings_data_cores(settings);
}
