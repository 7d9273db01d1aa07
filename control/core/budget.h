/* The memory budget: what all the roles use, the level that follows from it, and the reservations
 * for large bodies that are still to arrive. */
#pragma once

#include "dataplane/base/timer.h"
#include "dataplane/mail/mail.h"

struct wh_control;

/* Owner: the control core. */
struct wh_budget {
	size_t core_bytes[WH_DATA_CORES_MAX];
	size_t reserved_bytes;
	struct wh_list waiting; /* reservations, oldest first */
	size_t seen_bytes;      /* in use at the last look */
	bool has_news;          /* from a data core, since then */

	bool is_draining; /* towards room for a reservation */
	size_t lowest_bytes;
	struct wh_timer patience;

	struct wh_mail_memory_level told;
	bool warned_of_exhaustion;
};

/* In a connection's record, since a session asks for one at a time. Owner: the control core. */
struct wh_reservation {
	struct wh_mail_reserve request;
	struct wh_list link;
};

void wh_budget_init(struct wh_budget *budget);

size_t wh_budget_used(const struct wh_control *control);

/* Whether the broker's own work, such as reading or rewriting the log, may take so much now. */
bool wh_budget_has_room(const struct wh_control *control, size_t bytes);

/* The same for memory that is in no core's heap, which then counts until it is released. */
bool wh_budget_reserve(struct wh_control *control, size_t bytes);
void wh_budget_release(struct wh_control *control, size_t bytes);

/* Grants what now fits, and tells the data cores of any change. */
void wh_budget_watch(struct wh_control *control);

void wh_budget_on_used(struct wh_control *control, const struct wh_mail_memory_used *mail,
		       unsigned core);
void wh_budget_on_reserve(struct wh_control *control, const struct wh_mail_reserve *mail);

/* The largest body that a budget can take. With a store it is copied once more on its way. */
static inline size_t wh_budget_body_bytes_max(size_t budget_bytes, bool has_store)
{
	return budget_bytes / (has_store ? 4 : 2);
}
