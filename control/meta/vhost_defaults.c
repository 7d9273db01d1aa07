/* Gives a new vhost the limits, operator policies and users that the settings have for its name. */
#include "control/meta/policy.h"
#include "control/meta/seed.h"

/* The patterns are matched on the control core, so together they get only this many steps. */
#define MATCH_STEPS 200000

/* If the steps run out, a restriction applies and a user does not. */
static bool applies(struct wh_meta *meta, const struct wh_vhost_default *entry,
		    const struct wh_vhost *vhost, uint32_t *steps_left)
{
	char problem[WH_PATTERN_ERROR_BYTES];

	if (entry->vhost_pattern == NULL)
		return true;

	struct wh_pattern *pattern =
		wh_pattern_compile(meta->heap, wh_text(entry->vhost_pattern), problem);
	enum wh_match match = wh_pattern_match_within(pattern, vhost->named.name, steps_left);
	bool restricts = entry->kind != WH_DEFAULT_USER;

	wh_pattern_free(pattern);
	if (match != WH_MATCH_UNDECIDED)
		return match == WH_MATCH;
	wh_control_log_at(
		meta->base, WH_LOG_WARNING,
		"matching vhost '%.*s' takes too many steps at the default '%s', so that %s",
		WH_BYTES_ARGS(vhost->named.name), entry->name,
		restricts ? "applies" : "user is left out");
	return restricts;
}

/* Leaves out the numbers that `given` has. */
static void write_numbers(struct wh_writer *table, const struct wh_vhost_default *entry,
			  struct wh_bytes given)
{
	for (unsigned at = 0; at < entry->number_count; at++) {
		const struct wh_default_number *number = &entry->numbers[at];

		if (wh_table_find(given, number->key).kind == WH_VALUE_INVALID)
			wh_write_integer(wh_entry(table, number->key), number->value);
	}
}

static void add_policy(struct wh_meta *meta, struct wh_vhost *vhost,
		       const struct wh_vhost_default *entry)
{
	uint8_t buffer[WH_PARAMETERS_BYTES_MAX];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));

	wh_write_string(wh_entry(&table, "vhost"), vhost->named.name);
	wh_write_string(wh_entry(&table, "name"), wh_text(entry->name));
	wh_write_string(wh_entry(&table, "pattern"), wh_text(entry->queue_pattern ?: ".*"));
	wh_write_string(wh_entry(&table, "apply_to"), wh_text(entry->apply_to ?: "all"));

	uint8_t *definition = wh_write_table_begin(wh_entry(&table, "definition"));

	write_numbers(&table, entry, wh_text(""));
	wh_write_sized_end(&table, definition);
	wh_policy_add(meta, vhost, WH_OPERATOR_POLICY, wh_written(&table), 0);
}

/* As in RabbitMQ, a user that exists keeps its password and its tags. */
static void add_user(struct wh_meta *meta, struct wh_vhost *vhost,
		     const struct wh_vhost_default *entry)
{
	struct wh_user *user = wh_user_find(meta, wh_text(entry->name));

	if ((user == NULL && meta->users.count >= WH_USERS_MAX) ||
	    meta->permissions.count >= WH_PERMISSIONS_MAX) {
		wh_control_log_at(
			meta->base, WH_LOG_WARNING,
			"vhost '%.*s' lacks its default user '%s': there are too many users "
			"or permissions",
			WH_BYTES_ARGS(vhost->named.name), entry->name);
		return;
	}
	if (user == NULL)
		user = wh_seed_user(meta, wh_text(entry->name), entry->password, entry->tags ?: "");
	wh_seed_permission(meta, user, vhost, &entry->permissions);
}

/* The vhost's own record is stored last, so a crash cannot leave it without its restrictions. */
void wh_vhost_apply_defaults(struct wh_meta *meta, struct wh_vhost *vhost, struct wh_bytes table)
{
	const struct wh_control_settings *settings = &meta->base->settings;
	uint8_t buffer[WH_META_RECORD_BYTES_MAX];
	struct wh_writer record = wh_writer_of(buffer, sizeof(buffer));
	uint32_t steps_left = MATCH_STEPS;
	bool has_limits = false;

	wh_write_bytes(&record, table);
	for (size_t at = 0; at < settings->vhost_default_count; at++) {
		const struct wh_vhost_default *entry = &settings->vhost_defaults[at];

		if ((entry->kind == WH_DEFAULT_LIMITS && has_limits) ||
		    !applies(meta, entry, vhost, &steps_left))
			continue;
		switch (entry->kind) {
		case WH_DEFAULT_LIMITS:
			write_numbers(&record, entry, table);
			has_limits = true;
			break;
		case WH_DEFAULT_POLICY:
			add_policy(meta, vhost, entry);
			break;
		case WH_DEFAULT_USER:
			add_user(meta, vhost, entry);
			break;
		}
	}
	wh_vhost_update(meta, vhost, wh_written(&record), 0);
}
