#include "control/cmd/common/command_line.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

#include "control/cmd/common/parse.h"
#include "dataplane/lib/bytes.h"

static _Noreturn void print_help(const struct wh_command_line *line)
{
	printf("Usage: %s [OPTION...] [-- EAL-ARGUMENT...]\n%s\n\n", line->program, line->summary);
	for (size_t at = 0; at < line->option_count; at++) {
		const struct wh_option *option = &line->options[at];
		char usage[64];

		if (option->name == NULL)
			continue;
		snprintf(usage, sizeof(usage), "%s%s%s %s",
			 option->alias != NULL ? option->alias : "",
			 option->alias != NULL ? ", " : "", option->name,
			 option->value != NULL ? option->value : "");

		const char *slot = strstr(option->help, "{}");

		if (slot == NULL)
			printf("  %-25s %s\n", usage, option->help);
		else
			printf("  %-25s %.*s%s%s\n", usage, (int)(slot - option->help),
			       option->help, option->default_text, slot + strlen("{}"));
	}
	printf("  --help, --version\n");
	exit(EXIT_SUCCESS);
}

void wh_command_line_refuse(const struct wh_command_line *line, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s: ", line->program);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fprintf(stderr, "\nTry '%s --help'.\n", line->program);
	exit(WH_EXIT_USAGE);
}

static const struct wh_option *find_option(const struct wh_command_line *line, const char *word)
{
	struct wh_bytes name = wh_bytes_of(word, strcspn(word, "="));

	for (size_t at = 0; at < line->option_count; at++) {
		const struct wh_option *option = &line->options[at];

		if ((option->name != NULL && wh_bytes_equal(name, wh_text(option->name))) ||
		    (option->alias != NULL && wh_bytes_equal(name, wh_text(option->alias))))
			return option;
	}
	if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
		print_help(line);
	if (strcmp(word, "--version") != 0)
		wh_command_line_refuse(line, "there is no option '%s'", word);
	printf("%s %s\n", line->program, WH_VERSION);
	exit(EXIT_SUCCESS);
}

const char *wh_option_set(const struct wh_option *option, void *settings, const char *value)
{
	static char range[sizeof("a number from 18446744073709551615 to 18446744073709551615")];
	void *field = (char *)settings + option->offset;

	if (option->set != NULL)
		return option->set(settings, value);
	if (option->value == NULL)
		return wh_parse_boolean(value, field) ? NULL : "true or false";
	if (option->highest == 0) {
		*(const char **)field = value;
		return *value != '\0' || option->may_be_empty ? NULL : "a value that is not empty";
	}
	if (wh_parse_number(value, option->lowest, option->highest, field))
		return NULL;
	snprintf(range, sizeof(range), "a number from %" PRIu64 " to %" PRIu64, option->lowest,
		 option->highest);
	return range;
}

static void apply(const struct wh_command_line *line, void *settings, bool *is_given,
		  const struct wh_option *option, const char *value)
{
	if (option->value == NULL && value != NULL)
		wh_command_line_refuse(line, "%s takes no value", option->name);
	if (option->value != NULL && value == NULL)
		wh_command_line_refuse(line, "%s needs a value: %s", option->name, option->value);
	if (value == NULL)
		value = "true";

	const char *expected = wh_option_set(option, settings, value);

	if (expected != NULL)
		wh_command_line_refuse(line, "%s '%s': expected %s", option->name, value, expected);
	is_given[option - line->options] = true;
}

/* getopt_long splits the words, moves the other arguments to the end, and reports mistakes. */
static int read_gnu_style(const struct wh_command_line *line, void *settings, bool *is_given,
			  int argc, char **argv)
{
	struct option known[WH_OPTIONS_MAX + 1] = { 0 };
	char letters[2 * WH_OPTIONS_MAX + 1] = "";

	for (size_t at = 0; at < line->option_count; at++) {
		const struct wh_option *option = &line->options[at];
		int code = option->alias != NULL ? option->alias[1] : UCHAR_MAX + 1 + (int)at;

		known[at] = (struct option){ option->name + 2, option->value != NULL, NULL, code };
		if (option->alias != NULL)
			sprintf(strchr(letters, '\0'), option->value != NULL ? "%c:" : "%c", code);
	}
	for (int code; (code = getopt_long(argc, argv, letters, known, NULL)) != -1;) {
		size_t at = 0;

		while (at < line->option_count && known[at].val != code)
			at++;
		if (at == line->option_count)
			errx(EX_USAGE, "see --help for the options");
		apply(line, settings, is_given, &line->options[at], optarg);
	}
	return optind;
}

int wh_command_line_read(const struct wh_command_line *line, void *settings,
			 bool is_given[WH_OPTIONS_MAX], int argc, char **argv)
{
	if (line->is_gnu_style)
		return read_gnu_style(line, settings, is_given, argc, argv);
	for (int at = 1; at < argc; at++) {
		if (strcmp(argv[at], "--") == 0)
			return at + 1;

		const struct wh_option *option = find_option(line, argv[at]);
		const char *value = strchr(argv[at], '=');

		if (value != NULL)
			value++;
		else if (option->value != NULL)
			value = argv[++at];
		apply(line, settings, is_given, option, value);
	}
	return argc;
}
