/* wirehare-ctl: passes its command line to the broker and prints the answer; only
 * check_store needs no broker. Options and exit statuses follow rabbitmqctl. */
#include <err.h>
#include <limits.h>
#include <sysexits.h>

#include "control/ctl/call.h"
#include "control/ctl/check/check.h"
#include "control/ctl/help.h"
#include "control/ctl/private_file.h"
#include "control/ctl/request.h"
#include "control/ctl/socket_path.h"
#include "dataplane/base/macros.h"

/* The broker counts the arguments of all other commands. */
static void check_paths(const struct wh_ctl_options *options)
{
	static const struct {
		const char *command, *takes;
		int least;
		bool has_vhost;
	} rules[] = {
		{ "check_store", "one directory: the broker's data directory", 1 },
		{ "capture", "one file, or - for standard output", 1 },
		{ "export_definitions", "one file, or - for standard output", 1, true },
		{ "import_definitions", "one file, or none for standard input", 0, true },
	};

	for (size_t at = 0; at < WH_COUNT_OF(rules); at++) {
		if (!wh_ctl_command_is(options, rules[at].command))
			continue;
		if (options->argument_count < rules[at].least || options->argument_count > 1)
			errx(EX_USAGE, "%s takes %s", options->command, rules[at].takes);
		if (options->vhost != NULL && !rules[at].has_vhost)
			errx(EX_USAGE, "%s takes no --vhost", options->command);
	}
}

static int save(const json_t *document, const char *path)
{
	FILE *file = wh_private_file_create(path);

	if (file == NULL)
		return EX_CANTCREAT;
	wh_ctl_write_json(file, document, JSON_INDENT(2));
	putc('\n', file);

	bool failed = ferror(file) != 0;

	if (fclose(file) == 0 && !failed)
		return EX_OK;
	warn("cannot write %s", path);
	return EX_IOERR;
}

/* A long command is done in turns, between which the broker serves others. */
static json_t *call_to_end(const char *socket_path, json_t *request, unsigned timeout_s)
{
	for (;;) {
		json_t *answer = wh_ctl_call(socket_path, request, timeout_s, NULL);

		if (json_object_get(answer, "resume") == NULL)
			return answer;
		json_object_update_new(request, answer);
	}
}

static int ask(const struct wh_ctl_options *options, const char *socket_path)
{
	json_t *request = json_object(), *answer = NULL;
	int status = wh_ctl_request_fill(request, options);

	if (status == EX_OK) {
		answer = call_to_end(socket_path, request, options->timeout_s);
		status = EX_UNAVAILABLE;
	}

	const json_t *document = json_object_get(answer, "document");

	/* The file comes second, so that a refusal leaves an older one as it was. */
	if (document != NULL && wh_ctl_command_is(options, "export_definitions"))
		status = save(document, options->arguments[0]);
	else if (answer != NULL)
		status = wh_ctl_print(answer, &options->format);
	json_decref(answer);
	json_decref(request);
	return status;
}

static int run(const struct wh_ctl_options *options)
{
	char default_path[PATH_MAX];
	const char *socket_path =
		options->admin_socket != NULL ? options->admin_socket : default_path;

	wh_admin_default_socket(default_path, sizeof(default_path));
	check_paths(options);
	if (wh_ctl_command_is(options, "check_store"))
		return wh_ctl_check_store(options->arguments[0], options->salvage,
					  &options->format);
	if (wh_ctl_command_is(options, "capture"))
		return wh_ctl_capture(socket_path, options->timeout_s, options->arguments[0],
				      &options->capture, &options->format);
	return ask(options, socket_path);
}

int main(int argc, char **argv)
{
	struct wh_ctl_options options;
	int status = EX_OK;

	wh_ctl_options_parse(&options, argc, argv);
	if (options.help != NULL)
		wh_ctl_help();
	else if (options.version != NULL)
		puts("wirehare-ctl " WH_VERSION);
	else
		status = run(&options);
	if (fflush(stdout) != 0 || ferror(stdout))
		err(EX_IOERR, "cannot write the output");
	return status;
}
