/* Charges memory to vhosts. Each vhost is a numbered tenant with a few accounts in every heap, and
 * tenant 0 is the broker itself. An IPC message carries its sender's current tenant, and the
 * receiver charges the same one. So on any core, a byte is charged to the vhost that caused it. */
#pragma once

#include "dataplane/lib/heap.h"

enum wh_account_kind {
	WH_FOR_MESSAGES, /* also buffers, and all else that comes and goes with traffic */
	WH_FOR_METADATA, /* topology, connections, channels and consumers */
	WH_FOR_QUEUED,   /* not memory, but the size of its messages, wherever they are */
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

/* Returns the previous account, for the caller to restore with wh_heap_charge. */
static inline uint32_t wh_charge_tenant(struct wh_heap *heap, uint32_t tenant,
					enum wh_account_kind kind)
{
	return wh_heap_charge(heap, wh_account_of(tenant, kind));
}
