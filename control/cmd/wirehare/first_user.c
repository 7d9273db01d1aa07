/* Applying the settings at each start would undo the operator's later changes, and bring back an
 * account that was deleted. So such a change stands. But where the settings are what has changed,
 * their author believes that the old password no longer opens the broker, and it must not start. */
#include "control/cmd/wirehare/first_user.h"

#include "control/cmd/common/log.h"
#include "control/meta/user.h"
#include "control/store/catalog.h"
#include "control/store/store.h"

/* Returns false for a new store. Also finds the first user's name, unless that account has been
 * changed: any change, like any other account, has a record after that of the founding. */
static bool find_founding(const struct wh_catalog *catalog, struct wh_bytes *unchanged_user)
{
	*unchanged_user = wh_text("");
	WH_LIST_FOR_EACH(link, &catalog->definitions) {
		struct wh_bytes table;
		enum wh_kept_kind kind = wh_kept_decode(
			WH_CONTAINER_OF(link, struct wh_definition, link)->text, &table);

		if (kind == WH_KEPT_FOUNDING)
			return true;
		if (kind == WH_KEPT_USER)
			*unchanged_user = wh_field(table, "name");
	}
	return false;
}

static bool opens(const struct wh_control *control, const char *user, const char *password)
{
	return wh_user_has_password(wh_user_find(control, wh_text(user)), wh_text(password));
}

static bool refuse(const char *data_dir, struct wh_bytes user)
{
	wh_log("default_user and default_pass, or RABBITMQ_DEFAULT_USER and _PASS, apply only to a "
	       "new data directory, and %s still lets %.*s in with an earlier password. Start "
	       "once without them, and use wirehare-ctl's change_password, or add_user and "
	       "delete_user; "
	       "or choose a new directory with --data-dir",
	       data_dir, (int)user.size, user.data);
	return false;
}

bool wh_first_user_check(const struct wh_control *control, const char *data_dir,
			 bool loads_definitions)
{
	const struct wh_access_settings *access = &control->settings.access;
	struct wh_bytes unchanged;

	if (!find_founding(wh_store_catalog(control->store), &unchanged))
		return true;
	if (access->vhost != NULL && wh_vhost_find(control, wh_text(access->vhost)) == NULL)
		wh_log("default_vhost applies only to a new data directory, and %s has no virtual "
		       "host %s; wirehare-ctl add_vhost makes one",
		       data_dir, access->vhost);
	if (access->user == NULL && access->password == NULL)
		return true;

	const char *user = access->user != NULL ? access->user : WH_GUEST;
	bool holds = opens(control, user, access->password != NULL ? access->password : WH_GUEST);
	bool admits_guest = opens(control, WH_GUEST, WH_GUEST);

	if (unchanged.size > 0 && !(holds && wh_bytes_equal(unchanged, wh_text(user))))
		return refuse(data_dir, unchanged);
	/* The definitions may be what brings guest, in which case no other start would help. */
	if (!holds && admits_guest && !loads_definitions)
		return refuse(data_dir, wh_text(WH_GUEST));
	if (!holds)
		wh_log("default_user and default_pass apply only to a new data directory; the "
		       "accounts in %s have been changed since, and that password does not let %s "
		       "in",
		       data_dir, user);
	if (admits_guest && (!holds || strcmp(user, WH_GUEST) != 0))
		wh_log("guest was added to %s with the password guest, and can log in too",
		       data_dir);
	return true;
}
