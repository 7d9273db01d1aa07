/* Readers for RabbitMQ's log.* keys. */
#include "control/cmd/common/log_format.h"
#include "control/cmd/common/parse.h"
#include "control/cmd/config/builder.h"
#include "control/cmd/config/setters.h"

static const char *parse_level(const char *value, enum wh_log_level *level)
{
	*level = wh_log_level_named(value);
	return *level != WH_LOG_UNSET ? NULL
				      : "debug, info, notice, warning, error, critical or none";
}

const char *wh_set_log_level(void *context, const char *value)
{
	struct wh_config_builder *builder = context;

	return parse_level(value, &builder->settings.log.levels.console);
}

const char *wh_read_log_level(void *context, const struct wh_option *option, const char *value)
{
	return parse_level(value, (enum wh_log_level *)((char *)context + option->offset));
}

const char *wh_set_log_format(void *context, const char *value)
{
	struct wh_log_settings *log = &((struct wh_config_builder *)context)->settings.log;

	log->is_json = strcmp(value, "json") == 0;
	return log->is_json || strcmp(value, "plaintext") == 0 ? NULL : "plaintext or json";
}

const char *wh_set_log_stream(void *context, const char *value)
{
	struct wh_log_settings *log = &((struct wh_config_builder *)context)->settings.log;

	log->uses_stdout = strcmp(value, "stdout") == 0;
	return log->uses_stdout || strcmp(value, "stderr") == 0 ? NULL : "stderr or stdout";
}

/* The console is the only output, so any value but the entry's `key_value` gets a warning. */
const char *wh_read_log_output(void *context, const struct wh_option *option, const char *value)
{
	struct wh_config_builder *builder = context;
	bool is_on, is_console = strcmp(option->key_value, "true") == 0;

	if (!wh_parse_boolean(value, &is_on) || is_on != is_console)
		wh_config_warn(builder->line,
			       "%s has no effect: the log always goes to the console",
			       builder->line->key);
	return NULL;
}
