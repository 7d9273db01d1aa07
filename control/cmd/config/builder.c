#include "control/cmd/config/builder.h"

#include <stdlib.h>

#include "dataplane/lib/assert.h"

const struct wh_option *wh_config_option(const char *name)
{
	for (size_t at = 0; at < wh_options.option_count; at++) {
		const struct wh_option *option = &wh_options.options[at];
		const char *known = name[0] == '-' ? option->name : option->key;

		if (known != NULL && strcmp(known, name) == 0)
			return option;
	}
	WH_PANIC("the table of options has no such row");
}

bool wh_config_has_option(const struct wh_config_builder *builder, const char *name)
{
	return builder->is_given[wh_config_option(name) - wh_options.options];
}

const struct wh_config_line *wh_config_line_of(const struct wh_config_builder *builder,
					       const char *name)
{
	return builder->lines[wh_config_option(name) - wh_options.options];
}

bool wh_config_has(const struct wh_config_builder *builder, const char *name)
{
	return wh_config_has_option(builder, name) || wh_config_line_of(builder, name) != NULL;
}

static const char *describe(struct wh_config_builder *builder, const char *name, bool prefers_key)
{
	const struct wh_option *option = wh_config_option(name);
	const struct wh_config_line *line = wh_config_line_of(builder, name);

	if (line != NULL)
		return wh_config_format(&builder->file, "%s (%s:%u)", line->key, line->path,
					line->number);
	if (option->name == NULL || (prefers_key && !wh_config_has_option(builder, name)))
		return option->key;
	return option->name;
}

void wh_config_refuse(struct wh_config_builder *builder, const char *subject, const char *problem,
		      const char *other)
{
	const struct wh_config_line *line = wh_config_line_of(builder, subject);
	const char *space = other != NULL ? " " : "";
	const char *object = other != NULL ? describe(builder, other, line != NULL) : "";

	if (line == NULL)
		wh_command_line_refuse(&wh_options, "%s %s%s%s", describe(builder, subject, false),
				       problem, space, object);
	wh_config_error(&builder->file, line, "%s %s%s%s", line->key, problem, space, object);
	exit(WH_EXIT_USAGE);
}

void wh_config_require(struct wh_config_builder *builder, const char *name, const char *needed)
{
	if (wh_config_has(builder, name) && !wh_config_has(builder, needed))
		wh_config_refuse(builder, name, "needs", needed);
}
