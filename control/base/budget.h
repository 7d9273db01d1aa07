/* The one account of memory and disk, from which all work that allocates must reserve.
 *
 *     used       what the heaps hold, and what WAL buffers have yet to write, as last reported
 *     in flight  credit that has been spent on bytes that no report shows yet
 *     granted    credit that data cores hold and may spend without asking
 *
 * Nothing is admitted unless the sum of all three fits, so the cores stay within the budget however
 * late their reports are. Data cores pay from the credit that control/admission grants them. Work
 * on the control core asks here directly. */
#pragma once

#include "dataplane/ipc/msg.h"

/* Owner: the control core. */
struct wh_budget {
	size_t limit_bytes;                /* of memory */
	struct wh_heap *heap, *store_heap; /* the control core's; store_heap may be NULL */
	struct wh_cost used, granted;      /* summed over the data cores */
	struct wh_cost in_flight;          /* negative if a release is reported before its spend */
	size_t reserved_bytes;             /* by wh_budget_reserve */
};

/* The memory that is used or in flight. */
static inline size_t wh_budget_used(const struct wh_budget *budget)
{
	return budget->heap->used_bytes + budget->reserved_bytes +
	       (budget->store_heap != NULL ? budget->store_heap->used_bytes : 0) +
	       (size_t)(budget->used.memory + WH_MAX(budget->in_flight.memory, 0));
}

/* The memory that is neither used, nor in flight, nor granted. It can be negative. */
static inline int64_t wh_budget_headroom(const struct wh_budget *budget)
{
	return (int64_t)budget->limit_bytes - (int64_t)wh_budget_used(budget) -
	       WH_MIN(budget->in_flight.memory, 0) - budget->granted.memory;
}

static inline bool wh_budget_has_room(const struct wh_budget *budget, size_t bytes)
{
	return (int64_t)bytes <= wh_budget_headroom(budget);
}

/* Counts memory that no heap shows, until it is released. Returns false if it does not fit. */
static inline bool wh_budget_reserve(struct wh_budget *budget, size_t bytes)
{
	if (!wh_budget_has_room(budget, bytes))
		return false;
	budget->reserved_bytes += bytes;
	return true;
}

static inline void wh_budget_release(struct wh_budget *budget, size_t bytes)
{
	budget->reserved_bytes -= bytes;
}

/* The largest message body that a budget allows. With a store, a body is copied once more. */
static inline size_t wh_budget_body_bytes_max(size_t budget_bytes, bool has_store)
{
	return budget_bytes / (has_store ? 4 : 2);
}
