#include "control/cmd/config/file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/cmd/common/command_line.h"
#include "dataplane/lib/utf8.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define KEY_CHARACTERS NAME_CHARACTERS ".-"

/* The last two are a no-break space and a byte order mark, as pasted or joined files have. */
static const char *const blanks[] = { " ", "\t", "\u00a0", "\ufeff" };
static const char *const curly_quotes[] = { "\u2018", "\u2019", "\u201c", "\u201d", "\u201e" };

static void WH_PRINTF(4, 0) report(const struct wh_config_file *file, unsigned line,
				   const char *severity, const char *format, va_list arguments)
{
	fprintf(stderr, "wirehare: %s", file->path);
	if (line > 0)
		fprintf(stderr, ":%u", line);
	fprintf(stderr, ": %s: ", severity);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
}

void wh_config_error(struct wh_config_file *file, unsigned line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(file, line, "error", format, arguments);
	va_end(arguments);
	file->error_count++;
}

void wh_config_warn(const struct wh_config_file *file, unsigned line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(file, line, "warning", format, arguments);
	va_end(arguments);
}

char *wh_config_format(struct wh_config_file *file, const char *format, ...)
{
	char *text = file->arena + file->arena_bytes;
	size_t room = sizeof(file->arena) - file->arena_bytes;
	va_list arguments;

	va_start(arguments, format);

	size_t length = (size_t)vsnprintf(text, room, format, arguments);

	va_end(arguments);
	if (length >= room) {
		wh_config_error(file, 0, "its values take over %zu bytes", sizeof(file->arena));
		exit(WH_EXIT_USAGE);
	}
	file->arena_bytes += length + 1;
	return text;
}

/* Returns the length of the choice that `text` starts with, or 0. */
static size_t match(const char *text, const char *const *choices, size_t count)
{
	for (size_t at = 0; at < count; at++) {
		if (strncmp(text, choices[at], strlen(choices[at])) == 0)
			return strlen(choices[at]);
	}
	return 0;
}

static char *skip_blanks(char *text)
{
	for (size_t length; (length = match(text, blanks, WH_COUNT_OF(blanks))) > 0;)
		text += length;
	return text;
}

/* Unescapes the key in place: "\." is a dot within a name. Returns what follows the key. */
static char *parse_key(char *text, char **end)
{
	*end = text;
	for (;; text++) {
		text += text[0] == '\\' && text[1] == '.';
		if (*text == '\0' || strchr(KEY_CHARACTERS, *text) == NULL)
			return text;
		*(*end)++ = *text;
	}
}

/* This function and the next four return NULL, or an error message. */
static const char *parse_quoted(char *text, struct wh_config_line *line)
{
	char *end = strchr(text + 1, *text);

	if (end == NULL)
		return "the value's quote is not closed";

	const char *rest = skip_blanks(end + 1);

	if (*rest != '\0' && *rest != '#')
		return "only a comment may follow the closing quote; to have a quote in a value, "
		       "enclose the value in the other kind";
	*end = '\0';
	line->value = text + 1;
	line->has_double_quotes = *text == '"';
	return NULL;
}

static const char *parse_unquoted(char *text, struct wh_config_line *line)
{
	char *end = text;

	if (match(text, curly_quotes, WH_COUNT_OF(curly_quotes)) > 0)
		return "the value starts with a typographic quote; use '";
	for (char *at = text; *at != '\0' && *at != '#'; at = skip_blanks(end))
		end = at + 1;
	if (end == text)
		return "there is no value after the =";
	line->touches_comment = *end == '#';
	*end = '\0';
	line->value = text;
	return NULL;
}

const char *wh_config_check_characters(const char *value)
{
	for (struct wh_bytes rest = wh_text(value); rest.size > 0;) {
		size_t length = wh_utf8_character(rest);

		if (length == 0)
			return "the value is not UTF-8; save it in that encoding";
		if ((rest.data[0] < ' ' && rest.data[0] != '\t') || rest.data[0] == 0x7f)
			return "the value has a control character";
		rest = wh_bytes_from(rest, length);
	}
	return NULL;
}

/* Replaces each $(NAME) with the value of that environment variable. */
static const char *expand(struct wh_config_file *file, struct wh_config_line *line)
{
	char expanded[WH_CONFIG_VALUE_BYTES_MAX + 1], name[WH_CONFIG_VALUE_BYTES_MAX + 1];
	size_t used = 0;

	for (const char *at = line->value; *at != '\0';) {
		size_t length = strncmp(at, "$(", 2) == 0 ? strspn(at + 2, NAME_CHARACTERS) : 0;
		struct wh_bytes piece = wh_bytes_of(at, 1);

		if (length > 0 && at[2 + length] == ')') {
			snprintf(name, sizeof(name), "%.*s", (int)length, at + 2);

			const char *variable = getenv(name);

			if (variable == NULL)
				return "the value has a $(NAME) that is not in the environment";
			piece = wh_text(variable);
			at += 2 + length;
		}
		if (piece.size > WH_CONFIG_VALUE_BYTES_MAX - used)
			return "the value is longer than 4096 bytes";
		memcpy(expanded + used, piece.data, piece.size);
		used += piece.size;
		at++;
	}
	line->value = wh_config_format(file, "%.*s", (int)used, expanded);
	return wh_config_check_characters(line->value);
}

static const char *read_line(struct wh_config_file *file, char *text, unsigned number)
{
	struct wh_config_line line = { .key = text, .number = number };
	char *key_end, *equals = skip_blanks(parse_key(text, &key_end));

	if (*equals != '=' && strncmp(text, "include ", strlen("include ")) == 0)
		return "include is not supported; put that file's lines here";
	if (*equals != '=' || key_end == text)
		return "expected key = value, or a comment that starts with #";
	*key_end = '\0';

	char *value = skip_blanks(equals + 1);
	const char *error = *value == '\'' || *value == '"' ? parse_quoted(value, &line)
							    : parse_unquoted(value, &line);

	if (error == NULL)
		error = expand(file, &line);
	if (error == NULL)
		file->lines[file->line_count++] = line;
	return error;
}

static bool load(struct wh_config_file *file)
{
	FILE *input = fopen(file->path, "re");
	size_t size = input != NULL ? fread(file->text, 1, sizeof(file->text), input) : 0;

	if (input == NULL || ferror(input))
		wh_config_error(file, 0, "cannot read it: %s", strerror(errno));
	else if (size > WH_CONFIG_BYTES_MAX)
		wh_config_error(file, 0, "it is larger than %zu bytes", sizeof(file->text) - 1);
	else if (memchr(file->text, '\0', size) != NULL)
		wh_config_error(file, 0, "it has zero bytes, as UTF-16 does; save it as UTF-8");
	if (input != NULL)
		fclose(input);
	return file->error_count == 0;
}

void wh_config_file_read(struct wh_config_file *file)
{
	unsigned number = 1;

	if (!load(file))
		return;
	for (char *next = file->text; *next != '\0'; number++) {
		char *text = skip_blanks(next), *end = text + strcspn(text, "\r\n");

		next = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');
		*end = '\0';
		if (*text == '\0' || *text == '#')
			continue;
		if (file->line_count == WH_CONFIG_LINES_MAX) {
			wh_config_error(file, number, "there are over %u keys", file->line_count);
			return;
		}

		const char *error = read_line(file, text, number);

		if (error != NULL)
			wh_config_error(file, number, "%s", error);
	}
	if (file->line_count == 0 && file->error_count == 0)
		wh_config_warn(file, 0, "it sets no key");
}
