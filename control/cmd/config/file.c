#include "control/cmd/config/file.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/cmd/common/command_line.h"
#include "dataplane/lib/utf8.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define KEY_CHARACTERS NAME_CHARACTERS ".-"
#define GLOB_CHARACTERS "*?[\\"
#define INCLUDE_DEPTH_MAX 8

/* The last two are a no-break space and a byte order mark, as pasted or joined files have. */
static const char *const blanks[] = { " ", "\t", "\u00a0", "\ufeff" };
static const char *const curly_quotes[] = { "\u2018", "\u2019", "\u201c", "\u201d", "\u201e" };

static void WH_PRINTF(3, 0) report(const struct wh_config_line *line, const char *severity,
				   const char *format, va_list arguments)
{
	fprintf(stderr, "wirehare: %s", line->path);
	if (line->number > 0)
		fprintf(stderr, ":%u", line->number);
	fprintf(stderr, ": %s: ", severity);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
}

void wh_config_error(struct wh_config_file *file, const struct wh_config_line *line,
		     const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(line, "error", format, arguments);
	va_end(arguments);
	file->error_count++;
}

void wh_config_warn(const struct wh_config_line *line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(line, "warning", format, arguments);
	va_end(arguments);
}

void wh_config_warn_overridden(const struct wh_config_line *line,
			       const struct wh_config_line *winner)
{
	if (strcmp(line->path, winner->path) == 0)
		wh_config_warn(line, "%s is overridden by line %u", line->key, winner->number);
	else
		wh_config_warn(line, "%s is overridden by %s:%u", line->key, winner->path,
			       winner->number);
}

/* For a limit on all the files, beyond which every further line would fail too. */
static _Noreturn void give_up(struct wh_config_file *file, const struct wh_config_line *line,
			      const char *problem)
{
	wh_config_error(file, line, "%s", problem);
	exit(WH_EXIT_USAGE);
}

