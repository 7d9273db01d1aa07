#include "control/meta/vhost.h"

#include "control/meta/exchange.h"

struct wh_vhost *wh_vhost_find(const struct wh_control *control, struct wh_bytes name)
{
	struct wh_named *named = wh_namemap_get(&control->vhosts_by_name, name);

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_vhost, named) : NULL;
}

void wh_vhost_show(struct wh_control *control, struct wh_vhost *vhost)
{
	wh_namemap_add(&control->vhosts_by_name, control->heap, &vhost->named);
	wh_registry_add(&control->vhosts, &vhost->registry_link);
}

static struct wh_vhost *create(struct wh_control *control, struct wh_bytes name)
{
	struct wh_vhost *vhost = wh_heap_alloc(control->heap, sizeof(*vhost) + name.size);

	*vhost = (struct wh_vhost){
		.named.name = wh_bytes_of(vhost->name, name.size),
		.id = wh_control_new_id(control, 0),
		.queues_by_name.secret = control->settings.secret,
		.exchanges_by_name.secret = control->settings.secret,
	};
	wh_copy(vhost->name, name);
	wh_list_init(&vhost->policies[WH_REGULAR_POLICY]);
	wh_list_init(&vhost->policies[WH_OPERATOR_POLICY]);
	wh_vhost_show(control, vhost);
	wh_tenant_open(control, vhost);
	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		WH_SEND_WITH_TAIL(control->ipc, core, WH_MSG_ADD_VHOST, name,
				  (struct wh_msg_route){ vhost->id });
	wh_exchanges_init(control, vhost);
	return vhost;
}

struct wh_vhost *wh_vhost_put(struct wh_control *control, struct wh_bytes table,
			      uint64_t stored_key)
{
	struct wh_vhost *vhost = wh_vhost_find(control, wh_field(table, "name"));

	if (vhost == NULL)
		vhost = create(control, wh_field(table, "name"));
	wh_kept_update(control, &vhost->kept, WH_KEPT_VHOST, table, stored_key);
	wh_tenant_read_limits(control, vhost);
	return vhost;
}

struct wh_vhost *wh_vhost_ensure(struct wh_control *control, struct wh_bytes name)
{
	struct wh_vhost *vhost = wh_vhost_find(control, name);
	uint8_t buffer[2 * WH_SHORTSTR_MAX];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));

	if (vhost != NULL)
		return vhost;
	wh_write_string(wh_entry(&table, "name"), name);
	return wh_vhost_put(control, wh_written(&table), 0);
}

bool wh_vhost_defaults_to_quorum(const struct wh_control *control, struct wh_bytes table)
{
	struct wh_bytes type = wh_field(table, "default_queue_type");

	return wh_bytes_equal(type, wh_text("quorum")) ||
	       (control->settings.defaults_to_quorum && !wh_bytes_equal(type, wh_text("classic")));
}

void wh_vhost_hide(struct wh_control *control, struct wh_vhost *vhost)
{
	wh_namemap_remove(&control->vhosts_by_name, control->heap, &vhost->named);
	wh_registry_remove(&control->vhosts, &vhost->registry_link);
}

void wh_vhost_destroy(struct wh_control *control, struct wh_vhost *vhost)
{
	wh_control_unroute(control, vhost->id);
	wh_tenant_close(control, vhost);
	wh_kept_forget(control, &vhost->kept);
	wh_heap_free(control->heap, vhost);
}
