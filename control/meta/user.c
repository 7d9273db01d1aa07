#include "control/meta/user.h"

#include "control/meta/password.h"
#include "control/meta/persist.h"

struct wh_user *wh_user_find(const struct wh_meta *meta, struct wh_bytes name)
{
	struct wh_named *named = wh_namemap_get(&meta->users_by_name, name);

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_user, named) : NULL;
}

struct wh_user *wh_user_put(struct wh_meta *meta, struct wh_bytes table, uint64_t store_id)
{
	struct wh_bytes name = wh_field(table, "name");
	struct wh_user *user = wh_user_find(meta, name);

	if (user == NULL) {
		user = wh_heap_alloc(meta->heap, sizeof(*user) + name.size);
		*user = (struct wh_user){ .named.name = wh_bytes_of(user->name, name.size) };
		wh_copy(user->name, name);
		wh_namemap_add(&meta->users_by_name, meta->heap, &user->named);
		wh_registry_add(&meta->users, &user->registry_link);
	}
	wh_meta_record_put(meta, &user->record, WH_META_USER, table, store_id);
	return user;
}

/* The record leaves the store first, so that a crash cannot leave the user able to log in. */
void wh_user_unlink(struct wh_meta *meta, struct wh_user *user)
{
	wh_namemap_remove(&meta->users_by_name, meta->heap, &user->named);
	wh_registry_remove(&meta->users, &user->registry_link);
	wh_meta_record_delete(meta, &user->record);
}

void wh_user_destroy(struct wh_meta *meta, struct wh_user *user)
{
	wh_heap_free(meta->heap, user);
}

bool wh_user_has_tag(const struct wh_user *user, const char *tag)
{
	struct wh_reader tags =
		wh_reader_of(wh_field_of(user->record.table, "tags", WH_VALUE_ARRAY));

	while (tags.left.size > 0) {
		if (wh_bytes_equal(wh_read_value(&tags).bytes, wh_text(tag)))
			return true;
	}
	return false;
}

bool wh_is_local_only(const struct wh_access_settings *access, struct wh_bytes user)
{
	for (const char *const *name = access->loopback_users; name != NULL && *name != NULL;
	     name++) {
		if (wh_bytes_equal(user, wh_text(*name)))
			return true;
	}
	return !access->allow_remote_guest && wh_bytes_equal(user, wh_text(WH_GUEST));
}

bool wh_user_has_password(const struct wh_user *user, struct wh_bytes password)
{
	struct wh_bytes table = user != NULL ? user->record.table : wh_text("");

	/* As in RabbitMQ, an empty password is never accepted. */
	return wh_password_matches(wh_field(table, "hashing_algorithm"),
				   wh_field(table, "password_hash"), password) &&
	       password.size > 0;
}