char *wh_config_format(struct wh_config_file *file, const char *format, ...)
{
	char *text = file->arena + file->arena_bytes;
	size_t room = sizeof(file->arena) - file->arena_bytes;
	va_list arguments;

	va_start(arguments, format);

	size_t length = (size_t)vsnprintf(text, room, format, arguments);

	va_end(arguments);
	if (length >= room)
		give_up(file, WH_WHOLE_FILE("the configuration"), "its values take over 256 KiB");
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

static const char *parse_value(struct wh_config_file *file, char *text, struct wh_config_line *line)
{
	const char *error = *text == '\'' || *text == '"' ? parse_quoted(text, line)
							  : parse_unquoted(text, line);

	return error != NULL ? error : expand(file, line);
}

/* As in RabbitMQ, the last line with a key is the one that counts. */
static void add_line(struct wh_config_file *file, const struct wh_config_line *line)
{
	struct wh_config_line *added = &file->lines[file->line_count];

	if (file->line_count == WH_CONFIG_LINES_MAX)
		give_up(file, line, "there are over 2048 keys");
	*added = *line;
	for (struct wh_config_line *earlier = file->lines; earlier < added; earlier++) {
		if (strcmp(earlier->key, added->key) == 0)
			earlier->overridden_by = added;
	}
	file->line_count++;
}

/* Returns NULL if the file cannot be used. */
static char *load(struct wh_config_file *file, const struct wh_config_line *whole)
{
	if (file->file_count == WH_CONFIG_FILES_MAX)
		give_up(file, whole, "there are over 256 files");

	FILE *input = fopen(whole->path, "re");
	char *text = file->text + file->text_bytes + file->file_count++;
	size_t room = WH_CONFIG_BYTES_MAX - file->text_bytes;
	size_t size = input != NULL ? fread(text, 1, room + 1, input) : 0;
	unsigned errors_before = file->error_count;

	if (input == NULL || ferror(input))
		wh_config_error(file, whole, "cannot read it: %s", strerror(errno));
	else if (size > room)
		wh_config_error(file, whole, "it makes the configuration larger than 256 KiB");
	else if (memchr(text, '\0', size) != NULL)
		wh_config_error(file, whole, "it has zero bytes, as UTF-16 does; save it as UTF-8");
	if (input != NULL)
		fclose(input);
	if (file->error_count > errors_before)
		return NULL;
	text[size] = '\0';
	file->text_bytes += size;
	return text;
}

/* Returns the directory of `path` with its slash, as a pattern that matches nothing else. */
static const char *directory_pattern(struct wh_config_file *file, const char *path)
{
	char pattern[2 * PATH_MAX], *end = pattern;
	size_t length = WH_MIN((size_t)(basename(path) - path), PATH_MAX);

	for (size_t at = 0; at < length; at++) {
		if (strchr(GLOB_CHARACTERS, path[at]) != NULL)
			*end++ = '\\';
		*end++ = path[at];
	}
	return wh_config_format(file, "%.*s", (int)(end - pattern), pattern);
}

/* A directory that is missing has no files, but one that cannot be read may hide a restriction. */
static int is_unreadable(const char *directory, int error)
{
	(void)directory;
	return error != ENOENT && error != ENOTDIR;
}

/* NOLINTBEGIN(misc-no-recursion): INCLUDE_DEPTH_MAX bounds it. */
size_t wh_config_file_read_matches(struct wh_config_file *file, const char *beside,
				   const char *pattern)
{
	glob_t found;

	if (*pattern != '/')
		pattern = wh_config_format(file, "%s%s", directory_pattern(file, beside), pattern);

	int outcome = glob(pattern, 0, is_unreadable, &found);
	size_t count = outcome == 0 ? found.gl_pathc : 0;

	if (outcome != 0 && outcome != GLOB_NOMATCH)
		wh_config_error(file, WH_WHOLE_FILE(pattern), "cannot read that directory");
	for (size_t at = 0; at < count; at++)
		wh_config_file_read(file, wh_config_format(file, "%s", found.gl_pathv[at]));
	globfree(&found);
	return count;
}

/* This function and the next return NULL, or an error message. */
static const char *include(struct wh_config_file *file, char *text, struct wh_config_line *line)
{
	const char *error = *text == '\0' || *text == '#' ? "include needs a file's name"
							  : parse_value(file, text, line);

	if (error != NULL)
		return error;
	if (file->include_depth == INCLUDE_DEPTH_MAX)
		give_up(file, line, "includes are nested over 8 deep; does a file include itself?");
	file->include_depth++;

	size_t count = wh_config_file_read_matches(file, line->path, line->value);

	file->include_depth--;
	return count > 0 || strpbrk(line->value, "*?[") != NULL
		       ? NULL
		       : "the file to include does not exist";
}

static const char *read_line(struct wh_config_file *file, char *text, struct wh_config_line *line)
{
	char *key_end, *rest = skip_blanks(parse_key(text, &key_end));

	if (*rest != '=' &&
	    wh_bytes_equal(wh_bytes_of(text, (size_t)(key_end - text)), wh_text("include")))
		return include(file, rest, line);
	if (*rest != '=' || key_end == text)
		return "expected key = value, or a comment that starts with #";
	*key_end = '\0';
	line->key = line->name = text;

	const char *error = parse_value(file, skip_blanks(rest + 1), line);

	if (error == NULL)
		add_line(file, line);
	return error;
}

void wh_config_file_read(struct wh_config_file *file, const char *path)
{
	char *next = load(file, WH_WHOLE_FILE(path));

	for (unsigned number = 1; next != NULL && *next != '\0'; number++) {
		struct wh_config_line line = { path, number };
		char *text = skip_blanks(next), *end = text + strcspn(text, "\r\n");

		next = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');
		*end = '\0';
		if (*text == '\0' || *text == '#')
			continue;

		const char *error = read_line(file, text, &line);

		if (error != NULL)
			wh_config_error(file, &line, "%s", error);
	}
}
/* NOLINTEND(misc-no-recursion) */

const struct wh_config_line *wh_config_find_line(const struct wh_config_file *file,
						 const char *prefix, const char *word)
{
	for (unsigned at = file->line_count; at-- > 0;) {
		const struct wh_config_line *line = &file->lines[at];

		if (line->overridden_by == NULL &&
		    strncmp(line->name, prefix, strlen(prefix)) == 0 &&
		    (word == NULL || strcasestr(line->value, word) != NULL))
			return line;
	}
	return NULL;
}
