/* What a core knows of each virtual host: whether it is blocked, and what is left of its quota. A
 * host has a quota only if it has limits. control/core/tenant.c is the other side. */
#include "dataplane/session/private.h"

void wh_session_tenant_init(struct wh_session_tenant *tenant, wh_id host, uint32_t number)
{
	*tenant = (struct wh_session_tenant){ host, number };
	wh_list_init(&tenant->waiting);
	wh_list_init(&tenant->asking_link);
}

void wh_sessions_tenant(struct wh_sessions *sessions, const struct wh_mail_tenant *mail)
{
	struct wh_session_tenant *tenant = wh_idmap_get(&sessions->tenants, mail->host);

	if (tenant == NULL) {
		tenant = wh_heap_alloc(sessions->heap, sizeof(*tenant));
		wh_session_tenant_init(tenant, mail->host, mail->number);
		wh_idmap_put(&sessions->tenants, sessions->heap, mail->host, tenant);
	}
	if (mail->has_new_limits)
		tenant->bytes_left = tenant->publishes_left = 0;
	tenant->is_limited = mail->is_limited;
	tenant->blockage = mail->blockage;
	wh_sessions_release(&tenant->waiting);
	if (mail->blockage != WH_NOT_BLOCKED)
		wh_sessions_release(&sessions->throttled);
	if (!mail->is_gone)
		return;
	wh_list_remove(&tenant->asking_link);
	wh_idmap_remove(&sessions->tenants, sessions->heap, mail->host);
	wh_heap_free(sessions->heap, tenant);
}

void wh_session_leave_tenant(struct wh_session *session)
{
	session->tenant = &session->core->no_tenant;
	wh_list_remove(&session->waiting_link);
}

bool wh_tenant_has_quota(struct wh_sessions *sessions, struct wh_session_tenant *tenant)
{
	if (tenant->bytes_left > 0 && tenant->publishes_left > 0)
		return true;
	if (!tenant->has_asked)
		wh_list_append(&sessions->asking, &tenant->asking_link);
	tenant->has_asked = true;
	return false;
}

void wh_sessions_ask_quotas(struct wh_sessions *sessions)
{
	while (!wh_list_empty(&sessions->asking)) {
		const struct wh_session_tenant *tenant =
			WH_LIST_POP(&sessions->asking, struct wh_session_tenant, asking_link);

		WH_SEND(sessions->post, sessions->post->control, WH_MAIL_QUOTA,
			(struct wh_mail_quota){ tenant->host, tenant->number,
						.publishes = tenant->publishes_left });
	}
}

void wh_sessions_quota(struct wh_sessions *sessions, const struct wh_mail_quota *mail)
{
	struct wh_session_tenant *tenant = wh_idmap_get(&sessions->tenants, mail->host);

	tenant->has_asked = false;
	tenant->bytes_left = mail->bytes;
	tenant->publishes_left += mail->publishes;
	wh_sessions_release(&tenant->waiting);
}
