/* Admission decides who may use memory and disk, within the budget (control/base/budget.h).
 *
 * Data cores get credit, and pay from it without asking: see grant.c and dataplane/ipc/credit.h. A
 * large body needs a reservation, since it is in flight for as long as its client takes. Alarms
 * stop publishers well before the budget is used up, leaving the rest for work that drains queues.
 * tenant.c decides which vhosts an alarm stops, and paging.c what shards may cache. */
#pragma once

#include "control/admission/tenant.h"
#include "control/store/store.h"

#define WH_GRANTS_SHARE 64 /* all data cores' usual grants total 1/64 of the budget */
#define WH_ALARM_GRACE_US WH_SECOND_US

struct wh_alarm {
	enum {
		WH_ALARM_OFF,
		WH_ALARM_PAUSING,
		WH_ALARM_RAISED
	} state;
	uint64_t since_us; /* when the pause began; once raised, when last over the threshold */
};

struct wh_alarms {
	struct wh_alarm memory, disk;         /* block the vhosts that use most */
	struct wh_alarm all_memory, all_disk; /* block every vhost */
	struct wh_alarm critical, full;       /* select those memory levels */

	bool is_low_on_disk; /* as logged, and as shown in the status */
	bool lacks_copies;

	bool is_draining;    /* consumers are making room for a large body */
	size_t lowest_bytes; /* usage must fall below this to count as progress */
	uint64_t drained_us; /* the time of the last such progress */

	struct wh_msg_memory_level sent;
	uint64_t logged_full_us;
	struct wh_timer timer; /* runs while an alarm, a reservation or a vhost is waiting */
};

/* Owner of this struct and of those inside it: the control core. */
struct wh_admission {
	struct wh_control_base *base;
	struct wh_heap *heap; /* these three are the base's */
	struct wh_ipc *ipc;
	struct wh_budget *budget;
	struct wh_store *store; /* NULL with --in-memory */

	size_t pending_body_bytes; /* of the oldest large body that waits for memory, or 0 */
	size_t subqueue_count;     /* of all queues */
	size_t watermark_bytes;    /* as the operator has set it while running, or SIZE_MAX */
	struct wh_alarms alarms;
	struct wh_tenants tenants;
	struct wh_paging {
		struct wh_msg_paging sent;
		size_t subqueue_bytes_max; /* in memory, for each subqueue; 0 for no limit */
	} paging;
	struct wh_core_account {
		struct wh_cost used, granted, wanted;
		int64_t sent_disk_grant;
		bool awaits_reply;
	} cores[WH_DATA_CORES_MAX];
};

void wh_admission_init(struct wh_admission *admission, struct wh_control_base *base);

/* The memory that the alarms and the queues' caches go by. The operator may set it below the
 * budget, even to 0. That stops publishers, and leaves the whole budget to the work that drains
 * queues. */
static inline size_t wh_admission_watermark(const struct wh_admission *admission)
{
	return WH_MIN(admission->watermark_bytes, admission->budget->limit_bytes);
}

/* Raises or ends alarms, and grants the credit that now fits. Call it after any work. */
void wh_admission_update(struct wh_admission *admission, size_t pending_body_bytes);

enum wh_body_admission {
	WH_BODY_ADMITTED, /* the body now counts as in flight */
	WH_BODY_WAITS,
	WH_BODY_REFUSED, /* for a transaction, which frees nothing by waiting */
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

/* alarm.c */

/* Evaluates the alarms, and tells the data cores and the tenants of any change. */
void wh_alarms_update(struct wh_admission *admission);

/* The memory usage up to which a large body is admitted for that tenant, which may be NULL. */
size_t wh_alarms_body_ceiling(const struct wh_admission *admission, const struct wh_tenant *tenant);

/* grant.c */

void wh_admission_on_usage(struct wh_admission *admission, const struct wh_msg_usage *msg);
void wh_admission_grant_credit(struct wh_admission *admission);

/* The disk space that will be free once all that is admitted has been written. */
uint64_t wh_admission_disk_free(const struct wh_admission *admission);

/* paging.c */

/* Call wh_paging_start once the store is open, and the other once every shard has its queues. */
void wh_paging_start(struct wh_admission *admission, size_t subqueue_bytes_max);
void wh_paging_on_restored(struct wh_admission *admission);

/* Tells the shards how much they may keep in memory, if that has changed by much. */
void wh_paging_update(struct wh_admission *admission);
