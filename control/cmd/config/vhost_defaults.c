/* Readers for default_limits, default_policies and default_users. The * in each of their keys is
 * the name of an entry, and the rest of the key is one of that entry's fields. */
#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "control/cmd/common/parse.h"
#include "control/cmd/config/builder.h"
#include "control/cmd/config/setters.h"
#include "dataplane/amqp/properties.h"

#define BAD_ENTRY "a name of 1 to 255 bytes in the key, and at most 128 such names in all"

static enum wh_vhost_default_kind kind_of(const char *key)
{
	if (wh_bytes_start_with(wh_text(key), wh_text("default_limits.")))
		return WH_DEFAULT_LIMITS;
	return wh_bytes_start_with(wh_text(key), wh_text("default_users.")) ? WH_DEFAULT_USER
									    : WH_DEFAULT_POLICY;
}

/* Returns the entry that the current line names, which may be new, or NULL for BAD_ENTRY. */
static struct wh_vhost_default *entry_of(struct wh_config_builder *builder,
					 const struct wh_option *option)
{
	const char *key = builder->line->key;
	struct wh_bytes name =
		wh_bytes_of(key + strcspn(option->key, "*"), strlen(key) + 1 - strlen(option->key));
	enum wh_vhost_default_kind kind = kind_of(key);
	size_t *count = &builder->settings.vhost_default_count;
	struct wh_vhost_default *entry = builder->vhost_defaults;

	for (; entry < builder->vhost_defaults + *count; entry++) {
		if (entry->kind == kind && wh_bytes_equal(name, wh_text(entry->name)))
			return entry;
	}
	if (name.size == 0 || name.size > WH_SHORTSTR_MAX || *count == WH_VHOST_DEFAULTS_MAX)
		return NULL;
	++*count;
	*entry = (struct wh_vhost_default){ kind, wh_config_format(&builder->file, "%.*s",
								   WH_BYTES_ARGS(name)) };
	return entry;
}

/* The option's `offset` is that of a text in the entry. `problem` is what a check has found. */
static const char *set_text(struct wh_config_builder *builder, const struct wh_option *option,
			    const char *value, const char *problem)
{
	struct wh_vhost_default *entry = entry_of(builder, option);

	if (entry == NULL)
		return BAD_ENTRY;
	*(const char **)((char *)entry + option->offset) = value;
	return problem;
}

/* The number's key is the last part of the option's, with dashes for underscores. */
static const char *add_number(struct wh_config_builder *builder, const struct wh_option *option,
			      uint64_t number)
{
	struct wh_vhost_default *entry = entry_of(builder, option);
	char *key = wh_config_format(&builder->file, "%s", strrchr(option->key, '.') + 1);

	if (entry == NULL)
		return BAD_ENTRY;
	for (char *at = key; (at = strchr(at, '_')) != NULL;)
		*at = '-';
	entry->numbers[entry->number_count++] = (struct wh_default_number){ key, (int64_t)number };
	return NULL;
}

const char *wh_read_default_text(void *context, const struct wh_option *option, const char *value)
{
	return set_text(context, option, value, NULL);
}

const char *wh_read_default_password(void *context, const struct wh_option *option,
				     const char *value)
{
	return set_text(context, option, value, wh_config_check_secret(context, value));
}

const char *wh_read_default_tags(void *context, const struct wh_option *option, const char *value)
{
	return set_text(context, option, value,
			strlen(value) <= WH_TAGS_BYTES_MAX ? NULL : "at most 1024 bytes of tags");
}

const char *wh_read_default_target(void *context, const struct wh_option *option, const char *value)
{
	bool is_known = fnmatch("@(all|queues|classic_queues|quorum_queues|streams)", value,
				FNM_EXTMATCH) == 0;

	return set_text(context, option, value,
			is_known ? NULL : "all, queues, classic_queues, quorum_queues or streams");
}

const char *wh_read_default_count(void *context, const struct wh_option *option, const char *value)
{
	uint64_t number;

	return wh_parse_number(value, 1, INT64_MAX, &number) ? add_number(context, option, number)
							     : "a number above 0";
}

/* In this key alone, RabbitMQ takes KB and the like as powers of 1024. */
const char *wh_read_default_size(void *context, const struct wh_option *option, const char *value)
{
	struct wh_config_builder *builder = context;
	size_t digits = strspn(value, "0123456789");
	uint64_t bytes;

	if (strlen(value + digits) == strlen("KB") &&
	    toupper((unsigned char)value[digits + 1]) == 'B')
		value = wh_config_format(&builder->file, "%.*s", (int)digits + 1, value);
	return wh_parse_size(value, &bytes) && bytes > 0 && bytes <= INT64_MAX
		       ? add_number(builder, option, bytes)
		       : "a size above 0, such as 500MB";
}

/* Returns 0 for an unknown unit. A number alone is milliseconds. */
static double milliseconds_in(struct wh_bytes unit)
{
	static const struct {
		const char *name;
		double ms;
	} units[] = { { "", 1 },       { "ms", 1 },      { "s", 1e3 },      { "m", 60e3 },
		      { "h", 3600e3 }, { "d", 86400e3 }, { "w", 604800e3 }, { "f", 1209600e3 } };

	for (size_t at = 0; at < WH_COUNT_OF(units); at++) {
		if (wh_bytes_equal(unit, wh_text(units[at].name)))
			return units[at].ms;
	}
	return 0;
}

/* Takes a series such as 1h30m or 0.5d. */
static bool parse_duration(const char *text, double *total_ms)
{
	*total_ms = 0;
	do {
		char *end;
		double number = strtod(text, &end);
		struct wh_bytes unit = wh_bytes_of(end, strcspn(end, "0123456789"));

		if (end == text || end != text + strspn(text, "0123456789.") ||
		    milliseconds_in(unit) == 0)
			return false;
		*total_ms += number * milliseconds_in(unit);
		text = end + unit.size;
	} while (*text != '\0');
	return true;
}

const char *wh_read_default_duration(void *context, const struct wh_option *option,
				     const char *value)
{
	double ms;

	return parse_duration(value, &ms) && ms >= (double)option->lowest &&
			       ms <= (double)WH_TTL_MS_MAX
		       ? add_number(context, option, (uint64_t)ms)
		       : "a duration of up to ten years, such as 500ms, 90s, 1h30m or 7d";
}

static int compare_names(const void *one, const void *other)
{
	return strcmp(((const struct wh_vhost_default *)one)->name,
		      ((const struct wh_vhost_default *)other)->name);
}

/* A policy without a definition is dropped, since it would only hide others. */
void wh_config_combine_vhost_defaults(struct wh_config_builder *builder)
{
	struct wh_settings *settings = &builder->settings;
	size_t kept = 0;

	for (size_t at = 0; at < settings->vhost_default_count; at++) {
		const struct wh_vhost_default *entry = &builder->vhost_defaults[at];

		if (entry->kind != WH_DEFAULT_POLICY || entry->number_count > 0) {
			builder->vhost_defaults[kept++] = *entry;
			continue;
		}

		const char *prefix = wh_config_format(&builder->file,
						      "default_policies.operator.%s.", entry->name);

		wh_config_warn(wh_config_find_line(&builder->file, prefix, NULL),
			       "%s* has no effect, as it defines nothing", prefix);
	}
	qsort(builder->vhost_defaults, kept, sizeof(*builder->vhost_defaults), compare_names);
	settings->vhost_defaults = builder->vhost_defaults;
	settings->vhost_default_count = kept;
}
