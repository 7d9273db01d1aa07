#include "control/meta/user.h"

const char *const wh_right_names[WH_RIGHTS] = {
	[WH_CONFIGURE] = "configure",
	[WH_WRITE] = "write",
	[WH_READ] = "read",
};

void wh_permission_put(struct wh_control *control, struct wh_user *user, struct wh_vhost *vhost,
		       struct wh_bytes table, uint64_t stored_key)
{
	struct wh_permission *permission = wh_permission_find(user, vhost);
	char complaint[WH_PATTERN_COMPLAINT_BYTES];

	if (permission == NULL) {
		permission = wh_heap_alloc(control->heap, sizeof(*permission));
		*permission = (struct wh_permission){ user, vhost };
		wh_idmap_put(&user->permissions, control->heap, vhost->id, permission);
		wh_registry_add(&control->permissions, &permission->registry_link);
	}
	wh_kept_update(control, &permission->kept, WH_KEPT_PERMISSION, table, stored_key);
	for (unsigned right = 0; right < WH_RIGHTS; right++) {
		struct wh_bytes text = wh_field(table, wh_right_names[right]);

		wh_pattern_free(permission->patterns[right]);
		permission->covers_all[right] = wh_bytes_equal(text, wh_text(".*"));
		/* The empty pattern, which would match all, stands for nothing. */
		permission->patterns[right] =
			text.size > 0 && !permission->covers_all[right]
				? wh_pattern_compile(control->heap, text, complaint)
				: NULL;
	}
}

void wh_permission_delete(struct wh_control *control, struct wh_permission *permission)
{
	for (unsigned right = 0; right < WH_RIGHTS; right++)
		wh_pattern_free(permission->patterns[right]);
	wh_kept_forget(control, &permission->kept);
	wh_idmap_remove(&permission->user->permissions, control->heap, permission->vhost->id);
	wh_registry_remove(&control->permissions, &permission->registry_link);
	wh_heap_free(control->heap, permission);
}

bool wh_permission_allows(const struct wh_permission *permission, enum wh_right right,
			  struct wh_bytes name)
{
	return permission != NULL && (permission->covers_all[right] ||
				      wh_pattern_matches(permission->patterns[right], name));
}
