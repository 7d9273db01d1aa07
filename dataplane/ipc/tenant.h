/* Each virtual host is a tenant, with a number, and has a few accounts in every heap. Tenant 0 is
 * the broker itself. A mail carries its sender's current tenant, and its receiver charges the same
 * one, so that a byte is charged to the host whose work caused it, on whichever core. */
#pragma once

#include "dataplane/lib/heap.h"

enum wh_account_kind {
	WH_FOR_MESSAGES, /* and buffers, and all else that comes and goes with traffic */
	WH_FOR_RECORDS,  /* of topology, connections, channels and consumers */
	WH_FOR_QUEUED,   /* no memory: the size of its messages, wherever they are */
	WH_ACCOUNT_KINDS = 4,
};

static inline uint32_t wh_account_of(uint32_t tenant, enum wh_account_kind kind)
{
	return tenant * WH_ACCOUNT_KINDS + kind;
}

static inline uint32_t wh_current_tenant(const struct wh_heap *heap)
{
	return heap->account / WH_ACCOUNT_KINDS;
}

/* Returns the account to go back to, by wh_heap_charge. */
static inline uint32_t wh_charge_tenant(struct wh_heap *heap, uint32_t tenant,
					enum wh_account_kind kind)
{
	return wh_heap_charge(heap, wh_account_of(tenant, kind));
}
