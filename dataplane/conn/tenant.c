/* What a data core knows of each vhost: whether it is blocked, and what is left of its quota. Only
 * a vhost with limits has a quota. control/admission/tenant.c is the other side. */
#include "dataplane/conn/private.h"

void wh_conn_tenant_init(struct wh_conn_tenant *tenant, wh_id vhost, uint32_t number)
{
	*tenant = (struct wh_conn_tenant){ vhost, number };
	wh_list_init(&tenant->waiting);
	wh_list_init(&tenant->asking_link);
}

void wh_conn_on_tenant(struct wh_conn_table *conns, const struct wh_msg_tenant *msg)
{
	struct wh_conn_tenant *tenant = wh_idmap_get(&conns->tenants, msg->vhost);

	if (tenant == NULL) {
		tenant = wh_heap_alloc(conns->heap, sizeof(*tenant));
		wh_conn_tenant_init(tenant, msg->vhost, msg->number);
		wh_idmap_put(&conns->tenants, conns->heap, msg->vhost, tenant);
	}
	if (msg->has_new_limits)
		tenant->bytes_left = tenant->publishes_left = 0;
	tenant->is_limited = msg->is_limited;
	tenant->block_reason = msg->block_reason;
	wh_conn_retry_all(&tenant->waiting);
	if (msg->block_reason != WH_NOT_BLOCKED)
		wh_conn_retry_all(&conns->waiting[WH_PAUSED_THROTTLE]);
	if (!msg->is_gone)
		return;
	wh_list_remove(&tenant->asking_link);
	wh_idmap_remove(&conns->tenants, conns->heap, msg->vhost);
	wh_heap_free(conns->heap, tenant);
}

void wh_conn_leave_tenant(struct wh_conn *conn)
{
	conn->tenant = &conn->table->no_tenant;
	wh_list_remove(&conn->flow.wait_link);
}

bool wh_conn_tenant_has_quota(struct wh_conn_table *conns, struct wh_conn_tenant *tenant)
{
	if (tenant->bytes_left > 0 && tenant->publishes_left > 0)
		return true;
	if (!tenant->has_asked)
		wh_list_append(&conns->asking, &tenant->asking_link);
	tenant->has_asked = true;
	return false;
}

void wh_conn_table_ask_quotas(struct wh_conn_table *conns)
{
	while (!wh_list_empty(&conns->asking)) {
		const struct wh_conn_tenant *tenant =
			WH_LIST_POP(&conns->asking, struct wh_conn_tenant, asking_link);

		WH_SEND(conns->ipc, conns->ipc->control, WH_MSG_QUOTA_REQUEST,
			(struct wh_msg_quota){ tenant->vhost, tenant->number,
					       .publishes = tenant->publishes_left });
	}
}

void wh_conn_on_quota_grant(struct wh_conn_table *conns, const struct wh_msg_quota *msg)
{
	struct wh_conn_tenant *tenant = wh_idmap_get(&conns->tenants, msg->vhost);

	tenant->has_asked = false;
	tenant->bytes_left = msg->bytes;
	tenant->publishes_left += msg->publishes;
	wh_conn_retry_all(&tenant->waiting);
}
