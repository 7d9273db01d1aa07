#include "control/mgmt/memory.h"

#include <malloc.h>

#define STEP_BYTES (256 * WH_KIB)

/* A request may use this much temporary memory even if other requests hold the whole allowance. */
#define FREE_TEMP_BYTES (256 * WH_KIB)

static _Thread_local struct {
	struct wh_mgmt_budget_ops budget;
	size_t held_bytes, temp_bytes, reserved_bytes;
} usage;

void wh_mgmt_mem_attach(struct wh_mgmt_budget_ops budget)
{
	usage.budget = budget;
}

bool wh_mgmt_mem_is_attached(void)
{
	return usage.budget.reserve != NULL;
}

static size_t round_up(size_t bytes)
{
	return (bytes + STEP_BYTES - 1) / STEP_BYTES * STEP_BYTES;
}

static size_t excess(size_t bytes, size_t over)
{
	return bytes - WH_MIN(bytes, over);
}

static bool set_usage(size_t held_bytes, size_t temp_bytes)
{
	size_t shortfall = round_up(excess(held_bytes + excess(temp_bytes, FREE_TEMP_BYTES),
					   WH_ALLOWANCE_BYTES + usage.reserved_bytes));

	if (shortfall > 0 && wh_mgmt_mem_is_attached()) {
		if (!usage.budget.reserve(usage.budget.context, shortfall, held_bytes))
			return false;
		usage.reserved_bytes += shortfall;
	}
	usage.held_bytes = held_bytes;
	usage.temp_bytes = temp_bytes;
	return true;
}

bool wh_mgmt_mem_charge(size_t bytes)
{
	return set_usage(usage.held_bytes + bytes, usage.temp_bytes);
}

void wh_mgmt_mem_uncharge(size_t bytes)
{
	usage.held_bytes -= bytes;
}

bool wh_mgmt_mem_charge_temp(size_t bytes)
{
	if (usage.temp_bytes + bytes > FREE_TEMP_BYTES)
		return set_usage(usage.held_bytes, usage.temp_bytes + bytes);
	usage.temp_bytes += bytes;
	return true;
}

void wh_mgmt_mem_end_request(void)
{
	size_t surplus = excess(usage.reserved_bytes,
				round_up(excess(usage.held_bytes, WH_ALLOWANCE_BYTES)));

	/* malloc keeps the pages of freed small blocks unless it is told to release them. */
	if (surplus > 0 || usage.temp_bytes > FREE_TEMP_BYTES)
		malloc_trim(0);
	usage.temp_bytes = 0;
	usage.reserved_bytes -= surplus;
	if (surplus > 0)
		usage.budget.release(usage.budget.context, surplus);
}

size_t wh_mgmt_mem_spare_bytes(void)
{
	return excess(WH_ALLOWANCE_BYTES + usage.reserved_bytes,
		      usage.held_bytes + excess(usage.temp_bytes, FREE_TEMP_BYTES));
}

size_t wh_mgmt_mem_held_bytes(void)
{
	return usage.held_bytes;
}

void wh_mgmt_mem_adopt(size_t bytes, size_t reserved_bytes)
{
	usage.held_bytes += bytes;
	usage.reserved_bytes += reserved_bytes;
}
