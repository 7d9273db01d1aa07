/* Finds what each key of the file means, or what it may have been meant to be. */
#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#include "control/cmd/common/parse.h"
#include "control/cmd/config/draft.h"
#include "control/cmd/config/foreign.h"

#define GUESSED_BYTES_MAX 96
#define EDITS_SHARE 3 /* a guess differs in at most this part of its characters */

/* RabbitMQ's other names for load_definitions. */
static const char *const definitions_keys[] = { "definitions.local.path",
						"management.load_definitions" };

/* Owner: whoever holds it. */
struct guess {
	const char *key;
	size_t distance;
};

static bool matches(const char *pattern, const char *key)
{
	return fnmatch(pattern, key, 0) == 0 && key[strlen(key) - 1] != '.';
}

static const struct wh_option *find_row(const char *key)
{
	for (size_t at = 0; at < WH_COUNT_OF(definitions_keys); at++) {
		if (strcmp(key, definitions_keys[at]) == 0)
			return wh_draft_row("load_definitions");
	}
	for (size_t at = 0; at < wh_options.option_count; at++) {
		const struct wh_option *row = &wh_options.options[at];

		if (row->key != NULL && matches(row->key, key))
			return row;
	}
	return NULL;
}

static int fold(char character)
{
	return character == '-' ? '_' : tolower((unsigned char)character);
}

/* Levenshtein's distance. `typed` is shorter than GUESSED_BYTES_MAX. */
static size_t count_edits(const char *known, const char *typed)
{
	size_t length = strlen(typed), edits[GUESSED_BYTES_MAX];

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

static void consider(struct guess *best, const char *typed, const char *spelling, const char *key)
{
	const char *dot = strrchr(typed, '.');
	int stem = (int)strcspn(spelling, "*");
	bool ends_in_name = dot != NULL && strcmp(spelling + stem, "*") == 0 &&
			    count_dots(typed) == count_dots(spelling);
	char known[2 * GUESSED_BYTES_MAX];

	snprintf(known, sizeof(known), "%.*s%s", stem, spelling,
		 ends_in_name ? dot + 1 : spelling + stem);

	size_t edits = count_edits(known, typed);
	/* A * fits any name, which says less than a name that nearly fits. */
	size_t distance = edits + (ends_in_name ? strlen(dot) / 2 : 0);

	if (distance < best->distance && edits <= WH_MAX(strlen(spelling) / EDITS_SHARE, 1))
		*best = (struct guess){ key, distance };
}

/* Returns NULL if no key is near. An option's name leads to its key. */
static const char *nearest_key(const char *typed)
{
	struct guess best = { NULL, SIZE_MAX };

	typed += strspn(typed, "-");
	if (strlen(typed) >= GUESSED_BYTES_MAX)
		return NULL;
	for (size_t at = 0; at < wh_options.option_count; at++) {
		const struct wh_option *row = &wh_options.options[at];

		if (row->key != NULL)
			consider(&best, typed, row->key, row->key);
		if (row->key != NULL && row->name != NULL)
			consider(&best, typed, row->name + strlen("--"), row->key);
	}
	for (size_t at = 0; at < WH_COUNT_OF(definitions_keys); at++)
		consider(&best, typed, definitions_keys[at], definitions_keys[at]);
	for (size_t at = 0; at < wh_foreign_guard_count; at++)
		consider(&best, typed, wh_foreign_guards[at].key, wh_foreign_guards[at].key);
	for (size_t at = 0; at < wh_foreign_key_count; at++)
		consider(&best, typed, wh_foreign_keys[at], wh_foreign_keys[at]);
	return best.key;
}

/* What passes for a key may be a password on a line of its own, or one that ran into its key. */
static void refuse_unknown(struct wh_config_file *file, const struct wh_config_line *line)
{
	const char *nearest = nearest_key(line->key);

	if (nearest == NULL)
		wh_config_error(file, line->number,
				"unknown key; wirehare --list-keys shows those that there are");
	else if (strcasestr(line->key, "pas") != NULL || strstr(nearest, "pass") != NULL)
		wh_config_error(file, line->number, "unknown key; did you mean %s?", nearest);
	else
		wh_config_error(file, line->number, "unknown key %s; did you mean %s?", line->key,
				nearest);
}

static void warn_of_no_effect(struct wh_config_file *file, const struct wh_config_line *line)
{
	wh_config_warn(file, line->number, "%s is RabbitMQ's and has no effect here", line->key);
}

static void judge_guarded(struct wh_config_file *file, const struct wh_config_line *line,
			  const struct wh_foreign_guard *guard)
{
	uint64_t number;

	if (guard->harmless != NULL && fnmatch(guard->harmless, line->value, FNM_EXTMATCH) == 0)
		return;
	if (guard->laxer_from != 0 &&
	    wh_parse_number(line->value, guard->laxer_from, UINT64_MAX, &number))
		warn_of_no_effect(file, line);
	else
		wh_config_error(file, line->number,
				"wirehare cannot honour %s: %s. Remove the line to accept that",
				line->key, guard->instead);
}

static void judge_foreign(struct wh_config_file *file, const struct wh_config_line *line)
{
	for (size_t at = 0; at < wh_foreign_guard_count; at++) {
		if (matches(wh_foreign_guards[at].key, line->key)) {
			judge_guarded(file, line, &wh_foreign_guards[at]);
			return;
		}
	}
	for (size_t at = 0; at < wh_foreign_key_count; at++) {
		if (matches(wh_foreign_keys[at], line->key)) {
			warn_of_no_effect(file, line);
			return;
		}
	}
	refuse_unknown(file, line);
}

static void apply(struct wh_draft *draft, const struct wh_option *row,
		  const struct wh_config_line *line)
{
	size_t index = (size_t)(row - wh_options.options);
	const struct wh_config_line *earlier = draft->lines[index];

	if (draft->typed[index])
		return;
	if (earlier != NULL && strchr(row->key, '*') == NULL)
		wh_config_warn(&draft->file, earlier->number, "%s is overridden by line %u",
			       earlier->key, line->number);
	draft->line = line;

	const char *expected = row->read != NULL ? row->read(draft, row, line->value)
						 : wh_option_set(row, draft, line->value);

	if (expected != NULL)
		wh_config_error(&draft->file, line->number, "%s: expected %s", line->key, expected);
	draft->lines[index] = line;
}

/* As in RabbitMQ, the last of the lines with one key counts. */
static const struct wh_config_line *find_repeat(const struct wh_config_file *file,
						const struct wh_config_line *line)
{
	for (unsigned at = file->line_count; &file->lines[--at] != line;) {
		if (strcmp(file->lines[at].key, line->key) == 0)
			return &file->lines[at];
	}
	return NULL;
}

void wh_draft_apply_keys(struct wh_draft *draft)
{
	struct wh_config_file *file = &draft->file;

	for (unsigned at = 0; at < file->line_count; at++) {
		const struct wh_config_line *line = &file->lines[at];
		const struct wh_option *row = find_row(line->key);
		const struct wh_config_line *repeat = row != NULL ? find_repeat(file, line) : NULL;

		if (row == NULL)
			judge_foreign(file, line);
		else if (repeat != NULL)
			wh_config_warn(file, line->number, "%s is overridden by line %u", line->key,
				       repeat->number);
		else
			apply(draft, row, line);
	}
}
