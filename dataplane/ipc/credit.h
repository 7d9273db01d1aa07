/* A data core's share of the memory and disk budget. control/admission/admission.h describes the
 * whole.
 *
 * The control core grants each data core credit, in bytes. Work spends its cost before it allocates
 * or writes anything, and waits if the credit is short. The core that ends up with the bytes
 * releases that cost, and reports the release together with its real usage. So the control core
 * never counts too little. */
#pragma once

#include "dataplane/lib/macros.h"

struct wh_cost {
	int64_t memory, disk;
};

/* What a PUBLISH may take on its shard besides its messages: a new chunk and a new WAL record. */
#define WH_PUBLISH_MSG_COST 512

/* Any message may be copied twice, for its queue and for the WAL. The content of a blob is shared
 * in memory, but not on disk. */
static inline struct wh_cost wh_cost_of(size_t msgs, size_t message_bytes, size_t blob_bytes)
{
	int64_t bytes = (int64_t)(msgs * WH_PUBLISH_MSG_COST + 2 * message_bytes);

	return (struct wh_cost){ bytes, bytes + (int64_t)blob_bytes };
}

/* The credit needed to start a publish. A larger message is checked again at its real cost. */
#define WH_COST_MIN ((struct wh_cost){ WH_PUBLISH_MSG_COST, WH_PUBLISH_MSG_COST })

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
	struct wh_cost grantable; /* the most that the budget allowed at the last grant */
	struct wh_cost overdraft; /* this core's share of the room left then, for urgent work */

	/* Since the last report: */
	struct wh_cost spent, released;
	struct wh_cost wanted;  /* the largest grantable cost that any work has waited for */
	struct wh_cost refused; /* the largest cost that was beyond `grantable` */
};

/* Whether the budget has no room for this cost, so that asking for a grant will not help yet. */
static inline bool wh_credit_refuses(const struct wh_credit *credit, struct wh_cost cost)
{
	return !wh_cost_fits(cost, wh_cost_max(credit->left, credit->grantable));
}

/* If the credit is short, this notes the cost, and the next usage report asks for it. */
static inline bool wh_credit_covers(struct wh_credit *credit, struct wh_cost cost)
{
	if (wh_cost_fits(cost, credit->left))
		return true;

	struct wh_cost *want = wh_credit_refuses(credit, cost) ? &credit->refused : &credit->wanted;

	*want = wh_cost_max(*want, cost);
	return false;
}

/* Like wh_credit_covers, but the overdraft counts too. */
static inline bool wh_credit_covers_overdrawn(struct wh_credit *credit, struct wh_cost cost)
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

/* Spends and releases in one, for bytes that this core allocates itself right now. */
static inline void wh_credit_use(struct wh_credit *credit, struct wh_cost cost)
{
	wh_credit_spend(credit, cost);
	wh_credit_release(credit, cost);
}
