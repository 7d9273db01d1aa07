#include "control/cmd/config/draft.h"

#include <stdlib.h>

#include "dataplane/lib/assert.h"

const struct wh_option *wh_draft_row(const char *name)
{
	for (size_t at = 0; at < wh_options.option_count; at++) {
		const struct wh_option *row = &wh_options.options[at];
		const char *known = name[0] == '-' ? row->name : row->key;

		if (known != NULL && strcmp(known, name) == 0)
			return row;
	}
	WH_PANIC("the table of options has no such row");
}

bool wh_draft_typed(const struct wh_draft *draft, const char *name)
{
	return draft->typed[wh_draft_row(name) - wh_options.options];
}

const struct wh_config_line *wh_draft_line(const struct wh_draft *draft, const char *name)
{
	return draft->lines[wh_draft_row(name) - wh_options.options];
}

bool wh_draft_has(const struct wh_draft *draft, const char *name)
{
	return wh_draft_typed(draft, name) || wh_draft_line(draft, name) != NULL;
}

static const char *describe(struct wh_draft *draft, const char *name, bool speaks_of_file)
{
	const struct wh_option *row = wh_draft_row(name);
	const struct wh_config_line *line = wh_draft_line(draft, name);

	if (line != NULL)
		return wh_config_format(&draft->file, "%s (%s:%u)", line->key, draft->file.path,
					line->number);
	if (row->name == NULL || (speaks_of_file && !wh_draft_typed(draft, name)))
		return row->key;
	return row->name;
}

void wh_draft_refuse(struct wh_draft *draft, const char *culprit, const char *cause,
		     const char *other)
{
	const struct wh_config_line *line = wh_draft_line(draft, culprit);
	const char *space = other != NULL ? " " : "";
	const char *object = other != NULL ? describe(draft, other, line != NULL) : "";

	if (line == NULL)
		wh_command_line_refuse(&wh_options, "%s %s%s%s", describe(draft, culprit, false),
				       cause, space, object);
	wh_config_error(&draft->file, line->number, "%s %s%s%s", line->key, cause, space, object);
	exit(WH_EXIT_USAGE);
}
