/* Accounts for the memory that management requests use. Each thread that serves requests has its
 * own count. It reserves whatever exceeds a fixed allowance from the broker's budget before use.
 *
 * Everything that grows with a request or with the broker's contents is charged here: buffers
 * (buffer.h) charge themselves, and JSON trees are charged by estimate before they are built. Small
 * allocations are not, so a status, a purge or a deletion works even when the budget is full. */
#pragma once

#include "control/command/outcome.h"
#include "dataplane/lib/bytes.h"

#define WH_ALLOWANCE_BYTES (2 * WH_MIB)

/* How a thread reaches the budget. `held_bytes` is what the thread would then keep beyond the
 * current request, which the budget also limits. Owner: the attached thread. */
struct wh_mgmt_budget_ops {
	void *context;
	bool (*reserve)(void *context, size_t bytes, size_t held_bytes);
	void (*release)(void *context, size_t bytes);
};

/* All of these act on the calling thread. Until it is attached, no charge fails. */
void wh_mgmt_mem_attach(struct wh_mgmt_budget_ops budget);
bool wh_mgmt_mem_is_attached(void);

/* Returns false if the budget has no room. */
bool wh_mgmt_mem_charge(size_t bytes);
void wh_mgmt_mem_uncharge(size_t bytes);

/* Charges memory that is freed within this request. wh_mgmt_mem_end_request uncharges it. */
bool wh_mgmt_mem_charge_temp(size_t bytes);

/* Drops the temporary charges, and returns what is unused to the budget and to the system. */
void wh_mgmt_mem_end_request(void);

/* The main thread collects a listing's rows, and the control core reserves for them as it sends
 * them. The first two give it this thread's usage. The third moves the rows' charge here. */
size_t wh_mgmt_mem_spare_bytes(void);
size_t wh_mgmt_mem_held_bytes(void);
void wh_mgmt_mem_adopt(size_t bytes, size_t reserved_bytes);
