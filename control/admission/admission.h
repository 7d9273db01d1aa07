/* Admission decides who may use memory and disk, by the budget (control/base/budget.h).
 *
 * Data cores get credit, and pay from it without asking: see grant.c and dataplane/ipc/credit.h. A
 * large body is admitted by itself, since it is in flight for as long as its client takes. The
 * alarms stop publishers well before the budget is used up, and leave the rest to the work that
 * lets queues drain. Tenants decide which vhosts that stops, and paging what shards may cache. */
#pragma once

#include "control/admission/alarm.h"
#include "control/admission/tenant.h"
#include "control/store/store.h"

#define WH_GRANTS_SHARE 64 /* of the memory, for the credit of all data cores together */

/* Owner: the control core, of this struct and of those in it. */
struct wh_admission {
	struct wh_control_base *base;
	struct wh_heap *heap; /* these three are the base's */
	struct wh_ipc *ipc;
	struct wh_budget *budget;
	struct wh_store *store; /* NULL without one */

	size_t pending_body_bytes; /* of the oldest large body that waits for memory, or 0 */
	size_t subqueue_count;     /* of all queues */
	struct wh_alarms alarms;
	struct wh_tenants tenants;
	struct wh_paging {
		struct wh_msg_paging sent;
		size_t subqueue_bytes_max; /* that one queue may keep in memory; 0 for no limit */
	} paging;
	struct wh_core_account {
		struct wh_cost used, granted, wanted;
		int64_t sent_disk_grant;
		bool awaits_reply;
	} cores[WH_DATA_CORES_MAX];
};

void wh_admission_init(struct wh_admission *admission, struct wh_control_base *base);

/* Raises or ends alarms, and grants the credit that now fits. Call it after any work. */
void wh_admission_update(struct wh_admission *admission, size_t pending_body_bytes);

enum wh_body_admission {
	WH_BODY_ADMITTED, /* it now counts as in flight */
	WH_BODY_WAITS,
	WH_BODY_REFUSED, /* it is in a transaction, which frees nothing by waiting */
};

/* Decides on a large body. The tenant is NULL if the publisher's vhost is gone. */
enum wh_body_admission wh_admission_admit_body(struct wh_admission *admission,
					       const struct wh_tenant *tenant,
					       const struct wh_msg_reserve *request);

/* Whether memory allows another queue, binding, user or the like. Messages do not count here, so
 * that a broker that is full of them can still be drained. */
bool wh_admission_allows_metadata(const struct wh_admission *admission);

/* Whether memory allows another connection, channel or consumer. Their limit is a little higher, so
 * that a broker that is full of topology can still be drained and cleaned up. */
bool wh_admission_allows_draining(const struct wh_admission *admission);

/* grant.c */

void wh_admission_on_usage(struct wh_admission *admission, const struct wh_msg_usage *msg);
void wh_admission_grant_credit(struct wh_admission *admission);

/* The disk space that will be free once all that is admitted has been written. */
uint64_t wh_admission_disk_free(const struct wh_admission *admission);

/* paging.c */

/* Call the first once the store is open, and the second once every shard has its queues. */
void wh_paging_start(struct wh_admission *admission, size_t subqueue_bytes_max);
void wh_paging_on_restored(struct wh_admission *admission);

/* Tells the shards how much they may keep in memory, if that has changed by much. */
void wh_paging_update(struct wh_admission *admission);
