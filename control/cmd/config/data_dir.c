/* Where the store is. By default that follows the XDG Base Directory Specification. */
#include <stdlib.h>
#include <sys/stat.h>

#include "control/cmd/config/draft.h"

/* The specification has us ignore a relative path. */
static const char *absolute_path_in(const char *variable)
{
	const char *path = getenv(variable);

	return path != NULL && path[0] == '/' && strlen(path) < PATH_MAX ? path : NULL;
}

/* A home that is missing, such as /nonexistent, is one that the account is meant not to have. */
static const char *default_data_dir(struct wh_draft *draft)
{
	const char *state = absolute_path_in("XDG_STATE_HOME"), *home = absolute_path_in("HOME");
	struct stat status;

	if (state != NULL)
		return wh_config_format(&draft->file, "%s/wirehare", state);
	if (home == NULL || stat(home, &status) != 0 || !S_ISDIR(status.st_mode))
		wh_command_line_refuse(&wh_options,
				       "there is no place for the data, as HOME names no directory "
				       "and XDG_STATE_HOME no absolute path; choose one with "
				       "--data-dir, or keep nothing on disk with --in-memory");
	return wh_config_format(&draft->file, "%s/.local/state/wirehare",
				strcmp(home, "/") == 0 ? "" : home);
}

static void check_free_limit_is_unused(struct wh_draft *draft)
{
	const struct wh_config_line *line = wh_draft_line(draft, "--disk-free-limit");

	if (wh_draft_typed(draft, "--disk-free-limit"))
		wh_draft_refuse(draft, "--disk-free-limit", "needs a directory as", "--data-dir");
	if (line == NULL)
		line = wh_draft_line(draft, "disk_free_limit.relative");
	if (line != NULL)
		wh_config_warn(&draft->file, line->number,
			       "%s has no effect, as nothing is kept on disk", line->key);
}

void wh_draft_choose_data_dir(struct wh_draft *draft)
{
	struct wh_settings *settings = &draft->settings;

	if (draft->is_in_memory && wh_draft_typed(draft, "--data-dir"))
		wh_draft_refuse(draft, "--in-memory", "contradicts", "--data-dir");
	if (draft->is_in_memory ||
	    (settings->data_dir != NULL && strcmp(settings->data_dir, "none") == 0)) {
		settings->data_dir = NULL;
		check_free_limit_is_unused(draft);
	} else if (settings->data_dir == NULL) {
		settings->data_dir = default_data_dir(draft);
		settings->data_dir_is_default = true;
	}
}
