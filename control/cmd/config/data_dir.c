/* Chooses the data directory. The default follows the XDG Base Directory Specification. */
#include <stdlib.h>
#include <sys/stat.h>

#include "control/cmd/config/builder.h"

/* The specification says to ignore a relative path. */
static const char *absolute_path_in(const char *variable)
{
	const char *path = getenv(variable);

	return path != NULL && path[0] == '/' && strlen(path) < PATH_MAX ? path : NULL;
}

/* A missing home, such as /nonexistent, is not created: the account is meant to have none. */
static const char *default_data_dir(struct wh_config_builder *builder)
{
	const char *state = absolute_path_in("XDG_STATE_HOME"), *home = absolute_path_in("HOME");
	struct stat status;

	if (state != NULL)
		return wh_config_format(&builder->file, "%s/wirehare", state);
	if (home == NULL || stat(home, &status) != 0 || !S_ISDIR(status.st_mode))
		wh_command_line_refuse(&wh_options,
				       "there is no place for the data, as HOME names no directory "
				       "and XDG_STATE_HOME no absolute path; choose one with "
				       "--data-dir, or keep nothing on disk with --in-memory");
	return wh_config_format(&builder->file, "%s/.local/state/wirehare",
				strcmp(home, "/") == 0 ? "" : home);
}

static void check_free_limit_is_unused(struct wh_config_builder *builder)
{
	const struct wh_config_line *line = wh_config_line_of(builder, "--disk-free-limit");

	if (wh_config_has_option(builder, "--disk-free-limit"))
		wh_config_refuse(builder, "--disk-free-limit", "needs a directory as",
				 "--data-dir");
	if (line == NULL)
		line = wh_config_line_of(builder, "disk_free_limit.relative");
	if (line != NULL)
		wh_config_warn(line, "%s has no effect, as nothing is kept on disk", line->key);
}

void wh_config_choose_data_dir(struct wh_config_builder *builder)
{
	struct wh_settings *settings = &builder->settings;

	if (builder->is_in_memory && wh_config_has_option(builder, "--data-dir"))
		wh_config_refuse(builder, "--in-memory", "contradicts", "--data-dir");
	if (builder->is_in_memory ||
	    (settings->data_dir != NULL && strcmp(settings->data_dir, "none") == 0)) {
		settings->data_dir = NULL;
		check_free_limit_is_unused(builder);
	} else if (settings->data_dir == NULL) {
		settings->data_dir = default_data_dir(builder);
		settings->data_dir_is_default = true;
	}
}
