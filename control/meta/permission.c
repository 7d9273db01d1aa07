#include "control/meta/persist.h"
#include "control/meta/user.h"

const char *const wh_access_names[WH_ACCESS_KINDS] = {
	[WH_CONFIGURE] = "configure",
	[WH_WRITE] = "write",
	[WH_READ] = "read",
};

void wh_permission_put(struct wh_meta *meta, struct wh_user *user, struct wh_vhost *vhost,
		       struct wh_bytes table, uint64_t store_id)
{
	struct wh_permission *permission = wh_permission_find(user, vhost);
	char problem[WH_PATTERN_ERROR_BYTES];

	if (permission == NULL) {
		permission = wh_heap_alloc(meta->heap, sizeof(*permission));
		*permission = (struct wh_permission){ user, vhost };
		wh_idmap_put(&user->permissions, meta->heap, vhost->id, permission);
		wh_registry_add(&meta->permissions, &permission->registry_link);
	}
	wh_meta_record_put(meta, &permission->record, WH_META_PERMISSION, table, store_id);
	for (unsigned access = 0; access < WH_ACCESS_KINDS; access++) {
		struct wh_bytes text = wh_field(table, wh_access_names[access]);

		wh_pattern_free(permission->patterns[access]);
		permission->covers_all[access] = wh_bytes_equal(text, wh_text(".*"));
		/* An empty pattern allows nothing, although as a regex it would match all. */
		permission->patterns[access] =
			text.size > 0 && !permission->covers_all[access]
				? wh_pattern_compile(meta->heap, text, problem)
				: NULL;
	}
}

void wh_permission_delete(struct wh_meta *meta, struct wh_permission *permission)
{
	for (unsigned access = 0; access < WH_ACCESS_KINDS; access++)
		wh_pattern_free(permission->patterns[access]);
	wh_meta_record_delete(meta, &permission->record);
	wh_idmap_remove(&permission->user->permissions, meta->heap, permission->vhost->id);
	wh_registry_remove(&meta->permissions, &permission->registry_link);
	wh_heap_free(meta->heap, permission);
}
