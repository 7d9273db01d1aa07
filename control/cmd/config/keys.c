/* Applies each key of the file. For an unknown key, it suggests the nearest known one. */
#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#include "control/cmd/common/parse.h"
#include "control/cmd/config/builder.h"
#include "control/cmd/config/unsupported_keys.h"
#include "control/meta/pattern.h"

#define KEY_BYTES_MAX 96
#define CHARACTERS_PER_EDIT 3 /* a suggestion has at most one edit in this many characters */

/* RabbitMQ's other names for load_definitions. */
static const char *const definitions_keys[] = { "definitions.local.path",
						"management.load_definitions" };

/* RabbitMQ's older keys for its one HTTP listener. */
static const char *const old_listener_keys[] = { "management.listener.port",
						 "management.listener.ip" };
#define OLD_TLS_OPTIONS "management.listener.ssl_opts."

/* The nearest key found so far. */
struct suggestion {
	const char *key;
	size_t distance;
};

static bool matches(const char *pattern, const char *key)
{
	return fnmatch(pattern, key, 0) == 0 && key[strlen(key) - 1] != '.';
}

static bool is_among(const char *key, const char *const *keys, size_t count)
{
	for (size_t at = 0; at < count; at++) {
		if (strcmp(key, keys[at]) == 0)
			return true;
	}
	return false;
}

static bool old_listener_has_tls(const struct wh_config_file *file)
{
	bool has_tls = false;

	for (unsigned at = 0; at < file->line_count; at++) {
		if (strcmp(file->lines[at].key, "management.listener.ssl") == 0)
			wh_parse_boolean(file->lines[at].value, &has_tls);
	}
	return has_tls;
}

static void resolve_aliases(struct wh_config_file *file)
{
	bool has_tls = old_listener_has_tls(file);

	for (struct wh_config_line *line = file->lines; line < file->lines + file->line_count;
	     line++) {
		if (is_among(line->key, definitions_keys, WH_COUNT_OF(definitions_keys)))
			line->name = "load_definitions";
		else if (is_among(line->key, old_listener_keys, WH_COUNT_OF(old_listener_keys)))
			line->name =
				wh_config_format(file, "management.%s%s", has_tls ? "ssl" : "tcp",
						 strrchr(line->key, '.'));
		else if (has_tls && matches(OLD_TLS_OPTIONS "*", line->key))
			line->name = wh_config_format(file, "management.ssl.%s",
						      line->key + strlen(OLD_TLS_OPTIONS));
	}
}

static const struct wh_option *find_option(const char *key)
{
	for (size_t at = 0; at < wh_options.option_count; at++) {
		const struct wh_option *option = &wh_options.options[at];

		if (option->key != NULL && matches(option->key, key))
			return option;
	}
	return NULL;
}

static int fold(char character)
{
	return character == '-' ? '_' : tolower((unsigned char)character);
}

/* The Levenshtein distance. `typed` must be shorter than KEY_BYTES_MAX. */
static size_t edit_distance(const char *known, const char *typed)
{
	size_t length = strlen(typed), edits[KEY_BYTES_MAX];

	for (size_t at = 0; at <= length; at++)
		edits[at] = at;
	for (; *known != '\0'; known++) {
		size_t diagonal = edits[0]++;

		for (size_t at = 1; at <= length; at++) {
			size_t replaced = diagonal + (fold(*known) != fold(typed[at - 1]));
			size_t added = WH_MIN(edits[at], edits[at - 1]) + 1;

			diagonal = edits[at];
			edits[at] = WH_MIN(replaced, added);
		}
	}
	return edits[length];
}

static size_t count_dots(const char *key)
{
	size_t count = 0;

	for (; *key != '\0'; key++)
		count += *key == '.';
	return count;
}

static void consider(struct suggestion *best, const char *typed, const char *spelling,
		     const char *key)
{
	const char *dot = strrchr(typed, '.');
	int stem = (int)strcspn(spelling, "*");
	bool ends_in_name = dot != NULL && strcmp(spelling + stem, "*") == 0 &&
			    count_dots(typed) == count_dots(spelling);
	char known[2 * KEY_BYTES_MAX];

	snprintf(known, sizeof(known), "%.*s%s", stem, spelling,
		 ends_in_name ? dot + 1 : spelling + stem);

	size_t edits = edit_distance(known, typed);
	/* A * matches any name, so it is weaker evidence than a name that nearly matches. */
	size_t distance = edits + (ends_in_name ? strlen(dot) / 2 : 0);

	if (distance < best->distance && edits <= WH_MAX(strlen(spelling) / CHARACTERS_PER_EDIT, 1))
		*best = (struct suggestion){ key, distance };
}

