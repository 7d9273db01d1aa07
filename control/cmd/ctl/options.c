#include "control/cmd/ctl/options.h"

#include <err.h>
#include <sysexits.h>

#include "control/cmd/common/parse.h"

#define TIMEOUT_DEFAULT_S 60
#define TIMEOUT_IMPORT_S 3600 /* each durable definition waits for a sync */
#define TIMEOUT_MAX_S 86400

#define AT(member) .offset = offsetof(struct wh_ctl_options, member), .may_be_empty = true
#define FOR(...) .commands = { __VA_ARGS__ }

/* The options of particular commands have no help here, because the commands' usage shows them. */
static const struct wh_option table[] = {
	{ "--admin-socket", "PATH", "the broker's --admin-socket, if it was given one",
	  AT(admin_socket),
	  .description = "Otherwise root and the service's user take `/run/wirehare/admin.sock`, "
			 "and others `$XDG_RUNTIME_DIR/wirehare/admin.sock` or "
			 "`/tmp/wirehare-UID/admin.sock`." },
	{ "--vhost", "VHOST",
	  "\"/\" if left out; for connections, channels and\ndefinitions, all of them", AT(vhost),
	  .alias = "-p" },
	{ "--formatter", "table|json", "tab-separated rows (the default), or JSON", AT(formatter) },
	{ "--no-table-headers", NULL, "leave out the header row", AT(no_table_headers) },
	{ "--quiet", NULL, "do not confirm actions", AT(quiet), .alias = "-q" },
	{ "--silent", NULL, "both of the above", AT(silent), .alias = "-s" },
	{ "--timeout", "SECONDS",
	  "how long the broker may stay silent, or a change\nof the cluster may take (60; for an "
	  "import, 3600)",
	  AT(timeout), .alias = "-t" },
	{ "--help", AT(help), .alias = "-h",
	  .description = "Print the commands and their columns." },
	{ "--version", AT(version), .description = "Print the version." },
	{ "--if-empty", AT(if_empty), FOR("delete_queue") },
	{ "--if-unused", AT(if_unused), FOR("delete_queue") },
	{ "--description", "TEXT", AT(description), FOR("add_vhost", "update_vhost_metadata") },
	{ "--tags", "TAG,...", AT(tags), FOR("add_vhost", "update_vhost_metadata") },
	{ "--default-queue-type", "TYPE", AT(default_queue_type),
	  FOR("add_vhost", "update_vhost_metadata") },
	{ "--user", "USER", AT(user), FOR("list_user_limits") },
	{ "--global", AT(global), FOR("list_user_limits", "list_vhost_limits") },
	{ "--skip-unenforceable", AT(skip_unenforceable), FOR("import_definitions") },
	{ "--pre-hashed-password", AT(pre_hashed), FOR("add_user") },
	{ "--priority", "N", AT(priority), FOR("set_policy", "set_operator_policy") },
	{ "--apply-to", "WHAT", AT(apply_to), FOR("set_policy", "set_operator_policy") },
	{ "--min-copies", "N", AT(min_copies),
	  FOR("cluster_init", "cluster_restore", "cluster_promote") },
	{ "--accept-loss", AT(accept_loss), FOR("cluster_restore", "cluster_promote") },
	{ "--salvage", "NEW_DIR", AT(salvage), FOR("check_store") },
	{ "--seconds", "N", AT(capture.seconds), FOR("capture") },
	{ "--bytes", "N", AT(capture.bytes), FOR("capture", "peek", "list_unacked") },
	{ "--count", "N", AT(count), FOR("peek", "list_unacked", "move_messages") },
	{ "--offset", "OFFSET", AT(offset), FOR("peek") },
	{ "--packets", "N", AT(capture.packets), FOR("capture") },
	{ "--host", "A.B.C.D", AT(capture.host), FOR("capture") },
	{ "--port", "N", AT(capture.port), FOR("capture") },
};

const struct wh_command_line wh_ctl_command_line = { "wirehare-ctl", NULL, table,
						     WH_COUNT_OF(table), .is_gnu_style = true };

static unsigned timeout_of(const struct wh_ctl_options *options)
{
	uint64_t seconds = wh_ctl_command_is(options, "import_definitions") ? TIMEOUT_IMPORT_S
									    : TIMEOUT_DEFAULT_S;

	if (options->timeout != NULL &&
	    !wh_parse_number(options->timeout, 1, TIMEOUT_MAX_S, &seconds))
		errx(EX_USAGE, "--timeout takes 1 to %d seconds, not '%s'", TIMEOUT_MAX_S,
		     options->timeout);
	return (unsigned)seconds;
}

static struct wh_ctl_format format_of(const struct wh_ctl_options *options)
{
	const char *formatter = options->formatter != NULL ? options->formatter : "table";

	if (strcmp(formatter, "json") != 0 && strcmp(formatter, "table") != 0)
		errx(EX_USAGE, "--formatter takes table or json, not '%s'", formatter);
	return (struct wh_ctl_format){
		.json = strcmp(formatter, "json") == 0,
		.no_headers = options->silent || options->no_table_headers,
		.quiet = options->silent || options->quiet,
	};
}

static void check_command(const struct wh_ctl_options *options, const struct wh_option *option)
{
	const char *const *commands = option->commands;

	for (size_t at = 0; commands[at] != NULL; at++) {
		if (wh_ctl_command_is(options, commands[at]))
			return;
	}
	if (commands[1] == NULL)
		errx(EX_USAGE, "%s is for %s", option->name, commands[0]);
	if (commands[2] == NULL)
		errx(EX_USAGE, "%s is for %s and %s", option->name, commands[0], commands[1]);
	errx(EX_USAGE, "%s is for %s, %s and %s", option->name, commands[0], commands[1],
	     commands[2]);
}

void wh_ctl_options_parse(struct wh_ctl_options *options, int argc, char **argv)
{
	bool is_given[WH_OPTIONS_MAX] = { 0 };

	*options = (struct wh_ctl_options){ 0 };

	int rest = wh_command_line_read(&wh_ctl_command_line, options, is_given, argc, argv);

	if (options->help || options->version)
		return;
	if (rest >= argc)
		errx(EX_USAGE, "no command given; see --help for the commands");
	options->command = argv[rest];
	options->arguments = argv + rest + 1;
	options->argument_count = argc - rest - 1;
	options->timeout_s = timeout_of(options);
	options->format = format_of(options);
	for (size_t at = 0; at < WH_COUNT_OF(table); at++) {
		if (is_given[at] && table[at].commands[0] != NULL)
			check_command(options, &table[at]);
	}
}
