/* The variables by which RabbitMQ and its container image are given credentials and settings. No
 * message quotes a value, which may be a password. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/cmd/config/draft.h"

/* Constant. */
struct variable {
	const char *name;
	const char *key;
};

/* Each may also be the content of the file that NAME_FILE names, as container secrets are. */
static const struct variable honoured[] = {
	{ "RABBITMQ_DEFAULT_USER", "default_user" },
	{ "RABBITMQ_DEFAULT_PASS", "default_pass" },
	{ "RABBITMQ_DEFAULT_VHOST", "default_vhost" },
};

/* These are refused until the key, or its option, says the same thing in our terms. */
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

/* Any setting may be behind the first three. HTTPS asks for no client certificate. */
static const char *const refused[] = {
	"RABBITMQ_CONFIG_FILES",          "RABBITMQ_ADVANCED_CONFIG_FILE",
	"RABBITMQ_CONF_ENV_FILE",         "RABBITMQ_MANAGEMENT_SSL_CACERTFILE",
	"RABBITMQ_MANAGEMENT_SSL_DEPTH",  "RABBITMQ_MANAGEMENT_SSL_FAIL_IF_NO_PEER_CERT",
	"RABBITMQ_MANAGEMENT_SSL_VERIFY",
};

/* Among flags for Erlang, these can hold "-rabbit KEY VALUE" and "-config FILE". */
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

/* Without the line end that an editor or echo adds. A text that is too long stays so. */
static const char *read_file(struct wh_draft *draft, const char *variable, const char *path)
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
	return wh_config_format(&draft->file, "%.*s", (int)length, text);
}

/* An empty one is what a compose file makes of a secret that is missing. */
static const char *fault_of(const char *value)
{
	if (*value == '\0')
		return "the value is empty";
	if (strlen(value) > WH_CONFIG_VALUE_BYTES_MAX)
		return "the value is longer than 4096 bytes";
	return wh_config_check_characters(value);
}

/* As in RabbitMQ, the variable wins against the key. */
static void honour(struct wh_draft *draft, const struct variable *variable)
{
	const char *file_variable = wh_config_format(&draft->file, "%s_FILE", variable->name);
	const char *value = getenv(variable->name), *path = getenv(file_variable);
	const char *name = path != NULL ? file_variable : variable->name;

	if (value != NULL && path != NULL)
		wh_command_line_refuse(&wh_options, "%s contradicts %s", name, variable->name);
	if (path != NULL)
		value = read_file(draft, name, path);
	if (value == NULL)
		return;

	const struct wh_option *row = wh_draft_row(variable->key);
	const struct wh_config_line *line = wh_draft_line(draft, variable->key);
	const char *fault = fault_of(value);

	if (fault != NULL)
		wh_command_line_refuse(&wh_options, "%s: %s", name, fault);
	if (line != NULL && strcmp(line->value, value) != 0)
		wh_config_warn(&draft->file, line->number, "%s is overridden by %s", line->key,
			       name);
	draft->lines[row - wh_options.options] = NULL;
	wh_option_set(row, draft, value);
}

static _Noreturn void refuse(const char *name, const char *advice)
{
	wh_command_line_refuse(&wh_options, "cannot honour the variable %s: %s", name, advice);
}

static void refuse_the_rest(struct wh_draft *draft)
{
	const char *advice = "put what it sets in the file of --config, and unset it";

	if (is_set("RABBITMQ_CONFIG_FILE") && draft->file.path == NULL)
		refuse("RABBITMQ_CONFIG_FILE", "give that file with --config");
	for (size_t at = 0; at < WH_COUNT_OF(replaced); at++) {
		if (is_set(replaced[at].name) && !wh_draft_has(draft, replaced[at].key))
			refuse(replaced[at].name,
			       wh_config_format(&draft->file,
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

void wh_draft_apply_environment(struct wh_draft *draft)
{
	for (size_t at = 0; at < WH_COUNT_OF(honoured); at++)
		honour(draft, &honoured[at]);
	refuse_the_rest(draft);
}
