/* Admission: the one account of memory and disk, from which all work that makes bytes reserves.
 *
 *     in use     what the heaps hold, and what journals have yet to write, as last reported
 *     in flight  credit that has been spent on bytes that no report shows yet
 *     lent       credit that data cores have and may spend without asking
 *
 * Control lends only while the sum of all three fits, so the cores stay within the budget however
 * late their mail is. Work on a data core pays from its lease: see dataplane/ipc/credit.h. A large
 * body is reserved by itself, since it is in flight for as long as its client takes. Work on
 * control asks here directly. The alarms of alarm.h stop publishers well before the budget is used
 * up, and leave the rest to the work that lets queues drain. */
#pragma once

#include "dataplane/ipc/msg.h"
#include "dataplane/lib/timer.h"

struct wh_control;

/* Owner: the control core. */
struct wh_borrower {
	struct wh_cost used, lent, wanted;
	int64_t told_disk_lease;
	bool awaits_answer;
};

/* Owner: the control core. */
struct wh_budget {
	struct wh_borrower cores[WH_DATA_CORES_MAX];
	struct wh_cost used, lent; /* by all of those */
	struct wh_cost in_flight;  /* negative while a release has overtaken its spending */
	size_t reserved_bytes;     /* for memory that is in no heap */

	struct wh_list waiting; /* reservations for large bodies, oldest first */
	size_t seen_bytes;      /* in use when those were last looked at */
	uint64_t seen_us;
};

/* In a connection's record, since a session asks for one at a time. Owner: the control core. */
struct wh_reservation {
	struct wh_msg_reserve request;
	uint64_t quiet_until_us; /* WH_NEVER once its client has been told that it is blocked */
	struct wh_list link;
};

void wh_budget_init(struct wh_budget *budget);

/* The memory that is in use or in flight. */
size_t wh_budget_used(const struct wh_control *control);

/* What will be free on the disk once all that is admitted has been written. There must be a store.
 */
uint64_t wh_budget_disk_free(const struct wh_control *control);

/* Whether the broker's own work, such as reading or rewriting the log, may take so much now. */
bool wh_budget_has_room(const struct wh_control *control, size_t bytes);

/* The same for memory that is in no core's heap, which then counts until it is released. */
bool wh_budget_reserve(struct wh_control *control, size_t bytes);
void wh_budget_release(struct wh_control *control, size_t bytes);

/* Raises or ends alarms, and lends what now fits. */
void wh_budget_watch(struct wh_control *control);

void wh_budget_on_usage(struct wh_control *control, const struct wh_msg_usage *msg);
void wh_budget_on_reserve(struct wh_control *control, const struct wh_msg_reserve *msg);

/* The largest body that a budget can take. With a store it is copied once more on its way. */
static inline size_t wh_budget_body_bytes_max(size_t budget_bytes, bool has_store)
{
	return budget_bytes / (has_store ? 4 : 2);
}
