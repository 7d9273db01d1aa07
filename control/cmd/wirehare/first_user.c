/* The settings are not applied again at each start, which would undo the operator's later changes
 * and bring back a deleted account. But if the settings are what has changed, their author believes
 * that the old password no longer works. The broker then refuses to start. */
#include "control/cmd/wirehare/first_user.h"

#include "control/cmd/common/log.h"
#include "control/meta/seed.h"
#include "control/meta/user.h"

static bool can_log_in(const struct wh_control *control, const char *user, const char *password)
{
	return wh_user_has_password(wh_user_find(&control->meta, wh_text(user)), wh_text(password));
}

static bool refuse(const char *data_dir, struct wh_bytes user)
{
	wh_log_at(WH_LOG_CRITICAL,
		  "default_user and default_pass, or RABBITMQ_DEFAULT_USER and _PASS, apply only "
		  "to a "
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
	const struct wh_access_settings *access = &control->base.settings.access;
	struct wh_bytes unchanged;

	if (!wh_meta_was_seeded(&control->meta, &unchanged))
		return true;
	if (access->vhost != NULL && wh_vhost_find(&control->meta, wh_text(access->vhost)) == NULL)
		wh_log_at(
			WH_LOG_WARNING,
			"default_vhost applies only to a new data directory, and %s has no virtual "
			"host %s; wirehare-ctl add_vhost makes one",
			data_dir, access->vhost);
	if (access->user == NULL && access->password == NULL)
		return true;

	const char *user = access->user != NULL ? access->user : WH_GUEST;
	bool is_accepted =
		can_log_in(control, user, access->password != NULL ? access->password : WH_GUEST);
	bool admits_guest = can_log_in(control, WH_GUEST, WH_GUEST);

	if (unchanged.size > 0 && !(is_accepted && wh_bytes_equal(unchanged, wh_text(user))))
		return refuse(data_dir, unchanged);
	/* The definitions may be what creates guest, and then no restart could avoid this error. */
	if (!is_accepted && admits_guest && !loads_definitions)
		return refuse(data_dir, wh_text(WH_GUEST));
	if (!is_accepted)
		wh_log_at(
			WH_LOG_WARNING,
			"default_user and default_pass apply only to a new data directory; the "
			"accounts in %s have been changed since, and that password does not let %s "
			"in",
			data_dir, user);
	if (admits_guest && (!is_accepted || strcmp(user, WH_GUEST) != 0))
		wh_log_at(WH_LOG_WARNING,
			  "guest was added to %s with the password guest, and can log in too",
			  data_dir);
	return true;
}
