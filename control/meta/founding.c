#include "control/meta/founding.h"

#include "control/meta/password.h"
#include "control/meta/user.h"

#define TABLE_BYTES (4 * WH_SHORTSTR_MAX)

static struct wh_bytes or_default(const char *text, const char *usual)
{
	return wh_text(text != NULL ? text : usual);
}

static struct wh_bytes name_or_default(const char *text, const char *usual)
{
	struct wh_bytes name = or_default(text, usual);

	return wh_bytes_of(name.data, WH_MIN(name.size, WH_SHORTSTR_MAX));
}

static struct wh_user *add_administrator(struct wh_control *control, struct wh_bytes name)
{
	uint8_t buffer[TABLE_BYTES], hash[WH_PASSWORD_HASH_BYTES];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));
	struct wh_bytes algorithm = wh_text(WH_DEFAULT_HASHING);
	uint32_t salt = (uint32_t)wh_random_below(&control->random, UINT32_MAX);
	struct wh_bytes password = or_default(control->settings.access.password, WH_GUEST);

	wh_write_string(wh_entry(&table, "name"), name);
	wh_write_string(wh_entry(&table, "hashing_algorithm"), algorithm);
	wh_write_string(wh_entry(&table, "password_hash"),
			wh_password_hash(algorithm, salt, password, hash));

	uint8_t *tags = wh_write_array_begin(wh_entry(&table, "tags"));

	wh_write_string(&table, wh_text("administrator"));
	wh_write_sized_end(&table, tags);
	return wh_user_put(control, wh_written(&table), 0);
}

static void allow_all(struct wh_control *control, struct wh_user *user, struct wh_vhost *vhost)
{
	uint8_t buffer[TABLE_BYTES];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));

	wh_write_string(wh_entry(&table, "user"), user->named.name);
	wh_write_string(wh_entry(&table, "vhost"), vhost->named.name);
	for (unsigned right = 0; right < WH_RIGHTS; right++)
		wh_write_string(wh_entry(&table, wh_right_names[right]), wh_text(".*"));
	wh_permission_put(control, user, vhost, wh_written(&table), 0);
}

/* A crash may have cut an earlier attempt short. A store that has other users has lost its founding
 * record to a salvage instead, and must not gain one with a well-known password. */
void wh_access_found(struct wh_control *control)
{
	const struct wh_access_settings *settings = &control->settings.access;

	if (control->is_founded)
		return;

	struct wh_vhost *vhost = wh_vhost_ensure(control, name_or_default(settings->vhost, "/"));
	struct wh_bytes name = name_or_default(settings->user, WH_GUEST);
	struct wh_user *user = wh_user_find(control, name);
	struct wh_kept founding = { 0 };

	if (control->users.count == 0 && !settings->makes_no_user)
		user = add_administrator(control, name);
	if (user != NULL && control->permissions.count == 0)
		allow_all(control, user, vhost);
	wh_kept_update(control, &founding, WH_KEPT_FOUNDING, wh_text(""), 0);
	founding.key = 0; /* only the store needs it */
	wh_kept_forget(control, &founding);
	control->is_founded = true;
}
