/* Drives the parts of admission, and decides on large bodies and on new metadata. */
#include "control/admission/admission.h"

#define BODIES_SHARE 2 /* several arriving bodies may take 1/2 of the budget together */

/* The memory that a subqueue takes on its shard and in the store's index once it has logged a
 * message. Any subqueue may have to log one, so this is counted from its creation. */
#define LOGGED_SUBQUEUE_BYTES 640

void wh_admission_init(struct wh_admission *admission, struct wh_control_base *base)
{
	*admission = (struct wh_admission){ base, base->heap, base->ipc, &base->budget };
	admission->watermark_bytes = SIZE_MAX;
	admission->alarms.lowest_bytes = SIZE_MAX;
	wh_timer_init(&admission->alarms.timer, NULL);
	admission->tenants.lowest_free = 1;
	wh_list_init(&admission->tenants.large);
	wh_list_init(&admission->tenants.blocked);
}

/* Alarms are sent before new credit, so publishers overshoot by at most one grant. */
void wh_admission_update(struct wh_admission *admission, size_t pending_body_bytes)
{
	admission->pending_body_bytes = pending_body_bytes;
	wh_tenants_update_usage(admission);
	wh_alarms_update(admission);
	if (admission->store != NULL)
		wh_paging_update(admission);
	wh_admission_grant_credit(admission);
}

enum wh_body_admission wh_admission_admit_body(struct wh_admission *admission,
					       const struct wh_tenant *tenant,
					       const struct wh_msg_reserve *request)
{
	struct wh_budget *budget = admission->budget;
	size_t in_flight = (size_t)WH_MAX(budget->in_flight.memory, 0);
	size_t bytes_max = budget->limit_bytes / BODIES_SHARE;

	if (!wh_budget_has_room(budget, request->bytes))
		return request->in_transaction ? WH_BODY_REFUSED : WH_BODY_WAITS;
	if (!request->in_transaction &&
	    wh_budget_used(budget) + request->bytes > wh_alarms_body_ceiling(admission, tenant))
		return WH_BODY_WAITS;
	if (in_flight > bytes_max / WH_GRANTS_SHARE && in_flight + request->bytes > bytes_max)
		return WH_BODY_WAITS;
	budget->in_flight.memory += (int64_t)request->bytes;
	return WH_BODY_ADMITTED;
}

/* The memory for topology, connections and channels, on all cores and in the store's index. */
static size_t record_bytes(const struct wh_admission *admission)
{
	return (size_t)WH_MAX(admission->tenants.record_bytes, 0) +
	       (admission->store != NULL ? admission->subqueue_count * LOGGED_SUBQUEUE_BYTES : 0);
}

bool wh_admission_allows_metadata(const struct wh_admission *admission)
{
	return record_bytes(admission) < admission->budget->limit_bytes / 2;
}

bool wh_admission_allows_draining(const struct wh_admission *admission)
{
	return record_bytes(admission) < admission->budget->limit_bytes / 16 * 9;
}
