#include "control/cmd/ctl/options.h"

#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <sysexits.h>

#include "control/cmd/common/parse.h"
#include "dataplane/lib/macros.h"

#define TIMEOUT_DEFAULT_S 60
#define TIMEOUT_IMPORT_S 3600 /* each durable thing in it waits for a sync */
#define TIMEOUT_MAX_S 86400

#define AT(member) offsetof(struct wh_ctl_options, member)

/* Constant. */
static const struct rule {
	const char *name;
	size_t offset;
	int has_value;
	char letter;
	const char *commands[4]; /* those that it is for, or none for all */
} rules[] = {
	{ "admin-socket", AT(admin_socket), required_argument },
	{ "formatter", AT(formatter), required_argument },
	{ "no-table-headers", AT(no_table_headers), no_argument },
	{ "quiet", AT(quiet), no_argument, 'q' },
	{ "silent", AT(silent), no_argument, 's' },
	{ "timeout", AT(timeout), required_argument, 't' },
	{ "help", AT(help), no_argument, 'h' },
	{ "version", AT(version), no_argument },
	{ "vhost", AT(vhost), required_argument, 'p' },
	{ "if-empty", AT(if_empty), no_argument, .commands = { "delete_queue" } },
	{ "if-unused", AT(if_unused), no_argument, .commands = { "delete_queue" } },
	{ "description", AT(description), required_argument,
	  .commands = { "add_vhost", "update_vhost_metadata" } },
	{ "tags", AT(tags), required_argument,
	  .commands = { "add_vhost", "update_vhost_metadata" } },
	{ "default-queue-type", AT(default_queue_type), required_argument,
	  .commands = { "add_vhost", "update_vhost_metadata" } },
	{ "user", AT(user), required_argument, .commands = { "list_user_limits" } },
	{ "global", AT(global), no_argument,
	  .commands = { "list_user_limits", "list_vhost_limits" } },
	{ "skip-unenforceable", AT(skip_unenforceable), no_argument,
	  .commands = { "import_definitions" } },
	{ "pre-hashed-password", AT(pre_hashed), no_argument, .commands = { "add_user" } },
	{ "priority", AT(priority), required_argument,
	  .commands = { "set_policy", "set_operator_policy" } },
	{ "apply-to", AT(apply_to), required_argument,
	  .commands = { "set_policy", "set_operator_policy" } },
	{ "salvage", AT(salvage), required_argument, .commands = { "check_store" } },
	{ "seconds", AT(capture.seconds), required_argument, .commands = { "capture" } },
	{ "bytes", AT(capture.bytes), required_argument,
	  .commands = { "capture", "peek", "list_unacked" } },
	{ "count", AT(count), required_argument,
	  .commands = { "peek", "list_unacked", "move_messages" } },
	{ "packets", AT(capture.packets), required_argument, .commands = { "capture" } },
	{ "host", AT(capture.host), required_argument, .commands = { "capture" } },
	{ "port", AT(capture.port), required_argument, .commands = { "capture" } },
};

static const char **value_of(struct wh_ctl_options *options, const struct rule *rule)
{
	return (const char **)(void *)((char *)options + rule->offset);
}

static void collect(struct wh_ctl_options *options, int argc, char **argv)
{
	struct option known[WH_COUNT_OF(rules) + 1] = { 0 };

	for (int at = 0; at < (int)WH_COUNT_OF(rules); at++)
		known[at] = (struct option){ rules[at].name, rules[at].has_value, NULL,
					     rules[at].letter != 0 ? rules[at].letter
								   : UCHAR_MAX + 1 + at };
	for (int code; (code = getopt_long(argc, argv, "qst:hp:", known, NULL)) != -1;) {
		size_t at = 0;

		while (at < WH_COUNT_OF(rules) && known[at].val != code)
			at++;
		if (at == WH_COUNT_OF(rules))
			errx(EX_USAGE, "see --help for the options");
		*value_of(options, &rules[at]) = optarg != NULL ? optarg : "";
	}
}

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
		.no_headers = options->silent != NULL || options->no_table_headers != NULL,
		.quiet = options->silent != NULL || options->quiet != NULL,
	};
}

static void check_command(const struct wh_ctl_options *options, const struct rule *rule)
{
	const char *const *commands = rule->commands;

	for (size_t at = 0; commands[at] != NULL; at++) {
		if (wh_ctl_command_is(options, commands[at]))
			return;
	}
	if (commands[1] == NULL)
		errx(EX_USAGE, "--%s is for %s", rule->name, commands[0]);
	if (commands[2] == NULL)
		errx(EX_USAGE, "--%s is for %s and %s", rule->name, commands[0], commands[1]);
	errx(EX_USAGE, "--%s is for %s, %s and %s", rule->name, commands[0], commands[1],
	     commands[2]);
}

void wh_ctl_options_parse(struct wh_ctl_options *options, int argc, char **argv)
{
	*options = (struct wh_ctl_options){ 0 };
	collect(options, argc, argv);
	if (options->help != NULL || options->version != NULL)
		return;
	if (optind >= argc)
		errx(EX_USAGE, "no command given; see --help for the commands");
	options->command = argv[optind];
	options->arguments = argv + optind + 1;
	options->argument_count = argc - optind - 1;
	options->timeout_s = timeout_of(options);
	options->format = format_of(options);
	for (size_t at = 0; at < WH_COUNT_OF(rules); at++) {
		if (*value_of(options, &rules[at]) != NULL && rules[at].commands[0] != NULL)
			check_command(options, &rules[at]);
	}
}