/* Returns NULL if no key is near. A key that resembles an option gets that option's key. */
static const char *nearest_key(const char *typed)
{
	struct suggestion best = { NULL, SIZE_MAX };

	typed += strspn(typed, "-");
	if (strlen(typed) >= KEY_BYTES_MAX)
		return NULL;
	for (size_t at = 0; at < wh_options.option_count; at++) {
		const struct wh_option *option = &wh_options.options[at];

		if (option->key != NULL)
			consider(&best, typed, option->key, option->key);
		if (option->key != NULL && option->name != NULL)
			consider(&best, typed, option->name + strlen("--"), option->key);
	}
	for (size_t at = 0; at < WH_COUNT_OF(definitions_keys); at++)
		consider(&best, typed, definitions_keys[at], definitions_keys[at]);
	for (size_t at = 0; at < WH_COUNT_OF(old_listener_keys); at++)
		consider(&best, typed, old_listener_keys[at], old_listener_keys[at]);
	for (size_t at = 0; at < wh_refused_key_count; at++)
		consider(&best, typed, wh_refused_keys[at].key, wh_refused_keys[at].key);
	for (size_t at = 0; at < wh_ignored_key_count; at++)
		consider(&best, typed, wh_ignored_keys[at], wh_ignored_keys[at]);
	return best.key;
}

/* The unknown key may be a stray password, or have one joined to it, so it is quoted only when it
 * is near a key that has nothing to do with passwords. */
static void refuse_unknown(struct wh_config_file *file, const struct wh_config_line *line)
{
	const char *nearest = nearest_key(line->key);

	if (nearest == NULL)
		wh_config_error(file, line,
				"unknown key; wirehare --list-keys shows those that there are");
	else if (strcasestr(line->key, "pas") != NULL || strstr(nearest, "pass") != NULL)
		wh_config_error(file, line, "unknown key; did you mean %s?", nearest);
	else
		wh_config_error(file, line, "unknown key %s; did you mean %s?", line->key, nearest);
}

static void check_refused_key(struct wh_config_file *file, const struct wh_config_line *line,
			      const struct wh_refused_key *refused)
{
	if (refused->harmless == NULL || fnmatch(refused->harmless, line->value, FNM_EXTMATCH) != 0)
		wh_config_error(file, line,
				"wirehare cannot honour %s: %s. Remove the line to accept that",
				line->key, refused->instead);
}

static void check_unsupported_key(struct wh_config_file *file, const struct wh_config_line *line)
{
	for (size_t at = 0; at < wh_refused_key_count; at++) {
		if (matches(wh_refused_keys[at].key, line->name)) {
			check_refused_key(file, line, &wh_refused_keys[at]);
			return;
		}
	}
	for (size_t at = 0; at < wh_ignored_key_count; at++) {
		if (matches(wh_ignored_keys[at], line->name)) {
			wh_config_warn(line, "%s is RabbitMQ's and has no effect here", line->key);
			return;
		}
	}
	refuse_unknown(file, line);
}

/* Returns NULL, or what was expected. */
static const char *check_pattern(struct wh_config_file *file, const char *value)
{
	char problem[WH_PATTERN_ERROR_BYTES];
	struct wh_pattern *pattern = wh_pattern_compile(NULL, wh_text(value), problem);

	if (pattern == NULL)
		return wh_config_format(file, "a regular expression: %s", problem);
	wh_pattern_free(pattern);
	return NULL;
}

static void apply(struct wh_config_builder *builder, const struct wh_option *option,
		  const struct wh_config_line *line)
{
	size_t index = (size_t)(option - wh_options.options);
	const struct wh_config_line *earlier = builder->lines[index];

	if (builder->is_given[index])
		return;
	if (earlier != NULL && strchr(option->key, '*') == NULL)
		wh_config_warn_overridden(earlier, line);
	builder->line = line;

	const char *expected = option->read != NULL ? option->read(builder, option, line->value)
						    : wh_option_set(option, builder, line->value);

	if (expected == NULL && option->value != NULL && strcmp(option->value, "PATTERN") == 0)
		expected = check_pattern(&builder->file, line->value);
	if (expected != NULL)
		wh_config_error(&builder->file, line, "%s: expected %s", line->key, expected);
	builder->lines[index] = line;
}

void wh_config_apply_keys(struct wh_config_builder *builder)
{
	struct wh_config_file *file = &builder->file;

	resolve_aliases(file);
	for (unsigned at = 0; at < file->line_count; at++) {
		const struct wh_config_line *line = &file->lines[at], *winner = line->overridden_by;
		const struct wh_option *option = find_option(line->name);

		if (winner == NULL && option != NULL)
			apply(builder, option, line);
		else if (winner == NULL)
			check_unsupported_key(file, line);
		else if (option != NULL && strcmp(line->value, winner->value) != 0)
			wh_config_warn_overridden(line, winner);
	}
}
