#include "control/meta/vhost.h"

#include "control/meta/exchange.h"
#include "control/meta/limits.h"
#include "control/meta/persist.h"

_Static_assert((WH_VHOSTS_MAX + 2) * WH_ACCOUNT_KINDS < 1 << WH_ACCOUNT_BITS,
	       "every virtual host has its accounts, also while one is being deleted");

struct wh_vhost *wh_vhost_find(const struct wh_meta *meta, struct wh_bytes name)
{
	struct wh_named *named = wh_namemap_get(&meta->vhosts_by_name, name);

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_vhost, named) : NULL;
}

void wh_vhost_link(struct wh_meta *meta, struct wh_vhost *vhost)
{
	wh_namemap_add(&meta->vhosts_by_name, meta->heap, &vhost->named);
	wh_registry_add(&meta->vhosts, &vhost->registry_link);
}

static struct wh_vhost *create(struct wh_meta *meta, struct wh_bytes name)
{
	struct wh_vhost *vhost = wh_heap_alloc(meta->heap, sizeof(*vhost) + name.size);

	*vhost = (struct wh_vhost){
		.named.name = wh_bytes_of(vhost->name, name.size),
		.id = wh_control_new_id(meta->base, 0),
		.queues_by_name.secret = meta->base->settings.secret,
		.exchanges_by_name.secret = meta->base->settings.secret,
	};
	wh_copy(vhost->name, name);
	wh_list_init(&vhost->policies[WH_REGULAR_POLICY]);
	wh_list_init(&vhost->policies[WH_OPERATOR_POLICY]);
	wh_vhost_link(meta, vhost);
	wh_tenant_open(meta->admission, &vhost->tenant, vhost->id, vhost->named.name);
	WH_FOR_EACH_BIT(core, wh_control_all_cores(meta->base))
		WH_SEND_WITH_TAIL(meta->ipc, core, WH_MSG_ADD_VHOST, name,
				  (struct wh_msg_route){ vhost->id });
	wh_exchanges_create_standard(meta, vhost);
	return vhost;
}

void wh_vhost_update(struct wh_meta *meta, struct wh_vhost *vhost, struct wh_bytes table,
		     uint64_t store_id)
{
	wh_meta_record_put(meta, &vhost->record, WH_META_VHOST, table, store_id);
	wh_tenant_set_limits(meta->admission, &vhost->tenant,
			     wh_limit_of(vhost->record.table, WH_MAX_BYTES),
			     wh_limit_of(vhost->record.table, WH_MAX_PUBLISH_RATE));
}

struct wh_vhost *wh_vhost_put(struct wh_meta *meta, struct wh_bytes table, uint64_t store_id)
{
	struct wh_vhost *vhost = wh_vhost_find(meta, wh_field(table, "name"));
	bool is_new = vhost == NULL && store_id == 0;

	if (vhost == NULL)
		vhost = create(meta, wh_field(table, "name"));
	if (is_new)
		wh_vhost_apply_defaults(meta, vhost, table);
	else
		wh_vhost_update(meta, vhost, table, store_id);
	return vhost;
}

struct wh_vhost *wh_vhost_ensure(struct wh_meta *meta, struct wh_bytes name)
{
	struct wh_vhost *vhost = wh_vhost_find(meta, name);
	uint8_t buffer[2 * WH_SHORTSTR_MAX];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));

	if (vhost != NULL)
		return vhost;
	wh_write_string(wh_entry(&table, "name"), name);
	vhost = create(meta, name);
	wh_vhost_update(meta, vhost, wh_written(&table), 0);
	return vhost;
}

const char *wh_vhost_default_queue_type(const struct wh_meta *meta, struct wh_bytes table)
{
	int own = wh_word_index(wh_field(table, "default_queue_type"), wh_queue_type_names);

	if (own >= 0)
		return wh_queue_type_names[own];
	return meta->base->settings.default_queue_type ?: "classic";
}

void wh_vhost_unlink(struct wh_meta *meta, struct wh_vhost *vhost)
{
	wh_namemap_remove(&meta->vhosts_by_name, meta->heap, &vhost->named);
	wh_registry_remove(&meta->vhosts, &vhost->registry_link);
}

void wh_vhost_destroy(struct wh_meta *meta, struct wh_vhost *vhost)
{
	wh_meta_unroute(meta, vhost->id);
	wh_tenant_close(meta->admission, &vhost->tenant);
	wh_meta_record_delete(meta, &vhost->record);
	wh_heap_free(meta->heap, vhost);
}
