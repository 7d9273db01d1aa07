#include "control/meta/seed.h"

#include "control/meta/password.h"
#include "control/meta/persist.h"
#include "control/meta/user.h"
#include "dataplane/lib/random.h"

#define TABLE_BYTES (4 * WH_SHORTSTR_MAX)

static struct wh_bytes or_default(const char *text, const char *fallback)
{
	return wh_text(text != NULL ? text : fallback);
}

static struct wh_bytes name_or_default(const char *text, const char *fallback)
{
	struct wh_bytes name = or_default(text, fallback);

	return wh_bytes_of(name.data, WH_MIN(name.size, WH_SHORTSTR_MAX));
}

static struct wh_user *add_administrator(struct wh_meta *meta, struct wh_bytes name)
{
	uint8_t buffer[TABLE_BYTES], hash[WH_PASSWORD_HASH_BYTES];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));
	struct wh_bytes algorithm = wh_text(WH_DEFAULT_HASHING);
	struct wh_random random = { meta->base->settings.seed };
	uint32_t salt = (uint32_t)wh_random_below(&random, UINT32_MAX);
	struct wh_bytes password = or_default(meta->base->settings.access.password, WH_GUEST);

	wh_write_string(wh_entry(&table, "name"), name);
	wh_write_string(wh_entry(&table, "hashing_algorithm"), algorithm);
	wh_write_string(wh_entry(&table, "password_hash"),
			wh_password_hash(algorithm, salt, password, hash));

	uint8_t *tags = wh_write_array_begin(wh_entry(&table, "tags"));

	wh_write_string(&table, wh_text("administrator"));
	wh_write_sized_end(&table, tags);
	return wh_user_put(meta, wh_written(&table), 0);
}

static void allow_all(struct wh_meta *meta, struct wh_user *user, struct wh_vhost *vhost)
{
	uint8_t buffer[TABLE_BYTES];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));

	wh_write_string(wh_entry(&table, "user"), user->named.name);
	wh_write_string(wh_entry(&table, "vhost"), vhost->named.name);
	for (unsigned access = 0; access < WH_ACCESS_KINDS; access++)
		wh_write_string(wh_entry(&table, wh_access_names[access]), wh_text(".*"));
	wh_permission_put(meta, user, vhost, wh_written(&table), 0);
}

/* A crash may have interrupted an earlier attempt. But a store with other users has lost its SEEDED
 * record in a salvage, and must not gain a user with a well-known password. */
void wh_meta_seed_defaults(struct wh_meta *meta)
{
	const struct wh_access_settings *settings = &meta->base->settings.access;

	if (meta->is_seeded)
		return;

	struct wh_vhost *vhost = wh_vhost_ensure(meta, name_or_default(settings->vhost, "/"));
	struct wh_bytes name = name_or_default(settings->user, WH_GUEST);
	struct wh_user *user = wh_user_find(meta, name);

	if (meta->users.count == 0 && !settings->makes_no_user)
		user = add_administrator(meta, name);
	if (user != NULL && meta->permissions.count == 0)
		allow_all(meta, user, vhost);
	wh_meta_persist_table(meta, WH_META_SEEDED, wh_text(""));
	meta->is_seeded = true;
}

static bool note_user_until_seeded(void *user, uint64_t store_id, struct wh_bytes text)
{
	struct wh_bytes table;
	enum wh_meta_kind kind = wh_meta_record_decode(text, &table);

	(void)store_id;
	if (kind == WH_META_USER)
		*(struct wh_bytes *)user = wh_field(table, "name");
	return kind != WH_META_SEEDED;
}

/* The definitions of later users, and of any change to the first, come after the SEEDED record. */
bool wh_meta_was_seeded(const struct wh_meta *meta, struct wh_bytes *unchanged_user)
{
	*unchanged_user = wh_text("");
	return !wh_store_replay(meta->store, note_user_until_seeded, unchanged_user);
}
