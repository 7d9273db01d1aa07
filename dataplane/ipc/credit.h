/* A data core's part in admission. control/core/budget.h describes the whole.
 *
 * Control lends each core credit, in bytes of memory and of disk. Work spends its cost before it
 * makes any bytes, or else waits. Whichever core then makes them releases that cost, and reports
 * the release together with what it now really holds. So control never counts too little. */
#pragma once

#include "dataplane/lib/macros.h"

/* Owner: whoever holds it. */
struct wh_cost {
	int64_t memory, disk;
};

/* What a publish may take on its shard besides its messages: a new chunk, and a new record. */
#define WH_PUBLISH_MSG_COST 512

/* Any message can be copied twice, for its queue and for the log. Content that is in a blob is
 * shared in memory, but not on disk. */
static inline struct wh_cost wh_cost_of(size_t msgs, size_t message_bytes, size_t blob_bytes)
{
	int64_t bytes = (int64_t)(msgs * WH_PUBLISH_MSG_COST + 2 * message_bytes);

	return (struct wh_cost){ bytes, bytes + (int64_t)blob_bytes };
}

/* Enough to begin with: what is larger asks again. */
#define WH_LEAST_COST ((struct wh_cost){ WH_PUBLISH_MSG_COST, WH_PUBLISH_MSG_COST })

static inline void wh_cost_add(struct wh_cost *sum, struct wh_cost more)
{
	sum->memory += more.memory;
	sum->disk += more.disk;
}

static inline void wh_cost_subtract(struct wh_cost *sum, struct wh_cost less)
{
	sum->memory -= less.memory;
	sum->disk -= less.disk;
}

static inline bool wh_cost_fits(struct wh_cost cost, struct wh_cost room)
{
	return (cost.memory == 0 || cost.memory <= room.memory) &&
	       (cost.disk == 0 || cost.disk <= room.disk);
}

static inline struct wh_cost wh_cost_max(struct wh_cost one, struct wh_cost other)
{
	return (struct wh_cost){ WH_MAX(one.memory, other.memory), WH_MAX(one.disk, other.disk) };
}

/* Owner: one data core. */
struct wh_credit {
	struct wh_cost left;
	struct wh_cost most; /* that control could have lent, when it last answered */
	struct wh_cost
		overdraft; /* its part of the room that was left then, for work that cannot wait */

	/* Since the last report: */
	struct wh_cost spent, released;
	struct wh_cost wanted;  /* the most that any work has waited for, and could get */
	struct wh_cost refused; /* the same for work that was beyond `most` */
};

/* Whether that cost has to wait for more than control's answer. */
static inline bool wh_credit_refuses(const struct wh_credit *credit, struct wh_cost cost)
{
	return !wh_cost_fits(cost, wh_cost_max(credit->left, credit->most));
}

/* If it does not, control is asked. */
static inline bool wh_credit_covers(struct wh_credit *credit, struct wh_cost cost)
{
	if (wh_cost_fits(cost, credit->left))
		return true;

	struct wh_cost *want = wh_credit_refuses(credit, cost) ? &credit->refused : &credit->wanted;

	*want = wh_cost_max(*want, cost);
	return false;
}

/* The same with the overdraft. */
static inline bool wh_credit_stretches_to(struct wh_credit *credit, struct wh_cost cost)
{
	struct wh_cost limit = credit->left;

	wh_cost_add(&limit, credit->overdraft);
	return wh_credit_covers(credit, cost) || wh_cost_fits(cost, limit);
}

static inline void wh_credit_spend(struct wh_credit *credit, struct wh_cost cost)
{
	wh_cost_subtract(&credit->left, cost);
	wh_cost_add(&credit->spent, cost);
}

static inline void wh_credit_release(struct wh_credit *credit, struct wh_cost cost)
{
	wh_cost_add(&credit->released, cost);
}

/* Both, for bytes that this core makes at once. */
static inline void wh_credit_use(struct wh_credit *credit, struct wh_cost cost)
{
	wh_credit_spend(credit, cost);
	wh_credit_release(credit, cost);
}
