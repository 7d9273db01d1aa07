#include "control/meta/shovel.h"

#include "control/meta/persist.h"

struct wh_meta_shovel *wh_meta_shovel_find(struct wh_meta *meta, const struct wh_vhost *vhost,
					   struct wh_bytes name)
{
	WH_LIST_FOR_EACH(item, &meta->shovels) {
		struct wh_meta_shovel *shovel = WH_META_SHOVEL_OF(item);

		if (shovel->vhost == vhost &&
		    wh_bytes_equal(wh_field(shovel->record.table, "name"), name))
			return shovel;
	}
	return NULL;
}

void wh_meta_shovel_put(struct wh_meta *meta, const struct wh_vhost *vhost, struct wh_bytes table,
			uint64_t store_id)
{
	struct wh_meta_shovel *shovel = wh_meta_shovel_find(meta, vhost, wh_field(table, "name"));

	if (shovel == NULL) {
		shovel = wh_heap_alloc(meta->heap, sizeof(*shovel));
		*shovel = (struct wh_meta_shovel){ .vhost = vhost };
		wh_list_append(&meta->shovels, &shovel->link);
		meta->shovel_count++;
	}
	wh_meta_record_put(meta, &shovel->record, WH_META_SHOVEL, table, store_id);
}

void wh_meta_shovel_delete(struct wh_meta *meta, struct wh_meta_shovel *shovel)
{
	wh_meta_record_delete(meta, &shovel->record);
	wh_list_remove(&shovel->link);
	meta->shovel_count--;
	wh_heap_free(meta->heap, shovel);
}

void wh_meta_shovels_delete(struct wh_meta *meta, const struct wh_vhost *vhost)
{
	for (struct wh_list *item = meta->shovels.next, *next; item != &meta->shovels;
	     item = next) {
		next = item->next;
		if (WH_META_SHOVEL_OF(item)->vhost == vhost)
			wh_meta_shovel_delete(meta, WH_META_SHOVEL_OF(item));
	}
}
