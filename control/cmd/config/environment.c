/* Handles the environment variables that configure RabbitMQ and its container image. No message
 * quotes a value, since it may be a password. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/cmd/config/builder.h"

/* Constant. */
struct variable {
	const char *name;
	const char *key;
};

/* For container secrets, NAME_FILE may instead name a file that holds the value. */
static const struct variable supported[] = {
	{ "RABBITMQ_DEFAULT_USER", "default_user" },
	{ "RABBITMQ_DEFAULT_PASS", "default_pass" },
	{ "RABBITMQ_DEFAULT_VHOST", "default_vhost" },
};

/* These are errors unless the matching key, or its option, is set too. */
static const struct variable replaced[] = {
	{ "RABBITMQ_MNESIA_BASE", "data_dir" },
	{ "RABBITMQ_MNESIA_DIR", "data_dir" },
	{ "RABBITMQ_VM_MEMORY_HIGH_WATERMARK", "vm_memory_high_watermark.absolute" },
	{ "RABBITMQ_SSL_CERTFILE", "ssl_options.certfile" },
	{ "RABBITMQ_SSL_KEYFILE", "ssl_options.keyfile" },
	{ "RABBITMQ_SSL_CACERTFILE", "ssl_options.cacertfile" },
	{ "RABBITMQ_SSL_VERIFY", "ssl_options.verify" },
	{ "RABBITMQ_SSL_FAIL_IF_NO_PEER_CERT", "ssl_options.fail_if_no_peer_cert" },
	{ "RABBITMQ_SSL_DEPTH", "ssl_options.depth" },
	{ "RABBITMQ_MANAGEMENT_SSL_CERTFILE", "management.ssl.certfile" },
	{ "RABBITMQ_MANAGEMENT_SSL_KEYFILE", "management.ssl.keyfile" },
};

/* These are always errors. The first two name files that could hold any setting, and the rest are
 * about client certificates, which HTTPS does not ask for. */
static const char *const refused[] = {
	"RABBITMQ_ADVANCED_CONFIG_FILE",
	"RABBITMQ_CONF_ENV_FILE",
	"RABBITMQ_MANAGEMENT_SSL_CACERTFILE",
	"RABBITMQ_MANAGEMENT_SSL_DEPTH",
	"RABBITMQ_MANAGEMENT_SSL_FAIL_IF_NO_PEER_CERT",
	"RABBITMQ_MANAGEMENT_SSL_VERIFY",
};

/* These hold flags for Erlang, among which "-rabbit KEY VALUE" and "-config FILE" are settings. */
static const char *const erlang_arguments[] = {
	"RABBITMQ_SERVER_ERL_ARGS",
	"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
	"RABBITMQ_SERVER_START_ARGS",
};

static bool is_set(const char *name)
{
	const char *value = getenv(name);

	return value != NULL && *value != '\0';
}

/* Strips the final line end. An overlong value comes back still too long, and fails check_value. */
static const char *read_file(struct wh_config_builder *builder, const char *variable,
			     const char *path)
{
	char text[WH_CONFIG_VALUE_BYTES_MAX + sizeof("\r\n")];
	FILE *file = fopen(path, "re");
	size_t length = file != NULL ? fread(text, 1, sizeof(text), file) : 0;

	if (file == NULL || ferror(file))
		wh_command_line_refuse(&wh_options, "%s names a file that cannot be read: %s",
				       variable, strerror(errno));
	fclose(file);
	if (memchr(text, '\0', length) != NULL)
		wh_command_line_refuse(&wh_options, "%s names a file that is not text", variable);
	length -= length > 0 && text[length - 1] == '\n';
	length -= length > 0 && text[length - 1] == '\r';
	return wh_config_format(&builder->file, "%.*s", (int)length, text);
}

/* An empty value is an error, because a compose file turns a missing secret into one. */
static const char *check_value(const char *value)
{
	if (*value == '\0')
		return "the value is empty";
	if (strlen(value) > WH_CONFIG_VALUE_BYTES_MAX)
		return "the value is longer than 4096 bytes";
	return wh_config_check_characters(value);
}

/* As in RabbitMQ, the variable overrides the key. */
static void apply_variable(struct wh_config_builder *builder, const struct variable *variable)
{
	const char *file_variable = wh_config_format(&builder->file, "%s_FILE", variable->name);
	const char *value = getenv(variable->name), *path = getenv(file_variable);
	const char *name = path != NULL ? file_variable : variable->name;

	if (value != NULL && path != NULL)
		wh_command_line_refuse(&wh_options, "%s contradicts %s", name, variable->name);
	if (path != NULL)
		value = read_file(builder, name, path);
	if (value == NULL)
		return;

	const struct wh_option *option = wh_config_option(variable->key);
	const struct wh_config_line *line = wh_config_line_of(builder, variable->key);
	const char *error = check_value(value);

	if (error != NULL)
		wh_command_line_refuse(&wh_options, "%s: %s", name, error);
	if (line != NULL && strcmp(line->value, value) != 0)
		wh_config_warn(line, "%s is overridden by %s", line->key, name);
	builder->lines[option - wh_options.options] = NULL;
	wh_option_set(option, builder, value);
}

static _Noreturn void refuse(const char *name, const char *advice)
{
	wh_command_line_refuse(&wh_options, "cannot honour the variable %s: %s", name, advice);
}

static void refuse_unsupported(struct wh_config_builder *builder)
{
	const char *advice = "put what it sets in the file of --config, and unset it";

	if (is_set("RABBITMQ_CONFIG_FILE") && builder->path_count == 0)
		refuse("RABBITMQ_CONFIG_FILE", "give that file with --config");
	if (is_set("RABBITMQ_CONFIG_FILES") && builder->path_count == 0)
		refuse("RABBITMQ_CONFIG_FILES", "give those files with --config");
	for (size_t at = 0; at < WH_COUNT_OF(replaced); at++) {
		if (is_set(replaced[at].name) && !wh_config_has(builder, replaced[at].key))
			refuse(replaced[at].name,
			       wh_config_format(&builder->file,
						"set the key %s, or unset the variable",
						replaced[at].key));
	}
	for (size_t at = 0; at < WH_COUNT_OF(refused); at++) {
		if (is_set(refused[at]))
			refuse(refused[at], advice);
	}
	for (size_t at = 0; at < WH_COUNT_OF(erlang_arguments); at++) {
		const char *value = getenv(erlang_arguments[at]);

		if (value != NULL &&
		    (strstr(value, "-rabbit") != NULL || strstr(value, "-config") != NULL))
			refuse(erlang_arguments[at], advice);
	}
}

void wh_config_apply_environment(struct wh_config_builder *builder)
{
	for (size_t at = 0; at < WH_COUNT_OF(supported); at++)
		apply_variable(builder, &supported[at]);
	refuse_unsupported(builder);
}
