/* Prints the programs' tables of options and commands as JSON, for render.py. */
#include "control/cmd/config/builder.h"
#include "control/cmd/ctl/help.h"
#include "control/cmd/ctl/options.h"
#include "perf/options.h"

static void add_options(json_t *tables, const struct wh_command_line *line)
{
	json_t *entries = json_array();

	for (size_t at = 0; at < line->option_count; at++) {
		const struct wh_option *option = &line->options[at];

		if (option->commands[0] != NULL)
			continue;
		json_array_append_new(
			entries, json_pack("{ss* ss* ss* ss* ss* ss* ss* ss* ss* sb ss*}", "name",
					   option->name, "alias", option->alias, "value",
					   option->value, "help", option->help, "key", option->key,
					   "default", option->default_text, "description",
					   option->description, "key_value", option->key_value,
					   "example", option->example, "is_set_in_sample",
					   option->is_set_in_sample, "section", option->section));
	}
	json_object_set_new(tables, line->program, entries);
}

/* Every option of wirehare-ctl, with the commands that take it. */
static json_t *completions(const struct wh_command_line *line)
{
	json_t *entries = json_array();

	for (size_t at = 0; at < line->option_count; at++) {
		const struct wh_option *option = &line->options[at];
		json_t *commands = json_array();

		for (const char *const *name = option->commands; *name != NULL; name++)
			json_array_append_new(commands, json_string(*name));
		json_array_append_new(entries, json_pack("{ss ss* ss* so}", "name", option->name,
							 "alias", option->alias, "value",
							 option->value, "commands", commands));
	}
	return entries;
}

int main(void)
{
	json_t *commands = json_array(), *tables = json_pack("{so}", "commands", commands);

	json_object_set_new(tables, "completions", completions(&wh_ctl_command_line));
	add_options(tables, &wh_options);
	add_options(tables, &wh_ctl_command_line);
	add_options(tables, &wh_perf_command_line);
	for (size_t at = 0; at < wh_ctl_command_count; at++) {
		const struct wh_ctl_command_help *command = &wh_ctl_commands[at];

		json_array_append_new(commands,
				      json_pack("{ss* ss* ss* ss* ss*}", "usage", command->usage,
						"help", command->help, "details", command->details,
						"columns", command->columns, "section",
						command->section));
	}

	int failed = json_dumpf(tables, stdout, 0);

	json_decref(tables);
	return failed != 0;
}
